"""The coordinates in which a network sees the sky."""

import math
from dataclasses import dataclass

import numpy as np

from skylocator.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Frame:
    """Three orthonormal equatorial vectors as rows.

    A point is an azimuth round the last of them, in turns from the first, and the cosine of the angle to the last.
    """

    axes: Floats

    def to_directions(self, points: Floats) -> Floats:
        """Return unit vectors (n, 3) for points (n, 2)."""
        angle, cosine = points[:, 0] * np.float32(2 * math.pi), np.clip(points[:, 1].astype(float), -1, 1)
        sine = np.sqrt(1 - cosine**2)
        return np.asarray(np.array([sine * np.cos(angle), sine * np.sin(angle), cosine]).T @ self.axes)

    def to_points(self, directions: Floats) -> Floats:
        x, y, z = self.axes @ directions.T
        turns = np.arctan2(y, x) / (2 * math.pi)
        return np.stack([turns + (turns < 0), z], axis=1)
