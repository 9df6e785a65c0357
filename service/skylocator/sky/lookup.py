"""What a map says of given places: a position on the sky, a galaxy, or a telescope's field."""

import math

import numpy as np

from skylocator.numerics.arrays import Floats, Integers
from skylocator.numerics.compiled import inlined, kernel
from skylocator.sky import healpix
from skylocator.sky.skymap import SQUARE_DEGREES, Distances, Pixels

# A field's probability is the share of this many points, spread evenly through the map's probability, that it holds.
_FIELD_POINTS = 200_000
# Most of the sky lies in pixels no finer than this.
_CELL_ORDER = 4


def look_up(pixels: Pixels, distances: Distances | None, directions: Floats) -> dict[str, Floats]:
    rows = rows_at(pixels, directions)
    return {name: values[rows] for name, values in by_pixel(pixels, distances).items()}


def by_pixel(pixels: Pixels, distances: Distances | None) -> dict[str, Floats]:
    """Return the probability and the area searched up to each pixel, its density, and its distance."""
    ranks, running = pixels.ranked
    levels, areas = np.empty((2, len(ranks)))
    levels[ranks], areas[ranks] = np.minimum(running, 1), np.cumsum(pixels.areas[ranks]) * SQUARE_DEGREES
    found = {"credible_level": levels, "searched_area": areas, "probability_density": pixels.density}
    if distances:
        found["distance_mean"], found["distance_std"] = distances.moments
    return found


def rows_at(pixels: Pixels, directions: Floats) -> Integers:
    corners = pixels.uniq << 2 * (healpix.MAX_ORDER - healpix.orders(pixels.uniq))
    order = np.argsort(corners)
    return _find_rows(corners[order], order, healpix.finest_pixels(directions))


@kernel
def _find_rows(corners: Integers, rows: Integers, places: Integers) -> Integers:
    """Overwrite pixels at `MAX_ORDER` with their rows. A table of coarse cells spares most of them a search."""
    shift = 2 * (healpix.MAX_ORDER - _CELL_ORDER)
    firsts = np.searchsorted(corners, np.arange(4 * 4**_CELL_ORDER, 16 * 4**_CELL_ORDER + 1) << shift, "right") - 1
    for i in range(len(places)):
        cell = (places[i] >> shift) - 4 * 4**_CELL_ORDER
        first, last = firsts[cell], firsts[cell + 1]
        places[i] = rows[first + np.searchsorted(corners[first + 1 : last + 1], places[i], "right")]
    return places


def density_in_volume(pixels: Pixels, distances: Distances, rows: Integers, at: Floats) -> Floats:
    """Return the probability per cubic Mpc at distances along some pixels."""
    mu, sigma, norm = distances.layers
    densities = at - mu[rows]
    densities /= sigma[rows]
    densities *= -0.5 * densities
    np.exp(densities, out=densities)
    densities *= (pixels.density * norm / (sigma * math.sqrt(2 * np.pi)))[rows]
    return np.asarray(densities)


def in_fields(pixels: Pixels, centres: Floats, radius: float) -> Floats:
    """Return the probability within an angle, in radians, of each of some unit vectors."""
    from scipy.spatial import KDTree  # takes as long to import as thirty maps

    running = np.append(0, np.cumsum(pixels.probabilities))
    places = np.interp((np.arange(_FIELD_POINTS) + 0.5) / _FIELD_POINTS, running, np.arange(len(running)))
    uniq = pixels.uniq[places.astype(int)]
    # A nested index runs evenly through a pixel's children, so the fraction picks a place inside it.
    shift = 2 * (healpix.DEEPEST_ORDER - healpix.orders(uniq))
    points = healpix.centres((uniq << shift) + (places % 1 * 2.0**shift).astype(np.int64))
    counts = KDTree(points).query_ball_point(centres, 2 * math.sin(radius / 2), return_length=True)
    return np.asarray(counts / _FIELD_POINTS)


@kernel
def share_nearer(probabilities: Floats, layers: Floats, distance: float) -> float:
    """Return the probability, over the whole sky, of a source nearer than a distance."""
    total = 0.0
    for i in range(len(probabilities)):
        if probabilities[i] > 1e-9 and layers[2, i] > 0:
            total += probabilities[i] * _between(layers[0, i], layers[1, i], layers[2, i], 0.0, distance)
    return total


@kernel
def denser_than(density: Floats, areas: Floats, layers: Floats, level: float) -> tuple[float, float]:
    """Return the probability and the cubic Mpc in which the probability per volume passes a level."""
    probability = volume = 0.0
    for i in range(len(density)):
        mu, sigma, norm = layers[0, i], layers[1, i], layers[2, i]
        peak = density[i] * norm / (sigma * math.sqrt(2 * math.pi))
        if peak > level:
            half = sigma * math.sqrt(2 * math.log(peak / level))
            near, far = max(mu - half, 0.0), max(mu + half, 0.0)
            probability += density[i] * areas[i] * _between(mu, sigma, norm, near, far)
            volume += areas[i] * (far**3 - near**3) / 3
    return probability, volume


def credible_volume(pixels: Pixels, distances: Distances, probability: float) -> float:
    """Return the cubic Mpc of the smallest region that holds a probability."""
    layers = distances.layers
    # The probability outside a level falls about in proportion to it, so that ratio corrects a guess.
    level = pixels.level(probability) / (distances.mean**2 * distances.std * 5)
    for _ in range(20):
        inside, volume = denser_than(pixels.density, pixels.areas, layers, level)
        if abs(inside - probability) < 1e-3:
            break
        level *= min((1 - probability) / max(1 - inside, 1e-9), 10)
    return volume


@inlined
def _between(mu: float, sigma: float, norm: float, near: float, far: float) -> float:
    """Return the integral of the distance ansatz, `norm r^2 Normal(r; mu, sigma)`."""
    low, high = (near - mu) / sigma, (far - mu) / sigma
    normal = (math.erfc(low / math.sqrt(2)) - math.erfc(high / math.sqrt(2))) / 2
    ends = (mu + near) * math.exp(-low * low / 2) - (mu + far) * math.exp(-high * high / 2)
    return norm * ((mu * mu + sigma * sigma) * normal + sigma * ends / math.sqrt(2 * math.pi))
