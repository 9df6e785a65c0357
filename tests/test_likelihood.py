"""The compiled likelihood and its distance layers, against plain sums and against ligo.skymap."""

import logging
from dataclasses import replace

import healpy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ligo.skymap import distance as ligo_distance
from ligo.skymap.postprocess.cosmology import dVC_dVL_for_DL
from scipy import special

from harness.events import BBH, BNS, EARLY, deafened, holds, inject, sky_map
from harness.reference import BruteForce
from skylocator.data.cosmology import comoving_share
from skylocator.data.detectors import to_angles
from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.mixture import Mixture
from skylocator.likelihood.prior import DistancePrior
from skylocator.signal.observation import Observation
from skylocator.sky import healpix
from skylocator.sky.ansatz import ansatz_parameters
from skylocator.sky.mesh import resolve
from skylocator.sky.skymap import Pixels
from skylocator_training.validation.rivals import run_bayestar, to_pixels
from skylocator_training.validation.scores import overlap


def scatter(rng, centre, widths):
    directions = centre + rng.standard_normal((len(widths), 3)) * widths[:, None]
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def likelihood_of(event, **prior):
    observation = Observation.of(event)
    return CoherentLikelihood(observation, replace(DistancePrior.default(observation.best_horizon), **prior), 1.0)


def brute_force_of(event, factor=1.0, limits=None, power=2):
    observation = Observation.of(event)
    horizons = {detector.name: detector.horizon for detector in observation.detectors}
    return BruteForce(event, horizons, observation.gps_ns, observation.half_window, factor, limits, power)


def compare_with_brute_force(injection, factor=1.0, limits=None, power=2, tolerance=0.08, count=12, **options):
    """Check a finished map at the source, at every scale of distance from it, and at the map's own peak."""
    prior = limits and {"min_distance": limits[0], "max_distance": limits[1], "prior_distance_power": power}
    result = sky_map(injection.event, method="refined", rescale_loglikelihood=factor, **prior or {}, **options)
    widths = np.append(0, np.geomspace(0.05 / injection.snr, 3, count - 2))
    directions = np.vstack([scatter(np.random.default_rng(0), injection.direction, widths), result.pixels.peak()])
    rows = healpix.locate(result.pixels.uniq, healpix.finest_pixels(directions))
    reference = brute_force_of(injection.event, factor, limits, power)
    centres = healpix.centres(result.pixels.uniq[rows])
    logs, means, deviations = np.array([reference(*map(float, to_angles(centre))) for centre in centres]).T

    # LOGBSN is the likelihood's mean over the sky, over 2 pi.
    ours = np.log(8 * np.pi**2 * result.pixels.density[rows]) + result.bayes_factors.log_bsn
    counts = logs > logs.max() - 3
    np.testing.assert_allclose(ours[counts], logs[counts], atol=tolerance, rtol=0)
    np.testing.assert_allclose(np.exp(ours - logs.max()), np.exp(logs - logs.max()), rtol=2 * tolerance, atol=2e-3)
    mean, deviation, _ = ligo_distance.parameters_to_moments(*result.distances.layers[:2, rows])
    np.testing.assert_allclose(mean[counts], means[counts], rtol=0.02)
    np.testing.assert_allclose(deviation[counts], np.minimum(deviations, 0.57 * means)[counts], rtol=0.05)


@pytest.mark.parametrize("snr", [7, 12, 40, 200])
@pytest.mark.parametrize(("detectors", "template"), [("L1", BBH), ("H1 L1", BNS), ("H1 L1 V1 K1", BBH)])
def test_matches_brute_force_at_any_snr(snr, detectors, template):
    # At SNR 200 the log likelihood is 20,000, and this tolerance is one part in 130,000 of it.
    injection = inject(1, snr, detectors, template)
    compare_with_brute_force(injection, **{"tolerance": 0.15, "count": 3} if snr == 200 else {})


@pytest.mark.parametrize(("detectors", "template"), [("L1", BBH), ("H1 L1", BNS), ("H1 L1 V1 K1", BBH)])
def test_matches_brute_force_in_next_to_pure_noise(detectors, template):
    compare_with_brute_force(inject(1, 4, detectors, template))


@pytest.mark.parametrize("snr", [1000, 5000])
def test_matches_the_gaussian_limit_when_very_loud(snr):
    injection = inject(6, snr, "H1 L1 V1 K1")
    directions = scatter(np.random.default_rng(0), injection.direction, np.full(6, 0.4 / snr))
    reference = brute_force_of(injection.event)
    logs, means, deviations = np.array([reference.when_loud(*map(float, to_angles(each))) for each in directions]).T
    ours = likelihood_of(injection.event)(directions, logs.min() - 10)
    # The two interpolators agree on the SNR to 1e-7, which leaves a constant of that much of its square.
    assert np.ptp(logs) > 1
    assert np.ptp(ours.log_density - logs) < 0.08
    np.testing.assert_allclose(ours.log_density, logs, rtol=4e-7)
    np.testing.assert_allclose(ours.distance_mean, means, rtol=0.001)
    np.testing.assert_allclose(ours.distance_std, deviations, rtol=0.05)


def test_maps_of_very_loud_events_hold_their_sources():
    cases = [inject(seed, 5000, detectors) for seed, detectors in enumerate(["H1 L1", "H1 L1 V1", "E1 E2 E3 L1"] * 2)]
    maps = [sky_map(case.event, method="refined") for case in cases]
    assert all(holds(result.pixels, case.direction, 0.999) for result, case in zip(maps, cases, strict=True))
    assert {healpix.orders(result.pixels.uniq).max() for result in maps} == {11}
    assert [result.pixels.density @ result.pixels.areas for result in maps] == pytest.approx([1] * 6)


@pytest.mark.parametrize("rate", [4096, 16384])
def test_matches_brute_force_at_any_sample_rate(rate):
    compare_with_brute_force(inject(2, 25, template=BNS, sample_rate=rate, half_length=0.06), factor=0.83)


def test_matches_brute_force_in_early_warning():
    compare_with_brute_force(inject(3, 15, template=EARLY, half_length=0.2), count=6)


@pytest.mark.parametrize(
    ("snr", "nearest", "furthest", "power"),
    [
        (14, 0.1, 5, -1), (14, 0.01, 3, 0), (14, 0, 0.9, 2), (14, 0.9, 4, 2), (14, 0.2, 2, 4), (25, 0.95, 1.05, 2),
        (25, 0.999, 1.001, 2), (25, 1, 4, 2), (25, 0, 3000, 2), (7, 0, 300, 2), (7, 0.9, 1.1, 2),
    ],
)  # fmt: skip
def test_matches_brute_force_under_other_priors(snr, nearest, furthest, power):
    injection = inject(4, snr)
    typical = sky_map(injection.event, method="refined").distances.mean
    compare_with_brute_force(injection, limits=(nearest * typical, furthest * typical), power=power)


@pytest.mark.parametrize(("detectors", "ratio"), [("H1 L1", 10), ("H1 L1", 100), ("H1 L1", 1000), ("H1 L1 V1", 20)])
def test_matches_brute_force_with_a_trigger_in_an_insensitive_detector(detectors, ratio):
    """The checks would take that trigger for a glitch, and brute force has no such reading."""
    injection = inject(5, 11, detectors)
    deaf = replace(injection, event=deafened(injection.event, "L1", ratio))
    compare_with_brute_force(deaf, count=6, check_data=False)


@pytest.mark.parametrize("ratio", [1, 30])
def test_a_whole_map_matches_brute_force(ratio):
    """No mode can hide from this: the reference covers the sky, and is normalized by its own sum."""
    event = deafened(inject(7, 8, "H1 L1", replace(BBH, mass1=150, mass2=140)).event, "L1", ratio)
    nside = 8 if ratio == 1 else 2
    ra, dec = np.radians(healpy.pix2ang(nside, np.arange(12 * nside**2), lonlat=True))
    reference = brute_force_of(event)
    logs = np.array([reference(*angles)[0] for angles in zip(ra, dec, strict=True)])
    directions = np.transpose(healpy.pix2vec(nside, np.arange(len(ra))))
    result = sky_map(event, method="refined", rescale_loglikelihood=1)
    ours = result.pixels.at(healpix.finest_pixels(directions))
    assert np.minimum(ours / ours.sum(), special.softmax(logs)).sum() > 0.95
    assert result.bayes_factors.log_bsn == pytest.approx(special.logsumexp(logs, b=1 / (2 * np.pi * len(ra))), abs=0.15)


@settings(max_examples=20)
@given(
    seed=st.integers(0, 1000), snr=st.sampled_from([6, 12, 30, 100]),
    detectors=st.sampled_from(["L1", "H1 L1", "H1 L1 V1"]),
    log_ratio=st.floats(0, 3), log_centre=st.floats(-1, 1), log_width=st.floats(-3, 2), power=st.integers(-2, 4),
)  # fmt: skip
def test_the_distance_lies_within_any_prior(seed, snr, detectors, log_ratio, log_centre, log_width, power):
    injection = inject(seed, snr, detectors)
    nearest = injection.distance * 10**log_centre / (1 + 10**log_width)
    furthest = nearest * (1 + 10**log_width) ** 2
    prior = {"min_distance": nearest, "max_distance": furthest, "prior_distance_power": power}
    result = sky_map(deafened(injection.event, "L1", 10**log_ratio), method="refined", **prior)
    assert nearest <= result.distances.mean <= furthest
    assert 0 < result.distances.std < furthest - nearest
    assert np.isfinite(result.distances.layers).all()
    assert result.pixels.density @ result.pixels.areas == pytest.approx(1)


@pytest.mark.parametrize(("ratio", "prior"), [(1, {}), (30, {}), (1, {"minimum": 900}), (1, {"maximum": 1e6})])
def test_a_floor_changes_nothing_above_it_and_a_ceiling_bounds_its_pixel(ratio, prior):
    injection, rng = inject(5, 16), np.random.default_rng(0)
    likelihood = likelihood_of(deafened(injection.event, "L1", ratio), **prior)
    directions = scatter(rng, injection.direction, np.geomspace(0.003, 3, 400))
    exact = likelihood(directions).log_density
    floor = exact.max() - 9
    pruned = likelihood(directions, floor).log_density
    np.testing.assert_allclose(np.exp(pruned - floor), np.exp(exact - floor), rtol=0.1, atol=1)
    np.testing.assert_array_equal(likelihood(directions).log_density, exact)
    parents = healpix.finest_pixels(directions) >> 2 * (11 - 4)
    ceilings = likelihood.ceiling(healpix.centres(parents), np.full(len(parents), healpix.radius(4)), floor)
    assert (np.maximum(ceilings, floor) > exact).all()


def test_a_mixture_of_sets_of_detectors_shares_one_mesh(event):
    parts = [likelihood_of(event), likelihood_of(event.without(["V1"]))]
    alone = [resolve(part) for part in parts]
    mesh = resolve(Mixture(parts, [np.log(share) - one.log_mean for share, one in zip((0.7, 0.3), alone, strict=True)]))
    pixels, maps = (
        Pixels.normalized(mesh.uniq, mesh.values.log_density),
        [Pixels.normalized(m.uniq, m.values[0]) for m in alone],
    )
    assert mesh.values.shares @ (pixels.density * pixels.areas) == pytest.approx([0.7, 0.3], abs=0.01)
    centres = healpix.finest_pixels(healpix.centres(mesh.uniq))
    assert overlap(pixels, Pixels(mesh.uniq, 0.7 * maps[0].at(centres) + 0.3 * maps[1].at(centres))) > 0.96
    means = [
        m.values.distance_mean @ (p.density * p.areas) for m, p in zip([mesh, *alone], [pixels, *maps], strict=True)
    ]
    assert means[0] == pytest.approx(0.7 * means[1] + 0.3 * means[2], rel=0.005)


def test_every_direction_has_a_usable_distance(injection):
    result, reference = sky_map(injection.event, method="refined"), brute_force_of(injection.event, 0.92)
    rows = np.random.default_rng(0).integers(np.searchsorted(result.pixels.uniq, 4 * 4**5), size=60)
    expected = [reference(*map(float, to_angles(centre)))[1] for centre in healpix.centres(result.pixels.uniq[rows])]
    means = ligo_distance.parameters_to_moments(*result.distances.layers[:2])[0]
    assert np.isfinite(means).all()
    assert np.median(abs(means[rows] / expected - 1)) < 0.2


def test_distance_parameters_match_ligo_skymap():
    mean = np.random.default_rng(0).uniform(10, 5000, 2000)
    deviation = mean * np.geomspace(0.002, 0.56, len(mean))
    mu, sigma, norm = ansatz_parameters(mean, deviation)
    np.testing.assert_allclose(ligo_distance.parameters_to_moments(mu, sigma), [mean, deviation, norm], rtol=1e-4)
    np.testing.assert_array_equal(ansatz_parameters(np.array([np.inf]), np.ones(1)), [[np.inf], [1], [0]])


def test_comoving_volume_matches_ligo_skymap():
    distances = np.array([10.0, 500, 3000, 20000])
    np.testing.assert_allclose(comoving_share(distances), dVC_dVL_for_DL(distances), rtol=0.003)


@pytest.mark.parametrize("options", [{}, {"cosmology": True}])
def test_agrees_with_bayestar(options):
    # A heavy, fairly quiet event is one that BAYESTAR resolves without upsampling.
    event = inject(6, 11, template=replace(BBH, mass1=60, mass2=50, f_low=25), sample_rate=1024, half_length=0.06).event
    logging.getLogger("BAYESTAR").setLevel(logging.ERROR)
    theirs, ours = (
        run_bayestar(event, **options),
        sky_map(event, method="refined", rescale_loglikelihood=0.83, **options),
    )
    assert overlap(ours.pixels, to_pixels(theirs)) > 0.95
    assert ours.distances.mean == pytest.approx(theirs.meta["distmean"], rel=0.03)
    assert ours.distances.std == pytest.approx(theirs.meta["diststd"], rel=0.04)
    assert ours.bayes_factors.log_bci == pytest.approx(theirs.meta["log_bci"], abs=0.5)
    assert ours.bayes_factors.log_bsn == pytest.approx(theirs.meta["log_bsn"], abs=0.5)
