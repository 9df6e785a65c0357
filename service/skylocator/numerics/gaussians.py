"""A mixture of up to sixteen Gaussians, fitted to weighted points, as a proposal for importance sampling.

It is fitted several times in each request. With one component in each lane, a fit takes a fraction of a millisecond.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.simd import WIDTH, Lanes

DIMENSIONS = 4
_ITERATIONS = 10
# Each component has 15 parameters, and gets this many effective points.
_POINTS_PER_COMPONENT = 30
# A component's covariance is drawn toward the mean of them all with the weight of this many points.
_SHRINKAGE = 1.5
# A proposal must be wider than its target. This share of the draws is wider by this factor in variance.
_TAIL_SHARE, _TAIL_VARIANCE = 0.2, 3.5


@dataclass(frozen=True, eq=False)
class Gaussians:
    """`shares` (WIDTH), `means` (dimensions, WIDTH), and lower Cholesky `factors` (dimensions, dimensions, WIDTH)."""

    shares: Floats
    means: Floats
    factors: Floats

    @classmethod
    def fit(cls, rng: np.random.Generator, points: Floats, weights: Floats) -> Self:
        """Fit by expectation and maximization, from centres at random points."""
        weights = weights / weights.sum()
        effective = 1 / (weights @ weights)
        count = int(np.clip(effective / _POINTS_PER_COMPONENT, 1, WIDTH))
        middle = weights @ points
        offsets = points - middle
        seeds = offsets[rng.choice(len(points), count, replace=False, p=weights)]
        shares, means, factors = _fit(offsets, weights * effective, seeds)
        return cls(shares, means + middle[:, None], factors)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        components = np.searchsorted(np.cumsum(self.shares), rng.random(count) * self.shares.sum())
        noise = rng.standard_normal((count, DIMENSIONS))
        noise[rng.random(count) < _TAIL_SHARE] *= math.sqrt(_TAIL_VARIANCE)
        return np.asarray(self.means.T[components] + np.einsum("ijn,nj->ni", self.factors[:, :, components], noise))

    def density(self, points: Floats) -> Floats:
        return _density(points, self.shares, self.means, self.factors)


@inlined
def _distance_squared(point: Floats, means: Floats, factors: Floats, inverses: Floats, whitened: Floats) -> Lanes:
    """Return a point's squared distance from each component in its standard deviations, by forward substitution."""
    total = simd.like(means, 0.0)
    for i in range(DIMENSIONS):
        offset = point[i] - simd.load(means, i * WIDTH)
        for j in range(i):
            offset = offset - simd.load(factors, (i * DIMENSIONS + j) * WIDTH) * simd.load(whitened, j * WIDTH)
        offset = offset * simd.load(inverses, i * WIDTH)
        simd.store(whitened, i * WIDTH, offset)
        total += offset * offset
    return total


@inlined
def _invert_diagonals(shares: Floats, factors: Floats, inverses: Floats) -> Lanes:
    """Fill in `inverses`, and return each component's share times its density at its mean."""
    heights = simd.load(shares, 0) * (2 * math.pi) ** (-DIMENSIONS / 2)
    for i in range(DIMENSIONS):
        inverse = 1.0 / simd.load(factors[i, i], 0)
        simd.store(inverses[i], 0, inverse)
        heights = heights * inverse
    return heights


@kernel
def _density(points: Floats, shares: Floats, means: Floats, factors: Floats) -> Floats:
    density, inverses, whitened = np.empty(len(points)), np.empty_like(means), np.empty_like(means)
    heights = _invert_diagonals(shares, factors, inverses)
    tail_height = _TAIL_SHARE * _TAIL_VARIANCE ** (-DIMENSIONS / 2)
    for row in range(len(points)):
        exponent = -0.5 * _distance_squared(points[row], means, factors, inverses, whitened)
        shape = (1 - _TAIL_SHARE) * simd.exp(exponent) + tail_height * simd.exp(exponent * (1 / _TAIL_VARIANCE))
        # The exponential saturates, where a very narrow component must add nothing.
        density[row] = simd.total(simd.where_positive(exponent + 140.0, heights * shape, 0.0))
    return density


@kernel
def _fit(points: Floats, weights: Floats, seeds: Floats) -> tuple[Floats, Floats, Floats]:
    """Fit points about their mean, whose weights sum to their effective number."""
    shares, means = np.zeros(WIDTH), np.zeros((DIMENSIONS, WIDTH))
    shares[: len(seeds)], means[:, : len(seeds)] = 1 / len(seeds), seeds.T
    factors, inverses, whitened = np.zeros((DIMENSIONS, DIMENSIONS, WIDTH)), np.empty_like(means), np.empty_like(means)
    moments = np.zeros((DIMENSIONS, DIMENSIONS, WIDTH))
    for i in range(DIMENSIONS):
        for j in range(i + 1):
            moments[i, j] = 0.5 * np.sum(weights * points[:, i] * points[:, j]) / weights.sum()
    _factorize(moments, factors)
    for _ in range(_ITERATIONS):
        heights, counts = _invert_diagonals(shares, factors, inverses), simd.like(means, 0.0)
        sums = np.zeros_like(means)
        moments[:] = 0
        for row in range(len(points)):
            point = points[row]
            claims = heights * simd.exp(-0.5 * _distance_squared(point, means, factors, inverses, whitened))
            claims = claims * (weights[row] / simd.total(claims))
            counts += claims
            for i in range(DIMENSIONS):
                simd.store(sums, i * WIDTH, simd.load(sums, i * WIDTH) + claims * point[i])
                for j in range(i + 1):
                    place = (i * DIMENSIONS + j) * WIDTH
                    simd.store(moments, place, simd.load(moments, place) + claims * (point[i] * point[j]))
        simd.store(shares, 0, counts * (1 / simd.total(counts)))
        for i in range(DIMENSIONS):
            simd.store(means[i], 0, simd.load(sums[i], 0) / (counts + 1e-30))
            for j in range(i + 1):
                scatter = simd.load(moments[i, j], 0) - simd.load(means[i], 0) * simd.load(sums[j], 0)
                typical = simd.total(scatter) / simd.total(counts)
                simd.store(moments[i, j], 0, (scatter + _SHRINKAGE * typical) / (counts + _SHRINKAGE))
        _factorize(moments, factors)
    return shares, means, factors


@inlined
def _factorize(covariances: Floats, factors: Floats) -> None:
    """Fill in each lane's Cholesky factor. A direction with no spread gets a little."""
    for i in range(DIMENSIONS):
        for j in range(i + 1):
            entry = simd.load(covariances[i, j], 0)
            for k in range(j):
                entry = entry - simd.load(factors[i, k], 0) * simd.load(factors[j, k], 0)
            least = 1e-10 * simd.load(covariances[i, i], 0) + 1e-20
            entry = simd.sqrt(simd.maximum(entry, least)) if i == j else entry / simd.load(factors[j, j], 0)
            simd.store(factors[i, j], 0, entry)
