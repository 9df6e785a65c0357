"""An adaptive HEALPix mesh for any density on the sky."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import kernel
from skylocator.sky import healpix
from skylocator.sky.healpix import MAX_ORDER

# A named tuple of arrays whose last axis runs over directions. The first is the log density, up to a constant.
Values = TypeVar("Values", bound=tuple[Floats, ...])

# The floor lies this far below the best log density so far, and at least this far below the log of its mean.
_BELOW_PEAK, _BELOW_MEAN = 9.0, 1.0
# A pixel is split while it holds more than this share of the samples.
_CROWDED = 0.004
# Pixels of this order are 0.9 degrees wide. Tools that sample another map at our pixels' centres need that much.
_LEAST_ORDER = 6
# A pixel can hide a mode if its corner is further than this many of the mode's standard deviations.
_WIDE = 3.0
# A mesh may have this many rounds' worth of splits. Each round may take a third of what is left of them.
_FULL_ROUNDS = 3.5
# A round of a few splits costs as much as one of a hundred. None is made for less misplaced probability than this.
_WORTH_A_ROUND = 0.002
# The first floor comes from the best few of every seventh pixel. Seven is prime, so they do not line up on the sky.
_SCOUT_STRIDE, _SCOUTS = 7, 16

# What is known of a pixel. Its probability, the part of that which may be misplaced inside it, and the most density
# that it can hide are all logs, up to the density's constant.
_PIXEL = np.dtype(
    [
        ("uniq", np.int64),
        *((name, float) for name in ("radius", "density", "mass", "error", "ceiling")),
        ("leaf", bool),
    ],
    align=True,
)


class LogDensity(NamedTuple):
    log_density: Floats


class Density(ABC, Generic[Values]):
    # The smallest standard deviation, in radians, of a mode that the samples might not show.
    resolution = math.inf
    # Whether the fine detail is all noise, and so not worth following far.
    is_noisy = False
    # Whether a floor saves it any work.
    heeds_floor = False

    @abstractmethod
    def __call__(self, directions: Floats, floor: float = -math.inf) -> Values:
        """Return the values at unit vectors (n, 3). They may be rough where they are surely below `floor`."""

    def ceiling(self, directions: Floats, radii: Floats, floor: float) -> Floats:
        """Return an upper limit on the log density within `radii` of directions, if it passes `floor`."""
        return np.full(len(directions), np.inf)


@dataclass(frozen=True)
class Grain:
    """How fine a mesh is.

    It starts with the whole sky at `first_order`. Each round splits up to `max_splits` pixels in which more than
    `tolerance` of the probability may be misplaced, and all those of order 5 that hold more than `coarse_limit`. A
    pixel twice as wide may hold half as much.
    """

    first_order: int
    tolerance: float
    max_splits: int
    coarse_limit: float

    def for_share(self, share: float) -> "Grain":
        """Return the grain for a density that will be only a share of a map."""
        return replace(self, tolerance=self.tolerance / share, coarse_limit=self.coarse_limit / share)


FOR_A_MAP = Grain(4, 1.3e-4, 1024, 1.3e-4)
# This gives the log of the integral to about 0.1.
FOR_AN_INTEGRAL = Grain(2, 0.01, 96, math.inf)
FOR_A_ROUGH_INTEGRAL = Grain(2, 0.02, 40, math.inf)


@dataclass(frozen=True, eq=False)
class Mesh(Generic[Values]):
    """Sorted UNIQ indices that cover the sky once, and a density's values at their centres."""

    uniq: Integers
    values: Values

    @property
    def log_mean(self) -> float:
        """The log of the density's mean over the sky."""
        top = self.values[0].max()
        total = np.sum(np.exp(np.maximum(self.values[0] - top, -100)) * healpix.areas(self.uniq))
        return float(top + math.log(total / (4 * math.pi)))


def resolve(density: Density[Values], grain: Grain = FOR_A_MAP, samples: Integers | None = None) -> Mesh[Values]:
    """Split pixels until they resolve a density, and wherever `samples`, sorted pixels at `MAX_ORDER`, crowd."""
    uniq, directions = _whole_sky(grain.first_order)
    floor = _first_floor(density, directions[::_SCOUT_STRIDE].copy()) if density.heeds_floor else -math.inf
    # `MAX_ORDER` resolves all but very loud events. Their modes are longer too, in pixels, and take more splits.
    extra_orders = math.ceil(math.log2(max(healpix.radius(MAX_ORDER) / density.resolution, 1)))
    max_splits = (grain.max_splits // 3 if density.is_noisy else grain.max_splits) * (1 + extra_orders)
    rounds = MAX_ORDER + 2 * extra_orders - grain.first_order
    # Beside each round's quota, every pixel below the least order may be split once.
    most_splits = rounds * max_splits + 4 * 4**_LEAST_ORDER
    store, count, evaluated = np.empty(len(uniq) + 4 * most_splits, _PIXEL), 0, []
    # Noise gives a faint event hundreds of modes, which would take the whole quota of every round.
    budget = _FULL_ROUNDS * max_splits if extra_orders == 0 else math.inf
    for rounds_left in range(rounds, -1, -1):
        evaluated.append(values := density(directions, floor))
        pixels, new = store[: count + len(uniq)], store[count : count + len(uniq)]
        count = len(pixels)
        _describe(uniq, values[0], new)
        if samples is not None:
            _mark_crowded(new, samples)
        # Pixels are sorted, so the wide ones come first.
        if wide := np.count_nonzero(new["radius"] > _WIDE * density.resolution):
            new["ceiling"][:wide] = density.ceiling(directions[:wide], new["radius"][:wide].copy(), floor)
        quota = round(min(max_splits, max(budget / 3, max_splits / 8)))
        chosen, floor = _choose(pixels, density.resolution, grain.tolerance, grain.coarse_limit, quota)
        budget -= min(len(chosen), quota)
        if not (len(chosen) and rounds_left):
            break
        pixels["leaf"][chosen] = False
        uniq = (4 * np.sort(pixels["uniq"][chosen])[:, None] + np.arange(4)).ravel()
        directions = healpix.centres(uniq)

    leaves = np.flatnonzero(pixels["leaf"])
    leaves = leaves[np.argsort(pixels["uniq"][leaves], kind="stable")]
    columns = (np.concatenate(parts, axis=-1).take(leaves, axis=-1) for parts in zip(*evaluated, strict=True))
    return Mesh(pixels["uniq"][leaves], type(values)(*columns))


def floor_below(peak: float) -> float:
    """Return the log density below which nothing need be exact, beside a peak."""
    return float(peak - _BELOW_PEAK)


def _first_floor(density: Density[Values], directions: Floats) -> float:
    """Pick directions by their rough values, but let only exact ones set the floor."""
    best = np.argsort(density(directions, math.inf)[0])[-_SCOUTS:]
    return floor_below(density(directions[best])[0].max())


@cache
def _whole_sky(order: int) -> tuple[Integers, Floats]:
    pixels = healpix.all_pixels(order)
    return pixels, healpix.centres(pixels)


@kernel
def _describe(uniq: Integers, log_density: Floats, pixels: np.ndarray) -> None:
    """Describe pixels that come as groups of four siblings, whose spread gives the slope."""
    for group in range(0, len(uniq), 4):
        order = healpix.order_of(uniq[group])
        log_area = math.log(math.pi / 3) - order * math.log(4)
        highest, lowest = -np.inf, np.inf
        for i in range(group, group + 4):
            highest, lowest = max(highest, log_density[i]), min(lowest, log_density[i])
        half_spread = (highest - lowest) / 2 if highest > lowest else 0.0
        # Even a level pixel, at the top of a peak, misplaces a little.
        log_misplaced = math.log(half_spread + 0.02) if half_spread < 0.98 else 0.0
        for i in range(group, group + 4):
            pixel, at_edge = pixels[i], log_density[i] + half_spread
            pixel["uniq"] = uniq[i]
            pixel["leaf"] = True
            pixel["radius"] = healpix.radius(order)
            pixel["density"] = log_density[i]
            pixel["mass"] = log_density[i] + log_area
            pixel["error"] = (at_edge if at_edge < highest else highest) + log_misplaced + log_area
            pixel["ceiling"] = -np.inf


@kernel
def _mark_crowded(pixels: np.ndarray, samples: Integers) -> None:
    """Give an infinite error to each of the sorted pixels that holds too many samples."""
    crowd, cursor, shift = max(int(_CROWDED * len(samples)), 4), 0, -1
    for pixel in pixels:
        if 2 * (MAX_ORDER - healpix.order_of(pixel["uniq"])) != shift:
            cursor, shift = 0, 2 * (MAX_ORDER - healpix.order_of(pixel["uniq"]))
        while cursor < len(samples) and samples[cursor] >> shift < pixel["uniq"]:
            cursor += 1
        if cursor + crowd < len(samples) and samples[cursor + crowd] >> shift == pixel["uniq"]:
            pixel["error"] = np.inf


@kernel
def _choose(
    pixels: np.ndarray, resolution: float, tolerance: float, coarse_limit: float, max_splits: int
) -> tuple[Integers, float]:
    """Return the rows of the pixels to split, and the floor for their children."""
    peak = heaviest = -np.inf
    for pixel in pixels:
        peak = max(peak, pixel["density"])
        if pixel["leaf"]:
            heaviest = max(heaviest, pixel["mass"])
    total = 0.0
    for pixel in pixels:
        # The sum only sets tolerances, so the lightest pixels can be spared their exponentials.
        if pixel["leaf"] and pixel["mass"] > heaviest - 6:
            total += math.exp(pixel["mass"] - heaviest)
    log_total = heaviest + math.log(total)
    floor = min(peak - _BELOW_PEAK, log_total - math.log(4 * math.pi) - _BELOW_MEAN)

    log_tolerance, log_coarse_limit = log_total + math.log(tolerance), log_total + math.log(coarse_limit)
    rows, errors, count = np.empty(len(pixels), np.int64), np.empty(len(pixels)), 0
    for row, pixel in enumerate(pixels):
        if not pixel["leaf"] or healpix.order_of(pixel["uniq"]) == healpix.DEEPEST_ORDER:
            continue
        error, too_coarse = pixel["error"], _LEAST_ORDER - healpix.order_of(pixel["uniq"])
        if pixel["ceiling"] > floor:
            # A pixel much wider than a mode can hide one. Its corner lies `reach` standard deviations from its
            # centre, which is `depth` of them below the peak, and that bounds the density inside it. Among pixels
            # with one bound, the shallowest comes first.
            depth, reach = math.sqrt(2 * (peak - pixel["density"])), pixel["radius"] / resolution
            hidden = min(peak - 0.5 * max(depth - reach, 0.0) ** 2, pixel["ceiling"]) - 1e-3 * depth
            error = max(error, hidden + math.log(pixel["radius"] * resolution))
        if error > log_tolerance:
            rows[count], errors[count] = row, error
            count += 1
        elif too_coarse > 0 and pixel["mass"] + (too_coarse - 1) * math.log(2) > log_coarse_limit:
            rows[count], errors[count] = row, np.inf
            count += 1
            max_splits += 1
    if count * tolerance < _WORTH_A_ROUND and np.sum(np.exp(errors[:count] - log_total)) < _WORTH_A_ROUND:
        count = 0
    if count <= max_splits:
        return rows[:count], floor
    return rows[np.argpartition(-errors[:count], max_splits)[:max_splits]], floor
