"""Nested HEALPix geometry for the mesh, after Gorski et al. 2005, ApJ 622, 759.

The tests hold these two conversions to healpy's. Importing healpy takes longer than fifty maps do.
"""

import math

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import inlined, kernel

# A map's finest order, as in BAYESTAR's. Tools that flatten a map take memory as 4 to its power.
MAX_ORDER = 11
# The finest order that `centres` takes. A mesh goes past `MAX_ORDER` for very loud events, and is merged afterwards.
DEEPEST_ORDER = 16


def all_pixels(order: int) -> Integers:
    return np.arange(4 * 4**order, 16 * 4**order)


@inlined
def order_of(uniq: int) -> int:
    return (61 - int(leading_zeros(uniq))) // 2


@inlined
def radius(order: int) -> float:
    """Return the most radians from a pixel's centre to one of its corners."""
    return 1.07 / (1 << order)


@kernel
def orders(uniq: Integers) -> Integers:
    return np.array([order_of(pixel) for pixel in uniq])


@kernel
def areas(uniq: Integers) -> Floats:
    """Return the pixels' areas in steradians."""
    result = np.empty(len(uniq))
    for i in range(len(uniq)):
        result[i] = math.pi / 3 / (1 << 2 * order_of(uniq[i]))
    return result


@inlined
def _even_bits(value: int) -> int:
    value &= 0x55555555
    for shift, mask in ((1, 0x33333333), (2, 0x0F0F0F0F), (4, 0x00FF00FF), (8, 0x0000FFFF)):
        value = (value | value >> shift) & mask
    return value


@inlined
def _spread_bits(value: int) -> int:
    for shift, mask in ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        value = (value | value << shift) & mask
    return value


@kernel
def centres(uniq: Integers) -> Floats:
    """Return the unit vectors (n, 3) to the pixels' centres."""
    directions = np.empty((len(uniq), 3))
    for i in range(len(uniq)):
        order = order_of(uniq[i])
        face, inner = (uniq[i] >> 2 * order) - 4, uniq[i] & (1 << 2 * order) - 1
        x, y = (_even_bits(inner) + 0.5) / (1 << order), (_even_bits(inner >> 1) + 0.5) / (1 << order)
        # `height` runs from -2 at the south pole to 2 at the north pole. Beyond 1 the rings shrink.
        height = x + y - (face >> 2)
        girth = min(1.0, 2 - abs(height))
        z = math.copysign(1 - girth**2 / 3, height) if girth < 1 else 2 * height / 3
        longitude = math.pi / 4 * (2 * (face & 3) + (face >> 2 != 1) + (x - y) / girth)
        radius = math.sqrt((1 - z) * (1 + z))
        directions[i, 0], directions[i, 1] = radius * math.cos(longitude), radius * math.sin(longitude)
        directions[i, 2] = z
    return directions


@kernel
def finest_pixels(directions: Floats) -> Integers:
    """Return the UNIQ index at `MAX_ORDER` of each unit vector."""
    side = 1 << MAX_ORDER
    uniq = np.empty(len(directions), np.int64)
    for i in range(len(directions)):
        z, quarters = directions[i, 2], math.atan2(directions[i, 1], directions[i, 0]) * 2 / math.pi
        quarters = min(quarters + 4, 4 - 1e-12) if quarters < 0 else quarters
        if abs(z) <= 2 / 3:
            rising, falling = int(side * (quarters + 0.5 - 0.75 * z)), int(side * (quarters + 0.5 + 0.75 * z))
            first, second = rising >> MAX_ORDER, falling >> MAX_ORDER
            face = (first & 3) + 4 if first == second else first & 3 if first < second else (second & 3) + 8
            x, y = falling & side - 1, side - 1 - (rising & side - 1)
        else:
            face, girth = int(quarters), side * math.sqrt(3 * max(1 - abs(z), 0.0))
            east, west = (
                min(int((quarters - face) * girth), side - 1),
                min(int((1 + face - quarters) * girth), side - 1),
            )
            face, x, y = (face, side - 1 - west, side - 1 - east) if z > 0 else (face + 8, east, west)
        uniq[i] = (face + 4 << 2 * MAX_ORDER) + _spread_bits(x) + 2 * _spread_bits(y)
    return uniq


@kernel
def locate(uniq: Integers, finest: Integers) -> Integers:
    """Return, for each pixel at `MAX_ORDER`, its row in a sorted mesh that covers the sky."""
    rows = np.empty(len(finest), np.int64)
    row, shift = 0, -1
    for i in range(len(finest)):
        if shift < 0 or finest[i] >> shift != uniq[row]:
            for shift in range(2 * (MAX_ORDER - order_of(uniq[-1])), 2 * MAX_ORDER + 1, 2):
                row = min(int(np.searchsorted(uniq, finest[i] >> shift)), len(uniq) - 1)
                if uniq[row] == finest[i] >> shift:
                    break
        rows[i] = row
    return rows
