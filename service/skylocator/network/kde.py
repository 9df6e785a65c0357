"""A kernel density estimate on the sphere, of fixed bandwidth."""

import math

import numpy as np

from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import kernel
from skylocator.numerics.simd import WIDTH
from skylocator.sky import healpix
from skylocator.sky.mesh import Density, LogDensity

# Kernels are summed out to at least this many bandwidths, which leaves out 4e-6 of each.
_REACH = 5.0
_LEAST = 1e-12


class Kde(Density[LogDensity]):
    """The mean of von Mises-Fisher kernels, `bandwidth` radians wide, centred on unit vectors (n, 3)."""

    def __init__(self, samples: Floats, bandwidth: float) -> None:
        self._bandwidth = bandwidth
        # Samples that share a pixel under a third of a bandwidth wide merge into one, at their mean.
        order = min(math.ceil(math.log2(3 / bandwidth)), healpix.MAX_ORDER)
        cells = healpix.finest_pixels(samples) >> 2 * (healpix.MAX_ORDER - order)
        _, members, counts = np.unique(cells, return_inverse=True, return_counts=True)
        merged = np.array([np.bincount(members, coordinate) for coordinate in samples.T]) / counts
        self._axis = int(merged.var(axis=1).argmax())
        ranks = np.argsort(merged[self._axis])
        concentration = bandwidth**-2
        weights = counts / len(samples) * concentration / (2 * math.pi * -math.expm1(-2 * concentration))
        self._points = np.zeros((4, len(counts) + WIDTH), np.float32)
        self._points[:, :-WIDTH] = np.vstack([merged, weights])[:, ranks]

    def __call__(self, directions: Floats, floor: float = -math.inf) -> LogDensity:
        return LogDensity(np.log(_sum_kernels(directions, self._points, self._axis, self._bandwidth) + _LEAST))


@kernel
def _sum_kernels(directions: Floats, points: Floats, axis: int, bandwidth: float) -> Floats:
    """Sum over the band of `points` (x, y, z, weight) in reach of each direction. They are sorted along `axis`."""
    width, sums = points.shape[1], np.empty(len(directions))
    heights = points[axis, :-WIDTH]
    reach = min(_REACH * bandwidth, math.pi)
    cos, sin = math.cos(reach), math.sin(reach)
    for i in range(len(directions)):
        height = directions[i, axis]
        girth = math.sqrt(max(1 - height**2, 0.0))
        first = np.searchsorted(heights, height * cos - girth * sin if height > -cos else -2.0)
        last = np.searchsorted(heights, height * cos + girth * sin if height < cos else 2.0)
        total = simd.spread(0.0)
        for start in range(first, last, WIDTH):
            x = simd.load(points, start) - directions[i, 0]
            y = simd.load(points, width + start) - directions[i, 1]
            z = simd.load(points, 2 * width + start) - directions[i, 2]
            total += simd.exp((x * x + y * y + z * z) * (-0.5 / bandwidth**2)) * simd.load(points, 3 * width + start)
        sums[i] = simd.total(total)
    return sums
