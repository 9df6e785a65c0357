"""PERCIVAL in the service, and the training of it and of the ringdown network."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from harness.coinc_writer import to_json
from harness.events import BBH, EARLY, change, cut, holds, inject, sky_map
from skylocator.data.event import Template
from skylocator.errors import InputError, ModelError
from skylocator.network.masses import MassFrame
from skylocator.network.model import load_model
from skylocator.options import Options
from skylocator.pipeline import make_sky_map
from skylocator.resources import PERCIVAL
from skylocator_training import cli
from skylocator_training.checkpoint import Checkpoint
from skylocator_training.config import Config
from skylocator_training.networks.studies import Plane
from skylocator_training.ringdown import simulator
from skylocator_training.ringdown.exact import draw_exactly

CONFIGS = Path(__file__).parents[1] / "training" / "configs"
SHORT = "[schedule]\nrounds = 1\nevents_per_round = 64\npasses = 1\nbatch_size = 32\nvalidation_events = 32"


def train(*arguments):
    cli.main([str(argument) for argument in arguments])


def test_percival_is_calibrated_and_nearly_as_narrow_as_joint(tmp_path):
    assert Checkpoint.from_model(PERCIVAL).config == Config.read(CONFIGS / "percival.toml")
    train("percival", "-o", tmp_path, "--events", 100, "--seed", 3)
    for figures in json.loads((tmp_path / "summary.json").read_text())["parameters"].values():
        assert figures["events"] > 70
        assert figures["inside90"] > 0.8
        assert figures["median_over_joint"] < 1.5
    assert (tmp_path / "posteriors.png").exists()


def test_a_trigger_without_psds_gets_masses_under_its_prior(service, event):
    def source(**options):
        return service.post(to_json(event, psd=False), format="json", **options).json()["source"]

    usual = source()
    assert usual["chirp_mass"]["low"] < MassFrame.of(BBH).chirp_mass < usual["chirp_mass"]["high"]
    assert usual["chirp_mass_source"] is usual["HasNS"] is None
    assert source(prior_chirp_mass_power=-6)["chirp_mass"]["median"] < usual["chirp_mass"]["median"]
    assert source(min_mass_ratio=0.8)["mass_ratio"]["low"] > 0.8
    assert source(min_mass=200) is None


def test_percival_gives_nothing_for_a_trigger_unlike_its_own(event):
    unlike = [inject(template=EARLY).event, inject(template=Template(0.5, 0.4)).event, change(event, series=None)]
    for other in (*unlike, change(event, series=lambda t: cut(t.series, 150, 260))):
        assert sky_map(change(other, psd=None)).masses() is None
    with pytest.raises(ModelError, match="not a sky map"):
        make_sky_map(event, Options(method="kde"), load_model(PERCIVAL))


def test_a_narrow_bandwidth_gets_enough_samples_or_a_refusal():
    cases = [inject(seed, 11, "H1 L1") for seed in range(10)]
    maps = [sky_map(case.event, method="kde", bandwidth=0.004, samples=300) for case in cases]
    assert sum(holds(result.pixels, case.direction) for result, case in zip(maps, cases, strict=True)) >= 7
    with pytest.raises(InputError, match="too narrow"):
        sky_map(inject(detectors="L1").event, method="kde", bandwidth=0.001)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_planes_density_is_that_of_its_draws(dimensions):
    rng, plane = np.random.default_rng(0), Plane(dimensions)
    parameters = list(np.float32(rng.normal(0, 0.5, plane.parameters)))
    normal = np.float32([np.zeros(dimensions), *np.eye(dimensions), *rng.normal(size=(5, dimensions))])
    points = np.array(plane.draw({}, parameters, normal))
    factor = (points[1 : dimensions + 1] - points[0]).T
    expected = stats.multivariate_normal(points[0], factor @ factor.T).logpdf(points)
    np.testing.assert_allclose(plane.log_gaussian(parameters, list(points.T)), expected, atol=1e-4)


def test_the_ringdowns_fundamental_mode_and_final_spin_are_the_published_ones():
    """Berti, Cardoso & Will 2006 give 0.3737 and 0.0890 for a hole without spin. Equal masses leave a spin of 0.686."""
    assert simulator._quasinormal_table()[1][0, 0] == pytest.approx(0.3737 + 0.0890j, abs=2e-4)
    assert simulator.spin_in_general_relativity(np.ones(1))[0] == pytest.approx(0.686, abs=0.002)


def test_a_ringdowns_exact_posterior_holds_its_truth():
    rng, truths = np.random.default_rng(1), np.array([[40, 0.8, 2], [60, 0.7, 5], [30, 0.85, 3]])
    for truth, strain in zip(truths, simulator.simulate(rng, truths), strict=True):
        samples = draw_exactly(rng, strain, 2000)
        assert (np.abs(samples.mean(axis=0) - truth) < 3.5 * samples.std(axis=0)).all()
        assert samples[:, 0].std() < 0.06 * truth[0]


def test_both_networks_train_and_only_percival_is_exported(tmp_path):
    for name in ("percival", "ringdown"):
        (tmp_path / "config.toml").write_text(f'[network]\narchitecture = "{name}"\nblocks = 1\n{SHORT}')
        train("fit", tmp_path / "config.toml", "-o", tmp_path / name)
    train("export", tmp_path / "percival", "-o", tmp_path / "percival.onnx")
    assert load_model(tmp_path / "percival.onnx").manifest.features == "masses"
    with pytest.raises(SystemExit, match="no use for a ringdown"):
        train("export", tmp_path / "ringdown", "-o", tmp_path / "ringdown.onnx")
    train("ringdown", tmp_path / "ringdown", "-o", tmp_path, "--events", 10, "--exact", 0)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (list(summary["parameters"]), list(summary["general relativity"])) == (
        list(simulator.RANGES),
        ["+0", "+0.1"],
    )
