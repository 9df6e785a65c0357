"""The JSON that users send and receive."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from skylocator.options import Options

MAX_BODY_BYTES = 64 * 2**20
Format = Literal["fits", "json", "png", "samples"]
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
    format: Format = Field("fits", description="the map, a summary in JSON, a picture, or posterior samples in HDF5")


class Interval(BaseModel):
    """The 5, 50 and 95% points."""

    low: float
    median: float
    high: float


class Source(BaseModel):
    chirp_mass: Interval = Field(description="detector frame, solar masses")
    chirp_mass_source: Interval
    mass_ratio: Interval
    chi_eff: Interval
    viewing_angle: Interval = Field(description="degrees, 0 to 90")
    HasNS: float
    HasRemnant: float
    HasMassGap: float
    HasSSM: float
    effective_sample_size: float


class Summary(BaseModel):
    method: str
    ra: float = Field(description="the peak, degrees")
    dec: float
    area50: float = Field(description="square degrees")
    area90: float
    distance_mean: float | None = Field(description="Mpc")
    distance_std: float | None
    source: Source | None
    agreement: float | None = Field(description="the share of the network's samples in the map's 90% region")
    flags: list[str]
    timings: dict[str, float] = Field(description="seconds")


class Problem(BaseModel):
    detail: str
