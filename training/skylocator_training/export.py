"""A checkpoint as one ONNX file that the service can run."""

import base64
import logging
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from skylocator.errors import InputError, ModelError
from skylocator.io.files import write_atomically
from skylocator.network.features import INPUT_SHAPES
from skylocator.network.frame import Frame
from skylocator.network.manifest import BLANK_SEAL, DENSITY_KEY, METADATA_KEY, SEAL_KEY, Manifest, sealed
from skylocator.network.model import Model
from skylocator_training.checkpoint import MODEL_KEY, Checkpoint
from skylocator_training.dataset import Batch
from skylocator_training.networks.base import Estimator, Inputs
from skylocator_training.networks.catalogue import restore
from skylocator_training.priors import domain_of

Shapes = dict[str, tuple[int | None, ...]]
_PARITY_EVENTS, _PARITY_POINTS = 8, 256
_TOLERANCE = 2e-3


def export(checkpoint: Checkpoint, path: Path, temperature: float = 1.0) -> float:
    """Write the model only if ONNX Runtime agrees with TensorFlow, and return their largest difference."""
    if not 1 <= temperature <= 2:
        raise InputError("--temperature must be from 1 to 2")
    config = checkpoint.config
    if (features := config.network.feature_set) == "ringdown":
        raise InputError("the service has no use for a ringdown network; skylocator-train ringdown reports on one")
    network, examples = restore(checkpoint, _PARITY_EVENTS)
    manifest = Manifest(
        features=features,
        noise_dimensions=network.noise_dimensions,
        has_density=hasattr(network, "log_density"),
        temperature=temperature,
        domain=domain_of(config.population, for_masses=features == "masses"),
        config=config.model_dump(mode="json"),
        training=checkpoint.progress.model_dump(),
    )
    with tempfile.TemporaryDirectory() as directory:
        trial = Path(directory) / "model.onnx"
        trial.write_bytes(sealed(_assemble(network, manifest, checkpoint).SerializeToString()))
        difference = _largest_difference(network, Model(trial, "cpu"), examples)
        if not difference <= _TOLERANCE:
            raise ModelError(f"ONNX Runtime differs from TensorFlow by {difference:.1e}, so nothing was written")
        write_atomically(path, trial.read_bytes())
    return difference


def _assemble(network: Estimator, manifest: Manifest, checkpoint: Checkpoint) -> onnx.ModelProto:
    context_shapes: Shapes = {}

    def sample(inputs: Inputs) -> Inputs:
        context = network.encode(inputs)
        kept = context if manifest.has_density else {}
        context_shapes.update({name: tuple(values.shape[1:]) for name, values in kept.items()})
        return {"samples": network.sample(context, inputs["noise"]), **kept}

    def evaluate(inputs: Inputs) -> Inputs:
        return {"log_density": network.log_density(inputs, inputs["points"])}

    graph = _convert(sample, {**INPUT_SHAPES[manifest.features], "noise": (None, manifest.noise_dimensions)})
    metadata = {METADATA_KEY: manifest.model_dump_json(), MODEL_KEY: checkpoint.to_metadata()}
    if manifest.has_density:
        density = _convert(evaluate, context_shapes | {"points": (None, 2)})
        metadata[DENSITY_KEY] = base64.b64encode(density.SerializeToString()).decode()
    onnx.helper.set_model_props(graph, metadata | {SEAL_KEY: BLANK_SEAL})
    return graph


def _convert(function: Callable[[Inputs], Inputs], shapes: Shapes) -> onnx.ModelProto:
    signature = [tf.TensorSpec((1, *shape), tf.float32, name) for name, shape in shapes.items()]
    traced = tf.function(lambda *values: function(dict(zip(shapes, values, strict=True))), autograph=False)
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    graph: onnx.ModelProto = tf2onnx.convert.from_function(traced, signature, opset=18)[0]
    return graph


def _largest_difference(network: Estimator, model: Model, examples: Batch) -> float:
    """Compare at each event's 99th percentile: rounding can rightly move a sample across an empty stretch of sky."""
    rng, frame, differences = np.random.default_rng(0), Frame(np.eye(3)), []
    for row in range(_PARITY_EVENTS):
        arrays = {name: values[row] for name, values in examples.items() if name != "point"}
        noise = rng.random((_PARITY_POINTS, network.noise_dimensions), np.float32)
        outputs = model.run("sampler", arrays | {"noise": noise})
        context = network.encode({name: tf.constant(values[None]) for name, values in arrays.items()})
        points = network.sample(context, tf.constant(noise[None])).numpy()[0]
        theirs = outputs.pop("samples")
        is_sky = model.manifest.features != "masses"
        apart = frame.to_directions(theirs) - frame.to_directions(points) if is_sky else theirs - points
        differences.append(np.quantile(np.linalg.norm(apart, axis=1), 0.99))
        if model.manifest.has_density:
            log_density = model.run("density", outputs | {"points": points})["log_density"]
            expected = network.log_density(context, tf.constant(points[None])).numpy()[0]
            differences.append(np.quantile(np.abs(log_density - expected), 0.99))
    return float(np.max(differences))
