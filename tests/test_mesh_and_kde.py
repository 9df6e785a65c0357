import numpy as np
import pytest
from scipy.stats import vonmises_fisher

from events import BNS, inject, refine
from skylocator.data.detectors import to_directions
from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.network.kde import Kde
from skylocator.signal.observation import Observation
from skylocator.sky import healpix
from skylocator.sky.mesh import Density
from skylocator.sky.skymap import SQUARE_DEGREES, Pixels
from skylocator_training.validation.scores import overlap


class Blobs(Density):
    def __init__(self, centres, width):
        self.centres, self.resolution = centres, width

    def __call__(self, directions):
        exponents = (directions @ self.centres.T - 1) / self.resolution**2
        return np.logaddexp.reduce(exponents, axis=1)[None]


def to_pixels(uniq, values):
    return Pixels.normalized(uniq, values[0])[0]


@pytest.mark.parametrize("width", [0.002, 0.02, 0.3])
def test_the_mesh_covers_the_sky_once_and_resolves_a_blob(width):
    pixels = to_pixels(*refine(Blobs(to_directions(np.array([1.0]), np.array([0.3])), width)))
    shifts = 2 * (11 - healpix.orders(pixels.uniq))
    starts, stops = np.sort(pixels.uniq << shifts), np.sort(pixels.uniq + 1 << shifts)
    assert (np.diff(pixels.uniq) > 0).all()
    assert (starts[0], stops[-1]) == (4 * 4**11, 16 * 4**11)
    np.testing.assert_array_equal(starts[1:], stops[:-1])
    assert pixels.area(0.9) == pytest.approx(2 * np.pi * width**2 * np.log(10) * SQUARE_DEGREES, rel=0.02)


def test_a_broad_map_stays_shallow():
    uniq, _ = refine(Blobs(np.eye(3)[:1], 0.6))
    assert healpix.orders(uniq).max() <= 6


def test_narrow_modes_that_no_sample_shows_are_found():
    rng = np.random.default_rng(0)
    centres = to_directions(rng.uniform(0, 6.28, 6), rng.uniform(-1.4, 1.4, 6))
    only_first = np.repeat(healpix.finest_pixels(centres[:1]), 1000)
    pixels = to_pixels(*refine(Blobs(centres, 0.002), only_first))
    nearest = (healpix.centres(pixels.uniq) @ centres.T).argmax(axis=1)
    np.testing.assert_allclose(np.bincount(nearest, pixels.density * pixels.areas), 1 / 6, rtol=0.03)


@pytest.mark.parametrize(("seed", "snr"), [(0, 12), (1, 60), (2, 200), (3, 200)])
def test_wrong_samples_do_not_change_a_refined_map(seed, snr):
    observation = Observation.of(inject(seed, snr, template=BNS).event)
    alone = to_pixels(*refine(CoherentLikelihood(observation, observation.horizons)))
    wrong = np.repeat(healpix.finest_pixels(-alone.peak()[None]), 1000)
    misled = to_pixels(*refine(CoherentLikelihood(observation, observation.horizons), wrong))
    assert overlap(alone, misled) > 0.99


@pytest.mark.parametrize("bandwidth", [0.003, 0.02, 0.5])
@pytest.mark.parametrize("centre", [[0, 0, 1], [1, 0, 0], [0.6, 0, -0.8]], ids=["pole", "RA 0", "south"])
def test_the_kde_matches_a_sum_of_scipy_kernels(centre, bandwidth):
    cloud = vonmises_fisher(centre, 0.03**-2, seed=0)
    samples, points = cloud.rvs(400), cloud.rvs(200)
    expected = np.mean([vonmises_fisher(sample, bandwidth**-2).pdf(points) for sample in samples], axis=0)
    np.testing.assert_allclose(
        np.exp(Kde(samples, bandwidth)(points)[0]), expected, rtol=0.02, atol=2e-3 * expected.max()
    )
