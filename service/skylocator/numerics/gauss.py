"""Gauss-Legendre quadrature."""

import numpy as np

from skylocator.numerics.arrays import Floats


def gauss_legendre(count: int) -> Floats:
    """Return the nodes and the weights (2, count) for the interval from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.array([nodes + 1, weights]) / 2
