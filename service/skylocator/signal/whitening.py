"""A series' noise made white, given how its power is spread over frequency."""

import math
from typing import NamedTuple

import numpy as np

from skylocator.numerics.arrays import Complexes, Floats
from skylocator.numerics.compiled import kernel


class Whitened(NamedTuple):
    """Rows in which noise is white, the log determinant of its covariance, and its modes above the floor."""

    rows: Complexes
    log_determinant: float
    modes: float


@kernel
def autocorrelations(edges: Floats, shares: Floats, step: float, count: int) -> Complexes:
    """Return the transforms (2, count) of `w` and of `f w`, at lags `step` apart, for `w` level within each bin."""
    bins = len(shares)
    # A level stretch transforms to the difference between its two edges' phasors, so each edge counts by its jump.
    jumps, moment = np.zeros((2, bins + 1)), 0.0
    for i in range(bins):
        density, centre = shares[i] / (edges[i + 1] - edges[i]), (edges[i + 1] + edges[i]) / 2
        moment += shares[i] * centre
        for row, height in enumerate((density, density * centre)):
            jumps[row, i] -= height
            jumps[row, i + 1] += height
    step_cos, step_sin = np.cos(2 * np.pi * step * edges), np.sin(2 * np.pi * step * edges)
    cos, sin = np.ones(bins + 1), np.zeros(bins + 1)
    result = np.empty((2, count), np.complex128)
    result[0, 0], result[1, 0] = shares.sum(), moment
    for lag in range(1, count):
        real = imag = moment_real = moment_imag = 0.0
        for i in range(bins + 1):
            cos[i], sin[i] = cos[i] * step_cos[i] - sin[i] * step_sin[i], sin[i] * step_cos[i] + cos[i] * step_sin[i]
            real += jumps[0, i] * sin[i]
            imag -= jumps[0, i] * cos[i]
            moment_real += jumps[1, i] * sin[i]
            moment_imag -= jumps[1, i] * cos[i]
        result[0, lag] = complex(real, imag) / (2 * np.pi * step * lag)
        result[1, lag] = complex(moment_real, moment_imag) / (2 * np.pi * step * lag)
    return result


@kernel
def whiten(autocorrelation: Complexes, floor: float, rows: Complexes) -> Whitened:
    """Replace each sample by what the earlier ones fail to predict, by Levinson's recursion.

    The covariance is the autocorrelation's plus white noise of variance `floor`.
    """
    count = rows.shape[1]
    white = np.empty_like(rows)
    # The error of predicting sample n is the sum of `taps[j]` times sample j, and its variance is `error`.
    taps, mirrored = np.zeros(count, np.complex128), np.zeros(count, np.complex128)
    taps[0], error = 1.0, autocorrelation[0].real + floor
    log_determinant = inverse_trace = 0.0
    for n in range(count):
        for row in range(len(rows)):
            total = 0j
            for j in range(n + 1):
                total += taps[j] * rows[row, j]
            white[row, n] = total / math.sqrt(error)
        log_determinant += math.log(error)
        for j in range(n + 1):
            inverse_trace += (taps[j].real ** 2 + taps[j].imag ** 2) / error
        if n + 1 < count:
            missed = 0j
            for j in range(n + 1):
                missed += taps[j] * autocorrelation[j + 1]
                mirrored[j] = taps[n - j].conjugate()
            reflection = -missed / error
            for j in range(n + 1, 0, -1):
                taps[j] = taps[j - 1] + reflection * mirrored[j]
            taps[0] = reflection * mirrored[0]
            error *= 1 - (reflection.real**2 + reflection.imag**2)
    return Whitened(white, log_determinant, count - floor * inverse_trace)
