"""Several likelihoods on one mesh: of other templates, or of other sets of detectors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.numerics.arrays import Floats
from skylocator.sky.layers import mixed_moments
from skylocator.sky.mesh import Density


class MixedMarginals(NamedTuple):
    """The mixture's `Marginals`, and each component's share (components, directions) of every direction."""

    log_density: Floats
    distance_mean: Floats
    distance_std: Floats
    shares: Floats


class Mixture(Density[MixedMarginals]):
    """The sum of likelihoods, each times the exponential of its log weight."""

    heeds_floor = True

    def __init__(self, components: Sequence[CoherentLikelihood], log_weights: Sequence[float]) -> None:
        self._terms = list(zip(components, log_weights, strict=True))
        self.resolution = min(component.resolution for component in components)
        self.is_noisy = all(component.is_noisy for component in components)

    def __call__(self, directions: Floats, floor: float = -math.inf) -> MixedMarginals:
        parts = [component(directions, floor - log_weight) for component, log_weight in self._terms]
        logs = np.array(
            [part.log_density + log_weight for part, (_, log_weight) in zip(parts, self._terms, strict=True)]
        )
        top = logs.max(axis=0)
        shares = np.exp(np.maximum(logs - top, -50))
        total = shares.sum(axis=0)
        shares /= total
        means = np.array([part.distance_mean for part in parts])
        deviations = np.array([part.distance_std for part in parts])
        return MixedMarginals(top + np.log(total), *mixed_moments(shares, means, deviations), shares)

    def ceiling(self, directions: Floats, radii: Floats, floor: float) -> Floats:
        limits = [component.ceiling(directions, radii, floor - weight) + weight for component, weight in self._terms]
        return np.asarray(np.max(limits, axis=0) + math.log(len(limits)))
