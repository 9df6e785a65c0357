"""Coordinates in which the posterior of masses and spins is no thin ridge, and a first guess that covers it.

A light system's chirp mass is fixed to a part in 100,000 once its mass ratio and spins are. So a point here is

    log(chirp mass / the ridge's at this mass ratio and these spins),  log(mass ratio),  chi_eff,  spin 2.

The first coordinate is a shear, which leaves volumes as they are. In place of spin 1, chi_eff has the Jacobian 1 + q.
"""

import math

import numpy as np

from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.gaussians import Gaussians
from skylocator.source.prior import (
    HEAVIEST_NEUTRON_STAR,
    NEUTRON_STAR_SPIN,
    Binaries,
    SourcePrior,
    draw_spins,
    largest_spin,
    spin_density,
)
from skylocator.source.ratios import Ridge
from skylocator.source.waveform import LARGEST_SPIN

# The first guess at the first coordinate is logistic, with a scale of this many radians of phase, or at most this.
_SCALE_RADIANS, _LARGEST_SCALE = 0.17, 0.15
# Further off the ridge than this many scales, or this far, a waveform is another signal than the one that triggered.
# A template that far off finds under half of the SNR.
_REACH, _LONGEST_REACH = 30, 1.5
# The first guess puts 1e-4 of its draws beyond this many scales.
_DRAWN_REACH = 10
# The ridge's chirp mass varies, so within this fraction of the heaviest neutron star both kinds of spin are tried.
_MASS_DOUBT = 0.06


class Coordinates:
    def __init__(self, ridge: Ridge, prior: SourcePrior) -> None:
        self._ridge, self._prior = ridge, prior
        self._chirp_mass = float(ridge.reference.binary.chirp_mass[0])
        self._scale = min(_SCALE_RADIANS / ridge.stiffness, _LARGEST_SCALE)
        # The lightest companion limits the mass ratio, for any chirp mass that the first guess is likely to reach.
        ratios = np.geomspace(prior.min_mass_ratio, 1, 200)
        furthest = self._chirp_mass * math.exp(min(_DRAWN_REACH * self._scale + 0.1, 1))
        allowed = np.flatnonzero(furthest * ratios**0.4 * (1 + ratios) ** 0.2 >= prior.min_mass)
        self._least_log_ratio = math.log(ratios[max(allowed[0] - 1, 0)] if len(allowed) else ratios[0])

    def binaries(self, points: Floats) -> tuple[Integers, Binaries, Floats]:
        """Return the rows of the points (n, 4) that the prior allows, their binaries, and its density at them."""
        offset, log_ratio, spin1, spin2 = self._unpack(points)
        in_range = (log_ratio <= 0) & (log_ratio >= math.log(self._prior.min_mass_ratio))
        rows = np.flatnonzero(
            in_range
            & (np.maximum(abs(spin1), abs(spin2)) < LARGEST_SPIN)
            & (abs(offset) < min(_REACH * self._scale, _LONGEST_REACH))
        )
        ratio, spin1, spin2 = np.exp(log_ratio[rows]), spin1[rows], spin2[rows]
        binaries = Binaries(np.exp(self._ridge.log_chirp_mass(ratio, spin1, spin2) + offset[rows]), ratio, spin1, spin2)
        density = self._prior.density(binaries) * (1 + ratio)
        allowed = np.flatnonzero(density)
        return rows[allowed], binaries.take(allowed), density[allowed]

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Draw from the first guess: near the ridge, and like the prior along it."""
        log_ratio = self._least_log_ratio * (np.arange(count) + rng.random(count)) / count
        spin1, spin2 = (
            draw_spins(rng, np.where(rng.random(count) < chance, NEUTRON_STAR_SPIN, LARGEST_SPIN))
            for chance in self._neutron_star_chances(np.exp(log_ratio))
        )
        chi_eff = (spin1 + np.exp(log_ratio) * spin2) / (1 + np.exp(log_ratio))
        return np.column_stack([rng.logistic(0, self._scale, count), log_ratio, chi_eff, spin2])

    def round_the_template(self, rng: np.random.Generator) -> Gaussians:
        """Return a proposal round the allowed point nearest the template, whose mode may be too small to be drawn."""
        start = self._ridge.reference.binary
        largest = float(largest_spin(start.mass2)[0])
        log_ratio = max(math.log(start.mass_ratio[0]), self._least_log_ratio)
        centre = [0, log_ratio, start.chi_eff[0], np.clip(start.spin2[0], -largest / 2, largest / 2)]
        # These are about the widths of a bank's cell.
        points = rng.normal(centre, [self._scale / 2, 0.15, 0.04, largest / 3], (50, len(centre)))
        return Gaussians.fit(rng, points, np.ones(len(points)))

    def density(self, points: Floats) -> Floats:
        """Return the first guess's density, at points that the prior allows."""
        offset, log_ratio, *spins = self._unpack(points)
        ratio = np.exp(log_ratio)
        density = (1 + ratio) / (4 * self._scale * np.cosh(offset / (2 * self._scale)) ** 2 * -self._least_log_ratio)
        for spin, chance in zip(spins, self._neutron_star_chances(ratio), strict=True):
            density *= chance * spin_density(spin, NEUTRON_STAR_SPIN) + (1 - chance) * spin_density(spin, LARGEST_SPIN)
        return np.where(log_ratio >= self._least_log_ratio, density, 0)

    @staticmethod
    def _unpack(points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        offset, log_ratio, chi_eff, spin2 = points.T
        ratio = np.exp(np.minimum(log_ratio, 0))
        return offset, log_ratio, chi_eff * (1 + ratio) - ratio * spin2, spin2

    def _neutron_star_chances(self, ratio: Floats) -> list[Floats]:
        mass1 = self._chirp_mass * (1 + ratio) ** 0.2 / ratio**0.6
        return [1 / (1 + (mass / HEAVIEST_NEUTRON_STAR) ** (2 / _MASS_DOUBT)) for mass in (mass1, mass1 * ratio)]
