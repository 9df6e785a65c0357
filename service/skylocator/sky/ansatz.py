"""The distance columns of a 3-D sky map.

Along each line of sight the density is `DISTNORM r^2 Normal(r; DISTMU, DISTSIGMA)` for `r > 0`: Singer et al. 2016,
ApJL 829, L15. Its ratio of standard deviation to mean depends only on `DISTMU / DISTSIGMA`, so a table gives all
three.
"""

import math
from functools import cache

import numpy as np

from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import kernel

# The ansatz cannot spread wider than 1 / sqrt(3) of its mean. A wider distribution gets the widest that is safe.
_WIDEST = 0.57
_STEPS = 32768


def ansatz_parameters(mean: Floats, deviation: Floats) -> Floats:
    """Return the rows DISTMU, DISTSIGMA and DISTNORM. Where the mean is infinite, they are inf, 1 and 0."""
    return _invert(mean, deviation, _table())


@kernel
def _describe(ratios: Floats) -> Floats:
    """Return, for each `DISTMU / DISTSIGMA`, the relative spread, and the three parameters at a mean of 1."""
    rows = np.empty((4, len(ratios)))
    for i, z in enumerate(ratios):
        # The moments over r > 0 of a unit normal distribution at z follow from one another.
        zeroth = math.erfc(-z / math.sqrt(2)) / 2
        first = z * zeroth + math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        second = z * first + zeroth
        third = z * second + 2 * first
        sigma = second / third
        rows[0, i] = math.sqrt((z * third + 3 * second) / third * sigma - 1)
        rows[1, i], rows[2, i], rows[3, i] = z * sigma, sigma, 1 / (sigma * sigma * second)
    return rows


@cache
def _table() -> Floats:
    """Return the parameters (steps, 3) at even steps of the relative spread."""
    spreads = _describe(ratios := np.sinh(np.linspace(12, -3.3, _STEPS)))[0]
    wanted = np.interp(np.arange(_STEPS + 2) * _WIDEST / _STEPS, spreads, np.arcsinh(ratios))
    return np.ascontiguousarray(_describe(np.sinh(wanted))[1:].T)


@kernel
def _invert(mean: Floats, deviation: Floats, table: Floats) -> Floats:
    parameters = np.empty((3, len(mean)))
    for i in range(len(mean)):
        parameters[0, i], parameters[1, i], parameters[2, i] = np.inf, 1.0, 0.0
        if 0 < mean[i] < np.inf and deviation[i] > 0:
            position = min(deviation[i] / mean[i] / _WIDEST, 1.0) * _STEPS
            index = int(position)
            for row, unit in enumerate((mean[i], mean[i], 1 / mean[i] ** 2)):
                below, above = table[index, row], table[index + 1, row]
                parameters[row, i] = (below + (position - index) * (above - below)) * unit
    return parameters


def ansatz_moments(mu: Floats, sigma: Floats) -> Floats:
    """Return the rows of means and standard deviations. Where there is no distance, both are 0."""
    is_known = np.isfinite(mu) & (sigma > 0)
    # Below this ratio, the sums in `_describe` lose their digits.
    rows = _describe(np.maximum(np.divide(mu, sigma, out=np.ones(len(mu)), where=is_known), -14))
    return np.where(is_known, np.array([np.ones(len(mu)), rows[0]]) * sigma / rows[2], 0)
