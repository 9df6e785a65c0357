"""A trained model, run by ONNX Runtime.

The file's graph is the sampler. It takes one event's features and `noise` (1, n, dimensions) in the unit cube, and
gives `samples` (1, n, 2). A model with a density has a second graph in its metadata. That takes the sampler's other
outputs and `points` (1, m, 2), and gives `log_density` (1, m), so the encoder runs once for a whole map. Samples and
points are an azimuth in turns and a cosine, in the frame that comes with the features.
"""

import base64
import hashlib
import logging
import math
import os
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, Literal

# ONNX Runtime uploads usage reports unless this is set before its import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime

from skylocator.errors import ModelError
from skylocator.network.features import FEATURE_SETS, INPUT_SHAPES, Features
from skylocator.network.frame import Frame
from skylocator.network.manifest import DENSITY_KEY, check_seal, read_manifest
from skylocator.numerics.arrays import Floats, Integers
from skylocator.options import Provider
from skylocator.resources import SHIPPED_MODEL, read_model
from skylocator.signal.observation import Observation
from skylocator.sky import healpix
from skylocator.sky.mesh import Density, LogDensity

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

_log = logging.getLogger(__name__)
onnxruntime.disable_telemetry_events()


class Model:
    """A loaded model. A CUDA failure in mid-run moves it to the CPU for good, and is counted in `gpu_errors`."""

    def __init__(self, path: Path, provider: Provider = "auto", content: bytes | None = None) -> None:
        self._graphs = {"sampler": read_model(path) if content is None else content}
        self._path, self.sha256, self.gpu_errors = path, hashlib.sha256(self._graphs["sampler"]).hexdigest(), 0
        check_seal(path, self._graphs["sampler"])
        self._providers = _choose_providers(provider)
        self._sessions: dict[str, Any] = {}
        sampler = self._session("sampler")
        if provider == "cuda" and self.provider != _CUDA:
            raise ModelError("CUDA was asked for but did not start; it needs onnxruntime-gpu, a GPU and its driver")
        try:
            self.metadata: dict[str, str] = sampler.get_modelmeta().custom_metadata_map
            self._graphs["density"] = base64.b64decode(self.metadata.get(DENSITY_KEY, ""), validate=True)
            inputs = {node.name for node in sampler.get_inputs()}
        except ValueError as error:
            raise ModelError(f"{path} is damaged: {error}") from None
        self.manifest = read_manifest(path, self.metadata)
        if inputs != {"noise", *INPUT_SHAPES[self.manifest.features]}:
            raise ModelError(f"{path} does not take the features that its manifest names")

    @property
    def provider(self) -> str:
        """The provider in use, as the session reports it. ONNX Runtime falls back to the CPU without an error."""
        return str(self._session("sampler").get_providers()[0])

    def run(self, graph: Literal["sampler", "density"], inputs: dict[str, Floats]) -> dict[str, Floats]:
        """Return a graph's outputs for one event. The arrays on both sides have no batch axis."""
        session = self._session(graph)
        try:
            outputs = session.run(None, {name: np.asarray(values, np.float32)[None] for name, values in inputs.items()})
        except Exception as error:
            if session.get_providers()[0] == _CPU:
                raise ModelError(f"{self._path} is damaged: {error}") from None
            _log.exception("the GPU failed; continuing on the CPU")
            self.gpu_errors, self._providers, self._sessions = self.gpu_errors + 1, [_CPU], {}
            return self.run(graph, inputs)
        return {node.name: values[0] for node, values in zip(session.get_outputs(), outputs, strict=True)}

    def features(self, observation: Observation) -> Features:
        if self.manifest.features not in FEATURE_SETS:
            raise ModelError(f"{self._path} gives masses, not a sky map")
        return FEATURE_SETS[self.manifest.features].compute(observation)

    def sample(self, arrays: dict[str, Floats], count: int, seed: int) -> dict[str, Floats]:
        """Return the sampler's outputs for one event's features."""
        lattice = _lattice(count, self.manifest.noise_dimensions)
        noise = lattice + np.random.default_rng(seed).random(lattice.shape[1], np.float32)
        outputs = self.run("sampler", arrays | {"noise": noise - np.floor(noise)})
        if not np.isfinite(outputs["samples"]).all():
            raise ModelError(f"{self._path} is damaged: its samples are not numbers")
        return outputs

    def draw(self, features: Features, count: int, seed: int) -> "Posterior":
        context = self.sample(features.arrays, count, seed)
        directions = features.frame.to_directions(context.pop("samples"))
        return Posterior(self, features.frame, context, directions, np.sort(healpix.finest_pixels(directions)))

    def _session(self, graph: str) -> Any:
        if graph not in self._sessions:
            options = onnxruntime.SessionOptions()
            # The graphs are too small to share out, and idle threads that spin would take time from the likelihood.
            options.intra_op_num_threads = options.inter_op_num_threads = 1
            options.log_severity_level, options.enable_mem_pattern = 3, False
            try:
                self._sessions[graph] = onnxruntime.InferenceSession(self._graphs[graph], options, self._providers)
            except Exception as error:
                raise ModelError(f"{self._path} is not an ONNX model that this release can run: {error}") from None
            self._sessions[graph].disable_fallback()
        return self._sessions[graph]


@dataclass(frozen=True, eq=False)
class Posterior(Density[LogDensity]):
    """A model's belief about one event: samples, as equatorial `directions` and as sorted `pixels`, and its density."""

    model: Model
    frame: Frame
    context: dict[str, Floats]
    directions: Floats
    pixels: Integers
    temperature: float = 1.0

    def __call__(self, directions: Floats, floor: float = -math.inf) -> LogDensity:
        """Return the log of the probability per steradian, over the temperature."""
        outputs = self.model.run("density", self.context | {"points": self.frame.to_points(directions)})
        return LogDensity((outputs["log_density"].astype(float) - math.log(2 * math.pi)) / self.temperature)


def load_model(path: Path | None = None, provider: Provider = "auto") -> Model:
    """Return a model, by default the shipped one. Each is loaded once, and again if its file changes."""
    version = None
    if path is not None and path.is_file():
        status = path.stat()
        version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
    return _load(path or SHIPPED_MODEL, provider, version)


@lru_cache(maxsize=8)
def _load(path: Path, provider: Provider, _version: object) -> Model:
    return Model(path, provider)


def _choose_providers(provider: Provider) -> list[Any]:
    if all(any(distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        raise ModelError("onnxruntime and onnxruntime-gpu overwrite each other; uninstall both, then install one")
    if provider == "cpu" or _CUDA not in onnxruntime.get_available_providers():
        return [_CPU]
    onnxruntime.preload_dlls()
    return [(_CUDA, {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}), _CPU]


@lru_cache(maxsize=4)
def _lattice(count: int, dimensions: int) -> Floats:
    """Return evenly spread points in the unit cube. Shifted at random, they give a far smoother KDE than noise."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / dimensions)
    steps = np.concatenate([[1 / count], ratio ** -np.arange(1.0, dimensions)])
    return np.asarray(np.outer(np.arange(count), steps) % 1, np.float32)
