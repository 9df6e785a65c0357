"""The settings of a training run, read from TOML."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Detector = Literal["H1", "L1", "V1", "K1", "I1"]
Preset = Literal["broad", "bns", "nsbh", "bbh"]
Architecture = Literal["ring", "paper", "mixture", "cvae"]
Effect = Literal["precession", "higher_modes", "calibration"]
Share = Annotated[float, Field(ge=0, le=1)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Population(_Section):
    """What the simulator draws. Any `preset` but `broad` is the paper's prior for one source class."""

    preset: Preset = "broad"
    detectors: tuple[Detector, ...] = Field(("H1", "L1", "V1", "K1", "I1"), min_length=1)
    all_detectors_share: Share = 0.0
    snr: tuple[float, float] = (6.0, 200.0)
    snr_slope: float = Field(1.5, ge=0, le=4)
    max_mismatch: float = Field(0.03, ge=0, le=0.2)
    early_warning_share: Share = 0.07
    bare_share: Share = 0.5
    design_share: Share = 0.15
    noise_curves: dict[Detector, tuple[Path, ...]] = {}
    strain: dict[Detector, tuple[Path, ...]] = {}

    @model_validator(mode="before")
    @classmethod
    def _follow_the_paper(cls, given: dict[str, object]) -> dict[str, object]:
        if given.get("preset", "broad") == "broad":
            return given
        network = {"detectors": ("H1", "L1", "V1"), "all_detectors_share": 1, "design_share": 1}
        return network | {"snr": (8, 40), "snr_slope": 0, "max_mismatch": 0, "early_warning_share": 0} | given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 4 <= self.snr[0] < self.snr[1] <= 500:
            raise ValueError("snr must be a rising pair from 4 to 500")
        if unused := (set(self.noise_curves) | set(self.strain)) - set(self.detectors):
            raise ValueError(f"noise is given for {', '.join(sorted(unused))}, which is not among the detectors")
        return self


class Network(_Section):
    """`channels` and `blocks` size the ring encoder. `components`, `latents` and `beta` belong to two of its heads."""

    architecture: Architecture = "ring"
    channels: int = Field(48, ge=4)
    blocks: int = Field(4, ge=1)
    components: int = Field(8, ge=1)
    latents: int = Field(4, ge=1)
    beta: float = Field(1.0, gt=0)


class Schedule(_Section):
    """Each round simulates fresh events, passes over them, and ends with a checkpoint.

    With `cpu_minutes`, the run lasts that long instead of `rounds`.
    """

    rounds: int = Field(120, ge=1)
    cpu_minutes: float | None = Field(None, gt=0)
    events_per_round: int = Field(4096, ge=1)
    passes: int = Field(2, ge=1)
    batch_size: int = Field(64, ge=1)
    learning_rate: float = Field(2e-3, gt=0)
    validation_events: int = Field(2048, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.batch_size > min(self.events_per_round, self.validation_events):
            raise ValueError("batch_size must not exceed events_per_round or validation_events")
        return self


class Config(_Section):
    seed: int = Field(0, ge=0)
    population: Population = Population()
    network: Network = Network()
    schedule: Schedule = Schedule()

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
