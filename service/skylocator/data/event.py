"""A trigger as a search pipeline reports it. Every input format is read into these classes."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.numerics.arrays import Complexes
from skylocator.options import CALIBRATED_FACTOR

MAX_DETECTORS = 10
MAX_SERIES_SAMPLES = 262_144
MIN_SERIES_SAMPLES = 5
SAMPLE_RATES = (16.0, 131_072.0)
MASSES = (0.05, 5000.0)
MAX_SNR = 10_000.0


@dataclass(frozen=True)
class Template:
    """Detector-frame masses in solar masses, aligned spins, and the band in Hz. `mass1` becomes the heavier."""

    mass1: float
    mass2: float
    spin1z: float = 0.0
    spin2z: float = 0.0
    f_low: float | None = None
    f_final: float | None = None

    def __post_init__(self) -> None:
        for name in ("mass1", "mass2"):
            require_within(name, getattr(self, name), *MASSES, " solar masses")
        for name in ("spin1z", "spin2z"):
            require_within(name, getattr(self, name), -1, 1)
        for name in ("f_low", "f_final"):
            if getattr(self, name) is not None:
                require_within(name, getattr(self, name), 1, 1e6, " Hz")
        if self.mass1 < self.mass2:
            vars(self).update(mass1=self.mass2, mass2=self.mass1, spin1z=self.spin2z, spin2z=self.spin1z)


@dataclass(frozen=True, eq=False)
class SnrSeries:
    """Complex matched-filter output, of unit variance in each part, in either phase convention."""

    epoch_ns: int
    sample_rate: float
    values: Complexes

    def __post_init__(self) -> None:
        vars(self).update(epoch_ns=int(self.epoch_ns), values=np.array(self.values, complex))

    @property
    def is_conjugated(self) -> bool:
        """A series that is linear in the data holds only positive frequencies, so its phase advances."""
        return bool(np.vdot(self.values[:-1], self.values[1:]).imag < 0)

    def check(self) -> None:
        require_within("the SNR series' length", len(self.values), MIN_SERIES_SAMPLES, MAX_SERIES_SAMPLES, " samples")
        require_within("sample_rate", self.sample_rate, *SAMPLE_RATES, " Hz")
        amplitude = np.abs(self.values)
        if not math.isfinite(peak := amplitude.max()):
            raise InputError(f"the SNR series holds NaN or infinity at sample {np.isfinite(amplitude).argmin()}")
        require_within("the SNR series' largest value", peak, 0.01, MAX_SNR)
        if not (self.values.real.any() and self.values.imag.any()):
            raise InputError("the SNR series is not complex: one of its parts is zero throughout")


@dataclass(frozen=True, eq=False)
class Trigger:
    """One detector's part of an event: a series, or else a time and a complex `peak` that is linear in the data."""

    detector: str
    series: SnrSeries | None = None
    time_ns: int | None = None
    peak: complex | None = None
    psd: Psd | None = None
    sigmasq: float | None = None

    def slid(self, offset_ns: int) -> Self:
        """Apply a time slide. A series moves too, unless its pipeline had already moved it to the slid time."""
        if not offset_ns:
            return self
        series, time_ns = self.series, self.time_ns
        if series is not None:
            middle = series.epoch_ns + len(series.values) / series.sample_rate * 5e8
            if time_ns is None or abs(middle - time_ns) <= abs(middle - time_ns - offset_ns):
                series = replace(series, epoch_ns=series.epoch_ns + offset_ns)
        return replace(self, series=series, time_ns=None if time_ns is None else time_ns + offset_ns)

    def check(self) -> None:
        """Refuse unusable data. This is not done on construction, so that a broken detector can be disabled."""
        if self.series is not None:
            self.series.check()
        elif self.peak is None or self.time_ns is None:
            raise InputError(
                "there is no SNR series, nor an snr, coa_phase and end_time from a pipeline whose phase convention "
                "is known by its process.program; have the pipeline write its SNR series"
            )
        else:
            require_within("snr", abs(self.peak), 0.01, MAX_SNR)


@dataclass(frozen=True, eq=False)
class Event:
    """One candidate. `snr_factor` and `taper` are its pipeline's defaults for `rescale_loglikelihood` and `taper`."""

    template: Template
    triggers: tuple[Trigger, ...]
    event_id: str | int | None = None
    snr_factor: float = CALIBRATED_FACTOR
    taper: bool = False
    is_for_bayestar: bool = False
    # True where nothing shows which convention the peaks' phases follow.
    may_be_conjugated: bool = False

    def __post_init__(self) -> None:
        require_within("the number of detectors", len(self.triggers), 1, MAX_DETECTORS)
        names = [trigger.detector for trigger in self.triggers]
        if len(set(names)) < len(names):
            raise InputError(f"detector {max(names, key=names.count)[:20]} appears more than once")

    @property
    def has_series(self) -> bool:
        return all(trigger.series is not None for trigger in self.triggers)

    def without_series(self) -> Self:
        """Return the event as peak values alone. A detector that has none is left out."""
        kept = tuple(replace(trigger, series=None) for trigger in self.triggers if trigger.peak is not None)
        if not kept:
            raise InputError("enable_snr_series is false, but no detector has an snr and coa_phase to use instead")
        return replace(self, triggers=kept)

    def conjugated(self) -> Self:
        return replace(self, triggers=tuple(replace(t, peak=t.peak and t.peak.conjugate()) for t in self.triggers))

    def without(self, detectors: Collection[str]) -> Self:
        kept = tuple(trigger for trigger in self.triggers if trigger.detector not in detectors)
        if not kept:
            raise InputError("disable_detector leaves no detector")
        return replace(self, triggers=kept)


class Detection(NamedTuple):
    """The GPS time of the peak in the loudest detector, the network SNR, and the detectors that were used."""

    gps_ns: int
    snr: float
    detectors: tuple[str, ...]


def require_within(name: str, value: float, low: float, high: float, unit: str = "") -> None:
    if not low <= value <= high:
        raise InputError(f"{name} is {value:g}, but must be from {low:g} to {high:g}{unit}")
