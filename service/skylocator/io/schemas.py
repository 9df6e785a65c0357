"""The JSON that users send and receive."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from skylocator.cautions import Caution, Flag
from skylocator.options import Options

MAX_BODY_BYTES = 64 * 2**20
Format = Literal["fits", "json", "png", "source_png", "samples", "zip"]
_MOST_POSITIONS = 1000
Numbers = Annotated[list[float], Field(fail_fast=True)]
GpsTime = Annotated[
    float | Annotated[str, Field(max_length=64)], Field(description="GPS seconds; a string keeps every digit")
]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class TemplateBody(_Strict):
    mass1: float = Field(description="detector frame, solar masses")
    mass2: float
    spin1z: float | None = None
    spin2z: float | None = None
    f_low: float | None = Field(None, description="Hz; by default 20, or the PSD's start if that is later")
    f_final: float | None = Field(None, description="Hz; where an early-warning template ends")


class PsdBody(_Strict):
    f0: float = Field(description="the first value's frequency, Hz")
    delta_f: float
    values: Numbers = Field(description="one-sided, 1/Hz")


class DetectorBody(_Strict):
    epoch: GpsTime
    sample_rate: float
    snr_real: Numbers
    snr_imag: Numbers
    time: GpsTime | None = None
    psd: PsdBody | None = None
    sigmasq: float | None = Field(None, description="the template's inner product with itself at 1 Mpc")


class EventBody(_Strict):
    event_id: Annotated[str, Field(max_length=256)] | Annotated[int, Field(gt=-(2**63), lt=2**63)] | None = None
    template: TemplateBody
    detectors: dict[str, DetectorBody]


class Query(Options):
    coinc_event_id: int | None = Field(None, description="picks one event from a file of many")
    format: Format = Field("fits", description="the map, its summary, a picture, the samples, or all in one archive")
    ra: list[Annotated[float, Field(ge=-360, le=360)]] = Field(
        [], max_length=_MOST_POSITIONS, description="a position to look up and mark, in degrees; may repeat"
    )
    dec: list[Annotated[float, Field(ge=-90, le=90)]] = Field([], description="its declination")

    @model_validator(mode="after")
    def _check_positions(self) -> Self:
        if len(self.ra) != len(self.dec):
            raise ValueError(f"ra and dec go in pairs, and there are {len(self.ra)} of ra and {len(self.dec)} of dec")
        return self


class Interval(BaseModel):
    """The 5, 50 and 95% points."""

    low: float
    median: float
    high: float


class Source(BaseModel):
    """Without PSDs there are only the detector-frame chirp mass and the mass ratio."""

    chirp_mass: Interval = Field(description="detector frame, solar masses")
    chirp_mass_source: Interval | None = None
    mass_ratio: Interval
    chi_eff: Interval | None = None
    viewing_angle: Interval | None = Field(None, description="degrees, 0 to 90")
    HasNS: float | None = None
    HasRemnant: float | None = None
    HasMassGap: float | None = None
    HasSSM: float | None = None
    effective_sample_size: float | None = None


class Position(BaseModel):
    ra: float
    dec: float
    credible_level: float = Field(description="the probability of the smallest region that reaches this position")
    searched_area: float = Field(description="that region's square degrees")
    distance_mean: float | None = Field(None, description="Mpc, for a source in this direction")
    distance_std: float | None = None


class CautionBody(BaseModel):
    flag: Flag
    detector: str | None
    cause: str

    def __str__(self) -> str:
        return str(Caution(self.flag, self.detector, self.cause))


class Summary(BaseModel):
    event_id: str | int
    gps_time: float = Field(description="the peak in the loudest detector")
    snr: float = Field(description="of the detectors that were used, together")
    detectors: list[str]
    method: str
    ra: float = Field(description="the peak, degrees")
    dec: float
    area50: float = Field(description="square degrees")
    area90: float
    distance_mean: float | None = Field(description="Mpc")
    distance_std: float | None
    source: Source | None
    positions: list[Position]
    agreement: float | None = Field(description="the share of the network's samples in the map's 90% region")
    flags: list[str]
    cautions: list[CautionBody]
    timings: dict[str, float] = Field(description="seconds")


class Problem(BaseModel):
    detail: str
