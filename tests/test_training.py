import json
import re
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from harness.coinc_writer import table, to_json, to_xml
from harness.events import change, inject, read_fits
from harness.servers import serve
from skylocator.data.detectors import to_angles
from skylocator.errors import InputError, ModelError
from skylocator.network.model import load_model
from skylocator.resources import SHIPPED_MODEL
from skylocator_training import cli, export
from skylocator_training.checkpoint import Checkpoint
from skylocator_training.config import Config, Network, Population, Schedule
from skylocator_training.curves import lal_curve, read_curve
from skylocator_training.dataset import simulate_batch
from skylocator_training.fit import fit
from skylocator_training.networks.catalogue import ARCHITECTURES, create_weights
from skylocator_training.networks.ring import azimuth_spline

FORMAT_1 = Path(__file__).parent / "data" / "format-1.onnx"
SHORT = Schedule(rounds=2, events_per_round=32, passes=1, batch_size=16, validation_events=16, learning_rate=1e-4)


def train(*arguments):
    cli.main([str(argument) for argument in arguments])


def stirred(architecture):
    """Return a network with none of the zero weights that it starts with, and one event's context."""
    keras.utils.set_random_seed(0)
    network = ARCHITECTURES[architecture](Network())
    events = simulate_batch([0], Population(), Network(architecture=architecture).feature_set, 2)
    create_weights(network, events)
    rng = np.random.default_rng(0)
    network.set_weights([values + rng.normal(0, 0.01, values.shape) for values in network.get_weights()])
    return network, network.encode({name: tf.constant(values[:1]) for name, values in events.items()})


def jacobians(function, inputs):
    inputs = tf.constant(inputs, tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        outputs = function(inputs)
        parts = tf.unstack(outputs, axis=-1)
    return outputs.numpy()[0], np.stack([tape.gradient(part, inputs)[0] for part in parts], axis=1)


def test_the_ring_flows_density_is_its_inverse_jacobian():
    network, context = stirred("ring")
    noise = np.random.default_rng(0).uniform(0.01, 0.99, (1, 300, 2))
    points, jacobian = jacobians(lambda values: network.sample(context, values), noise)
    assert not jacobian[:, 0, 1].any()
    np.testing.assert_allclose(
        network.log_density(context, points[None])[0], -np.log(np.linalg.det(jacobian)), atol=5e-3
    )


def test_the_ring_flow_makes_the_round_trip_through_its_own_density():
    network, context = stirred("ring")
    noise = np.float32([[[0.1, 0.8], [0.5, 0.5], [0.93, 0.05]]])
    grid, cosines = np.linspace(0, 1, 40_001, dtype="f4"), np.linspace(-1, 1, 40_001, dtype="f4")
    marginal = np.exp(azimuth_spline(context).log_density(grid[None])[0][0])
    for point, expected in zip(network.sample(context, noise).numpy()[0], noise[0], strict=True):
        line = np.exp(network.log_density(context, np.stack([np.full_like(cosines, point[0]), cosines], -1)[None])[0])
        back = marginal[grid < point[0]].sum() / marginal.sum(), line[cosines < point[1]].sum() / line.sum()
        np.testing.assert_allclose(back, expected, atol=5e-3)


def test_the_papers_flow_makes_the_round_trip_and_has_its_jacobian():
    network, context = stirred("paper")
    values = np.float32(np.random.default_rng(0).standard_normal((1, 20, 3)))
    base, jacobian = jacobians(lambda inputs: network.to_base(context, inputs)[0], values)
    np.testing.assert_allclose(network.from_base(context, base[None]), values, atol=1e-3)
    np.testing.assert_allclose(network.to_base(context, values)[1][0], np.linalg.slogdet(jacobian)[1], atol=1e-3)


@pytest.mark.parametrize("architecture", ["ring", "paper", "mixture", "cvae"])
def test_each_architecture_trains_exports_and_serves(architecture, event, tmp_path):
    settings = "\n".join(f"{name} = {value}" for name, value in SHORT if value)
    (tmp_path / "config.toml").write_text(f'[network]\narchitecture = "{architecture}"\n[schedule]\n{settings}')
    train("fit", tmp_path / "config.toml", "-o", tmp_path / "run")
    train("export", tmp_path / "run", "-o", tmp_path / "model.onnx")
    with serve("--workers", 1, "--model", tmp_path / "model.onnx") as service:
        model = service.client.get("/model").json()
        assert (model["config"]["network"]["architecture"], model["training"]["events"]) == (architecture, 64)
        for method in ("kde", "refined"):
            pixels, _ = read_fits(service.post(to_json(event), method=method, samples=500).content)
            assert pixels.density @ pixels.areas == pytest.approx(1)
        assert service.post(to_json(event), method="flow").status_code == (200 if architecture == "ring" else 422)


def test_training_learns_and_resumes_exactly(tmp_path, monkeypatch):
    schedule = Schedule(rounds=3, events_per_round=256, batch_size=32, validation_events=256)
    config = Config(schedule=schedule, network=Network(channels=16, blocks=1), population=Population(bare_share=1))
    whole = fit(config, tmp_path / "whole")
    write = Checkpoint.write

    def write_and_interrupt(checkpoint, run):
        write(checkpoint, run)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "write", write_and_interrupt)
        fit(config, tmp_path / "parts")
    paused = Checkpoint.read(tmp_path / "parts")
    resumed = fit(config, tmp_path / "parts")
    assert whole.progress.validation_loss < paused.progress.validation_loss
    for ours, expected in zip(resumed.weights, whole.weights, strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)
    longer = config.model_copy(update={"schedule": schedule.model_copy(update={"rounds": 4})})
    assert fit(longer, tmp_path / "parts").progress.events == 4 * 256
    with pytest.raises(InputError, match="another config"):
        fit(config.model_copy(update={"seed": 1}), tmp_path / "parts")


def test_training_starts_from_the_shipped_model_and_export_checks_parity(tmp_path, monkeypatch):
    shipped = Checkpoint.from_model(SHIPPED_MODEL)
    assert shipped.config == Config.read(Path(__file__).parents[1] / "training" / "configs" / "shipped.toml")
    fit(Config(schedule=SHORT), tmp_path, shipped)
    tuned = Checkpoint.read(tmp_path)
    assert 0 < max(abs(a - b).max() for a, b in zip(tuned.weights, shipped.weights, strict=True)) < 1e-3
    monkeypatch.setattr(export, "_TOLERANCE", 0)
    with pytest.raises(ModelError, match="differs from TensorFlow"):
        export.export(tuned, tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


def test_a_run_of_format_1_resumes_with_its_own_config(tmp_path):
    """The model's checkpoint is one that release 0.1.0 wrote. Its config lacks the settings added since."""
    old = Checkpoint.from_model(FORMAT_1)
    assert (old.config.network.features, old.config.population.deaf_share) == ("ring", 0)
    network = Network.model_validate(old.config.network.model_dump(exclude={"features"}))
    config = Config(network=network, schedule=SHORT.model_copy(update={"rounds": 1}))
    fit(config, tmp_path, old)
    resumed = fit(config.model_copy(update={"schedule": SHORT}), tmp_path)
    assert (resumed.config.network.features, resumed.progress.rounds) == ("ring", 2)


def test_any_detector_that_lal_knows_can_be_simulated_from_a_curve_with_a_heading(tmp_path):
    curve = lal_curve("EinsteinTelescopeP1600143")
    rows = (f"{f},{value**0.5}" for f, value in enumerate(curve.values) if f > 8)
    (path := tmp_path / "et.csv").write_text("\n".join(["Frequency (Hz),ASD", *rows]))
    population = Population(detectors=("E1", "E2", "G1"), f_low=(9, 10), noise_curves={"E1": (path,)}, merger_share=0)
    assert np.isfinite(simulate_batch([0], population, "ring2", 20)["cells"]).all()
    assert read_curve(path, "E1").values[8 * 91] == pytest.approx(curve.values[100])
    with pytest.raises(ValueError, match="unknown detector"):
        Population(detectors=("Q9",))


def test_validate_compares_two_models_and_needs_none_of_their_noise_files(tmp_path, monkeypatch):
    model = load_model()
    config = model.manifest.config | {"population": {"noise_curves": {"H1": ["elsewhere.txt"]}}}
    monkeypatch.setattr(model, "manifest", model.manifest.model_copy(update={"config": config}))
    train("validate", "-o", tmp_path, "--events", 10, "--method", "flow", "--compare", FORMAT_1)
    ours, theirs = (each["all"] for each in json.loads((tmp_path / "summary.json").read_text()).values())
    assert ours["events"] == theirs["events"] > 20
    assert ours["mean_log_density"] > theirs["mean_log_density"]


@pytest.mark.parametrize(
    ("text", "cause"), [("[schedule]\nround = 3", "schedule.round: unknown name"), ("seed =", "not TOML")]
)
def test_a_bad_config_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(SystemExit, match=cause):
        train("fit", tmp_path / "config.toml", "-o", tmp_path)


def test_validate_writes_a_report(tmp_path):
    train("validate", "-o", tmp_path, "--events", 20)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [summary[method]["NSBH"]["events"] for method in ("kde", "flow", "refined")] == [20] * 3
    assert {path.name for path in tmp_path.iterdir()} == {"report.md", "summary.json", "calibration.png", "areas.png"}


def test_validate_draws_a_p_p_plot_for_every_parameter(tmp_path):
    train(
        "validate",
        "-o",
        tmp_path,
        "--events",
        4,
        "--method",
        "joint",
        "--effects",
        "precession",
        "higher_modes",
        "calibration",
    )
    parameters = json.loads((tmp_path / "summary.json").read_text())["parameters"]
    assert {"chirp_mass", "spin_2z", "theta_jn", "luminosity_distance", "ra", "geocent_time"} < set(parameters)
    assert parameters["chirp_mass"]["events"] == 12
    assert (tmp_path / "parameters.png").exists()


def test_validate_compares_with_ligo_skymap(tmp_path):
    (tmp_path / "config.toml").write_text('[population]\npreset = "bbh"\ndetectors = ["H1", "L1"]')
    train(
        "validate",
        "-o",
        tmp_path,
        "--config",
        tmp_path / "config.toml",
        "--events",
        1,
        "--bayestar",
        1,
        "--clustered",
        1,
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    for rival in ("bayestar", "clustered"):
        areas = {method: figures["median_area90"] for method, figures in summary[f"beside {rival}"].items()}
        assert areas[rival] == pytest.approx(areas["refined"], rel=0.7)
        assert (tmp_path / f"{rival}.png").exists()


def test_validate_recommends_a_smaller_factor_for_overstated_snrs(tmp_path):
    cases = [inject(seed, 14) for seed in range(60)]
    truths = [
        dict(zip(("longitude", "latitude"), map(float, to_angles(case.direction)), strict=True))
        | {"simulation_id": number, "distance": case.distance}
        for number, case in enumerate(cases)
    ]
    links = [
        {"coinc_event:coinc_event_id": 100 + number, "table_name": name, "event_id": number}
        for number in range(len(cases))
        for name in ("sim_inspiral", "coinc_event")
    ]
    loud = [change(case.event, series=lambda t: replace(t.series, values=1.3 * t.series.values)) for case in cases]
    (tmp_path / "coinc.xml").write_bytes(
        to_xml(*loud, binary=True, extra=table("sim_inspiral", truths) + table("coinc_event_map", links))
    )
    train("validate", "-o", tmp_path, "--method", "refined", "--injections", tmp_path / "coinc.xml")
    factor = re.search(r"Recommended: rescale_loglikelihood=([\d.]+),", (tmp_path / "report.md").read_text())[1]
    assert float(factor) == pytest.approx(1 / 1.3, abs=0.12)
