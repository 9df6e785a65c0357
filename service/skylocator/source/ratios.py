"""The ratio of any waveform to a reference one, at a few dozen frequencies.

A waveform that fits a trigger differs from the template by a factor that changes slowly with frequency, once the
shifts in time and phase are taken out. Its values at logarithmically spaced nodes therefore stand for all of it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import lal
import numpy as np

from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.simd import WIDTH, Lanes
from skylocator.signal.observation import Observation
from skylocator.source.prior import Binaries
from skylocator.source.waveform import (
    LOG_AMPLITUDE,
    LOG_STEP,
    LOWEST_MF,
    PHASE,
    grid_position,
    leading_phase,
    read_curve,
    shifted,
    waveform_table,
)

# The search for the matching chirp mass looks this many steps of the table either way: a factor of 1.9.
_SEARCH_STEPS = 13


class Nodes(NamedTuple):
    """The nodes' frequencies (Hz), a whole number of lanes, and their shares of the squared SNR.

    `leading` is the Newtonian phase for a unit chirp mass. The sum of a phase times `slope_weights` is the slope, in
    radians a hertz, of the straight line that fits it best.
    """

    frequencies: Floats
    shares: Floats
    leading: Floats
    slope_weights: Floats
    table: Floats

    @classmethod
    def of(cls, observation: Observation) -> "Nodes":
        """Span the band outside which the SNR is about 0.1."""
        left_out = 0.01 / max(observation.network_snr, 10) ** 2
        edges = observation.detectors[0].spectrum.edges
        power = observation.snrs**2 @ np.array([detector.spectrum.shares for detector in observation.detectors])
        running = np.append(0, np.cumsum(power)) / power.sum()
        low, high = np.interp([left_out, 1 - left_out], running, edges)
        # The lightest waveform that is tried must still start inside the table.
        total_mass = observation.template.mass1 + observation.template.mass2
        low = max(low, 2 * LOWEST_MF / (total_mass * lal.MTSUN_SI))
        count = WIDTH * math.ceil(max(math.log(high / low) / LOG_STEP + 1, 4) / WIDTH)
        frequencies = low * np.exp(LOG_STEP * np.arange(count))
        shares = np.diff(np.interp(low * np.exp(LOG_STEP * (np.arange(count + 1) - 0.5)), edges, running))
        shares /= shares.sum()
        offsets = frequencies - shares @ frequencies
        leading = leading_phase(lal.MTSUN_SI * frequencies)
        return cls(frequencies, shares, leading, shares * offsets / (shares @ offsets**2), waveform_table())


@dataclass(frozen=True, eq=False)
class Reference:
    """One binary, and its `PHASE` and `LOG_AMPLITUDE` at the nodes."""

    nodes: Nodes
    binary: Binaries
    curve: Floats

    @classmethod
    def of(cls, nodes: Nodes, binary: Binaries) -> Self:
        return cls(nodes, binary, _curves(nodes, binary)[0])

    def ratios(self, binaries: Binaries, precision: type[np.floating]) -> tuple[Floats, Floats]:
        """Return the real and imaginary parts (binaries, 2, nodes), and how much later each merges, in seconds."""
        ratios = np.empty((len(binaries.chirp_mass), *self.curve.shape), precision)
        return ratios, _fill_ratios(self.nodes, self.curve, binaries, ratios)


@dataclass(frozen=True, eq=False)
class Ridge:
    """The chirp mass that best matches a reference, at any mass ratio and spins.

    `stiffness` is the root-mean-square radians by which the phase changes with the log of the chirp mass.
    """

    reference: Reference
    stiffness: float
    _weights: Floats

    @classmethod
    def of(cls, reference: Reference) -> Self:
        nodes = reference.nodes
        # To scale the mass is to scale the frequency, so this is the phase's change with the log of the mass.
        nudged = reference.binary._replace(chirp_mass=reference.binary.chirp_mass * math.exp(0.01))
        change = (_curves(nodes, nudged)[0, PHASE] - reference.curve[PHASE]) / 0.01
        change -= nodes.frequencies * (nodes.slope_weights @ change)
        change -= nodes.shares @ change
        return cls(reference, math.sqrt(nodes.shares @ change**2), nodes.shares * change)

    def log_chirp_mass(self, mass_ratio: Floats, spin1: Floats, spin2: Floats) -> Floats:
        start = Binaries(np.full(len(mass_ratio), self.reference.binary.chirp_mass[0]), mass_ratio, spin1, spin2)
        target = float(self._weights @ self.reference.curve[PHASE])
        return _match(self.reference.nodes, self._weights, target, self.stiffness, start)


@inlined
def _scales(nodes: Nodes, binaries: Binaries, row: int) -> tuple[float, float]:
    """Return a binary's symmetric mass ratio, and the place of the first node in the table."""
    eta = binaries.mass_ratio[row] / (1 + binaries.mass_ratio[row]) ** 2
    return eta, grid_position(binaries.chirp_mass[row] * eta**-0.6, nodes.frequencies[0])


@inlined
def _phase(nodes: Nodes, stretch: Floats, position: float, start: int, eta: float, leading_scale: float) -> Lanes:
    return shifted(stretch[PHASE], position, start) * (1 / eta) + simd.load(nodes.leading, start) * leading_scale


@inlined
def _fill_curve(nodes: Nodes, binaries: Binaries, row: int, stretch: Floats, curve: Floats) -> None:
    eta, position = _scales(nodes, binaries, row)
    first = math.floor(position) - 1
    read_curve(nodes.table, binaries.mass_ratio[row], binaries.spin1[row], binaries.spin2[row], first, stretch)
    log_chirp_mass = math.log(binaries.chirp_mass[row])
    # At a fixed `M f` the amplitude goes as the total mass squared, and the table's has lost a factor sqrt(eta).
    log_scale = 2 * log_chirp_mass - 0.7 * math.log(eta)
    leading_scale = math.exp(-5 / 3 * log_chirp_mass)
    for start in range(0, len(nodes.frequencies), WIDTH):
        simd.store(curve[PHASE], start, _phase(nodes, stretch, position - first, start, eta, leading_scale))
        simd.store(curve[LOG_AMPLITUDE], start, shifted(stretch[LOG_AMPLITUDE], position - first, start) + log_scale)


@kernel
def _curves(nodes: Nodes, binaries: Binaries) -> Floats:
    count = len(nodes.frequencies)
    curves, stretch = np.empty((len(binaries.chirp_mass), 2, count)), np.empty((2, count + WIDTH))
    for row in range(len(curves)):
        _fill_curve(nodes, binaries, row, stretch, curves[row])
    return curves


@kernel
def _fill_ratios(nodes: Nodes, reference: Floats, binaries: Binaries, ratios: Floats) -> Floats:
    count = len(nodes.frequencies)
    delays, curve, stretch = np.empty(len(ratios)), np.empty((2, count)), np.empty((2, count + WIDTH))
    for row in range(len(ratios)):
        _fill_curve(nodes, binaries, row, stretch, curve)
        slope = 0.0
        for node in range(count):
            curve[PHASE, node] -= reference[PHASE, node]
            slope += curve[PHASE, node] * nodes.slope_weights[node]
        # Taking a slope out of the phase moves the merger by as much.
        delays[row] = slope / (2 * math.pi)
        for start in range(0, count, WIDTH):
            turns = (simd.load(curve[PHASE], start) - simd.load(nodes.frequencies, start) * slope) * (0.5 / math.pi)
            cos, sin = simd.cos_sin(simd.like(ratios, turns - simd.floor(turns)))
            gain = simd.load(curve[LOG_AMPLITUDE], start) - simd.load(reference[LOG_AMPLITUDE], start)
            size = simd.exp(simd.clip(gain, -20.0, 10.0))
            simd.store(ratios[row, 0], start, size * cos)
            simd.store(ratios[row, 1], start, size * sin)
    return delays


@kernel
def _match(nodes: Nodes, weights: Floats, target: float, stiffness: float, binaries: Binaries) -> Floats:
    """Return the log chirp masses at which the weighted phase meets a target, by Newton's method with one slope."""
    count = len(nodes.frequencies)
    logs, stretch = np.log(binaries.chirp_mass), np.empty((1, count + 2 * WIDTH))
    for row in range(len(logs)):
        eta, position = _scales(nodes, binaries, row)
        first = math.floor(position) - 1 - _SEARCH_STEPS
        read_curve(nodes.table, binaries.mass_ratio[row], binaries.spin1[row], binaries.spin2[row], first, stretch)
        shift = 0.0
        for _ in range(4):
            total, leading_scale = simd.like(weights, 0.0), math.exp(-5 / 3 * (logs[row] + shift))
            for start in range(0, count, WIDTH):
                phase = _phase(nodes, stretch, position - first + shift / LOG_STEP, start, eta, leading_scale)
                total += phase * simd.load(weights, start)
            # A spring of one radian holds the heaviest systems, whose phase says little of their mass.
            shift -= (simd.total(total) - target + shift) / (stiffness**2 + 1)
            shift = min(max(shift, -_SEARCH_STEPS * LOG_STEP), _SEARCH_STEPS * LOG_STEP)
        logs[row] += shift
    return logs
