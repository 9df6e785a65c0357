"""One detector's SNR series, checked and put in one phase convention."""

import math
from dataclasses import dataclass, replace

import numpy as np

from skylocator.data import gpstime
from skylocator.data.detectors import geometry
from skylocator.data.event import SnrSeries, Trigger
from skylocator.data.psd import Psd
from skylocator.errors import InputError
from skylocator.numerics.arrays import Complexes
from skylocator.signal.sensitivity import Spectrum, Waveform

_TRIGGER_WINDOW = 0.010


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
    # The factor on the response at an arrival time that the series misses, where its SNR counts as 0.
    response_when_unseen: float = 0.0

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

    def own_peak(self) -> Peak:
        """Return the event as this detector alone would report it."""
        peak = self.triggered_peak() or self.peak_near(self.start, self.end - self.start + 1)
        assert peak is not None
        return peak


def read_detector(trigger: Trigger, waveform: Waveform, f_high_truncate: float, origin_ns: int) -> DetectorData:
    geometry(trigger.detector)
    try:
        trigger.check()
        spectrum = Spectrum.of(waveform, trigger.psd, f_high_truncate)
    except InputError as error:
        raise InputError(f"{trigger.detector}: {error}") from None
    series = trigger.series or _imitate_series(trigger, spectrum)
    if series.sample_rate < 2.5 * spectrum.mean_frequency:
        raise InputError(
            f"{trigger.detector}: a sample_rate of {series.sample_rate:g} Hz is too low for a template whose SNR "
            f"centres on {spectrum.mean_frequency:.0f} Hz; an early-warning template needs its f_final"
        )
    values = series.values.conj() if series.is_conjugated else series.values
    horizon = spectrum.horizon if trigger.psd else math.sqrt(trigger.sigmasq) if trigger.sigmasq else None
    start = (series.epoch_ns - origin_ns) / gpstime.SECOND
    time = None if trigger.time_ns is None else (trigger.time_ns - origin_ns) / gpstime.SECOND
    data = DetectorData(trigger.detector, values, start, series.sample_rate, spectrum, horizon, time, trigger.psd)
    # A series cut at a segment's edge says nothing of other times. One centred on its peak says that the SNR there was
    # lower, and the chance of that falls with a signal's SNR `a` roughly as exp(-(a / 2)^2 / 2).
    is_centred = abs(data.own_peak().time - (data.start + data.end) / 2) < 2 / data.sample_rate
    return replace(data, response_when_unseen=0.5) if is_centred else data


def _imitate_series(trigger: Trigger, spectrum: Spectrum) -> SnrSeries:
    """Return the series that a noiseless signal with the trigger's peak would give."""
    assert trigger.time_ns is not None and trigger.peak is not None
    rate, shape = spectrum.autocorrelation()
    return SnrSeries(trigger.time_ns - gpstime.SECOND // 2, rate, trigger.peak * shape)
