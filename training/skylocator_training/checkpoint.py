"""A run's state in one file, which is replaced whole so that a killed run loses only its current round."""

import base64
import io
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from skylocator.errors import InputError
from skylocator.io.files import write_atomically
from skylocator.network.model import Model
from skylocator.numerics.arrays import Floats
from skylocator_training.config import Config

FILE_NAME = "checkpoint.npz"
MODEL_KEY = "skylocator_checkpoint"


class Progress(BaseModel):
    rounds: int = 0
    events: int = 0
    cpu_seconds: float = 0.0
    validation_loss: float = 0.0


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    progress: Progress
    weights: list[Floats]
    optimizer: list[Floats]

    def to_bytes(self) -> bytes:
        arrays: dict[str, object] = {
            "config": self.config.model_dump_json(),
            "progress": self.progress.model_dump_json(),
        }
        for group in ("weights", "optimizer"):
            arrays |= {f"{group}/{index}": values for index, values in enumerate(getattr(self, group))}
        buffer = io.BytesIO()
        np.savez(buffer, **arrays)  # type: ignore[arg-type]
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content)) as arrays:
            weights, optimizer = (
                [arrays[k] for k in arrays if k.startswith(group)] for group in ("weights", "optimizer")
            )
            config, progress = str(arrays["config"]), str(arrays["progress"])
        return cls(Config.stored(json.loads(config)), Progress.model_validate_json(progress), weights, optimizer)

    def to_metadata(self) -> str:
        """Return what an exported model carries under `MODEL_KEY`, so that new training can start from it."""
        return base64.b64encode(replace(self, optimizer=[]).to_bytes()).decode()

    @classmethod
    def from_model(cls, path: Path) -> Self:
        return cls.from_bytes(base64.b64decode(Model(path, "cpu").metadata[MODEL_KEY]))

    def write(self, run: Path) -> None:
        write_atomically(run / FILE_NAME, self.to_bytes())

    @classmethod
    def read(cls, run: Path) -> Self:
        if not (run / FILE_NAME).is_file():
            raise InputError(f"{run} has no {FILE_NAME}; give the directory that fit wrote")
        return cls.from_bytes((run / FILE_NAME).read_bytes())
