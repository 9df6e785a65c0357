"""The signal model, IMRPhenomXAS, as a table that gives a waveform ten times sooner than LAL does.

A waveform depends on the total mass only through `M f`. So one curve for each mass ratio and pair of spins serves every
mass, and on a logarithmic grid of frequencies a change of mass only shifts it. The table is made from LAL on first use.
It supplies only the ratio of one waveform to a nearby one, which LAL gives exactly, so most of its error cancels.
"""

import math
from functools import cache

import lal
import lalsimulation
import numpy as np

from skylocator.numerics import simd
from skylocator.numerics.arrays import Complexes, Floats
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.lagrange import cubic_weights
from skylocator.numerics.simd import WIDTH, Lanes

SIGNAL_MODEL = lalsimulation.IMRPhenomXAS
# The step in log frequency. A ringdown's peak is six steps wide, or three at the highest spins.
LOG_STEP = 0.05
LEAST_MASS_RATIO, LARGEST_SPIN = 0.005, 0.99
# The table runs from a total mass of 0.2 at 10 Hz up to the model's end, in `M f`.
LOWEST_MF, _HIGHEST_MF = 1e-5, 0.29
_FREQUENCIES = math.floor(math.log(_HIGHEST_MF / LOWEST_MF) / LOG_STEP) + 1
# Past its ends a curve is level. These many copies of each end let lanes run over them.
_PADDING = WIDTH + 4
_RATIOS, _PRIMARY_SPINS, _SECONDARY_SPINS = 28, 14, 8
# Spins are evenly spaced in log(this - spin), because the ringdown changes fastest near 1.
_SPIN_POLE = 1.4
# Each frequency has a twin this much higher, for the phase's slope. It turns the phase by under a radian.
_NUDGE = 1e-6
PHASE, LOG_AMPLITUDE = range(2)


def leading_phase(mf: Floats) -> Floats:
    """Return the Newtonian phase times the symmetric mass ratio, in LAL's sign. It is too large for the table."""
    return -3 / 128 * (math.pi * mf) ** (-5 / 3)


@cache
def waveform_table() -> Floats:
    """Return an array (mass ratio, spin 1, spin 2, 2, frequency) of `PHASE` and `LOG_AMPLITUDE`.

    The phase is less its leading term and times `eta`, the symmetric mass ratio. The amplitude is for a unit total
    mass, and over the root of `eta`.
    """
    mf = LOWEST_MF * np.exp(LOG_STEP * np.arange(_FREQUENCIES))
    leading = leading_phase(mf)
    sequence = lal.CreateREAL8Vector(2 * len(mf))
    sequence.data = np.outer(mf, [1, 1 + _NUDGE]).ravel() / lal.MTSUN_SI
    table = np.empty((_RATIOS, _PRIMARY_SPINS, _SECONDARY_SPINS, 2, len(mf) + 2 * _PADDING), np.float32)
    spins = [(first, second) for first in _spin_nodes(_PRIMARY_SPINS) for second in _spin_nodes(_SECONDARY_SPINS)]
    for ratio, curves in zip(np.geomspace(LEAST_MASS_RATIO, 1, _RATIOS), table, strict=True):
        masses = lal.MSUN_SI / (1 + ratio), lal.MSUN_SI * ratio / (1 + ratio)
        for pair, curve in zip(spins, curves.reshape(len(spins), 2, -1), strict=True):
            strain = lalsimulation.SimIMRPhenomXASFrequencySequence(sequence, *masses, *pair, 1.0, 0, 0, None)
            _tabulate(strain.data.data, leading, ratio / (1 + ratio) ** 2, curve)
    return table


def _spin_nodes(count: int) -> list[float]:
    return [
        float(_SPIN_POLE - gap) for gap in np.geomspace(_SPIN_POLE + LARGEST_SPIN, _SPIN_POLE - LARGEST_SPIN, count)
    ]


@kernel
def _tabulate(strain: Complexes, leading_phases: Floats, eta: float, curve: Floats) -> None:
    """Unwrap a phase that turns many times from one frequency to the next, by integrating its slope."""
    wrapped, slopes = np.empty(_FREQUENCIES), np.empty(_FREQUENCIES)
    for i in range(_FREQUENCIES):
        leading = leading_phases[i] / eta
        here, twin = strain[2 * i], strain[2 * i + 1]
        wrapped[i] = math.atan2(here.imag, here.real) - leading
        turn = twin * here.conjugate()
        slopes[i] = _wrap(math.atan2(turn.imag, turn.real) - leading * ((1 + _NUDGE) ** (-5 / 3) - 1)) / _NUDGE
        curve[LOG_AMPLITUDE, _PADDING + i] = 0.5 * math.log((here.real**2 + here.imag**2 + 1e-300) / eta)
    # Going down from the merger keeps the phase small where it needs the most precision.
    phase = 0.0
    curve[PHASE, _PADDING + _FREQUENCIES - 1] = phase
    for i in range(_FREQUENCIES - 2, -1, -1):
        near = min(max(i - 1, 0), _FREQUENCIES - 4)
        bend = slopes[near] - slopes[near + 1] - slopes[near + 2] + slopes[near + 3]
        expected = LOG_STEP * ((slopes[i] + slopes[i + 1]) / 2 - bend / 24)
        phase -= expected + _wrap(wrapped[i + 1] - wrapped[i] - expected)
        curve[PHASE, _PADDING + i] = eta * phase
    for row in range(2):
        curve[row, :_PADDING] = curve[row, _PADDING]
        curve[row, -_PADDING:] = curve[row, -_PADDING - 1]


@inlined
def _wrap(angle: float) -> float:
    return angle - 2 * math.pi * math.floor(angle / (2 * math.pi) + 0.5)


@inlined
def grid_position(total_mass: float, frequency: float) -> float:
    """Return the place on the table's grid of frequencies, in steps."""
    return math.log(total_mass * lal.MTSUN_SI * frequency / LOWEST_MF) / LOG_STEP


@inlined
def _stencil(fraction: float, count: int) -> tuple[int, tuple[float, float, float, float]]:
    position = fraction * (count - 1)
    first = min(max(math.floor(position) - 1, 0), count - 4)
    return first, cubic_weights(position - first - 1)


@inlined
def _spin_fraction(spin: float) -> float:
    span = math.log((_SPIN_POLE - LARGEST_SPIN) / (_SPIN_POLE + LARGEST_SPIN))
    return math.log((_SPIN_POLE - spin) / (_SPIN_POLE + LARGEST_SPIN)) / span


@inlined
def read_curve(table: Floats, ratio: float, spin1: float, spin2: float, first: int, curve: Floats) -> None:
    """Fill the rows of `curve`, a whole number of lanes long, from the table's frequency `first` on."""
    i, ratio_weights = _stencil(1 - math.log(ratio) / math.log(LEAST_MASS_RATIO), _RATIOS)
    j, primary_weights = _stencil(_spin_fraction(spin1), _PRIMARY_SPINS)
    k, secondary_weights = _stencil(_spin_fraction(spin2), _SECONDARY_SPINS)
    length = _FREQUENCIES + 2 * _PADDING
    for row in range(len(curve)):
        for start in range(0, curve.shape[1], WIDTH):
            column = min(max(_PADDING + first + start, 0), length - WIDTH)
            value = simd.like(curve, 0.0)
            for a in range(4):
                plane = simd.spread(0.0)
                for b in range(4):
                    corner = ((((i + a) * _PRIMARY_SPINS + j + b) * _SECONDARY_SPINS + k) * 2 + row) * length + column
                    line = simd.spread(0.0)
                    for c in range(4):
                        line += simd.load(table, corner + 2 * c * length) * secondary_weights[c]
                    plane += line * primary_weights[b]
                value += simd.like(curve, plane) * ratio_weights[a]
            simd.store(curve[row], start, value)


@inlined
def shifted(curve: Floats, position: float, start: int) -> Lanes:
    """Return lanes of one row of a curve, from `start` steps past a position that is at least 1."""
    first = int(position) - 1
    value, weights = simd.like(curve, 0.0), cubic_weights(position - first - 1)
    for tap in range(4):
        value += simd.load(curve, first + start + tap) * weights[tap]
    return value
