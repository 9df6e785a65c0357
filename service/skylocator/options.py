"""The options of one localization: the same names in a query string, as flags, and as Python keywords."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from skylocator.errors import InputError

# Factors on the SNR that calibrate a map. docs/methods.md says which applies when.
CALIBRATED_FACTOR = 0.92
BAYESTAR_FACTOR = 0.83
BAYESTAR_DEFAULTS: dict[str, Any] = {
    "f_low": 30.0,
    "waveform": "o2-uberbank",
    "rescale_loglikelihood": BAYESTAR_FACTOR,
    "taper": True,
}
MAX_SAMPLES = 100_000

Method = Literal["auto", "kde", "flow", "refined", "joint"]
METHODS: tuple[str, ...] = get_args(Method)[1:]
Provider = Literal["auto", "cpu", "cuda"]
DetectorName = Annotated[str, AfterValidator(lambda name: name.strip().upper())]


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    method: Method = Field(
        "auto", description="auto is joint with series and PSDs, refined with sensitivities, and otherwise kde"
    )
    event_id: str | None = Field(None, min_length=1, max_length=256, description="names the event in its files")
    samples: int = Field(5000, ge=100, le=MAX_SAMPLES, description="posterior samples, or draws from the network")
    bandwidth: float = Field(0.02, ge=0.001, le=0.5, description="the KDE's width in radians")
    seed: int = Field(0, ge=0, description="the same request and seed give the same pixels")
    rescale_loglikelihood: float | None = Field(
        None, ge=0.1, le=1.5, description="factor on the SNRs: 0.92 for JSON and PyCBC series, otherwise 0.83"
    )
    disable_detector: list[DetectorName] = Field([], description="a detector to leave out; may repeat")
    min_distance: float = Field(0, ge=0, le=1e7, description="the prior's smallest distance in Mpc")
    max_distance: float | None = Field(
        None, ge=1e-3, le=1e7, description="the prior's largest distance in Mpc: the best detector's reach at SNR 4"
    )
    prior_distance_power: int = Field(2, ge=-2, le=4, description="the prior goes as distance to this power")
    cosmology: bool = Field(False, description="make the prior uniform in comoving volume")
    prior_chirp_mass_power: float = Field(
        1, ge=-6, le=4, description="the prior goes as chirp mass to this power; 1 is uniform in the two masses"
    )
    min_mass: float | None = Field(
        None, ge=0.05, le=1000, description="the prior's lightest body: 1, or less for a template near or below that"
    )
    min_mass_ratio: float | None = Field(
        None, ge=0.005, le=0.95, description="the prior's least mass ratio: 0.05, or less for a template near or below"
    )
    f_low: float | None = Field(None, ge=1, le=1000, description="low cut-off in Hz, in place of the template's")
    taper: bool | None = Field(
        None, description="fade the template in below f_low, as ligo.skymap does; on for bayestar-realize-coincs"
    )
    f_high_truncate: float = Field(0.95, gt=0, le=1, description="use each PSD up to this part of its top frequency")
    waveform: str = Field("IMRPhenomD", description="the pipeline's approximant")
    enable_snr_series: bool = Field(True, description="when false, use only each trigger's SNR, phase and time")
    check_data: bool = Field(
        True, description="mend or leave out damaged data; when false, trust them as BAYESTAR does"
    )
    agreement: bool = Field(False, description="also run the network, and report its agreement with the map")

    @property
    def snr_factor(self) -> float:
        """`rescale_loglikelihood`, once the event's default has been filled in."""
        assert self.rescale_loglikelihood is not None
        return self.rescale_loglikelihood

    @field_validator("waveform")
    @classmethod
    def _check_waveform(cls, name: str) -> str:
        families = ("Taylor", "SPAtmplt", "IMRPhenom", "SEOBNR", "EOBNR", "TEOB", "NRSur", "NRHybSur")
        if name not in ("o1-uberbank", "o2-uberbank") and not (any(map(name.count, families)) and name.isidentifier()):
            raise ValueError("is not an approximant such as IMRPhenomD, TaylorF2 or o2-uberbank")
        return name

    @model_validator(mode="after")
    def _check_prior(self) -> Self:
        if self.prior_distance_power < 0 and self.min_distance == 0:
            raise ValueError("a negative prior_distance_power needs a min_distance above 0")
        if self.cosmology and self.prior_distance_power != 2:
            raise ValueError("cosmology needs a prior_distance_power of 2")
        return self

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Validate options, taking None as absent."""
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise InputError(describe(error)) from None


DEFAULTS = Options()


def describe(error: ValidationError) -> str:
    """Return one line that names the first few faulty fields. Misspelt names come first: they explain the rest."""
    faults = sorted(error.errors(include_url=False, include_input=False), key=lambda e: e["type"] != "extra_forbidden")
    lines = []
    for fault in faults[:5]:
        place = ".".join(str(part)[:60] for part in fault["loc"])
        cause = "unknown name" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        lines.append(f"{place}: {cause}" if place else cause)
    return "; ".join(lines)
