import healpy
import lal
import numpy as np
import pytest
from astropy.time import Time
from astropy.utils import iers

from skylocator.data import gpstime
from skylocator.data.detectors import antenna_patterns, earth_to_sky, geometry, to_angles, to_directions
from skylocator.errors import InputError
from skylocator.sky import healpix


def random_directions(count):
    vectors = np.random.default_rng(0).standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("order", [0, 1, 4, 7, 11])
def test_pixel_centres_match_healpy(order):
    pixels = np.random.default_rng(order).integers(12 * 4**order, size=5000)
    uniq = pixels + 4 * 4**order
    np.testing.assert_allclose(healpix.centres(uniq).T, healpy.pix2vec(2**order, pixels, nest=True), atol=1e-11)
    np.testing.assert_allclose(healpix.areas(uniq), healpy.nside2pixarea(2**order))


def test_finest_pixels_match_healpy():
    directions = np.vstack([random_directions(100_000), np.eye(3), [[0, 0, -1]]])
    expected = healpy.vec2pix(2048, *directions.T, nest=True) + 4 * 2048**2
    np.testing.assert_array_equal(healpix.finest_pixels(directions), expected)


@pytest.mark.parametrize("seconds", [0, 630_763_213, 1_187_008_882, 1_500_000_000, 2_100_000_000])
def test_sidereal_time_and_utc_match_lal_and_astropy(seconds):
    difference = gpstime.sidereal_angle(seconds * 10**9) - lal.GreenwichMeanSiderealTime(lal.LIGOTimeGPS(seconds))
    assert abs(np.sin(difference / 2)) < 1e-7
    if seconds < 1.4e9:
        with iers.conf.set_temp("auto_download", False):
            expected = Time(seconds, format="gps").utc
        assert gpstime.to_utc(seconds * 10**9) == expected.datetime
        assert gpstime.to_mjd(seconds * 10**9) == pytest.approx(expected.mjd, abs=1e-9)


def test_a_time_written_as_text_keeps_its_nanoseconds():
    assert gpstime.to_nanoseconds("1187008882.363281251", "epoch") == 1187008882_363281251


@pytest.mark.parametrize("text", ["", "soon", "NaN", "inf", "1e400", "1187008882363281250"])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(InputError, match="epoch"):
        gpstime.to_nanoseconds(text, "epoch")


@pytest.mark.parametrize("name", sorted(lal.cached_detector_by_prefix))
def test_responses_and_delays_match_lal(name):
    site, gps = lal.cached_detector_by_prefix[name], lal.LIGOTimeGPS(1_400_000_000)
    rotation, directions = earth_to_sky(gpstime.sidereal_angle(gps.ns())), random_directions(20)
    position, tensor = geometry(name)
    ours = antenna_patterns((rotation @ tensor @ rotation.T)[None], directions)[..., 0].T
    for direction, pattern, ra, dec in zip(directions, ours, *to_angles(directions), strict=True):
        theirs = lal.ComputeDetAMResponse(site.response, ra, dec, 0, lal.GreenwichMeanSiderealTime(gps))
        # LAL's first axis points west, which flips the sign of the cross response.
        np.testing.assert_allclose(pattern * [1, -1], theirs, atol=1e-6)
        delay = lal.TimeDelayFromEarthCenter(site.location, ra, dec, gps)
        assert -(rotation @ position) @ direction == pytest.approx(delay, abs=1e-8)
        np.testing.assert_allclose(to_directions(ra, dec), direction, atol=1e-12)
