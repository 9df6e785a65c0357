"""The parts of `joint`, each against LAL, SciPy or a plain sum."""

import lal
import lalsimulation
import numpy as np
import pytest
from astropy import units
from astropy.cosmology import Planck15
from scipy import stats

from harness.events import inject
from harness.reference import BruteForce
from skylocator import Template
from skylocator.data import cosmology
from skylocator.data.detectors import to_angles
from skylocator.likelihood.coherent import CoherentLikelihood
from skylocator.likelihood.draws import draw
from skylocator.likelihood.prior import DistancePrior
from skylocator.numerics.gaussians import Gaussians
from skylocator.options import Options
from skylocator.signal.observation import Observation
from skylocator.signal.resampling import resample
from skylocator.sky import healpix
from skylocator.source.classification import classify
from skylocator.source.coordinates import Coordinates
from skylocator.source.likelihood import SourceLikelihood
from skylocator.source.prior import Binaries, SourcePrior
from skylocator.source.ratios import Nodes, Reference, Ridge
from skylocator.source.refiltering import WhitenedSeries
from strain import Strain, waveform


def binary(*parameters):
    return Binaries.of(Template(*parameters))


@pytest.mark.parametrize(
    ("source", "template"),
    [
        ((0.5, 0.4, 0.0, 0.0), (0.52014, 0.38526, 0.0, 0.0)),
        ((1.5, 1.3, 0.02, -0.01), (1.6, 1.2213, 0.02, 0.02)),
        ((12, 1.4, 0.6, 0.0), (12.2, 1.385, 0.595, 0.0)),
        ((36, 29, 0.3, -0.2), (45, 25, 0.2, 0.2)),
        ((260, 200, 0.8, 0.7), (200, 170, 0.6, 0.6)),
    ],
)
def test_a_refiltered_series_is_what_the_other_template_finds_in_the_strain(source, template):
    strain = Strain(source, 30, 0)
    observation = Observation.of(strain.event(template, 411))
    series = [WhitenedSeries.of(observation.detectors[0], observation.peaks[0].time, observation.waveform, 0.95)]
    prior = DistancePrior.default(observation.best_horizon)
    rng, nodes = np.random.default_rng(0), Nodes.of(observation)
    likelihood = SourceLikelihood(rng, observation, series, nodes, binary(*template), None, prior, 1.0)
    (ours,) = likelihood.observations(binary(*source))[0].detectors
    delay = likelihood(binary(*source), np.zeros((1, 1), int)).merger_delay[0, 0]

    lags = np.linspace(-0.01, 0.01, 81)
    expected, horizon = strain.filtered(waveform(*source), lags)
    found = resample(
        ours, (1_400_000_000 * 10**9 - observation.origin_ns) / 1e9 - delay + lags[0], lags[1] - lags[0], 81
    )
    assert abs(expected).max() > observation.network_snr + 0.1
    assert ours.horizon == pytest.approx(horizon, rel=0.005)
    # The series lacks the little of the noise that lies outside it.
    np.testing.assert_allclose(found * np.exp(1j * np.angle(np.vdot(found, expected))), expected, atol=0.3)


def test_the_tables_ratios_match_lals():
    rng, mismatches = np.random.default_rng(0), []
    for _ in range(40):
        centre = np.array([*np.exp(rng.uniform(np.log([0.5, 0.05]), np.log([100, 0.9]))), *rng.uniform(-0.9, 0.9, 2)])
        first = Binaries(*centre[:, None])
        reference = Reference.of(nodes := Nodes.of(Observation.of(inject(template=first.template()).event)), first)
        moved = (centre[1:] * [1.05, 1, 1] + [0, 0.002, 0.02])[:, None]
        second = Binaries(np.exp(Ridge.of(reference).log_chirp_mass(*moved)), *moved)
        ((real, imag),), (delay,) = reference.ratios(second, np.float64)
        strains = [lal_strain(each.template(), nodes.frequencies) for each in (first, second)]
        exact = strains[1] / (strains[0] + 1e-99) * np.exp(-2j * np.pi * nodes.frequencies * delay)
        ours = real + 1j * imag
        turn = np.exp(1j * np.angle(nodes.shares @ (ours * exact.conj())))
        mismatches.append(np.sqrt(nodes.shares @ abs(ours - exact * turn) ** 2))
    assert np.median(mismatches) < 0.003
    assert max(mismatches) < 0.05


def lal_strain(template, frequencies):
    sequence = lal.CreateREAL8Vector(len(frequencies))
    sequence.data = frequencies
    masses = template.mass1 * lal.MSUN_SI, template.mass2 * lal.MSUN_SI
    return lalsimulation.SimIMRPhenomXASFrequencySequence(
        sequence, *masses, template.spin1z, template.spin2z, 1, 0, 0, None
    ).data.data


@pytest.mark.parametrize(("snr", "limits"), [(9, None), (25, None), (25, (0.9, 1.0))])
def test_draws_have_the_distance_that_brute_force_gives(snr, limits):
    injection = inject(3, snr)
    observation = Observation.of(injection.event)
    prior = DistancePrior.default(observation.best_horizon)
    if limits:
        limits = tuple(limit * injection.distance for limit in limits)
        prior = DistancePrior(prior.reach, *limits)
    pixel = healpix.finest_pixels(injection.direction[None])
    likelihood = CoherentLikelihood(observation, prior, 1.0)
    draws = draw(np.random.default_rng(0), likelihood, pixel, likelihood(healpix.centres(pixel)).log_density, 20_000)
    horizons = {detector.name: detector.horizon for detector in observation.detectors}
    reference = BruteForce(injection.event, horizons, observation.gps_ns, observation.half_window, limits=limits)
    _, mean, deviation = reference(*map(float, to_angles(healpix.centres(pixel)[0])))
    assert (healpix.finest_pixels(draws.directions) == pixel).all()
    assert draws.distance.mean() == pytest.approx(mean, rel=0.01)
    assert draws.distance.std() == pytest.approx(deviation, rel=0.04)
    optimal = np.linalg.norm(draws.responses, axis=1) * prior.reach / draws.distance
    # The prior favours the faint side by about 4 / snr.
    assert (optimal.mean(), optimal.std()) == (
        pytest.approx(injection.snr - 4 / snr, abs=1.2),
        pytest.approx(1, abs=0.1),
    )


def test_a_mixture_of_gaussians_draws_from_its_own_density():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((3000, 4)) * [1e-5, 1, 0.1, 0.3]
    points[:, 2] += points[:, 1] ** 2
    mixture = Gaussians.fit(rng, points, np.ones(len(points)))
    draws = mixture.draw(rng, 40_000)
    straight = draws - np.outer(draws[:, 1] ** 2, [0, 0, 1, 0])
    weights = stats.norm.pdf(straight, scale=[1e-5, 1, 0.1, 0.3]).prod(axis=1) / mixture.density(draws)
    assert weights.mean() == pytest.approx(1, abs=0.03)
    assert weights.sum() ** 2 / (weights**2).sum() > 0.25 * len(weights)


@pytest.mark.parametrize("template", [Template(1.5, 1.3), Template(3.5, 2.8), Template(36, 29)])
def test_the_first_guess_draws_from_its_own_density(template):
    """Weighted to the prior, its draws of each spin are those of an isotropic spin of uniform magnitude."""
    rng, observation = np.random.default_rng(0), Observation.of(inject(template=template).event)
    ridge = Ridge.of(Reference.of(Nodes.of(observation), Binaries.of(template)))
    coordinates = Coordinates(ridge, SourcePrior(1, 0.5, 0.3))
    rows, binaries, prior = coordinates.binaries(points := coordinates.draw(rng, 100_000))
    near = abs(points[rows, 0]) < np.median(abs(points[:, 0]))
    # Without their powers of chirp mass, the weights are flat in the mass ratio's log once eta^(-1/5) is taken out.
    weights = near * prior / coordinates.density(points[rows]) / (binaries.mass1 * binaries.mass2)
    assert np.average(np.log(binaries.mass_ratio), weights=weights) == pytest.approx(np.log(0.3) / 2, abs=0.01)
    for mass, spin in ((binaries.mass1, binaries.spin1), (binaries.mass2, binaries.spin2)):
        assert np.average(abs(spin) / np.where(mass < 3, 0.05, 0.99), weights=weights) == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(
    ("masses", "given", "limits"),
    [
        ((1.5, 1.3), {}, (1, 0.05)),
        ((1.4, 0.6), {}, (0.3, 0.05)),
        ((50, 2), {}, (1, 0.02)),
        ((1.4, 0.6), {"min_mass": 1}, (1, 0.05)),
    ],
)
def test_the_default_prior_takes_in_the_template(masses, given, limits):
    prior = SourcePrior.of(Template(*masses), Options(**given))
    assert (prior.min_mass, prior.min_mass_ratio) == pytest.approx(limits)


def test_redshifts_match_astropy():
    redshifts = np.geomspace(0.001, 10, 20)
    np.testing.assert_allclose(
        cosmology.redshift(Planck15.luminosity_distance(redshifts).to_value(units.Mpc)), redshifts, rtol=0.002
    )


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ((1.5, 1.3, 0), (1, 1, 0, 0)),
        ((30, 20, 0), (0, 0, 0, 0)),
        ((4, 1.3, 0.9), (1, 1, 1, 0)),
        ((20, 1.4, 0), (1, 0, 0, 0)),
        ((20, 2.21, 0), (0.5, 0, 0, 0)),
        ((1.4, 0.5, 0), (1, 1, 0, 1)),
        ((0.6, 0.5, 0), (0, 0, 0, 1)),
    ],
)
def test_sources_are_classed_as_in_public_alerts(source, expected):
    samples = np.array([source], [(name, float) for name in ("mass_1_source", "mass_2_source", "spin_1z")])
    probabilities = classify(samples)
    assert [probabilities[name] for name in ("HasNS", "HasRemnant", "HasMassGap", "HasSSM")] == pytest.approx(
        expected, abs=0.01
    )
