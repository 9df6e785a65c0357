"""A three-dimensional map from a mesh whose values are a log density and the mean and deviation of distance."""

import numpy as np

from skylocator.numerics.arrays import Floats, Integers
from skylocator.sky import healpix
from skylocator.sky.skymap import Distances, Pixels


def with_distances(uniq: Integers, log_density: Floats, means: Floats, deviations: Floats) -> tuple[Pixels, Distances]:
    pixels = Pixels.normalized(uniq, log_density)
    mean, deviation = mixed_moments(pixels.probabilities, means, deviations)
    if healpix.orders(uniq[-1:])[0] > healpix.MAX_ORDER:
        pixels, means, deviations = _merge_deepest(pixels, means, deviations)
    return pixels, Distances(np.array([means, deviations]), float(mean), float(deviation))


def mixed_moments(shares: Floats, means: Floats, deviations: Floats) -> tuple[Floats, Floats]:
    """Return the mean and standard deviation of a mixture, whose parts lie along the first axis."""
    # These are not dot products, because BLAS would wake its threads for them and leave them spinning.
    mean = np.sum(shares * means, axis=0)
    return mean, np.sqrt(np.sum(shares * (deviations**2 + (means - mean) ** 2), axis=0))


def _merge_deepest(pixels: Pixels, means: Floats, deviations: Floats) -> tuple[Pixels, Floats, Floats]:
    """Return the map with its pixels past `MAX_ORDER` summed into their parents."""
    parents = pixels.uniq >> 2 * np.maximum(healpix.orders(pixels.uniq) - healpix.MAX_ORDER, 0)
    uniq, rows = np.unique(parents, return_inverse=True)
    probabilities = pixels.probabilities
    totals = np.bincount(rows, probabilities)
    shares = probabilities / totals[rows]
    merged_means = np.asarray(np.bincount(rows, shares * means), float)
    variances = np.bincount(rows, shares * (deviations**2 + (means - merged_means[rows]) ** 2))
    return Pixels(uniq, totals / healpix.areas(uniq)), merged_means, np.sqrt(variances)
