"""SNR series resampled onto one time grid, fine enough to integrate over the arrival time."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skylocator.numerics.arrays import Complexes, Floats
from skylocator.numerics.compiled import kernel
from skylocator.numerics.simd import WIDTH
from skylocator.signal.detector_data import DetectorData
from skylocator.signal.observation import Observation

_TAPS = 32
_BARYCENTRIC_WEIGHTS = np.array([(-1.0) ** j * math.comb(_TAPS - 1, j) for j in range(_TAPS)])


def resample(detector: DetectorData, start: float, step: float, count: int) -> Complexes:
    """Return a detector's SNR at evenly spaced times, and zero where it has no data."""
    rate = detector.sample_rate
    drift = 2 * math.pi * detector.spectrum.mean_frequency / rate
    return _interpolate(detector.values, drift, (start - detector.start) * rate, step * rate, count)


@kernel
def _interpolate(values: Complexes, drift: float, first: float, stride: float, count: int) -> Complexes:
    """Interpolate at `first + i * stride` samples a series whose phase advances by about `drift` a sample.

    Its band runs from 0 to half the sample rate. Shifted to straddle 0, a polynomial follows it to one part in 1e6.
    """
    turn = max(math.pi / 2, drift)
    result = np.zeros(count, np.complex128)
    low = max(0, math.ceil(-first / stride))
    high = min(count, math.floor((len(values) - 1 - first) / stride) + 1)
    if high <= low:
        return result
    offset = math.floor(first + low * stride) - _TAPS // 2
    real, imag = np.empty((2, math.ceil((high - low) * stride) + _TAPS + 4))
    phasor, rotate = cmath.exp(-1j * turn * offset), cmath.exp(-1j * turn)
    for j in range(len(real)):
        nearest = min(max(offset + j, 0), len(values) - 1)
        slow = values[nearest] * phasor
        if nearest != offset + j:
            slow *= cmath.exp(1j * drift * (offset + j - nearest))
        real[j], imag[j] = slow.real, slow.imag
        phasor *= rotate
    phasor, rotate = cmath.exp(1j * turn * (first + low * stride)), cmath.exp(1j * turn * stride)
    for i in range(low, high):
        position = first + i * stride - offset
        left = max(math.floor(position) - _TAPS // 2 + 1, 0)
        inside = position - left + 1e-12
        norm = sum_real = sum_imag = 0.0
        for j in range(_TAPS):
            weight = _BARYCENTRIC_WEIGHTS[j] / (inside - j if inside != j else 1e-12)
            norm += weight
            sum_real += weight * real[np.uint64(left + j)]
            sum_imag += weight * imag[np.uint64(left + j)]
        result[i] = complex(sum_real / norm, sum_imag / norm) * phasor
        phasor *= rotate
    return result


class SnrTable(NamedTuple):
    """What the likelihood's kernels read.

    `samples[k, phase, part, j]` is detector k's SNR, real or imaginary, at fine sample `j * oversampling + phase`, so
    the values for successive arrival times at one delay lie side by side. Arrival time j with no delay is fine sample
    `margin + j * oversampling`. `coverage[k]` is the first and last delay at which detector k has data, and the factor
    on its response at others. `ceiling[j]` is the largest squared network SNR that any direction can reach at arrival
    time j.
    """

    samples: Floats
    fine_step: float
    margin: int
    coverage: Floats
    ceiling: Floats


@dataclass(frozen=True, eq=False)
class ResampledSnr:
    """The kernels' table, and the squared SNR `power` (detectors, fine samples), whose sample `centre` is the peak."""

    power: Floats
    centre: int
    time_step: float
    table: SnrTable

    @classmethod
    def of(
        cls, observation: Observation, time_step: float, oversampling: int, factor: float, precision: type[np.floating]
    ) -> Self:
        """Cover the window of arrival times in the loudest detector, and every delay from them."""
        detectors, time = observation.detectors, observation.peaks[0].time
        fine_step = time_step / oversampling
        half = round(observation.half_window / time_step)
        # The cubic interpolation reaches two samples past the longest delay.
        margin = math.ceil(math.sqrt((observation.positions**2).sum(axis=1).max()) / fine_step) + 2
        centre = margin + half * oversampling
        rows = (centre + margin) // oversampling + half + 2 + WIDTH
        start = time - centre * fine_step
        fine = factor * np.array([resample(detector, start, fine_step, rows * oversampling) for detector in detectors])
        parts = fine.view(float).reshape(len(detectors), rows, oversampling, 2)
        power = fine.real**2 + fine.imag**2
        ceiling = power[0, margin::oversampling][: 2 * half + 1] + power[1:].max(axis=1).sum()
        coverage = np.array([[data.start - time, data.end - time, data.response_when_unseen] for data in detectors])
        coverage[0, :2] = -1, 1
        samples = np.ascontiguousarray(parts.transpose(0, 2, 3, 1), precision)
        return cls(power, centre, time_step, SnrTable(samples, fine_step, margin, coverage, ceiling))
