"""The compiled likelihood and its distance layers, against plain sums and against ligo.skymap."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from ligo.skymap import distance as ligo_distance
from ligo.skymap.postprocess.cosmology import dVC_dVL_for_DL

from events import BBH, BNS, EARLY, inject, refine, sky_map
from reference import brute_force
from skylocator.data.detectors import to_angles
from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.distance import DistancePrior, _comoving_share
from skylocator.signal.observation import Observation
from skylocator.sky import healpix
from skylocator.sky.ansatz import ansatz_parameters
from skylocator_training.validation.rivals import run_bayestar, to_pixels
from skylocator_training.validation.scores import overlap


def compare_with_brute_force(injection, factor=1.0, prior=None, tolerance=0.08):
    observation = Observation.of(injection.event)
    likelihood = CoherentLikelihood(observation, observation.horizons, factor, prior)
    uniq, values = refine(likelihood)
    weights = np.exp(values[0] - values[0].max()) * healpix.areas(uniq)
    horizons = {detector.name: detector.horizon for detector in observation.detectors}
    limits = prior and (prior.minimum, prior.maximum)
    for row in np.random.default_rng(0).choice(len(uniq), 2, p=weights / weights.sum()):
        ra, dec = map(float, to_angles(healpix.centres(uniq[[row]])[0]))
        log, mean, deviation = brute_force(
            injection.event, horizons, ra, dec, observation.gps_ns, observation.half_window, factor, limits,
            prior.power if prior else 2,
        )  # fmt: skip
        assert values[0, row] == pytest.approx(log, abs=tolerance)
        assert values[1, row] == pytest.approx(mean, rel=0.02)
        assert values[2, row] == pytest.approx(deviation, rel=0.05)


@pytest.mark.parametrize("snr", [4, 7, 12, 40, 200])
@pytest.mark.parametrize(("detectors", "template"), [("L1", BBH), ("H1 L1", BNS), ("H1 L1 V1 K1", BBH)])
def test_matches_brute_force_at_any_snr(snr, detectors, template):
    # At SNR 200 the log likelihood is 20,000, and this tolerance is one part in 130,000 of it.
    compare_with_brute_force(inject(1, snr, detectors, template), tolerance=0.15 if snr == 200 else 0.08)


@pytest.mark.parametrize("rate", [4096, 16384])
def test_matches_brute_force_at_any_sample_rate(rate):
    compare_with_brute_force(inject(2, 25, template=BNS, sample_rate=rate, half_length=0.06), factor=0.83)


def test_matches_brute_force_in_early_warning():
    compare_with_brute_force(inject(3, 15, template=EARLY, half_length=0.2))


@pytest.mark.parametrize(("nearest", "furthest", "power"), [(0.1, 5, -1), (0.01, 3, 0), (0, 0.9, 2), (0.9, 4, 2)])
def test_matches_brute_force_under_other_priors(nearest, furthest, power):
    injection = inject(4, 14)
    typical = sky_map(injection.event).refinement.distance_mean
    compare_with_brute_force(injection, prior=DistancePrior(nearest * typical, furthest * typical, power))


def test_the_ceiling_bounds_every_point_of_a_pixel():
    observation = Observation.of(inject(5, 30, template=BNS).event)
    likelihood = CoherentLikelihood(observation, observation.horizons)
    uniq, values = refine(likelihood)
    counts = values[0] > values[0].max() - 12
    parents = uniq[counts] >> 2 * (healpix.orders(uniq[counts]) - 4)
    ceilings = likelihood.ceiling(healpix.centres(parents), np.full(len(parents), 1.07 / 16))
    assert (ceilings > values[0, counts] - 1).all()


def test_distance_parameters_match_ligo_skymap():
    mean = np.random.default_rng(0).uniform(10, 5000, 2000)
    deviation = mean * np.geomspace(0.002, 0.56, len(mean))
    mu, sigma, norm = ansatz_parameters(mean, deviation)
    np.testing.assert_allclose(ligo_distance.parameters_to_moments(mu, sigma), [mean, deviation, norm], rtol=1e-4)
    np.testing.assert_array_equal(ansatz_parameters(np.array([np.inf]), np.ones(1)), [[np.inf], [1], [0]])


def test_comoving_volume_matches_ligo_skymap():
    distances = np.array([10.0, 500, 3000, 20000])
    np.testing.assert_allclose(_comoving_share(distances), dVC_dVL_for_DL(distances), rtol=0.003)


@pytest.mark.parametrize("options", [{}, {"cosmology": True}])
def test_agrees_with_bayestar(options):
    # A heavy, fairly quiet event is one that BAYESTAR resolves without upsampling.
    event = inject(6, 11, template=replace(BBH, mass1=60, mass2=50, f_low=25), sample_rate=1024, half_length=0.06).event
    logging.getLogger("BAYESTAR").setLevel(logging.ERROR)
    theirs, ours = run_bayestar(event, **options), sky_map(event, rescale_loglikelihood=0.83, **options)
    assert overlap(ours.pixels, to_pixels(theirs)) > 0.95
    assert ours.refinement.distance_mean == pytest.approx(theirs.meta["distmean"], rel=0.03)
    assert ours.refinement.distance_std == pytest.approx(theirs.meta["diststd"], rel=0.04)
    assert ours.refinement.log_bci == pytest.approx(theirs.meta["log_bci"], abs=0.5)
    assert ours.refinement.log_bsn == pytest.approx(theirs.meta["log_bsn"], abs=0.5)
