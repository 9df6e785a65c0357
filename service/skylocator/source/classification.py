"""The public alert's four probabilities, from posterior samples.

The alert averages over the equations of state of Legred et al. 2021, Phys. Rev. D 104, 063003. Here the two numbers
that matter are independent, with that paper's medians and 90% ranges, and a star's radius does not vary with its mass.
"""

import math

import lal
import numpy as np

from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import kernel

# The 5, 50 and 95% points of the heaviest neutron star's mass, in solar masses, and of a star's radius, in metres.
_MAXIMUM_MASS = (2.00, 2.21, 2.52)
_RADIUS = (11_490.0, 12_560.0, 13_560.0)
_SUB_SOLAR = 1.0
_MASS_GAP = (3.0, 5.0)


def classify(samples: np.ndarray) -> dict[str, float]:
    heavier, lighter = samples["mass_1_source"].copy(), samples["mass_2_source"].copy()
    heavier_is_star, lighter_is_star = _chance_above(_MAXIMUM_MASS, heavier), _chance_above(_MAXIMUM_MASS, lighter)
    # Two neutron stars always leave matter behind, and so does one with a sub-solar companion.
    disrupted = _chance_above(_RADIUS, _disrupted_radius(heavier, lighter, samples["spin_1z"]))
    remnant = heavier_is_star + (lighter_is_star - heavier_is_star) * disrupted
    with_sub_solar = np.where(heavier >= _SUB_SOLAR, heavier_is_star, 0)
    masses = np.array([heavier, lighter])
    return {
        "HasNS": float(np.mean(np.where(lighter >= _SUB_SOLAR, lighter_is_star, with_sub_solar))),
        "HasRemnant": float(np.mean(np.where(lighter >= _SUB_SOLAR, remnant, with_sub_solar))),
        "HasMassGap": float(np.mean(((masses >= _MASS_GAP[0]) & (masses <= _MASS_GAP[1])).any(axis=0))),
        "HasSSM": float(np.mean(lighter < _SUB_SOLAR)),
    }


@kernel
def _chance_above(points: tuple[float, float, float], values: Floats) -> Floats:
    """Return the chance that a quantity passes some values, if it is Gaussian on each side of its median."""
    (low, median, high), chances = points, np.empty(len(values))
    for i, value in enumerate(values):
        # A Gaussian's 95% point is 1.645 standard deviations.
        deviations = 1.645 * (value - median) / (median - low if value < median else high - median)
        chances[i] = math.erfc(deviations / math.sqrt(2)) / 2
    return chances


def _disrupted_radius(black_hole: Floats, star: Floats, spin: Floats) -> Floats:
    """Return the radius above which a star leaves a remnant: Foucart et al. 2018, Phys. Rev. D 98, 081501.

    For the compactness C, its mass is positive where 0.406 (1 - 2 C) / eta^(1/3) - 0.139 C r_isco / eta + 0.255 is.
    """
    eta = black_hole * star / (black_hole + star) ** 2
    tidal = 0.406 / np.cbrt(eta)
    compactness = (tidal + 0.255) / (2 * tidal + 0.139 * _isco_radius(spin) / eta)
    return np.asarray(star * lal.MRSUN_SI / compactness)


def _isco_radius(spin: Floats) -> Floats:
    """Return the innermost stable circular orbit in black-hole masses: Bardeen, Press & Teukolsky 1972."""
    first = 1 + np.cbrt(1 - spin**2) * (np.cbrt(1 + spin) + np.cbrt(1 - spin))
    second = np.sqrt(3 * spin**2 + first**2)
    return np.asarray(3 + second - np.sign(spin) * np.sqrt(np.maximum(3 - first, 0) * (3 + first + 2 * second)))
