"""The settings of a training run, read from TOML."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from skylocator.data.detectors import geometry
from skylocator.data.event import MASSES
from skylocator.network.features import DETECTORS
from skylocator.network.manifest import FeatureSetName


def _known_to_lal(name: str) -> str:
    geometry(name)
    return name


Detector = Annotated[str, AfterValidator(_known_to_lal)]
Preset = Literal["broad", "bns", "nsbh", "bbh"]
Architecture = Literal["ring", "paper", "mixture", "cvae", "percival", "ringdown"]
Effect = Literal["precession", "higher_modes", "calibration"]
Share = Annotated[float, Field(ge=0, le=1)]
# The runs and models of release 0.1.0 do not record these settings. This is what they were trained with.
_UNRECORDED: dict[str, dict[str, Any]] = {
    "population": {
        "masses": (0.8, 250.0), "deaf_share": 0, "no_series_share": 0, "merger_share": 0, "calibration_error": 0,
    },
    "network": {"features": "ring"},
}  # fmt: skip


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Population(_Section):
    """What the simulator draws. Any `preset` but `broad` is the paper's prior for one source class."""

    preset: Preset = "broad"
    detectors: tuple[Detector, ...] = Field(DETECTORS, min_length=1)
    all_detectors_share: Share = 0.0
    masses: tuple[float, float] = (0.2, 500.0)
    f_low: tuple[float, float] = (15.0, 32.0)
    snr: tuple[float, float] = (6.0, 200.0)
    snr_slope: float = Field(1.5, ge=0, le=4)
    max_mismatch: float = Field(0.03, ge=0, le=0.2)
    early_warning_share: Share = 0.07
    bare_share: Share = 0.5
    deaf_share: Share = 0.12
    no_series_share: Share = 0.06
    merger_share: Share = 0.1
    calibration_error: float = Field(0.03, ge=0, le=0.3)
    design_share: Share = 0.15
    noise_curves: dict[Detector, tuple[Path, ...]] = {}
    strain: dict[Detector, tuple[Path, ...]] = {}

    @model_validator(mode="before")
    @classmethod
    def _follow_the_paper(cls, given: dict[str, object]) -> dict[str, object]:
        if given.get("preset", "broad") == "broad":
            return given
        network = {"detectors": ("H1", "L1", "V1"), "all_detectors_share": 1, "design_share": 1}
        signals = {"snr": (8, 40), "snr_slope": 0, "max_mismatch": 0, "early_warning_share": 0}
        return network | signals | _UNRECORDED["population"] | given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 4 <= self.snr[0] < self.snr[1] <= 500:
            raise ValueError("snr must be a rising pair from 4 to 500")
        if not (MASSES[0] <= self.masses[0] <= 1 and 100 <= self.masses[1] <= 1000):
            raise ValueError(f"masses must start from {MASSES[0]} to 1, and end from 100 to 1000")
        if not 1 <= self.f_low[0] <= self.f_low[1] <= 40:
            raise ValueError("f_low must be a pair from 1 to 40 Hz, with the lower first")
        if unused := (set(self.noise_curves) | set(self.strain)) - set(self.detectors):
            raise ValueError(f"noise is given for {', '.join(sorted(unused))}, which is not among the detectors")
        return self


class Network(_Section):
    """`channels` and `blocks` size the encoder. `components`, `latents` and `beta` belong to two of its heads."""

    architecture: Architecture = "ring"
    features: Literal["ring", "ring2"] = "ring2"
    channels: int = Field(48, ge=4)
    blocks: int = Field(4, ge=1)
    components: int = Field(8, ge=1)
    latents: int = Field(4, ge=1)
    beta: float = Field(1.0, gt=0)

    @property
    def feature_set(self) -> FeatureSetName | Literal["ringdown"]:
        if self.architecture == "ringdown":
            return "ringdown"
        return (
            "masses" if self.architecture == "percival" else "series" if self.architecture == "paper" else self.features
        )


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

    @classmethod
    def stored(cls, sections: dict[str, Any]) -> Self:
        """Read the settings that a run or a model recorded."""
        return cls.model_validate(sections | {name: old | sections[name] for name, old in _UNRECORDED.items()})

    def continuing(self, earlier: "Config", sections: Collection[str]) -> Self:
        """Take from a run or a model the settings that release 0.1.0's configs lack, unless this one names them."""
        updated = {}
        for name in sections:
            own = getattr(self, name)
            lacking = _UNRECORDED[name].keys() - own.model_fields_set
            updated[name] = own.model_copy(update={key: getattr(getattr(earlier, name), key) for key in lacking})
        return self.model_copy(update=updated)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.network.architecture == "paper" and not set(self.population.detectors) <= set(DETECTORS):
            raise ValueError(f"the paper's architecture has inputs for {', '.join(DETECTORS)} alone")
        return self
