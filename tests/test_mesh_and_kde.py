import numpy as np
import pytest
from scipy.stats import vonmises_fisher

from harness.events import inject, sky_map
from skylocator.data.detectors import to_directions
from skylocator.network.kde import Kde
from skylocator.sky import healpix
from skylocator.sky.mesh import Density, LogDensity, resolve
from skylocator.sky.skymap import SQUARE_DEGREES, Pixels


class Blobs(Density):
    def __init__(self, centres, width):
        self.centres, self.resolution = centres, width

    def __call__(self, directions, floor=-np.inf):
        exponents = (directions @ self.centres.T - 1) / self.resolution**2
        return LogDensity(np.logaddexp.reduce(exponents, axis=1))

    def ceiling(self, directions, radii, floor):
        return np.zeros(len(directions))


def to_pixels(mesh):
    return Pixels.normalized(mesh.uniq, mesh.values.log_density)


@pytest.mark.parametrize("width", [0.002, 0.02, 0.3])
def test_the_mesh_covers_the_sky_once_and_resolves_a_blob(width):
    pixels = to_pixels(resolve(Blobs(to_directions(np.array([1.0]), np.array([0.3])), width)))
    shifts = 2 * (11 - healpix.orders(pixels.uniq))
    starts, stops = np.sort(pixels.uniq << shifts), np.sort(pixels.uniq + 1 << shifts)
    assert (np.diff(pixels.uniq) > 0).all()
    assert (starts[0], stops[-1]) == (4 * 4**11, 16 * 4**11)
    np.testing.assert_array_equal(starts[1:], stops[:-1])
    assert pixels.area(0.9) == pytest.approx(2 * np.pi * width**2 * np.log(10) * SQUARE_DEGREES, rel=0.02)


def test_a_broad_map_stays_shallow():
    uniq = resolve(Blobs(np.eye(3)[:1], 0.6)).uniq
    assert healpix.orders(uniq).max() <= 6


def test_narrow_modes_that_no_sample_shows_are_found():
    rng = np.random.default_rng(0)
    centres = to_directions(rng.uniform(0, 6.28, 6), rng.uniform(-1.4, 1.4, 6))
    only_first = np.repeat(healpix.finest_pixels(centres[:1]), 1000)
    pixels = to_pixels(resolve(Blobs(centres, 0.002), samples=only_first))
    nearest = (healpix.centres(pixels.uniq) @ centres.T).argmax(axis=1)
    np.testing.assert_allclose(np.bincount(nearest, pixels.density * pixels.areas), 1 / 6, rtol=0.03)


@pytest.mark.parametrize("method", ["refined", "flow"])
def test_a_one_detector_map_is_fine_where_its_probability_is(method):
    pixels = sky_map(inject(detectors="L1").event, method=method).pixels
    orders, probabilities = healpix.orders(pixels.uniq), pixels.density * pixels.areas
    assert orders[pixels.density.argmax()] >= 6
    assert probabilities[orders < 5].sum() < 0.06


@pytest.mark.parametrize("bandwidth", [0.003, 0.02, 0.5])
@pytest.mark.parametrize("centre", [[0, 0, 1], [1, 0, 0], [0.6, 0, -0.8]], ids=["pole", "RA 0", "south"])
def test_the_kde_matches_a_sum_of_scipy_kernels(centre, bandwidth):
    cloud = vonmises_fisher(centre, 0.03**-2, seed=0)
    samples, points = cloud.rvs(400), cloud.rvs(200)
    expected = np.mean([vonmises_fisher(sample, bandwidth**-2).pdf(points) for sample in samples], axis=0)
    np.testing.assert_allclose(
        np.exp(Kde(samples, bandwidth)(points)[0]), expected, rtol=0.02, atol=2e-3 * expected.max()
    )
