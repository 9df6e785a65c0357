"""Batches of simulated events, as features and true points."""

from collections.abc import Sequence

import numpy as np

from skylocator.network.features import FEATURE_SETS
from skylocator.numerics.arrays import Floats
from skylocator.signal.observation import Observation
from skylocator_training.config import Population
from skylocator_training.simulator import draw_injection

Batch = dict[str, Floats]


def simulate_batch(seed: Sequence[int], population: Population, feature_set: str, count: int) -> Batch:
    rng, features = np.random.default_rng(seed), FEATURE_SETS[feature_set]
    batch: Batch = {name: np.empty((count, *shape), np.float32) for name, shape in features.shapes.items()}
    batch["point"] = np.empty((count, 2), np.float32)
    for row in range(count):
        injection = draw_injection(rng, population)
        if rng.random() < population.bare_share:
            injection = injection.bare()
        computed = features.compute(Observation.of(injection.event))
        for name, values in computed.arrays.items():
            batch[name][row] = values
        batch["point"][row] = computed.frame.to_points(injection.direction[None])
    return batch
