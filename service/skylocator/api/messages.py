"""What the front end and its workers send each other: pickles, each after its length, over a private socket."""

import pickle
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skylocator.cautions import Caution
from skylocator.io.schemas import Query

LENGTH = struct.Struct("<Q")


@dataclass(frozen=True)
class Job:
    body: bytes
    content_type: str
    query: Query


@dataclass(frozen=True)
class Reply:
    """`content` is the map when `status` is 200. Otherwise `detail` says what was wrong."""

    status: int
    content: bytes = b""
    detail: str = ""
    method: str = "none"
    event_id: str = ""
    cautions: tuple[Caution, ...] = ()
    agreement: float | None = None
    timings: dict[str, float] = field(default_factory=dict)
    provider: str = ""
    gpu_errors: int = 0

    @property
    def flags(self) -> list[str]:
        return list(dict.fromkeys(caution.flag for caution in self.cautions))


@dataclass(frozen=True)
class ModelFile:
    """The first message to a worker."""

    path: Path
    content: bytes


@dataclass(frozen=True)
class Greeting:
    """A worker's first message: the model that it has warmed up, or why it could not."""

    model: dict[str, Any] = field(default_factory=dict)
    error: str = ""


def pack(message: ModelFile | Greeting | Job | Reply) -> bytes:
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(payload)) + payload
