"""A kernel density estimate on the sphere, of fixed bandwidth."""

import math

import numpy as np

from skylocator.numerics import simd
from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.simd import WIDTH, Lanes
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
        concentration = bandwidth**-2
        height = concentration / (2 * math.pi * -math.expm1(-2 * concentration))
        self._blocks = _merge_into_blocks(samples, cells, np.argsort(cells), height / len(samples))
        self._bounds = _bound_blocks(self._blocks, _REACH * bandwidth)

    def __call__(self, directions: Floats, floor: float = -math.inf) -> LogDensity:
        return LogDensity(np.log(_sum_kernels(directions, self._blocks, self._bounds, self._bandwidth) + _LEAST))


@kernel
def _merge_into_blocks(samples: Floats, cells: Integers, ranks: Integers, weight: float) -> Floats:
    """Return rows of x, y, z and weight, `WIDTH` cells to a block. In nested order, a block's cells are neighbours."""
    sums, last = np.zeros((len(samples), 4)), -1
    for rank in range(len(ranks)):
        if rank == 0 or cells[ranks[rank]] != cells[ranks[rank - 1]]:
            last += 1
        for axis in range(3):
            sums[last, axis] += samples[ranks[rank], axis]
        sums[last, 3] += 1
    blocks = np.empty((last // WIDTH + 1, 4, WIDTH), np.float32)
    # The last block is filled up with weightless copies of the last cell.
    for place in range(len(blocks) * WIDTH):
        cell = min(place, last)
        for axis in range(3):
            blocks[place // WIDTH, axis, place % WIDTH] = sums[cell, axis] / sums[cell, 3]
        blocks[place // WIDTH, 3, place % WIDTH] = sums[cell, 3] * weight if place <= last else 0
    return blocks


@inlined
def _squared_distances(block: Floats, x: float, y: float, z: float) -> Lanes:
    along_x, along_y, along_z = simd.load(block, 0) - x, simd.load(block, WIDTH) - y, simd.load(block, 2 * WIDTH) - z
    return along_x * along_x + along_y * along_y + along_z * along_z


@kernel
def _bound_blocks(blocks: Floats, reach: float) -> Floats:
    """Return the balls outside which the blocks add nothing, as blocks of their centres and squared radii."""
    bounds = np.zeros((-(-len(blocks) // WIDTH), 4, WIDTH), np.float32)
    bounds[:, 3] = -1
    for number in range(len(blocks)):
        block, ball = blocks[number], bounds[number // WIDTH, :, number % WIDTH]
        for axis in range(3):
            ball[axis] = simd.total(simd.load(block, axis * WIDTH)) / WIDTH
        ball[3] = (math.sqrt(simd.largest(_squared_distances(block, ball[0], ball[1], ball[2]))) + reach) ** 2
    return bounds


@kernel
def _sum_kernels(directions: Floats, blocks: Floats, bounds: Floats, bandwidth: float) -> Floats:
    sums = np.empty(len(directions))
    for i in range(len(directions)):
        sums[i] = _sum_at(directions[i, 0], directions[i, 1], directions[i, 2], blocks, bounds, -0.5 / bandwidth**2)
    return sums


@inlined
def _sum_at(x: float, y: float, z: float, blocks: Floats, bounds: Floats, steepness: float) -> float:
    total = simd.spread(0.0)
    for group in range(len(bounds)):
        near = simd.at_least(simd.load(bounds[group], 3 * WIDTH), _squared_distances(bounds[group], x, y, z))
        while near:
            block = blocks[group * WIDTH + simd.lowest_bit(near)]
            total += simd.exp(_squared_distances(block, x, y, z) * steepness) * simd.load(block, 3 * WIDTH)
            near &= near - 1
    return float(simd.total(total))
