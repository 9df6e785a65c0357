"""Architectures by name."""

from collections.abc import Callable

import numpy as np

from skylocator_training.checkpoint import Checkpoint
from skylocator_training.config import Architecture, Network
from skylocator_training.dataset import Batch, simulate_batch
from skylocator_training.networks import studies
from skylocator_training.networks.base import Estimator
from skylocator_training.networks.heads import GaussianMixture, VariationalAutoencoder
from skylocator_training.networks.paper import PaperFlow
from skylocator_training.networks.ring import RingFlow
from skylocator_training.networks.ring_chart import RingChart, RingSummary

ARCHITECTURES: dict[Architecture, Callable[[Network], Estimator]] = {
    "ring": RingFlow,
    "paper": PaperFlow,
    "mixture": lambda config: GaussianMixture(config, RingSummary(config), RingChart()),
    "cvae": lambda config: VariationalAutoencoder(config, RingSummary(config), RingChart()),
    "percival": studies.percival,
    "ringdown": studies.ringdown,
}


def create_weights(network: Estimator, examples: Batch) -> None:
    """Keras makes a layer's weights when it first sees data. A reduced basis is fitted to the examples."""
    network({name: np.asarray(values[:2]) for name, values in examples.items()})
    for layer in network.layers:
        if isinstance(layer, studies.ReducedBasisEncoder):
            layer.adapt(examples)


def restore(checkpoint: Checkpoint, count: int = 2) -> tuple[Estimator, Batch]:
    """Return a checkpoint's network, and some typical events. They need none of the user's noise files."""
    config = checkpoint.config
    network = ARCHITECTURES[config.network.architecture](config.network)
    population = config.population.model_copy(update={"noise_curves": {}, "strain": {}})
    examples = simulate_batch([config.seed, 3], population, config.network.feature_set, count)
    create_weights(network, examples)
    network.set_weights(checkpoint.weights)
    return network, examples
