"""The prior on distance."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from skylocator.data.cosmology import HUBBLE_DISTANCE, comoving_share
from skylocator.errors import InputError
from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import inlined
from skylocator.numerics.simd import Lanes

# BAYESTAR's prior ends where the most sensitive detector sees a face-on, overhead source at this SNR.
_SNR_AT_REACH = 4
# The log of the comoving share is a polynomial of this degree in log(1 + distance / Hubble distance), to 1%.
_COMOVING_DEGREE = 12


class PriorTerms(NamedTuple):
    """A prior as kernels read it, with distances in units of its `reach`.

    The probability per unit of log distance is `exp(log_norm) r^slope`, times the comoving share if that has terms.
    """

    nearest: float
    furthest: float
    slope: float
    log_norm: float
    hubble_distance: float
    comoving_terms: Floats


@dataclass(frozen=True)
class DistancePrior:
    """A density that goes as distance to a `power` between two distances, or is uniform in comoving volume.

    `reach` is the detectors' own scale, at which the default prior ends. All three distances are in Mpc.
    """

    reach: float
    minimum: float
    maximum: float
    power: int = 2
    cosmology: bool = False

    def __post_init__(self) -> None:
        if not self.minimum < self.maximum:
            raise InputError(f"min_distance, {self.minimum:g} Mpc, is not below max_distance, {self.maximum:g} Mpc")

    @classmethod
    def default(cls, best_horizon: float) -> Self:
        reach = best_horizon / _SNR_AT_REACH
        return cls(reach, 0, reach)

    @property
    def has_own_limits(self) -> bool:
        return (self.minimum, self.maximum) != (0, self.reach)

    @property
    def is_default(self) -> bool:
        return not self.has_own_limits and self.power == 2 and not self.cosmology

    @cached_property
    def mean_comoving_share(self) -> float:
        """The comoving volume in range over the Euclidean one, or 1 without cosmology."""
        if not self.cosmology:
            return 1.0
        edges = np.geomspace(max(self.minimum, 1e-5 * self.maximum), self.maximum, 4097)
        return float(np.average(comoving_share(np.sqrt(edges[1:] * edges[:-1])), weights=np.diff(edges**3)))

    @cached_property
    def terms(self) -> PriorTerms:
        nearest, furthest, slope = self.minimum / self.reach, self.maximum / self.reach, self.power + 1.0
        integral = (furthest**slope - nearest**slope) / slope if slope else math.log(furthest / nearest)
        comoving_terms = np.empty(0)
        if self.cosmology:
            depths = np.linspace(0, math.log1p(max(self.maximum / HUBBLE_DISTANCE, 1)), 200)
            log_shares = np.log(comoving_share(HUBBLE_DISTANCE * np.expm1(depths)))
            comoving_terms = np.polyfit(depths, log_shares, _COMOVING_DEGREE)
        log_norm = -math.log(integral * self.mean_comoving_share)
        return PriorTerms(nearest, furthest, slope, log_norm, HUBBLE_DISTANCE / self.reach, comoving_terms)


@inlined
def log_shape(prior: PriorTerms, distance: Lanes) -> Lanes:
    """Return the log of the probability per unit of log distance, less `log_norm`, as if the prior had no ends."""
    log_share = simd.like(prior.comoving_terms, 0.0)
    if len(prior.comoving_terms):
        depth = simd.log(1.0 + distance * (1 / prior.hubble_distance))
        for term in prior.comoving_terms:
            log_share = log_share * depth + term
    return prior.slope * simd.log(distance) + simd.spread(log_share)
