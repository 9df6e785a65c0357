"""One detector's SNR series, checked and put in one phase convention."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skylocator.data import gpstime
from skylocator.data.detectors import geometry
from skylocator.data.event import SnrSeries, Trigger
from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.numerics.arrays import Complexes
from skylocator.signal.sensitivity import Spectrum, Waveform

_TRIGGER_WINDOW = 0.010
# Gaussian noise passes this SNR once in 30,000 series of 0.2 s.
ABOVE_NOISE = 5.5
# A detector's horizon lies in this range of Advanced LIGO's at its design: from half of KAGRA's in 2020 to ten times
# Cosmic Explorer's.
_POSSIBLE_HORIZONS = (0.002, 300.0)


@dataclass(frozen=True)
class Peak:
    snr: float
    time: float


@dataclass(frozen=True, eq=False)
class DetectorData:
    """One detector's SNR series, linear in the data. Times are seconds from the observation's origin."""

    name: str
    values: Complexes
    start: float
    sample_rate: float
    spectrum: Spectrum
    horizon: float | None
    trigger_time: float | None
    psd: Psd | None
    # False where the trigger's peak value stands in for a series.
    is_measured: bool
    # The factor on the response at an arrival time that the series misses, where its SNR counts as 0.
    response_when_unseen: float = 0.0
    # The series as it was sent, if this one has been carried on past its ends.
    unextended: "DetectorData | None" = None

    @property
    def end(self) -> float:
        return self.start + (len(self.values) - 1) / self.sample_rate

    def peak_near(self, time: float, reach: float) -> Peak | None:
        """Return the loudest sample within `reach` of `time`, or None if the series has none there."""
        first = max(0, math.ceil((time - reach - self.start) * self.sample_rate))
        last = min(len(self.values) - 1, math.floor((time + reach - self.start) * self.sample_rate))
        if last < first:
            return None
        amplitude = np.abs(self.values[first : last + 1])
        index = int(amplitude.argmax())
        return Peak(float(amplitude[index]), self.start + (first + index) / self.sample_rate)

    def triggered_peak(self) -> Peak | None:
        if self.trigger_time is None:
            return None
        return self.peak_near(self.trigger_time, max(_TRIGGER_WINDOW, 1 / self.sample_rate))

    @cached_property
    def own_peak(self) -> Peak:
        """The event as this detector alone would report it."""
        peak = self.triggered_peak() or self.peak_near(self.start, self.end - self.start + 1)
        assert peak is not None
        return peak

    def event_peak(self, near_event: Peak) -> Peak:
        """Return this detector's own peak, unless that is mere noise far from the others' event."""
        own = self.own_peak
        is_near = abs(own.time - near_event.time) < self.spectrum.reach
        is_its_own = own.snr > ABOVE_NOISE or self.trigger_time is not None or is_near
        return own if is_its_own and own.snr > near_event.snr else near_event

    def cut(self, first: int, stop: int) -> "DetectorData":
        """Return some of the samples. Nothing is known of the times that they miss."""
        start = self.start + first / self.sample_rate
        return replace(self, values=self.values[first:stop], start=start, response_when_unseen=0.0)

    def less_sensitive(self, ratio: float) -> "DetectorData":
        psd = self.psd and replace(self.psd, values=self.psd.values * ratio**2)
        spectrum = replace(self.spectrum, horizon=self.spectrum.horizon / ratio)
        return replace(self, psd=psd, spectrum=spectrum, horizon=self.horizon and self.horizon / ratio)


def read_detector(trigger: Trigger, waveform: Waveform, f_high_truncate: float, origin_ns: int) -> DetectorData:
    geometry(trigger.detector)
    try:
        trigger.check()
        spectrum = Spectrum.of(waveform, trigger.psd, f_high_truncate)
    except InputError as error:
        raise InputError(f"{trigger.detector}: {error}") from None
    series = trigger.series or _imitate_series(trigger, spectrum)
    # At twice its frequency, a series turns by half a circle a sample, and which way it turns is lost.
    if series.sample_rate < 2.05 * spectrum.mean_frequency:
        raise InputError(
            f"{trigger.detector}: a sample_rate of {series.sample_rate:g} Hz is too low for a template whose SNR "
            f"centres on {spectrum.mean_frequency:.0f} Hz; an early-warning template needs its f_final"
        )
    values = series.values.conj() if series.is_conjugated else series.values
    horizon = spectrum.horizon if trigger.psd else _stated_horizon(trigger.sigmasq, spectrum.horizon)
    start = (series.epoch_ns - origin_ns) / gpstime.SECOND
    time = None if trigger.time_ns is None else (trigger.time_ns - origin_ns) / gpstime.SECOND
    data = DetectorData(
        trigger.detector, values, start, series.sample_rate, spectrum, horizon, time, trigger.psd, bool(trigger.series)
    )
    # A series cut at a segment's edge says nothing of other times. One centred on its peak says that the SNR there was
    # lower, and the chance of that falls with a signal's SNR `a` roughly as exp(-(a / 2)^2 / 2).
    is_centred = abs(data.own_peak.time - (data.start + data.end) / 2) < 2 / data.sample_rate
    return replace(data, response_when_unseen=0.5) if is_centred else data


def _stated_horizon(sigmasq: float | None, at_design: float) -> float | None:
    low, high = ((ratio * at_design) ** 2 for ratio in _POSSIBLE_HORIZONS)
    return math.sqrt(sigmasq) if sigmasq and low < sigmasq < high else None


def _imitate_series(trigger: Trigger, spectrum: Spectrum) -> SnrSeries:
    """Return the series that a noiseless signal with the trigger's peak would give."""
    assert trigger.time_ns is not None and trigger.peak is not None
    rate, shape = spectrum.autocorrelation()
    return SnrSeries(trigger.time_ns - gpstime.SECOND // 2, rate, trigger.peak * shape)
