"""An event made ready to localize: one time origin, one phase convention, and geometry in sky axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skylocator.data import gpstime
from skylocator.data.detectors import earth_to_sky, geometry
from skylocator.data.event import Event, Template
from skylocator.errors import InputError
from skylocator.numerics.arrays import Floats
from skylocator.options import DEFAULTS, Options
from skylocator.signal.detector_data import DetectorData, Peak, read_detector
from skylocator.signal.sensitivity import Spectrum, Waveform

_TIMING_SLACK = 0.005
# Gaussian noise passes this SNR once in 30,000 series of 0.2 s.
_ABOVE_NOISE = 5.5


@dataclass(frozen=True, eq=False)
class Observation:
    """The detectors of an event, loudest first, with each one's `peaks` near the event.

    Times count from the GPS time `origin_ns`. A detector whose series misses the event has a peak of SNR 0.
    """

    template: Template
    waveform: Waveform
    origin_ns: int
    detectors: tuple[DetectorData, ...]
    peaks: tuple[Peak, ...]
    fixed_half_window: float | None = None

    @classmethod
    def of(cls, event: Event, options: Options = DEFAULTS) -> Self:
        shape = Waveform.of(event.template, options.waveform, event.taper)
        triggers = sorted(event.triggers, key=lambda trigger: trigger.detector)
        origin_ns = min(t.series.epoch_ns if t.series else t.time_ns or 0 for t in triggers)
        detectors = [read_detector(trigger, shape, options.f_high_truncate, origin_ns) for trigger in triggers]
        anchor, loudest = _find_event(detectors)
        peaks = [
            detector.peak_near(loudest.time, _light_travel(detector, anchor) + _timing_slack(detector))
            or Peak(0, loudest.time)
            for detector in detectors
        ]
        ranks = sorted(range(len(peaks)), key=lambda k: -peaks[k].snr)
        return cls(event.template, shape, origin_ns, tuple(detectors[k] for k in ranks), tuple(peaks[k] for k in ranks))

    def alone(self, index: int) -> Self:
        """Return what one detector saw, over as long a window of time."""
        detector = self.detectors[index]
        own = detector.own_peak()
        peak = own if detector.trigger_time is not None or own.snr > _ABOVE_NOISE else self.peaks[index]
        return replace(self, detectors=(detector,), peaks=(peak,), fixed_half_window=self.half_window)

    def with_detectors(self, detectors: Sequence[DetectorData]) -> Self:
        """Return the same event as another template saw it. Its times, geometry and peaks stay as they are."""
        other = replace(self, detectors=tuple(detectors))
        shared = ("snrs", "rotation", "positions", "tensors", "timing_weights", "half_window", "resolution")
        vars(other).update({name: getattr(self, name) for name in shared})
        return other

    def with_f_low(self, f_low: float, options: Options) -> Self:
        """Return the same event with a template that starts sharply at another frequency."""
        template = replace(self.template, f_low=f_low)
        waveform = Waveform.of(template, options.waveform)
        spectra = [Spectrum.of(waveform, detector.psd, options.f_high_truncate) for detector in self.detectors]
        pairs = zip(self.detectors, spectra, strict=True)
        detectors = tuple(
            replace(detector, spectrum=spectrum, horizon=spectrum.horizon) for detector, spectrum in pairs
        )
        return replace(self, template=template, waveform=waveform, detectors=detectors)

    @property
    def precision(self) -> type[np.floating]:
        """Single precision rounds a squared SNR by 3e-7 of itself, which is 0.03 at an SNR of 300."""
        return np.float64 if self.network_snr > 300 else np.float32

    @property
    def gps_ns(self) -> int:
        """The time of the peak in the loudest detector."""
        return self.origin_ns + round(self.peaks[0].time * gpstime.SECOND)

    @cached_property
    def snrs(self) -> Floats:
        return np.array([peak.snr for peak in self.peaks])

    @property
    def network_snr(self) -> float:
        return math.hypot(*(peak.snr for peak in self.peaks))

    @property
    def stands_out(self) -> bool:
        """Whether any detector's peak is louder than its noise alone would make one."""
        return self.peaks[0].snr > _ABOVE_NOISE

    @cached_property
    def horizons(self) -> Floats | None:
        """Each detector's sensitivity in Mpc, or None unless all are known."""
        horizons = [detector.horizon for detector in self.detectors]
        return None if None in horizons else np.array(horizons)

    @cached_property
    def rotation(self) -> Floats:
        """The rotation from Earth-fixed to equatorial axes at the event."""
        return earth_to_sky(gpstime.sidereal_angle(self.gps_ns))

    @cached_property
    def positions(self) -> Floats:
        """The detectors' offsets (n, 3) from the loudest, in light seconds."""
        sites = np.array([geometry(detector.name)[0] for detector in self.detectors])
        return np.asarray((sites - sites[0]) @ self.rotation.T)

    @cached_property
    def tensors(self) -> Floats:
        tensors = np.array([geometry(detector.name)[1] for detector in self.detectors])
        return np.asarray(self.rotation @ tensors @ self.rotation.T)

    @cached_property
    def timing_weights(self) -> Floats:
        """Each detector's inverse variance of arrival time, in 1/s^2. Noise can sharpen a faint peak a little."""
        bandwidths = np.array([detector.spectrum.bandwidth for detector in self.detectors])
        return np.asarray((2 * np.pi * bandwidths) ** 2 * (self.snrs**2 + 8))

    @cached_property
    def _lever_arms(self) -> Floats:
        centre = self.timing_weights @ self.positions / self.timing_weights.sum()
        return np.asarray(np.sqrt(((self.positions - centre) ** 2).sum(axis=1)))

    @cached_property
    def half_window(self) -> float:
        """Half the prior range of the arrival time in seconds, chosen as BAYESTAR chooses it."""
        if self.fixed_half_window:
            return self.fixed_half_window
        correlation = max(0.25 / detector.spectrum.bandwidth for detector in self.detectors)
        return max(float(self._lever_arms.max()) + _TIMING_SLACK, min(correlation, 0.4))

    @property
    def timing_error(self) -> float:
        """The standard deviation, in seconds, of the arrival time from a known direction."""
        return 1 / math.sqrt(self.timing_weights.sum())

    @property
    def fastest_rotation(self) -> float:
        """The radians a second by which a series turns near the top of its band."""
        return 2 * math.pi * max(d.spectrum.mean_frequency + 2 * d.spectrum.bandwidth for d in self.detectors)

    @cached_property
    def resolution(self) -> float:
        """The smallest standard deviation, in radians, that a mode can have: phase and time both locate it."""
        frequencies = np.array([math.hypot(c.spectrum.mean_frequency, c.spectrum.bandwidth) for c in self.detectors])
        return 1 / math.hypot(1, *(2 * np.pi * frequencies * self.snrs * self._lever_arms))


def _find_event(detectors: list[DetectorData]) -> tuple[DetectorData, Peak]:
    """Return the loudest peak near a trigger time or, where no time is given, the loudest of all."""
    timed = [detector for detector in detectors if detector.trigger_time is not None]
    candidates = [detector for detector in timed if detector.triggered_peak()] if timed else detectors
    if not candidates:
        raise InputError(f"{timed[0].name}: the trigger's time lies outside its SNR series; check time and epoch")
    detector, peak = max(((c, c.own_peak()) for c in candidates), key=lambda pair: pair[1].snr)
    if peak.snr < 0.01:
        raise InputError(f"{detector.name}: the SNR series is zero at the trigger's time")
    return detector, peak


def _light_travel(first: DetectorData, second: DetectorData) -> float:
    return math.dist(geometry(first.name)[0], geometry(second.name)[0])


def _timing_slack(detector: DetectorData) -> float:
    """Return how far noise can move a peak: 5 ms, or three standard deviations at SNR 5 in a narrow band."""
    return max(_TIMING_SLACK, 0.1 / detector.spectrum.bandwidth)
