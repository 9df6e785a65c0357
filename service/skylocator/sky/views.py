"""Equal-area views of the sky as arrays of picture points, with north up and east to the left."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skylocator.data.detectors import to_angles, to_directions
from skylocator.numerics.arrays import Floats, Integers
from skylocator.sky import healpix
from skylocator.sky.skymap import Pixels

# Pixels of order 3 are 7 degrees wide, and neighbours' centres are within this angle.
_LOBE_ORDER, _TOUCHING = 3, math.radians(13)
_LEAST_RADIUS = math.radians(0.2)


@dataclass(frozen=True, eq=False)
class View:
    """Lambert's projection round a centre, which reaches `radius` radians at the middle of each side."""

    centre: Floats
    radius: float
    size: int

    @classmethod
    def around(cls, directions: Floats, margins: Floats, size: int) -> Self:
        """Return a view that holds some directions, each with a margin in radians."""
        centre = directions.mean(axis=0) + 1e-9
        # Steps toward the furthest direction close in on the smallest circle round them all.
        for step in range(2, 24):
            centre /= np.linalg.norm(centre)
            centre += (directions[np.sum(directions * centre, axis=1).argmin()] - centre) / step
        centre /= np.linalg.norm(centre)
        apart = np.arccos(np.clip(np.sum(directions * centre, axis=1), -1, 1)) + margins
        return cls(centre, min(max(1.15 * float(apart.max()), _LEAST_RADIUS), math.pi), size)

    @cached_property
    def _axes(self) -> Floats:
        """West, south and the centre: right, down and into the picture."""
        ra, dec = to_angles(self.centre)
        return np.array([to_directions(ra - np.pi / 2, 0.0), to_directions(ra, dec - np.pi / 2), self.centre])

    @property
    def _scale(self) -> float:
        return self.size / (4 * math.sin(self.radius / 2))

    @cached_property
    def finest(self) -> Integers:
        """The finest pixel at each point (rows, columns), or 0 off the sky."""
        steps = (np.arange(self.size) + 0.5 - self.size / 2) / self._scale
        return _finest_at(*np.meshgrid(steps, steps), self._axes, 1.0, 4.0)

    def place(self, directions: Floats) -> Floats:
        """Return the columns and rows (n, 2) of some directions."""
        local = np.einsum("ij,nj->ni", self._axes, directions)
        return np.asarray(local[:, :2] * np.sqrt(2 / (1 + local[:, 2:] + 1e-12)) * self._scale + self.size / 2)


@dataclass(frozen=True, eq=False)
class WholeSky:
    """Hammer's projection, with 12 hours of right ascension in the middle."""

    width: int

    @cached_property
    def finest(self) -> Integers:
        scale = self.width / (4 * math.sqrt(2))
        columns, rows = ((np.arange(count) + 0.5 - count / 2) / scale for count in (self.width, self.width // 2))
        return _finest_at(*np.meshgrid(columns / 2, rows), np.array([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]]), 2.0, 2.0)

    def place(self, directions: Floats) -> Floats:
        ra, dec = to_angles(directions)
        half = (np.pi - ra) / 2
        places = np.array([2 * np.cos(dec) * np.sin(half), -np.sin(dec)]) / np.sqrt(1 + np.cos(dec) * np.cos(half))
        return np.asarray((places.T + np.array([2, 1])) * self.width / 4)


def _finest_at(right: Floats, down: Floats, axes: Floats, stretch: float, limit: float) -> Integers:
    """Undo Lambert's projection within a squared radius. Hammer's is the same with the longitude then doubled."""
    squared = right**2 + down**2
    inside = squared < limit
    shrink = np.sqrt(1 - squared[inside] / 4)
    x, y, z = right[inside] * shrink, down[inside] * shrink, 1 - squared[inside] / 2
    if stretch != 1:
        girth, longitude = np.hypot(x, z), stretch * np.arctan2(x, z)
        x, z = girth * np.sin(longitude), girth * np.cos(longitude)
    finest = np.zeros(right.shape, np.int64)
    finest[inside] = healpix.finest_pixels(np.stack([x * a + y * b + z * c for a, b, c in axes.T], axis=1))
    return finest


def close_ups(pixels: Pixels, size: int, most: int) -> list[View]:
    """Return views of the likeliest parts of the 90% region. Lobes that one view would cut are framed together."""
    inside = pixels.density >= pixels.level(0.9)
    uniq, probabilities = pixels.uniq[inside], pixels.probabilities[inside]
    directions, orders = healpix.centres(uniq), healpix.orders(uniq)
    margins = 1.07 / 2.0**orders
    cells, members = np.unique(uniq >> 2 * (orders - _LOBE_ORDER), return_inverse=True)
    centres = healpix.centres(cells)
    touching, labels = np.einsum("ik,jk->ij", centres, centres) > math.cos(_TOUCHING), np.arange(len(cells))
    while ((lowest := np.where(touching, labels, len(cells)).min(axis=1)) != labels).any():
        labels = lowest[lowest]
    lobes = labels[members]
    views: list[View] = []
    while len(views) < most and probabilities.any():
        framed = lobes == np.bincount(lobes, probabilities).argmax()
        while True:
            view = View.around(directions[framed], margins[framed], size)
            shown = np.isin(lobes, lobes[(np.abs(view.place(directions) - size / 2) < size / 2).all(axis=1)])
            if not (shown & ~framed).any():
                break
            framed |= shown
        views.append(view)
        probabilities = np.where(framed, 0, probabilities)
    return views
