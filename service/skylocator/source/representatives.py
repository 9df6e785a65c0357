"""A few templates whose maps, averaged, stand for those of the whole posterior."""

from typing import NamedTuple

import numpy as np

from skylocator.likelihood.draws import spread_rows
from skylocator.numerics.arrays import Floats
from skylocator.source.prior import Binaries
from skylocator.source.sampler import WeightedBinaries

# On simulated sources, 4 templates give a mean log density 0.01 lower than 6 do, and 12 give none higher.
_TEMPLATES, _CANDIDATES = 6, 96


class Representatives(NamedTuple):
    """Binaries, with the logs of their evidences, and of their SNRs at unit distance over the reference's."""

    binaries: Binaries
    log_evidence: Floats
    log_loudness: Floats


def choose(rng: np.random.Generator, posterior: WeightedBinaries) -> Representatives:
    """Choose samples that together match the posterior in what a map shows.

    That is the probability of each set of direction and orientation, and the mean and spread of the distance.
    """
    candidates = posterior.binaries.take(spread_rows(rng, posterior.weights, _CANDIDATES))
    sets = posterior.likelihood.sets
    fits = posterior.likelihood(candidates, np.tile(np.arange(sets), (_CANDIDATES, 1)))
    log_evidence = np.logaddexp.reduce(fits.log_ratio, axis=1) - np.log(sets)
    densities = np.exp(fits.log_ratio - log_evidence[:, None])
    log_loudness = np.mean(densities * fits.log_loudness, axis=1)

    # Each feature is scaled so that its squared error is about twice the log density that it costs a source.
    on_sky = (densities - densities.mean(axis=0)) / np.sqrt(densities.mean(axis=0) * sets + 1e-9)
    offsets = posterior.fits.log_loudness - np.average(posterior.fits.log_loudness, weights=posterior.weights)
    variance = np.average(offsets**2, weights=posterior.weights)
    offset = log_loudness - (posterior.fits.log_loudness[0] - offsets[0])
    # The inclination alone leaves the distance uncertain by about 30%.
    whole = variance + 0.3**2
    features = np.column_stack([on_sky, offset / np.sqrt(whole), (offset**2 - variance) / (np.sqrt(2) * whole)])
    rows = _balance(features)
    return Representatives(
        candidates.take(rows), posterior.likelihood.log_evidence + log_evidence[rows], log_loudness[rows]
    )


def _balance(features: Floats) -> list[int]:
    """Return rows whose features sum to nearly zero, by swapping each in turn for the best in its place."""
    rows, products = list(range(_TEMPLATES)), np.einsum("ik,jk->ij", features, features)
    for _ in range(3):
        for place in range(_TEMPLATES):
            others = rows[:place] + rows[place + 1 :]
            rows[place] = int(np.argmin(products.diagonal() + 2 * products[others].sum(axis=0)))
    return rows
