"""An event made ready to localize: one time origin, one phase convention, and geometry in sky axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from skylocator.data import gpstime
from skylocator.data.detectors import earth_to_sky, geometry
from skylocator.data.event import Detection, Event, Template
from skylocator.errors import InputError
from skylocator.numerics.arrays import Floats
from skylocator.options import DEFAULTS, Options
from skylocator.signal.detector_data import ABOVE_NOISE, DetectorData, Peak, read_detector
from skylocator.signal.sensitivity import Spectrum, Waveform

_TIMING_SLACK = 0.005


@dataclass(frozen=True, eq=False)
class Observation:
    """The detectors of an event, loudest first, with each one's `peaks` near the event.

    Times count from the GPS time `origin_ns`. A detector whose series misses the event has a peak of SNR 0.
    """

    waveform: Waveform
    origin_ns: int
    detectors: tuple[DetectorData, ...]
    peaks: tuple[Peak, ...]
    fixed_half_window: float | None = None

    @classmethod
    def of(cls, event: Event, options: Options = DEFAULTS) -> Self:
        """Return an event's data as they are. `quality.inspect` returns them mended."""
        return cls.around(*read_detectors(event, options))

    @classmethod
    def around(cls, waveform: Waveform, origin_ns: int, detectors: Sequence[DetectorData]) -> Self:
        """Find the event in some detectors' series."""
        anchor, loudest = _find_event(detectors)
        peaks = [
            detector.peak_near(loudest.time, _light_travel(detector, anchor) + _timing_slack(detector))
            or Peak(0, loudest.time)
            for detector in detectors
        ]
        ranks = sorted(range(len(peaks)), key=lambda k: (-peaks[k].snr, detectors[k].name))
        return cls(waveform, origin_ns, tuple(detectors[k] for k in ranks), tuple(peaks[k] for k in ranks))

    def of_detectors(self, detectors: Sequence[DetectorData]) -> Self:
        """Find the event afresh in other data."""
        return self.around(self.waveform, self.origin_ns, detectors)

    def without(self, name: str) -> Self:
        """Return what the other detectors saw, over as long a window of time."""
        others = self.of_detectors([data for data in self.detectors if data.name != name])
        return replace(others, fixed_half_window=self.half_window)

    def alone(self, index: int) -> Self:
        """Return what one detector saw, over as long a window of time."""
        detector = self.detectors[index]
        own = detector.event_peak(self.peaks[index])
        peak = own if own.snr > ABOVE_NOISE or detector.trigger_time is not None else self.peaks[index]
        one = type(self)(self.waveform, self.origin_ns, (detector,), (peak,), self.half_window)
        vars(one).update(positions=self.positions[:1], tensors=self.tensors[index : index + 1])
        return one

    def with_detectors(self, detectors: Sequence[DetectorData]) -> Self:
        """Return the same event as another template saw it. Its times, geometry and peaks stay as they are."""
        other = replace(self, detectors=tuple(detectors))
        shared = ("snrs", "rotation", "positions", "tensors", "timing_weights", "half_window", "resolution")
        vars(other).update({name: getattr(self, name) for name in shared})
        return other

    def with_template(self, template: Template, options: Options) -> Self:
        """Return the same series, taken as filtered in another band, with sharp ends."""
        waveform, detectors = Waveform.of(template, options.waveform), []
        for data in self.detectors:
            spectrum = Spectrum.of(waveform, data.psd, options.f_high_truncate)
            detectors.append(replace(data, spectrum=spectrum, horizon=spectrum.horizon if data.psd else data.horizon))
        return replace(self, waveform=waveform, detectors=tuple(detectors))

    @property
    def template(self) -> Template:
        return self.waveform.template

    @property
    def seen(self) -> Detection:
        return Detection(self.gps_ns, self.network_snr, tuple(sorted(data.name for data in self.detectors)))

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
        return self.peaks[0].snr > ABOVE_NOISE

    @cached_property
    def horizons(self) -> Floats | None:
        """Each detector's sensitivity in Mpc, or None unless all are known."""
        horizons = [detector.horizon for detector in self.detectors]
        return None if None in horizons else np.array(horizons)

    @property
    def best_horizon(self) -> float:
        return max(detector.horizon or 0 for detector in self.detectors)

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


def read_detectors(event: Event, options: Options) -> tuple[Waveform, int, list[DetectorData]]:
    """Return an event's waveform, the GPS time from which its times count, and its detectors' data."""
    waveform = Waveform.of(event.template, options.waveform, event.taper)
    triggers = sorted(event.triggers, key=lambda trigger: trigger.detector)
    origin_ns = min(t.series.epoch_ns if t.series else t.time_ns or 0 for t in triggers)
    return waveform, origin_ns, [read_detector(t, waveform, options.f_high_truncate, origin_ns) for t in triggers]


def _find_event(detectors: Sequence[DetectorData]) -> tuple[DetectorData, Peak]:
    """Return the loudest peak near a trigger time or, where no time is given, the loudest of all."""
    timed = [detector for detector in detectors if detector.trigger_time is not None]
    candidates = [detector for detector in timed if detector.triggered_peak()] if timed else detectors
    if not candidates:
        raise InputError(f"{timed[0].name}: the trigger's time lies outside its SNR series; check time and epoch")
    detector, peak = max(((c, c.own_peak) for c in candidates), key=lambda pair: pair[1].snr)
    if peak.snr < 0.01:
        raise InputError(f"{detector.name}: the SNR series is zero at the trigger's time")
    return detector, peak


def _light_travel(first: DetectorData, second: DetectorData) -> float:
    return math.dist(geometry(first.name)[0], geometry(second.name)[0])


def _timing_slack(detector: DetectorData) -> float:
    """Return how far noise can move a peak: 5 ms, or three standard deviations at SNR 5 in a narrow band."""
    return max(_TIMING_SLACK, 0.1 / detector.spectrum.bandwidth)
