"""The integral over distance as a table, for priors whose ends are far from the source or blurred by a low SNR.

With `x` the squared coherent SNR, a source lies near the distance `r = p / sqrt(x + 4)`, and under a prior uniform in
volume the integral goes as `exp(x / 2) r^3 / (x + 4)`. Those powers carry nearly all of the variation. What is left
of the integral and of the mean distance changes so slowly that it is read at the nearest entry.
"""

import math
from functools import lru_cache

import numpy as np

from skylocator.likelihood.distance import QUIET, allowed_snrs, best_exponent, integrate_distance
from skylocator.likelihood.prior import DistancePrior, PriorTerms, log_shape
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.simd import WIDTH, Lanes

# Added to `x`, this keeps the powers finite where the data are silent.
SOFTENING = 4.0
_PER_OCTAVE = 16
# Rows run over log2(x + 4), up to a network SNR of 2^16. Columns run over log2(p^2), where p is at most 4 a detector.
_FIRST_ROW, _ROWS = 2, 30 * _PER_OCTAVE
_FIRST_COLUMN, _COLUMNS = -22, 32 * _PER_OCTAVE
_QUIET_STEPS = 256


@inlined
def read_table(table: Floats, snr_squared: Lanes, p_squared: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the factors on the powers in the integral and in the mean distance, and the relative variance."""
    row = _index(snr_squared + SOFTENING, _FIRST_ROW, _ROWS)
    weight, mean, variance = simd.gather_rows(table, row * float(_COLUMNS) + _index(p_squared, _FIRST_COLUMN, _COLUMNS))
    return weight, mean, variance


@inlined
def read_quiet(table: Floats, p_squared: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return the prior's moments of order 0, 1 and 2 over the distances at which a source is quiet."""
    share, first, second = simd.gather_rows(table, float(_ROWS * _COLUMNS) + _index(p_squared, _FIRST_COLUMN, _COLUMNS))
    return share, first, second


@inlined
def _index(value: Lanes, first_octave: int, count: int) -> Lanes:
    return simd.clip(simd.floor((simd.linear_log2(value) - float(first_octave)) * float(_PER_OCTAVE)), 0.0, count - 1.0)


def distance_table(prior: DistancePrior) -> Floats:
    """Return the table (rows + 1, columns, 4). Its last row is for `read_quiet`."""
    # In units of its reach, the default prior is the same for every event.
    return _table(DistancePrior(1, 0, 1) if prior.is_default else prior)


@lru_cache(maxsize=4)
def _table(prior: DistancePrior) -> Floats:
    table = np.zeros((_ROWS + 1, _COLUMNS, 4), np.float32)
    p = np.sqrt(_centres(_FIRST_COLUMN, _COLUMNS))
    _fill(prior.terms, _centres(_FIRST_ROW, _ROWS), p, table)
    _fill_quiet(prior.terms, p, table[_ROWS])
    return table


def _centres(first_octave: int, count: int) -> Floats:
    octave, part = np.divmod(np.arange(count), _PER_OCTAVE)
    return np.asarray(2.0 ** (first_octave + octave) * (1 + (part + 0.5) / _PER_OCTAVE))


@kernel
def _fill(prior: PriorTerms, softened: Floats, columns: Floats, table: Floats) -> None:
    entries = np.empty((3, WIDTH))
    for row in range(_ROWS):
        s = simd.like(columns, math.sqrt(softened[row] - SOFTENING))
        for start in range(0, _COLUMNS, WIDTH):
            p = simd.load(columns, start)
            integral = integrate_distance(prior, s, p)
            faintest, loudest = allowed_snrs(prior, p)
            distance = p * (1 / math.sqrt(softened[row]))
            log_powers = 0.5 * s * s + 3.0 * simd.log(distance) - math.log(softened[row])
            simd.store(entries, 0, simd.exp(best_exponent(s, faintest, loudest) + integral.log_weight - log_powers))
            simd.store(entries, WIDTH, integral.mean / distance)
            simd.store(entries, 2 * WIDTH, integral.relative_variance)
            for lane in range(WIDTH):
                for entry in range(3):
                    table[row, start + lane, entry] = entries[entry, lane]


@kernel
def _fill_quiet(prior: PriorTerms, columns: Floats, row: Floats) -> None:
    for column in range(_COLUMNS):
        nearest = max(columns[column] / QUIET, prior.nearest)
        step = math.log(prior.furthest / nearest) / _QUIET_STEPS
        for start in range(0, _QUIET_STEPS if step > 0 else 0, WIDTH):
            distance = nearest * simd.exp(step * (simd.indices() + (start + 0.5)))
            share = step * simd.exp(log_shape(prior, distance) + prior.log_norm)
            for order in range(3):
                row[column, order] += simd.total(share)
                share = share * distance
