"""An adaptive HEALPix mesh for any density on the sky."""

import math
from abc import ABC, abstractmethod
from functools import cache
from typing import Self

import numpy as np

from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import kernel
from skylocator.sky import healpix
from skylocator.sky.healpix import MAX_ORDER

_FIRST_ORDER = 4
_ROUNDS = MAX_ORDER - _FIRST_ORDER
# A pixel is split while more than this much probability may be misplaced inside it.
_TOLERANCE = 1.3e-4
# A pixel is split while it holds more than this share of the samples.
_CROWDED = 0.004
# The radians from a pixel's centre to its furthest corner are at most this over nside.
_CORNER = 1.07
# A pixel can hide a mode if its corner is further than this many of the mode's standard deviations.
_WIDE = 3.0


class Density(ABC):
    # The smallest standard deviation, in radians, of a mode that the samples might not show.
    resolution = math.inf
    # The most pixels to split in one round.
    max_splits = 1024

    @abstractmethod
    def __call__(self, directions: Floats) -> Floats:
        """Return rows of values at unit vectors (n, 3). The first row is the log density, up to a constant."""

    def ceiling(self, directions: Floats, radii: Floats) -> Floats:
        """Return an upper limit on the log density within `radii` of directions."""
        return np.full(len(directions), np.inf)


class Mesh:
    """Starts with the whole sky at nside 16, and is split until it resolves a density, in up to seven rounds."""

    def __init__(self, density: Density) -> None:
        self._density, self._rounds_left = density, _ROUNDS
        self.samples: Integers = np.empty(0, np.int64)
        pixels, directions = _first_pixels()
        rows = density(directions)
        capacity = len(pixels) + 4 * density.max_splits * _ROUNDS
        self._uniq, self._values = np.empty(capacity, np.int64), np.empty((len(rows), capacity))
        self._state, self._size = np.empty((capacity, 4)), 0
        self._add(pixels, directions, rows)

    def follow(self, samples: Integers) -> Self:
        """Split wherever samples crowd, from now on. They are sorted pixels at `MAX_ORDER`, and hold no split back."""
        self.samples = samples
        _mark_crowded(self._uniq[: self._size], samples, self._state)
        return self

    def refine(self, rounds: int = _ROUNDS) -> Self:
        limit = self._density.max_splits
        for _ in range(min(rounds, self._rounds_left)):
            urgency = _urgency(self._uniq[: self._size], self._values[0], self._state, self._density.resolution)
            chosen = np.flatnonzero(urgency > 0)
            if not len(chosen):
                break
            if len(chosen) > limit:
                chosen = chosen[np.argpartition(-urgency[chosen], limit)[:limit]]
            self._state[chosen, _RADIUS] = 0
            pixels = (4 * np.sort(self._uniq[chosen]) + np.arange(4)[:, None]).T.ravel()
            directions = healpix.centres(pixels)
            self._add(pixels, directions, self._density(directions))
            self._rounds_left -= 1
        return self

    def leaves(self) -> tuple[Integers, Floats]:
        """Return sorted UNIQ indices that cover the sky, and the density's values at their centres."""
        leaves = np.flatnonzero(self._state[: self._size, _RADIUS])
        leaves = leaves[np.argsort(self._uniq[leaves], kind="stable")]
        return self._uniq[leaves], self._values.take(leaves, axis=1)

    def _add(self, pixels: Integers, directions: Floats, rows: Floats) -> None:
        new = slice(self._size, self._size + len(pixels))
        self._uniq[new], self._values[:, new], self._size, state = pixels, rows, new.stop, self._state[new]
        _describe(pixels, rows[0], state)
        _mark_crowded(pixels, self.samples, state)
        # Pixels are sorted, so the wide ones come first.
        if wide := np.count_nonzero(state[:, _RADIUS] > _WIDE * self._density.resolution):
            state[:wide, _CEILING] = self._density.ceiling(directions[:wide], state[:wide, _RADIUS].copy())


@cache
def _first_pixels() -> tuple[Integers, Floats]:
    pixels = healpix.all_pixels(_FIRST_ORDER)
    return pixels, healpix.centres(pixels)


# What is known of each pixel: its radius, or 0 once it is split; the log of its probability and of the part of that
# which may be misplaced, both up to the density's constant; and the most log density that it can hide.
_RADIUS, _LOG_MASS, _LOG_ERROR, _CEILING = range(4)


@kernel
def _describe(uniq: Integers, log_density: Floats, state: Floats) -> None:
    """Fill in the state of pixels that come as groups of four siblings, whose spread gives the slope."""
    for group in range(0, len(uniq), 4):
        order = healpix.order_of(uniq[group])
        radius, log_area = _CORNER / (1 << order), math.log(math.pi / 3) - order * math.log(4)
        highest, lowest = -np.inf, np.inf
        for i in range(group, group + 4):
            highest, lowest = max(highest, log_density[i]), min(lowest, log_density[i])
        half_spread = (highest - lowest) / 2 if highest > lowest else 0.0
        log_variation = math.log(half_spread + 0.02) if half_spread < 0.98 else 0.0
        for i in range(group, group + 4):
            edge = log_density[i] + half_spread
            state[i, _RADIUS], state[i, _LOG_MASS], state[i, _CEILING] = radius, log_density[i] + log_area, -np.inf
            state[i, _LOG_ERROR] = (edge if edge < highest else highest) + log_variation + log_area


@kernel
def _mark_crowded(uniq: Integers, samples: Integers, state: Floats) -> None:
    """Give an infinite error to each pixel that holds too many samples. `uniq` is made of sorted runs."""
    crowd, cursor, shift = max(int(_CROWDED * len(samples)), 4), 0, -1
    for i in range(len(uniq) if len(samples) else 0):
        if 2 * (MAX_ORDER - healpix.order_of(uniq[i])) != shift or uniq[i] < uniq[i - 1]:
            cursor, shift = 0, 2 * (MAX_ORDER - healpix.order_of(uniq[i]))
        while cursor < len(samples) and samples[cursor] >> shift < uniq[i]:
            cursor += 1
        if cursor + crowd < len(samples) and samples[cursor + crowd] >> shift == uniq[i]:
            state[i, _LOG_ERROR] = np.inf


@kernel
def _urgency(uniq: Integers, log_density: Floats, state: Floats, resolution: float) -> Floats:
    """Return the log of each pixel's error over the tolerance. It is positive for those that need splitting."""
    urgency = np.zeros(len(uniq))
    peak, heaviest, total = -np.inf, -np.inf, 0.0
    for i in range(len(uniq)):
        peak = max(peak, log_density[i])
        heaviest = max(heaviest, state[i, _LOG_MASS] if state[i, _RADIUS] > 0 else -np.inf)
    if heaviest == -np.inf:
        return urgency
    for i in range(len(uniq)):
        if state[i, _RADIUS] > 0 and state[i, _LOG_MASS] > heaviest - 6:
            total += math.exp(state[i, _LOG_MASS] - heaviest)
    log_tolerance = heaviest + math.log(_TOLERANCE * total)
    for i in range(len(uniq)):
        if state[i, _RADIUS] == 0 or uniq[i] >= 4 << 2 * MAX_ORDER:
            continue
        log_error = state[i, _LOG_ERROR]
        # A pixel much wider than a mode can hide one. Its corner lies `reach` standard deviations from its centre,
        # which is `depth` of them below the peak, and that bounds the density inside it.
        if state[i, _CEILING] > peak - 16:
            depth, reach = math.sqrt(2 * (peak - log_density[i])), state[i, _RADIUS] / resolution
            hidden = min(peak - 0.5 * max(depth - reach, 0.0) ** 2, state[i, _CEILING]) - 1e-3 * depth
            log_error = max(log_error, hidden + math.log(state[i, _RADIUS] * resolution))
        urgency[i] = log_error - log_tolerance
    return urgency
