"""The prior on detector-frame masses and aligned spins."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from skylocator.data.event import MASSES, Template
from skylocator.numerics.arrays import Floats
from skylocator.options import Options
from skylocator.source.waveform import LARGEST_SPIN, LEAST_MASS_RATIO

# Below this mass a body is a neutron star, and spins no faster than the known ones that will merge.
HEAVIEST_NEUTRON_STAR, NEUTRON_STAR_SPIN = 3.0, 0.05
_USUAL_MIN_MASS, _USUAL_MIN_RATIO = 1.0, 0.05


class Binaries(NamedTuple):
    """Detector-frame chirp masses, mass ratios up to 1, and the heavier and lighter bodies' aligned spins."""

    chirp_mass: Floats
    mass_ratio: Floats
    spin1: Floats
    spin2: Floats

    @classmethod
    def of(cls, template: Template) -> "Binaries":
        """Return the nearest binary to a template that the signal model has."""
        chirp_mass = (template.mass1 * template.mass2) ** 0.6 / (template.mass1 + template.mass2) ** 0.2
        spins = np.clip([template.spin1z, template.spin2z], -LARGEST_SPIN, LARGEST_SPIN)
        return cls(*np.array([chirp_mass, max(template.mass2 / template.mass1, LEAST_MASS_RATIO), *spins])[:, None])

    @property
    def mass1(self) -> Floats:
        return np.asarray(self.chirp_mass * (1 + self.mass_ratio) ** 0.2 / self.mass_ratio**0.6)

    @property
    def mass2(self) -> Floats:
        return self.mass1 * self.mass_ratio

    @property
    def chi_eff(self) -> Floats:
        return (self.spin1 + self.mass_ratio * self.spin2) / (1 + self.mass_ratio)

    def take(self, rows: np.ndarray | list[int]) -> "Binaries":
        return Binaries(*(column[rows] for column in self))

    def template(self) -> Template:
        """Return the first binary."""
        return Template(float(self.mass1[0]), float(self.mass2[0]), float(self.spin1[0]), float(self.spin2[0]))


def largest_spin(mass: Floats) -> Floats:
    return np.where(mass < HEAVIEST_NEUTRON_STAR, NEUTRON_STAR_SPIN, LARGEST_SPIN)


def spin_density(spin: Floats, largest: Floats | float) -> Floats:
    """Return the density of the aligned part of an isotropic spin whose magnitude is uniform up to `largest`."""
    return np.asarray(np.maximum(-np.log(np.abs(spin) / largest + 1e-300), 0) / (2 * largest))


def draw_spins(rng: np.random.Generator, largest: Floats) -> Floats:
    return np.asarray(largest * rng.random(len(largest)) * rng.uniform(-1, 1, len(largest)))


@dataclass(frozen=True)
class SourcePrior:
    """Uniform in the two masses, times the chirp mass to `chirp_mass_power - 1`."""

    chirp_mass_power: float
    min_mass: float
    min_mass_ratio: float

    @classmethod
    def of(cls, template: Template, options: Options) -> Self:
        ratio = template.mass2 / template.mass1
        return cls(
            options.prior_chirp_mass_power,
            options.min_mass or max(_take_in(_USUAL_MIN_MASS, template.mass2), MASSES[0]),
            options.min_mass_ratio or max(_take_in(_USUAL_MIN_RATIO, ratio), LEAST_MASS_RATIO),
        )

    def density(self, binaries: Binaries) -> Floats:
        """Return the density in log chirp mass, log mass ratio and the spins, up to a constant."""
        mass1, ratio = binaries.mass1, binaries.mass_ratio
        mass2 = mass1 * ratio
        allowed = (mass2 >= self.min_mass) & (mass1 <= MASSES[1]) & (ratio >= self.min_mass_ratio) & (ratio <= 1)
        # Uniform in the two masses is their product in these logarithms.
        masses = mass1 * mass2 * binaries.chirp_mass ** (self.chirp_mass_power - 1)
        spins = spin_density(binaries.spin1, largest_spin(mass1)) * spin_density(binaries.spin2, largest_spin(mass2))
        return np.where(allowed, masses * spins, 0)


def _take_in(limit: float, value: float) -> float:
    """Return a lower limit, or half of a template's value that is within a tenth of it or below it."""
    return limit if value > 1.1 * limit else value / 2
