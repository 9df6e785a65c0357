"""One detector's SNR series as data for other waveforms.

The series is the strain filtered by the template `h0`. Its noise has the Toeplitz covariance `C`, the transform of
`w = |h0|^2 / S`, and a waveform `h` appears in it as `c`, the transform of `h conj(h0) / S`. So

    (d|h) = c^H C^-1 z,    (h|h) = c^H C^-1 c

is the exact likelihood of the series `z`. With `h` a reference waveform times a ratio `r` that is interpolated between
nodes, the first is linear in the nodes' `r` and the second quadratic.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

from skylocator.numerics import simd
from skylocator.numerics.arrays import Complexes, Floats, Integers
from skylocator.numerics.compiled import kernel
from skylocator.numerics.lagrange import cubic_weights
from skylocator.numerics.simd import WIDTH
from skylocator.signal.detector_data import DetectorData
from skylocator.signal.sensitivity import Waveform
from skylocator.source.waveform import LOG_STEP

# White noise of this variance is added to `C`, for rounding and for pipelines that approximate their templates.
WHITE_FLOOR = 1e-3
_MOST_SAMPLES = 224
# The series is thinned to the lowest rate that holds all but this share of its power.
_ALIASED = 1e-5


@dataclass(frozen=True, eq=False)
class WhitenedSeries:
    """A stretch of one detector's series, at `times` from the observation's origin, ready to be filtered again.

    `template` is `conj(h0) / S` over the template's sigma at the `frequencies`, `cholesky` the lower factor of `C`, and
    `solved` the transform of `C^-1 z` for times counted from `centre`. A refiltered series covers `span`, which
    reaches past `times` where a short series has been extended.
    """

    data: DetectorData
    centre: float
    times: Floats
    span: tuple[float, float]
    frequencies: Floats
    template: Complexes
    cholesky: Complexes
    solved: Complexes

    @classmethod
    def of(cls, data: DetectorData, centre: float, waveform: Waveform, f_high_truncate: float) -> Self:
        assert data.psd is not None
        spectrum = data.spectrum
        stride = max(int(data.sample_rate / spectrum.quantile(1 - _ALIASED)), 1)
        rate = data.sample_rate / stride
        reach = min(spectrum.reach, (_MOST_SAMPLES - 1) / (2 * rate))
        sent = data.unextended or data
        centre = min(max(centre, sent.start), sent.end)
        first = max(math.ceil((centre - reach - sent.start) * sent.sample_rate), 0)
        stop = min(int((centre + reach - sent.start) * sent.sample_rate) + 1, len(sent.values))
        rows = np.arange(first, stop, stride)
        times = sent.start + rows / sent.sample_rate
        span = (max(centre - reach, data.start), min(centre + reach, data.end)) if data.unextended else times[[0, -1]]

        # Over four times the stretch's length, the autocorrelation does not wrap round into it.
        count = 2 ** math.ceil(math.log2(8 * reach * rate))
        frequencies = np.arange(count) * rate / count
        edges = np.clip((np.arange(count + 1) - 0.5) * rate / count, waveform.edges[0], waveform.edges[-1])
        weights = 4 * np.diff(data.psd.inverse_integral(np.minimum(edges, f_high_truncate * data.psd.f_max)))
        band = slice(int(np.argmax(weights > 0)), count - int(np.argmax(weights[::-1] > 0)))
        strain = waveform.pipeline_strain(frequencies[band])
        power = np.zeros(count)
        power[band] = weights[band] * np.abs(strain) ** 2
        autocorrelation = np.fft.ifft(power / power.sum(), norm="forward")[: len(rows)]
        autocorrelation[0] += WHITE_FLOOR
        cholesky = linalg.cholesky(linalg.toeplitz(autocorrelation), lower=True, overwrite_a=True, check_finite=False)
        solved = linalg.cho_solve((cholesky, True), sent.values[rows], check_finite=False)
        solved = np.fft.fft(solved, count)[band]
        solved *= np.exp(-2j * np.pi * frequencies[band] * (times[0] - centre))
        template = weights[band] * strain.conj() / math.sqrt(power.sum())
        return cls(data, centre, times, (span[0], span[1]), frequencies[band], template, cholesky, solved)

    def to_times(self, spectrum: Complexes, oversampling: int) -> tuple[Complexes, float]:
        """Return one period of a spectrum's transform, from a lag of zero, and its sample rate."""
        step = self.frequencies[1] - self.frequencies[0]
        padded = np.zeros(oversampling * 2 ** math.ceil(math.log2(self.frequencies[-1] / step + 1)), complex)
        first = round(self.frequencies[0] / step)
        padded[first : first + len(spectrum)] = spectrum
        return np.fft.ifft(padded, norm="forward"), len(padded) * step


class Refilter:
    """One detector's inner products for waveforms near a reference, whose `strain` is at the series' frequencies."""

    def __init__(self, series: WhitenedSeries, strain: Complexes, nodes: Floats) -> None:
        self._series, self._count = series, len(nodes)
        self._signal = strain * series.template
        self._first_nodes, self._node_weights = _interpolation(series.frequencies, nodes)
        signals = self._transform(self._signal, series.times - series.centre)
        whitened = linalg.solve_triangular(series.cholesky, signals.T, lower=True, check_finite=False)
        # (h|h) at 1 Mpc is r^H of this times r.
        self.norm_matrix: Complexes = whitened.conj().T @ whitened

    def overlaps(self, arrivals: Floats) -> Complexes:
        """Return an array (nodes, arrivals) whose product with `conj(r)` is (d|h) at 1 Mpc."""
        return self._transform(self._signal.conj() * self._series.solved, arrivals - self._series.centre)

    def refiltered(self, ratio: Complexes) -> DetectorData:
        """Return the data that another template would have given."""
        series = self._series
        on_grid = np.sum(ratio[self._first_nodes + np.arange(4)[:, None]] * self._node_weights, axis=0)
        horizon = math.sqrt(np.vdot(ratio, self.norm_matrix @ ratio).real)
        values, rate = series.to_times((on_grid * self._signal).conj() * series.solved / horizon, 2)
        first, last = (round((time - series.centre) * rate) for time in series.span)
        values = values.take(np.arange(first, last + 1), mode="wrap")
        return replace(
            series.data, values=values, start=series.centre + first / rate, sample_rate=rate, horizon=horizon
        )

    def _transform(self, spectrum: Complexes, lags: Floats) -> Complexes:
        padded = np.append(lags, np.zeros(-len(lags) % WIDTH))
        parts = _transform_by_node(
            spectrum, self._series.frequencies, self._first_nodes, self._node_weights, self._count, padded
        )
        return np.asarray(parts[0, :, : len(lags)] + 1j * parts[1, :, : len(lags)])


@kernel
def _interpolation(frequencies: Floats, nodes: Floats) -> tuple[Integers, Floats]:
    """Return each frequency's first node, and the weights (4, frequencies). Past the end nodes, a ratio is level."""
    first_nodes, weights = np.empty(len(frequencies), np.int64), np.empty((4, len(frequencies)))
    for i in range(len(frequencies)):
        position = min(max(math.log(frequencies[i] / nodes[0]) / LOG_STEP, 0.0), len(nodes) - 1.0)
        first_nodes[i] = min(max(int(position) - 1, 0), len(nodes) - 4)
        for tap, weight in enumerate(cubic_weights(position - first_nodes[i] - 1)):
            weights[tap, i] = weight
    return first_nodes, weights


@kernel
def _transform_by_node(
    spectrum: Complexes, frequencies: Floats, first_nodes: Integers, node_weights: Floats, nodes: int, lags: Floats
) -> Floats:
    """Return the real and imaginary parts (2, nodes, lags) of the transform of a spectrum times each node's weight."""
    parts, width = np.zeros((2, nodes, len(lags))), len(lags)
    angles = 2 * np.pi * lags
    phasors = np.stack((np.cos(angles * frequencies[0]), np.sin(angles * frequencies[0])))
    steps = np.stack(
        (np.cos(angles * (frequencies[1] - frequencies[0])), np.sin(angles * (frequencies[1] - frequencies[0])))
    )
    for start in range(0, width, WIDTH):
        cos, sin = simd.load(phasors, start), simd.load(phasors, width + start)
        step_cos, step_sin = simd.load(steps, start), simd.load(steps, width + start)
        for i in range(len(spectrum)):
            real = cos * spectrum[i].real - sin * spectrum[i].imag
            imag = cos * spectrum[i].imag + sin * spectrum[i].real
            for tap in range(4):
                place = (first_nodes[i] + tap) * width + start
                simd.store(parts, place, simd.load(parts, place) + real * node_weights[tap, i])
                place += nodes * width
                simd.store(parts, place, simd.load(parts, place) + imag * node_weights[tap, i])
            cos, sin = cos * step_cos - sin * step_sin, sin * step_cos + cos * step_sin
    return parts
