"""Adaptive importance sampling of masses and spins.

The first points come from a broad guess. Each later batch comes from a mixture of Gaussians fitted to all of the points
so far, at the coldest temperature at which enough of them count. Every point is weighted against the sum of all the
proposals: Cornuet et al. 2012, Scand. J. Stat. 39, 798. That makes the points that shaped a proposal too light, and the
posterior 1% too narrow, so the result is a fresh sample from the last proposals.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from skylocator.likelihood.draws import spread_rows
from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.gaussians import DIMENSIONS, Gaussians
from skylocator.source.coordinates import Coordinates
from skylocator.source.likelihood import Fits, SourceLikelihood
from skylocator.source.prior import Binaries

_FIRST_BATCH, _ROUND_THE_TEMPLATE, _BATCH = 1100, 200, 700
# A proposal is fitted to at least this many effective points, and the last one to at least this many.
_POINTS_TO_FIT, _POINTS_TO_FINISH = 120, 200
# An effective sample of this size gives a 5% point to 0.8% of the probability.
_WANTED = 700
# The shares of the fresh sample that come from the last three proposals. The rest is the broad guess, for the tails.
_LAST_SHARES = (0.1, 0.2, 0.6)
# The sampler gives up after this many times the points that it wants.
_MOST_POINTS_PER_WANTED = 100
# Below this effective size, a 5% point is uncertain by a third of itself, and no masses are given.
_LEAST_EFFECTIVE_SIZE = 150
# The reference is replaced when the points' log likelihood differs from its by more than this.
_STALE = 6.0
_MOST_REFERENCES = 7
# When fewer than this share of the sets count, they are drawn again from this many anchors.
_LEAST_SHARE_OF_SETS, _ANCHORS = 0.55, 6


class Proposal(Protocol):
    def draw(self, rng: np.random.Generator, count: int) -> Floats: ...

    def density(self, points: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class WeightedBinaries:
    """The posterior of masses and spins. The `fits` are relative to the reference of `likelihood`."""

    binaries: Binaries
    fits: Fits
    weights: Floats
    likelihood: SourceLikelihood

    @property
    def effective_size(self) -> float:
        return effective_size(self.weights)


def effective_size(weights: Floats) -> float:
    return float(weights.sum() ** 2 / np.sum(weights * weights))


class _Points:
    """The draws that the prior allows. `_proposed` is the number of draws per unit volume at each."""

    def __init__(self, rng: np.random.Generator, coordinates: Coordinates, likelihood: SourceLikelihood) -> None:
        self._rng, self._coordinates, self.likelihood = rng, coordinates, likelihood
        self._counts: Counter[Proposal] = Counter()
        self.points, self._proposed = np.empty((0, DIMENSIONS)), np.empty(0)
        self._log_prior, self._log_guess = np.empty(0), np.empty(0)
        self.binaries, self.fits = Binaries(*np.empty((4, 0))), Fits(*np.empty((len(Fits._fields), 0)))
        self.sets: Integers = np.empty(0, np.int64)

    def add(self, counts: Mapping[Proposal, int]) -> None:
        points = np.concatenate([proposal.draw(self._rng, count) for proposal, count in counts.items()])
        rows, binaries, prior = self._coordinates.binaries(points)
        points = points[rows]
        self._counts.update(counts)
        densities = {proposal: proposal.density(points) for proposal in self._counts}
        earlier = self._proposed + sum(count * proposal.density(self.points) for proposal, count in counts.items())
        self._proposed = np.append(earlier, sum(self._counts[each] * density for each, density in densities.items()))
        self.points = np.concatenate([self.points, points])
        self._log_prior = np.append(self._log_prior, np.log(prior))
        self._log_guess = np.append(self._log_guess, np.log(densities[self._coordinates] + 1e-30))
        self.binaries = Binaries(*np.hstack([self.binaries, binaries]))
        self.fits = Fits(*np.hstack([self.fits, self._fit(binaries)]))

    def refer_to(self, likelihood: SourceLikelihood, weights: Floats) -> None:
        """Fit again the points that count. The others can never count again."""
        rows = np.flatnonzero(weights > 1e-8 * weights.max())
        self.points, self._proposed, self.binaries = self.points[rows], self._proposed[rows], self.binaries.take(rows)
        self._log_prior, self._log_guess, self.likelihood = self._log_prior[rows], self._log_guess[rows], likelihood
        self.sets = self.sets[:0]
        self.fits = self._fit(self.binaries)

    def weights(self, power: float = 1.0) -> Floats:
        """Return the weights for the density that is some way from the broad guess to the posterior."""
        logs = (
            (1 - power) * self._log_guess + power * (self._log_prior + self.fits.log_widened) - np.log(self._proposed)
        )
        return np.asarray(np.exp(np.maximum(logs - logs.max(), -60)))

    def coldest_power(self) -> float:
        """Return the largest power, up to 1, at which enough points count to fit a proposal to."""
        wanted = min(_POINTS_TO_FIT, len(self.points) / 3)
        if effective_size(self.weights()) >= wanted:
            return 1.0
        # The power must be about one over the squared SNR at first, so it is bisected in its log.
        low, high = 1e-9, 1.0
        while high > 1.1 * low:
            middle = (low * high) ** 0.5
            low, high = (middle, high) if effective_size(self.weights(middle)) >= wanted else (low, middle)
        return low

    def _fit(self, binaries: Binaries) -> Fits:
        """Pair each binary with one set of direction and orientation, so that together they sample both."""
        sets = self._rng.permutation(len(binaries.chirp_mass)) % self.likelihood.sets
        self.sets = np.append(self.sets, sets)
        return Fits(*(column[:, 0] for column in self.likelihood(binaries, sets[:, None])))


class Sampler:
    """`likelihood_near` gives the likelihood for some anchors, and the first one's merger delay."""

    def __init__(
        self,
        rng: np.random.Generator,
        coordinates: Coordinates,
        likelihood_near: Callable[[Binaries, float | None], SourceLikelihood],
    ) -> None:
        self._rng, self._coordinates, self._likelihood_near = rng, coordinates, likelihood_near
        self._proposals: list[Proposal] = []
        self._drawn = self._references = 0

    def sample(self, start: Binaries, rows: int, effort: int) -> WeightedBinaries | None:
        """Return a posterior that can fill so many rows, or None. `effort` multiplies the first batch."""
        wanted = max(_WANTED, rows / 8)
        budget, count = _MOST_POINTS_PER_WANTED * wanted, 2.5 * wanted
        points = _Points(self._rng, self._coordinates, self._likelihood_near(start, None))
        near = self._coordinates.round_the_template(self._rng)
        self._add(points, {self._coordinates: effort * _FIRST_BATCH, near: effort * _ROUND_THE_TEMPLATE})
        best = None
        while self._drawn < budget and self._adapt(points, budget):
            points = _Points(self._rng, self._coordinates, points.likelihood)
            self._add(points, self._blend(count))
            # More of the same makes up a modest shortfall. A large one calls for better proposals, and a larger sample.
            if wanted / 3 < (size := effective_size(points.weights())) < wanted:
                self._add(points, self._blend(1.2 * count * (wanted / size - 1)))
            found = WeightedBinaries(points.binaries, points.fits, points.weights(), points.likelihood)
            best = found if best is None or found.effective_size > best.effective_size else best
            if best.effective_size > 0.8 * wanted:
                break
            count *= 1.5
        return best if best is not None and best.effective_size >= _LEAST_EFFECTIVE_SIZE else None

    def _adapt(self, points: _Points, budget: float) -> bool:
        """Add batches until the last proposal is fitted to the posterior itself, and tell whether it was."""
        while self._drawn < budget and len(points.points) > 2 * DIMENSIONS:
            power = points.coldest_power()
            weights = points.weights(power)
            if self._references < _MOST_REFERENCES and (anchors := self._new_anchors(points, weights, power)):
                # A waveform far from the template has several peaks in its series, and the highest may not be the one.
                delay = float(points.fits.merger_delay[anchors[0]])
                points.refer_to(self._likelihood_near(points.binaries.take(anchors), delay), weights)
                self._references += 1
                power = points.coldest_power()
                weights = points.weights(power)
            if not np.isfinite(weights).all():
                return False
            counting = weights > 0.01 * np.sum(weights * weights) / weights.sum()
            self._proposals.append(Gaussians.fit(self._rng, points.points[counting], weights[counting]))
            if power == 1 and effective_size(weights) >= _POINTS_TO_FINISH:
                return True
            self._add(points, {self._proposals[-1]: _BATCH})
        return False

    def _new_anchors(self, points: _Points, weights: Floats, power: float) -> list[int]:
        """Return the rows of new anchors if the points have left the old ones behind, and otherwise none."""
        best = int(np.argmax(np.where(weights > 1e-3 * weights.max(), points.fits.snr_squared, -np.inf)))
        gain = np.average(np.maximum(points.fits.log_ratio, -1e9), weights=weights)
        # Hot points fit worse than the reference however good it is. Cold ones do by half of the dimensions.
        if (gain > _STALE and power * gain > _STALE / 2) or (power == 1 and gain < -_STALE - DIMENSIONS / 2):
            return [best]
        # By chance alone, n effective points spread over sets leave a share 1 / (1 + sets / n) of them.
        by_chance = 1 / (1 / points.likelihood.sets + 1 / effective_size(weights))
        if (
            power > 0.5
            and effective_size(np.bincount(points.sets, weights).astype(float)) < _LEAST_SHARE_OF_SETS * by_chance
        ):
            return [best, *spread_rows(self._rng, weights, _ANCHORS - 1).tolist()]
        return []

    def _blend(self, count: float) -> dict[Proposal, int]:
        shares = dict(zip(self._proposals[::-1], _LAST_SHARES[::-1], strict=False))
        shares[self._coordinates] = 1 - sum(shares.values())
        return {proposal: math.ceil(share * count) for proposal, share in shares.items()}

    def _add(self, points: _Points, counts: Mapping[Proposal, int]) -> None:
        self._drawn += sum(counts.values())
        points.add(counts)
