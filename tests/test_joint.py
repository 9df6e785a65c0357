"""The method `joint`, whole."""

import io
from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy import stats

import skylocator
from harness.coinc_writer import to_json
from harness.events import BBH, BNS, CURVES, EARLY, change, cut, delayed, holds, read_fits, sky_map
from skylocator import InputError, Template
from skylocator.cli import main as cli
from skylocator.data.detectors import to_directions
from skylocator.sky import healpix
from skylocator.source import sampler
from skylocator_training.config import Population
from skylocator_training.curves import lal_curve
from skylocator_training.mergers import PRIOR, nearby_template, simulate_merger
from skylocator_training.validation.cases import simulated_mergers
from skylocator_training.validation.parameters import place, summarize_placings
from skylocator_training.validation.rivals import to_bayestar_event
from skylocator_training.validation.scores import Score, overlap
from strain import Strain

COLUMNS = {
    "chirp_mass", "mass_ratio", "mass_1", "mass_2", "spin_1z", "spin_2z", "chi_eff", "luminosity_distance", "redshift",
    "theta_jn", "ra", "dec", "geocent_time", "chirp_mass_source", "mass_1_source", "mass_2_source",
}  # fmt: skip


def merger(source=BBH, snr=18, detectors="H1 L1 V1", mismatch=0.03, seed=0, **options):
    rng, psds = np.random.default_rng(seed), {name: lal_curve(CURVES[name]) for name in detectors.split()}
    template = nearby_template(rng, source, next(iter(psds.values())), mismatch)
    return simulate_merger(rng, source, template, psds, snr, **{"half_length": 0.1} | options)


@pytest.mark.parametrize(
    ("source", "template", "samples"),
    [((36, 29, 0.3, -0.2), (45, 25, 0.2, 0.2), 411), ((11, 6, 0.2, 0.1), (12, 5.55, 0.2, 0.2), 195)],
)
def test_matches_a_slow_sampler_on_the_whole_strain(source, template, samples):
    strain = Strain(source, 18, 1)
    ours = skylocator.estimate(
        strain.event(template, samples), rescale_loglikelihood=1, samples=30_000, min_mass_ratio=0.3
    ).samples
    for name, theirs in zip(("chirp_mass", "mass_ratio", "chi_eff"), strain.sample(0.3).T, strict=True):
        assert stats.ks_2samp(ours[name], theirs).statistic < 0.08


def test_intervals_and_regions_hold_their_share_of_sources():
    cases = simulated_mergers(Population(snr=(9, 60)), [], 200, seed=0)
    prior = {"prior_chirp_mass_power": PRIOR.chirp_mass_power, "min_mass": 1, "min_mass_ratio": PRIOR.min_mass_ratio}
    maps = [sky_map(case.event, rescale_loglikelihood=1, samples=1000, **prior) for case in cases]
    placings = [place(case, result.source.samples()) for case, result in zip(cases, maps, strict=True)]
    assert len(placings[0]) == 12
    for name in placings[0]:
        figures = summarize_placings(placing[name] for placing in placings)
        assert 0.83 <= figures["inside90"] <= 0.96, name
        assert figures["ks_p"] > 0.002, name
    searched = [Score.of(case, result.pixels, 0).searched_probability for case, result in zip(cases, maps, strict=True)]
    assert stats.kstest(searched, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    "arguments",
    [
        {"source": Template(0.4, 0.3)},
        {"source": Template(10, 0.3, 0.3)},
        {"source": Template(60, 1.4, 0.7)},
        {"source": Template(3.2, 2.7, 0.4)},
        {"source": Template(500, 400, 0.5, 0.5, f_low=10)},
        {"source": EARLY, "half_length": 0.3},
        {"source": replace(EARLY, f_final=29), "half_length": 0.5, "sample_rate": 256},
        {"source": BNS, "snr": 1000},
        {"source": Template(12, 1.4, 0.5), "snr": 1000},
        {"snr": 1000},
        {"snr": 6},
        {"source": BNS, "snr": 6.5, "detectors": "H1 L1"},
        {"detectors": "L1"},
        {"source": BNS, "detectors": "H1 L1 V1 K1 I1"},
        {"source": replace(BBH, f_low=10), "detectors": "E1 E2 E3", "snr": 300},
        {"source": BNS, "sample_rate": 16384},
        {"source": BNS, "half_length": 1.5},
        {"source": BNS, "half_length": 0.025},
        {"source": Template(12, 6), "mismatch": 0.15, "snr": 40},
    ],
    ids=lambda arguments: " ".join(f"{getattr(value, 'mass1', value)}" for value in arguments.values()),
)
def test_every_kind_of_event_gets_a_posterior_that_holds_it(arguments):
    case = merger(**arguments)
    result = sky_map(case.event)
    assert (result.method, result.flags) == ("joint", ())
    assert result.source.effective_size > 400
    assert holds(result.pixels, case.direction, 0.999)
    placings = place(case, result.source.samples())
    assert all(
        0 < placings[name].level < 1 for name in ("chirp_mass", "chi_eff", "luminosity_distance", "geocent_time")
    )


def test_wrong_templates_cost_loud_events_their_refined_maps_and_not_their_joint_ones():
    cases = [merger(Template(8, 5, 0.3, 0.3), 150, mismatch=0.06, seed=seed) for seed in range(12)]
    refined, joint = (
        np.mean([Score.of(case, sky_map(case.event, method=method).pixels, 0).log_density for case in cases])
        for method in ("refined", "joint")
    )
    assert joint > refined + 0.2


@pytest.mark.parametrize("offset", [0.99, 0.992, 0.994, 1.006, 1.008, 1.01])
def test_a_template_that_smears_the_signal_over_several_peaks_still_leads_to_it(offset):
    source, psds = Template(14, 2), {name: lal_curve(CURVES[name]) for name in ("H1", "L1")}
    case = simulate_merger(
        np.random.default_rng(0), source, Template(14 * offset, 2 * offset), psds, 45, half_length=0.1
    )
    assert 0 < place(case, skylocator.estimate(case.event).samples)["chirp_mass"].level < 1


def test_the_samples_and_the_map_are_one_posterior():
    result = sky_map(merger(Template(90, 60), 14).event)
    samples = result.source.samples()
    directions = to_directions(samples["ra"], samples["dec"])
    densities = result.pixels.at(healpix.finest_pixels(directions))
    assert [np.mean(densities >= result.pixels.level(p)) for p in (0.5, 0.9)] == pytest.approx([0.5, 0.9], abs=0.02)
    assert samples["luminosity_distance"].mean() == pytest.approx(result.distances.mean, rel=0.02)
    assert samples["luminosity_distance"].std() == pytest.approx(result.distances.std, rel=0.05)
    np.testing.assert_allclose(samples["mass_1_source"] * (1 + samples["redshift"]), samples["mass_1"])


def test_the_priors_options_act_on_the_samples():
    case = merger(Template(90, 40), 12)

    def samples(**options):
        return skylocator.estimate(case.event, **options).samples

    usual = samples()
    assert samples(min_mass_ratio=0.6)["mass_ratio"].min() >= 0.6 > usual["mass_ratio"].min()
    assert samples(min_mass=45)["mass_2"].min() >= 45 > usual["mass_2"].min()
    tilted = np.average(usual["chirp_mass"], weights=usual["chirp_mass"] ** -3)
    assert samples(prior_chirp_mass_power=-2)["chirp_mass"].mean() == pytest.approx(
        tilted, abs=0.2 * usual["chirp_mass"].std()
    )
    near, far = np.percentile(usual["luminosity_distance"], [5, 35])
    ranged = samples(min_distance=near, max_distance=far)
    inside = usual[(usual["luminosity_distance"] > near) & (usual["luminosity_distance"] < far)]
    assert near <= ranged["luminosity_distance"].min() < ranged["luminosity_distance"].max() <= far
    for name in ("chirp_mass", "theta_jn", "luminosity_distance"):
        assert stats.ks_2samp(ranged[name], inside[name]).statistic < 0.12


def test_without_a_fit_the_map_is_the_refined_one_and_is_flagged(monkeypatch):
    spinning = merger(Template(1.5, 1.3, 0.8, 0.8), 40, mismatch=0).event
    for event, options in ((spinning, {}), (merger(BNS).event, {"min_mass": 3})):
        result = sky_map(event, **options)
        assert (result.method, result.flags, result.source) == ("refined", ("no_masses",), None)
        np.testing.assert_array_equal(result.pixels.density, sky_map(event, method="refined").pixels.density)
    monkeypatch.setattr(sampler, "_MOST_POINTS_PER_WANTED", 2)
    estimate = skylocator.estimate(merger(BNS, 100).event)
    assert (estimate.sky_map.meta["FLAGS"], estimate.samples, estimate.source) == ("no_masses", None, None)


@pytest.mark.parametrize(("true", "stated"), [(12, 20), (20, 30), (30, 20)])
@pytest.mark.parametrize("source", [BBH, Template(8, 5)])
def test_a_wrong_low_cut_off_does_not_move_the_posterior(source, true, stated):
    event = merger(replace(source, f_low=true), 25).event
    right, wrong = sky_map(event), sky_map(event, f_low=stated)
    assert overlap(right.pixels, wrong.pixels) > 0.9
    expected, found = (result.source.samples()["chirp_mass"] for result in (right, wrong))
    assert np.median(found) == pytest.approx(np.median(expected), abs=0.7 * expected.std())


def test_a_series_that_ends_inside_a_heavy_binarys_peak_still_gives_its_masses():
    event = merger(Template(300, 180, f_low=25), 14).event
    middle = len(event.triggers[0].series.values) // 2
    whole, short = sky_map(event), sky_map(change(event, series=lambda t: cut(t.series, middle - 60, middle + 61)))
    assert (short.method, short.flags) == ("joint", ("short_series",))
    assert overlap(whole.pixels, short.pixels) > 0.7
    expected, found = (result.source.samples()["chirp_mass"] for result in (whole, short))
    assert np.median(found) == pytest.approx(np.median(expected), abs=found.std())
    assert found.std() > 0.9 * expected.std()


def test_detectors_whose_bands_start_apart_keep_their_relative_phase():
    psds = {name: lal_curve(CURVES[name]) for name in ("H1", "L1", "V1")}
    psds["V1"] = replace(psds["V1"], f0=35, values=psds["V1"].values[35:])
    for seed in range(3):
        case = simulate_merger(np.random.default_rng(seed), Template(8, 5), Template(8.01, 5.007), psds, 60)
        assert holds(sky_map(case.event).pixels, case.direction, 0.99)


def test_a_series_that_misses_the_event_says_nothing_of_the_masses():
    event = merger(BNS, 20).event
    expected = skylocator.estimate(event, disable_detector=["V1"]).samples["chirp_mass"]
    for damaged in (change(event, "V1", series=lambda t: cut(t.series, 0, 40)), delayed(event, "V1", 5)):
        assert stats.ks_2samp(skylocator.estimate(damaged).samples["chirp_mass"], expected).statistic < 0.1


def test_auto_is_joint_with_series_and_psds_except_in_the_drop_in():
    event = merger().event
    assert sky_map(event).method == "joint"
    assert skylocator.localize(to_bayestar_event(event)).meta["METHOD"] == "refined"
    assert skylocator.localize(to_bayestar_event(event), method="joint").meta["METHOD"] == "joint"
    for lesser in (change(event, "V1", series=None), change(event, "V1", psd=None, sigmasq=1e8)):
        assert sky_map(lesser).method == "refined"
        with pytest.raises(InputError, match="series and a psd for V1"):
            sky_map(lesser, method="joint")


def test_every_interface_gives_the_same_samples_for_one_seed(service, tmp_path):
    body = to_json(merger(BNS).event)
    response = service.post(body, format="samples", samples=700)
    assert response.headers["content-type"] == "application/x-hdf5"
    (tmp_path / "event.json").write_bytes(body)
    cli.main(
        [
            "localize",
            str(tmp_path / "event.json"),
            "-o",
            str(tmp_path / "out.hdf5"),
            "--format=samples",
            "--samples=700",
        ]
    )
    assert (tmp_path / "out.hdf5").read_bytes() == response.content
    with h5py.File(io.BytesIO(response.content)) as file:
        samples = file["posterior_samples"][:]
    assert (set(samples.dtype.names), len(samples)) == (COLUMNS, 700)

    estimate = skylocator.estimate(skylocator.read_event(body), samples=700)
    np.testing.assert_array_equal(estimate.samples, samples)
    pixels, header = read_fits(service.post(body, samples=700).content)
    np.testing.assert_array_equal(estimate.sky_map["PROBDENSITY"], pixels.density)
    source = service.post(body, format="json", samples=700).json()["source"]
    assert source == estimate.source
    assert (source["chirp_mass"]["median"], source["HasNS"]) == pytest.approx((np.median(samples["chirp_mass"]), 1))
    assert header["NEFF"] == round(source["effective_sample_size"])

    reseeded = read_fits(service.post(body, samples=700, seed=1).content)[0]
    assert 0.9 < overlap(pixels, reseeded) < 1
    refusal = service.post(body, format="samples", method="refined")
    assert (refusal.status_code, "method joint" in refusal.json()["detail"]) == (422, True)
