"""Where the detectors are and how they respond to a wave."""

import math
from functools import cache

import lal
import numpy as np

from skylocator.errors import InputError
from skylocator.numerics.arrays import Floats
from skylocator.numerics.compiled import inlined, kernel
from skylocator.numerics.simd import Number

Vector = tuple[Number, Number, Number]


@cache
def geometry(name: str) -> tuple[Floats, Floats]:
    """Return a detector's Earth-fixed position (3,) in light seconds, and its response tensor (3, 3)."""
    known = lal.cached_detector_by_prefix
    if name not in known:
        raise InputError(f"unknown detector {name[:20]!r}; the known ones are {', '.join(sorted(known))}")
    return known[name].location / lal.C_SI, known[name].response.astype(float)


def earth_to_sky(sidereal_angle: float) -> Floats:
    """Return the rotation (3, 3) from Earth-fixed to equatorial axes."""
    cos, sin = math.cos(sidereal_angle), math.sin(sidereal_angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def to_directions(ra: Floats | float, dec: Floats | float) -> Floats:
    """Return unit vectors (..., 3) for angles in radians."""
    return np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], axis=-1)


def to_angles(directions: Floats) -> tuple[Floats, Floats]:
    """Return right ascension and declination in radians."""
    x, y, z = np.moveaxis(directions, -1, 0)
    return np.arctan2(y, x) % (2 * np.pi), np.arctan2(z, np.hypot(x, y))


@inlined
def wave_axes(x: Number, y: Number, z: Number) -> tuple[Vector, Vector]:
    """Return the unit vectors that point east and north at a direction. At a pole, RA is taken as 0."""
    x = x + 1e-15
    radius = math.sqrt(x * x + y * y)
    cos, sin = x / radius, y / radius
    return (0.0 - sin, cos, 0.0 * z), (0.0 - z * cos, 0.0 - z * sin, radius)


@inlined
def _dot(first: Vector, second: Vector) -> Number:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@inlined
def _row(tensors: Floats, k: int, i: int) -> Vector:
    return tensors[k, i, 0], tensors[k, i, 1], tensors[k, i, 2]


@inlined
def antenna_pattern(tensors: Floats, k: int, east: Vector, north: Vector) -> tuple[Number, Number]:
    """Return detector k's plus and cross responses, for the axes that `wave_axes` gives."""
    x, y, z = _row(tensors, k, 0), _row(tensors, k, 1), _row(tensors, k, 2)
    on_east, on_north = (_dot(x, east), _dot(y, east), _dot(z, east)), (_dot(x, north), _dot(y, north), _dot(z, north))
    return _dot(east, on_east) - _dot(north, on_north), 2.0 * _dot(north, on_east)


@inlined
def arrival_delay(positions: Floats, k: int, x: Number, y: Number, z: Number) -> Number:
    """Return the seconds by which a wave from a direction reaches detector k after the origin."""
    return 0.0 - _dot((positions[k, 0], positions[k, 1], positions[k, 2]), (x, y, z))


@kernel
def antenna_patterns(tensors: Floats, directions: Floats) -> Floats:
    """Return the plus and cross responses (2, directions, detectors)."""
    patterns = np.empty((2, len(directions), len(tensors)))
    for i in range(len(directions)):
        east, north = wave_axes(directions[i, 0], directions[i, 1], directions[i, 2])
        for k in range(len(tensors)):
            patterns[0, i, k], patterns[1, i, k] = antenna_pattern(tensors, k, east, north)
    return patterns
