"""Batches of simulated events, as features and true points."""

from collections.abc import Sequence
from typing import get_args

import numpy as np

from skylocator.network.features import FEATURE_SETS
from skylocator.numerics.arrays import Floats
from skylocator.signal.observation import Observation
from skylocator_training import banks
from skylocator_training.config import Effect, Population
from skylocator_training.mergers import draw_merger
from skylocator_training.ringdown import simulator as ringdowns
from skylocator_training.simulator import Injection, draw_injection

Batch = dict[str, Floats]


def draw_example(rng: np.random.Generator, population: Population) -> Injection:
    # A share of zero draws no random number, so a run that lacks these kinds resumes with the events it would have had.
    if population.merger_share and rng.random() < population.merger_share:
        injection = draw_merger(rng, population, get_args(Effect))
    else:
        injection = draw_injection(rng, population)
    if population.no_series_share and rng.random() < population.no_series_share:
        injection = injection.without_series()
    return injection.bare() if rng.random() < population.bare_share else injection


def simulate_batch(seed: Sequence[int], population: Population, feature_set: str, count: int) -> Batch:
    if feature_set == "masses":
        return banks.simulate_batch(seed, population, count)
    if feature_set == "ringdown":
        return ringdowns.simulate_batch(seed, count)
    rng, features = np.random.default_rng(seed), FEATURE_SETS[feature_set]
    batch: Batch = {name: np.empty((count, *shape), np.float32) for name, shape in features.shapes.items()}
    batch["point"] = np.empty((count, 2), np.float32)
    for row in range(count):
        injection = draw_example(rng, population)
        computed = features.compute(Observation.of(injection.event))
        for name, values in computed.arrays.items():
            batch[name][row] = values
        batch["point"][row] = computed.frame.to_points(injection.direction[None])
    return batch
