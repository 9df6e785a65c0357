"""What a model file declares about itself."""

import hashlib
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from skylocator.errors import ModelError
from skylocator.signal.observation import Observation

FORMAT_VERSION = 1
FeatureSetName = Literal["ring", "ring2", "series", "masses"]
METADATA_KEY, DENSITY_KEY = "skylocator", "skylocator_density"
# A model's metadata holds this, and then the SHA-256 of the rest of the file. Those of release 0.1.0 do not.
SEAL_KEY, _SEAL, _DIGITS = "skylocator_seal", b"skylocator-sha256:", 64
BLANK_SEAL = _SEAL.decode() + "0" * _DIGITS


class Domain(BaseModel, frozen=True):
    """The events that a model was trained on."""

    detectors: tuple[str, ...]
    min_detectors: int
    mass: tuple[float, float]
    max_spin: float
    snr: tuple[float, float]
    min_f_final: float

    def objection(self, observation: Observation, is_mended: bool = False) -> str | None:
        """Return why an event is outside the domain, or None. Mending may have left it fainter than any."""
        template = observation.template
        for detector in observation.detectors:
            if detector.name not in self.detectors:
                return f"detector {detector.name} is not one of {', '.join(self.detectors)}"
        ranges = {
            "the number of detectors": (len(observation.detectors), self.min_detectors, len(self.detectors)),
            "mass1": (template.mass1, *self.mass),
            "mass2": (template.mass2, *self.mass),
            "spin1z": (template.spin1z, -self.max_spin, self.max_spin),
            "spin2z": (template.spin2z, -self.max_spin, self.max_spin),
            "the network SNR": (observation.network_snr, 0 if is_mended else self.snr[0], self.snr[1]),
            "f_final": (template.f_final or np.inf, self.min_f_final, np.inf),
        }
        for name, (value, low, high) in ranges.items():
            # XML holds single precision, which can round a value at a limit past it.
            if not low - 1e-6 <= value <= high + 1e-6:
                return f"{name} is {value:.4g}, not {low:g} to {high:g}"
        return None


class Manifest(BaseModel, frozen=True):
    """What a model file says of itself. A map of its density is that to the power of one over `temperature`."""

    format_version: int = FORMAT_VERSION
    features: FeatureSetName
    noise_dimensions: int
    has_density: bool
    temperature: float = Field(1.0, ge=1)
    domain: Domain
    config: dict[str, Any]
    training: dict[str, float]


class _Version(BaseModel):
    format_version: int


def read_manifest(path: Path, entries: dict[str, str]) -> Manifest:
    if METADATA_KEY not in entries:
        raise ModelError(f"{path} has no skylocator manifest; make it with skylocator-train export")
    try:
        version = _Version.model_validate_json(entries[METADATA_KEY]).format_version
        if version != FORMAT_VERSION:
            raise ModelError(f"{path} has format version {version}, and this release reads {FORMAT_VERSION}")
        return Manifest.model_validate_json(entries[METADATA_KEY])
    except ValidationError as error:
        raise ModelError(f"{path} has a manifest that this release cannot use: {error}") from None


def sealed(content: bytes) -> bytes:
    """Return a model file with its checksum in the place kept for it."""
    before, _, rest = content.rpartition(_SEAL)
    return before + _SEAL + hashlib.sha256(before + rest[_DIGITS:]).hexdigest().encode() + rest[_DIGITS:]


def check_seal(path: Path, content: bytes) -> None:
    """ONNX Runtime runs a graph with a damaged weight as if it were sound."""
    if _SEAL in content and sealed(content) != content:
        raise ModelError(f"{path} is damaged: its bytes do not match its checksum")
