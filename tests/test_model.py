"""Loading a model, and what it declares."""

import json
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from harness.coinc_writer import to_json
from harness.events import change, read_fits, sky_map
from skylocator.api.messages import LENGTH, Job, pack
from skylocator.api.worker import _answer_jobs, answer
from skylocator.data.detectors import to_angles
from skylocator.errors import ModelError
from skylocator.io.schemas import Query
from skylocator.io.triggers.reading import read_event
from skylocator.network import model as model_module
from skylocator.network.features import FEATURE_SETS
from skylocator.network.manifest import METADATA_KEY
from skylocator.network.model import Model, load_model
from skylocator.pipeline import make_sky_map
from skylocator.resources import EXAMPLE_JSON, SHIPPED_MODEL
from skylocator.signal.observation import Observation
from skylocator.sky import healpix
from skylocator.sky.mesh import resolve
from skylocator.sky.skymap import Pixels
from skylocator_training.checkpoint import Checkpoint
from skylocator_training.validation.scores import overlap


def test_the_density_is_normalized_and_describes_the_samples(event):
    posterior = load_model().draw(load_model().features(Observation.of(event)), 20_000, 0)
    samples = posterior.pixels
    mesh = resolve(posterior, samples=samples)
    pixels = Pixels(mesh.uniq, np.exp(mesh.values.log_density))
    assert pixels.density @ pixels.areas == pytest.approx(1, abs=0.005)
    for probability in (0.2, 0.5, 0.9):
        assert np.mean(pixels.at(samples) >= pixels.level(probability)) == pytest.approx(probability, abs=0.01)


def test_flow_is_the_density_at_the_models_temperature(event):
    model = load_model()
    pixels = sky_map(event, method="flow").pixels
    log_density = model.draw(model.features(Observation.of(event)), 100, 0)(healpix.centres(pixels.uniq)).log_density
    counts = log_density > log_density.max() - 10
    assert np.polyfit(log_density[counts], np.log(pixels.density[counts]), 1)[0] == pytest.approx(1 / 1.1, abs=1e-3)


def test_the_shipped_model_is_close_to_the_exact_posterior(event):
    assert SHIPPED_MODEL.stat().st_size < 10e6
    assert (
        overlap(sky_map(event, method="flow").pixels, sky_map(event, method="refined", rescale_loglikelihood=1).pixels)
        > 0.85
    )


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"features": "other"}, "manifest"),
        (None, "no skylocator manifest"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused(tmp_path, edit, cause):
    graph = onnx.load(SHIPPED_MODEL)
    manifest = load_model().manifest.model_dump()
    onnx.helper.set_model_props(graph, {METADATA_KEY: json.dumps(manifest | edit)} if edit else {})
    onnx.save(graph, tmp_path / "model.onnx")
    with pytest.raises(ModelError, match=cause):
        Model(tmp_path / "model.onnx")


def test_two_runtimes_installed_together_are_refused(monkeypatch):
    monkeypatch.setattr(model_module, "distributions", lambda name: [name])
    with pytest.raises(ModelError, match="overwrite each other"):
        Model(SHIPPED_MODEL)


def test_a_gpu_error_costs_no_map_and_is_counted(event):
    def fail(*_):
        raise RuntimeError("CUDA failure 700")

    model, job = Model(SHIPPED_MODEL, "cpu"), Job(to_json(event), "", Query(method="kde"))
    expected = read_fits(answer(job, model).content)[0]
    model._sessions["sampler"] = SimpleNamespace(run=fail, get_providers=lambda: ["CUDAExecutionProvider"])
    ours, theirs = socket.socketpair()
    with ours, theirs, ours.makefile("rb") as replies, ThreadPoolExecutor(1) as pool:
        pool.submit(_answer_jobs, theirs, theirs.makefile("rb"), model)

        def ask():
            ours.sendall(pack(job))
            return pickle.loads(replies.read(*LENGTH.unpack(replies.read(LENGTH.size))))

        first, second = ask(), ask()
        ours.shutdown(socket.SHUT_WR)
    assert (first.gpu_errors, second.gpu_errors, first.provider) == (1, 0, "CPUExecutionProvider")
    np.testing.assert_array_equal(read_fits(first.content)[0].density, expected.density)


def test_a_model_of_format_1_gives_the_map_that_it_gave_when_it_was_exported():
    """Users keep their models. This fails if a release changes the features or the graph's contract under them."""
    path, event = Path(__file__).parent / "data" / "format-1.onnx", read_event(EXAMPLE_JSON.read_bytes())
    for method, expected in {"flow": [13.6, 73.7, 46.2, -44.4], "kde": [23.3, 105.7, 46.2, -44.4]}.items():
        pixels = make_sky_map(event, Query(method=method), Model(path)).pixels
        centre = np.degrees(to_angles(pixels.density * pixels.areas @ healpix.centres(pixels.uniq)))
        assert [pixels.area(0.5), pixels.area(0.9), *centre] == pytest.approx(expected, rel=0.02)
    assert Checkpoint.from_model(path).config.network.channels == 8


def scaled(event, factor):
    return change(event, series=lambda t: replace(t.series, values=t.series.values * factor))


PINNED = {
    "psds": lambda event: event,
    "bare": lambda event: change(event, psd=None),
    "L1": lambda event: event.without(["H1", "V1"]),
    "H1L1-bare": lambda event: change(event.without(["V1"]), psd=None),
    "faint": lambda event: scaled(event, 0.4),
    "loud": lambda event: scaled(event, 4),
}


@pytest.mark.parametrize(
    ("case", "name"), [*((case, "ring") for case in PINNED), ("psds", "series"), ("bare", "series")]
)
def test_the_features_are_those_that_models_of_format_1_were_trained_on(case, name):
    """The file holds what release 0.1.0 computed from the example. It is never to be written again."""
    pinned = np.load(Path(__file__).parent / "data" / "features.npz")
    features = FEATURE_SETS[name].compute(Observation.of(PINNED[case](read_event(EXAMPLE_JSON.read_bytes()))))
    for key, values in (features.arrays | {"axes": features.frame.axes}).items():
        # The log likelihoods are single-precision sums, read from a table at its nearest entry.
        np.testing.assert_allclose(
            values, pinned[f"{case}/{name}/{key}"], atol=0.02 if key == "cells" else 2e-3, rtol=0
        )
