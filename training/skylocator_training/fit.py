"""The training loop."""

import math
import time
from pathlib import Path

import keras
import numpy as np
from tqdm import tqdm

from skylocator.errors import InputError
from skylocator_training.checkpoint import FILE_NAME, Checkpoint, Progress
from skylocator_training.config import Config, Schedule
from skylocator_training.dataset import Batch, simulate_batch
from skylocator_training.networks.base import Estimator
from skylocator_training.networks.catalogue import ARCHITECTURES, create_weights

_TRAINING, _VALIDATION, _SHUFFLE = range(3)


def fit(config: Config, run: Path, start_from: Checkpoint | None = None) -> Checkpoint:
    """Train into the directory `run`, carrying on from its checkpoint if it has one. Keras uses a GPU if it sees one.

    `start_from` gives the first weights.
    """
    if (run / FILE_NAME).exists():
        config = config.continuing(Checkpoint.read(run).config, ["population", "network"])
    elif start_from is not None:
        config = config.continuing(start_from.config, ["network"])
    schedule, started = config.schedule, time.process_time()
    keras.utils.set_random_seed(config.seed)
    network = ARCHITECTURES[config.network.architecture](config.network)
    validation = simulate_batch(
        [config.seed, _VALIDATION], config.population, config.network.feature_set, schedule.validation_events
    )
    create_weights(network, validation)
    optimizer = keras.optimizers.Adam(schedule.learning_rate, beta_2=0.99, global_clipnorm=2.0)
    network.compile(optimizer, loss=lambda _, losses: losses)
    optimizer.build(network.trainable_variables)
    progress = _restore(network, config, run, start_from)
    started -= progress.cpu_seconds

    def snapshot() -> Checkpoint:
        return Checkpoint(config, progress, network.get_weights(), [np.array(value) for value in optimizer.variables])

    with tqdm(total=100, initial=round(100 * _done(schedule, progress)), unit="%", mininterval=1) as bar:
        while (done := _done(schedule, progress)) < 1:
            warm_up = min((progress.rounds + 1) / min(3, schedule.rounds), 1)
            optimizer.learning_rate = schedule.learning_rate * warm_up * (0.505 + 0.495 * math.cos(math.pi * done))
            events = simulate_batch(
                [config.seed, _TRAINING, progress.rounds],
                config.population,
                config.network.feature_set,
                schedule.events_per_round,
            )
            rng = np.random.default_rng([config.seed, _SHUFFLE, progress.rounds])
            for _ in range(schedule.passes):
                for batch in _batches(events, rng.permutation(schedule.events_per_round), schedule.batch_size):
                    network.train_on_batch(batch, np.zeros(schedule.batch_size))
            batches = _batches(validation, np.arange(schedule.validation_events), schedule.batch_size)
            loss = float(np.mean([network.predict_on_batch(batch) for batch in batches]))
            if not math.isfinite(loss):
                raise InputError(f"training diverged in round {progress.rounds + 1}; lower learning_rate")
            rounds, seconds = progress.rounds + 1, time.process_time() - started
            progress = Progress(
                rounds=rounds, events=rounds * schedule.events_per_round, cpu_seconds=seconds, validation_loss=loss
            )
            snapshot().write(run)
            bar.set_postfix(events=progress.events, validation_loss=f"{loss:.4f}", refresh=False)
            bar.update(min(round(100 * _done(schedule, progress)), 100) - bar.n)
    return snapshot()


def _restore(network: Estimator, config: Config, run: Path, start_from: Checkpoint | None) -> Progress:
    if (run / FILE_NAME).exists():
        saved = Checkpoint.read(run)
        length = {"rounds": config.schedule.rounds, "cpu_minutes": config.schedule.cpu_minutes}
        if saved.config.model_copy(update={"schedule": saved.config.schedule.model_copy(update=length)}) != config:
            raise InputError(f"{run} holds a run with another config; only its rounds or cpu_minutes may change")
        network.set_weights(saved.weights)
        network.optimizer.set_weights(saved.optimizer)
        return saved.progress
    if start_from is not None:
        if start_from.config.network != config.network:
            raise InputError(f"the starting model has another [network] section: {start_from.config.network}")
        network.set_weights(start_from.weights)
    run.mkdir(parents=True, exist_ok=True)
    return Progress()


def _done(schedule: Schedule, progress: Progress) -> float:
    if schedule.cpu_minutes:
        return progress.cpu_seconds / (60 * schedule.cpu_minutes)
    return progress.rounds / schedule.rounds


def _batches(events: Batch, order: np.ndarray, size: int) -> list[Batch]:
    whole = order[: len(order) // size * size].reshape(-1, size)
    return [{name: values[rows] for name, values in events.items()} for rows in whole]
