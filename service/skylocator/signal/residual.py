"""What is left of one detector's series once the template's own signal is taken out of it."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skylocator.numerics.arrays import Complexes, Floats
from skylocator.numerics.compiled import kernel
from skylocator.signal.detector_data import DetectorData
from skylocator.signal.observation import Observation
from skylocator.signal.whitening import autocorrelations, whiten

# Frequencies whose power is below this share of the strongest hardly count. Pipelines' filters are not exact there.
_FAINT = 0.015
_FAINT_WITHOUT_PSD = 0.1
_MOST_EACH_SIDE = 200


def noise_floor(data: DetectorData) -> float:
    """Return the white noise, as a share of the power in one hertz, that is added to the model of a series."""
    return (_FAINT if data.psd else _FAINT_WITHOUT_PSD) * data.spectrum.peak_density


class Residual(NamedTuple):
    """The whitened residual, whose `variance` is 1 for a signal in the expected noise, from so many complex `modes`."""

    values: Complexes
    variance: float
    modes: float
    snr_squared: float
    log_determinant: float


@dataclass(frozen=True, eq=False)
class Stretch:
    """Every few samples of a series, `step` seconds apart, of which number `peak` is at `peak_time`.

    Thinning a series folds its spectrum, but leaves its autocorrelation as it is.
    """

    values: Complexes
    step: float
    peak: int
    peak_time: float

    @classmethod
    def all_of(cls, observation: Observation) -> list[Self]:
        pairs = zip(observation.detectors, observation.peaks, strict=True)
        return [cls.of(data, data.event_peak(peak).time) for data, peak in pairs]

    @classmethod
    def of(cls, data: DetectorData, peak_time: float) -> Self:
        """Take the part of a series that any method reads, at a rate that holds nearly all of its band."""
        stride = max(int(data.sample_rate / (data.spectrum.mean_frequency + 4 * data.spectrum.bandwidth)), 1)
        peak = min(max(round((peak_time - data.start) * data.sample_rate), 0), len(data.values) - 1)
        each_side = min(int(data.spectrum.reach * data.sample_rate / stride), _MOST_EACH_SIDE)
        before = min(each_side, peak // stride)
        values = data.values[peak - before * stride : peak + each_side * stride + 1 : stride].copy()
        return cls(values, stride / data.sample_rate, before, data.start + peak / data.sample_rate)

    def time_of(self, index: int) -> float:
        return self.peak_time + (index - self.peak) * self.step

    def residual(self, data: DetectorData) -> Residual:
        edges, shares = data.spectrum.edges, data.spectrum.shares
        return _fit(self.values, self.peak, self.step, edges, shares, noise_floor(data) / self.step)

    def log_likelihood(self, edges: Floats, shares: Floats, floor: float) -> float:
        """Return the log likelihood of a spectrum plus a white `floor` a hertz."""
        found = _fit(self.values, self.peak, self.step, edges, shares, floor / self.step)
        return -found.variance * found.modes - found.log_determinant


@kernel
def _fit(values: Complexes, peak: int, step: float, edges: Floats, shares: Floats, floor: float) -> Residual:
    """Take out the template's signal at the peak, and its derivative, which moves it between samples."""
    shapes = autocorrelations(edges, shares, step, len(values))
    rows = np.empty((3, len(values)), np.complex128)
    for i in range(len(values)):
        for row in range(2):
            rows[row, i] = shapes[row, i - peak] if i >= peak else shapes[row, peak - i].conjugate()
        rows[2, i] = values[i]
    white, log_determinant, modes = whiten(shapes[0], floor, rows)
    snr_squared = 0.0
    for row in range(2):
        white[row] /= math.sqrt(np.sum(white[row].real ** 2 + white[row].imag ** 2) + 1e-30)
        for later in range(row + 1, 3):
            overlap = np.sum(white[row].conjugate() * white[later])
            white[later] -= overlap * white[row]
        snr_squared += abs(overlap) ** 2
    # The two fitted amplitudes use up two modes. Each mode has a real and an imaginary part of unit variance.
    modes = max(modes - 2, 0.5)
    variance = np.sum(white[2].real ** 2 + white[2].imag ** 2) / (2 * modes)
    return Residual(white[2], variance, modes, snr_squared, log_determinant)
