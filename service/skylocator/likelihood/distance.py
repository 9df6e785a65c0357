"""The distance prior, and the integral over distance as a table.

A source whose optimal SNR is `p / r` at distance `r`, and whose coherent SNR is `sqrt(x)`, has the likelihood
`exp(-p^2 / 2r^2) I0(p sqrt(x) / r)` once its phase is integrated out. With distances in units of the prior's
largest, the j-th moment of that over the prior is

    exp(x / 2) p^(3 + j) (x + 4)^(-(5 + j) / 2) T_j(x, p).

The powers carry nearly all of the variation, so `T` is read at the nearest entry of a table.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from skylocator.errors import InputError
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.simd import Lanes

_PER_OCTAVE = 16
# The table's extent in log2(x + 4) and in log2(p^2).
_ROW_OCTAVES = (2, 20)
_COLUMN_OCTAVES = (-20, 20)
_ROWS = (_ROW_OCTAVES[1] - _ROW_OCTAVES[0]) * _PER_OCTAVE
_COLUMNS = (_COLUMN_OCTAVES[1] - _COLUMN_OCTAVES[0]) * _PER_OCTAVE
_SNR_EDGES = np.geomspace(1e-4, 1100, 513)

# Planck 2015, which BAYESTAR's cosmological prior uses.
_HUBBLE_DISTANCE = 299_792.458 / 67.74
_MATTER_DENSITY = 0.3089


@dataclass(frozen=True)
class DistancePrior:
    """A density that goes as distance to a `power` between two distances in Mpc, or is uniform in comoving volume."""

    minimum: float
    maximum: float
    power: int = 2
    cosmology: bool = False

    def __post_init__(self) -> None:
        if not self.minimum < self.maximum:
            raise InputError(f"min_distance, {self.minimum:g} Mpc, is not below max_distance, {self.maximum:g} Mpc")

    @property
    def comoving_share(self) -> float:
        """The comoving volume in range over the Euclidean one, or 1 without cosmology."""
        if not self.cosmology:
            return 1.0
        volumes = np.linspace(self.minimum**3, self.maximum**3, 8193)
        return float(_comoving_share(np.cbrt((volumes[1:] + volumes[:-1]) / 2)).mean())

    def table(self) -> Floats:
        """Return `T` for `read_table`. The default prior's is the same for every event."""
        return _table(self.minimum / self.maximum, self.power, self.maximum if self.cosmology else None)


@inlined
def leading_powers(x: Lanes, p_squared: Lanes) -> tuple[Lanes, Lanes]:
    """Return the powers in the moment of order 0, and the distance by which each higher order multiplies them."""
    inverse = 1.0 / (x + 4.0)
    distance_squared = p_squared * inverse
    distance = simd.sqrt(distance_squared)
    return distance_squared * distance * inverse, distance


@inlined
def read_table(table: Floats, x: Lanes, p_squared: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Return `T` for the orders 0, 1 and 2."""
    row = _table_index(x + 4.0, _ROW_OCTAVES[0], _ROWS)
    column = _table_index(p_squared, _COLUMN_OCTAVES[0], _COLUMNS)
    zeroth, first, second = simd.gather_rows(table, row * float(_COLUMNS) + column)
    return zeroth, first, second


@inlined
def _table_index(value: Lanes, first_octave: int, count: int) -> Lanes:
    index = simd.floor((simd.linear_log2(value) - float(first_octave)) * float(_PER_OCTAVE))
    return simd.minimum(simd.maximum(index, 0.0), count - 1.0)


def _bin_centres(octaves: tuple[int, int]) -> Floats:
    return np.outer(2.0 ** np.arange(*octaves), 1 + (np.arange(_PER_OCTAVE) + 0.5) / _PER_OCTAVE).ravel()


@lru_cache(maxsize=4)
def _table(nearest: float, power: int, comoving_to: float | None) -> Floats:
    distances = np.geomspace(max(nearest, 1e-7), 1, 4096)
    density = distances**power * (_comoving_share(distances * comoving_to) if comoving_to else 1)
    middles = (density[1:] + density[:-1]) / 2
    cumulative = np.concatenate([[0], np.cumsum(middles * np.diff(distances))])
    # For each p, a bin of optimal SNR is a shell of distance. Take the prior's mean density by volume in it.
    shells = np.sqrt(_bin_centres(_COLUMN_OCTAVES)) / _SNR_EDGES[:, None]
    by_volume = np.diff(np.interp(shells, distances, cumulative / cumulative[-1]), axis=0) / np.diff(
        shells**3 / 3, axis=0
    )
    table = np.zeros((_ROWS, _COLUMNS, 4), np.float32)
    _combine(_snr_integrals(), by_volume, table)
    return table


@kernel
def _combine(integrals: Floats, by_volume: Floats, table: Floats) -> None:
    for row in range(_ROWS):
        for order in range(3):
            sums = np.zeros(_COLUMNS)
            for shell in np.flatnonzero(integrals[order, row]):
                for column in range(_COLUMNS):
                    sums[column] += integrals[order, row, shell] * by_volume[shell, column]
            for column in range(_COLUMNS):
                table[row, column, order] = min(sums[column], 1e25) if sums[column] > 1e-12 else 0


@cache
def _snr_integrals() -> Floats:
    return _integrate_over_snr(_bin_centres(_ROW_OCTAVES), _SNR_EDGES)


@kernel
def _integrate_over_snr(rows: Floats, edges: Floats) -> Floats:
    """Return the part of `T` (order, row, bin) from each bin of optimal SNR, for a prior of 1 by volume."""
    integrals = np.zeros((3, len(rows), len(edges) - 1))
    for row in range(len(rows)):
        measured = math.sqrt(rows[row] - 4)
        for shell in range(len(edges) - 1):
            low, high = max(edges[shell], measured - 10), min(edges[shell + 1], measured + 10)
            steps = math.ceil((high - low) / 0.2)
            for step in range(steps):
                snr = low + (step + 0.5) * (high - low) / steps
                weight = math.exp(-0.5 * (snr - measured) ** 2) * _scaled_bessel(snr * measured) * (high - low) / steps
                ratio = math.sqrt(rows[row]) / snr
                for order in range(3):
                    integrals[order, row, shell] += weight * snr * ratio ** (5 + order)
    return integrals


@inlined
def _scaled_bessel(x: float) -> float:
    """Return `exp(-x) I0(x)`, from its power series or its asymptotic one."""
    if x > 16:
        return (1 + (1 + (4.5 + 37.5 / (8 * x)) / (8 * x)) / (8 * x)) / math.sqrt(2 * math.pi * x)
    term = total = 1.0
    k = 1
    while term > 1e-9 * total:
        term *= (x / (2 * k)) ** 2
        total += term
        k += 1
    return total * math.exp(-x)


def _comoving_share(distances: Floats) -> Floats:
    """Return the comoving volume per unit of Euclidean volume at luminosity distances in Mpc."""
    stretch = np.geomspace(1, 3000, 4096)
    slope = 1 / np.sqrt(_MATTER_DENSITY * stretch**3 + 1 - _MATTER_DENSITY)
    comoving = np.concatenate([[0], np.cumsum((slope[1:] + slope[:-1]) / 2 * np.diff(stretch))])
    share = slope / (stretch**2 * (comoving + stretch * slope))
    return np.asarray(np.interp(distances, _HUBBLE_DISTANCE * stretch * comoving, share))
