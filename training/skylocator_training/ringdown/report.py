"""How well a trained network holds ringdowns' parameters, and what it makes of general relativity."""

from pathlib import Path

import keras
import numpy as np

from skylocator.errors import InputError
from skylocator.numerics.arrays import Floats
from skylocator_training.checkpoint import Checkpoint
from skylocator_training.networks.catalogue import restore
from skylocator_training.ringdown import simulator
from skylocator_training.ringdown.exact import draw_exactly
from skylocator_training.validation.figures import plot_parameters
from skylocator_training.validation.parameters import place_value, summarize_placings
from skylocator_training.validation.reports import Summaries, table, write_report

_SAMPLES = 10_000
# The test of general relativity is also given remnants whose spin is off by this much.
_SPIN_ERROR = 0.1


def report_on_ringdowns(checkpoint: Checkpoint, events: int, exact_events: int, seed: int, directory: Path) -> str:
    if checkpoint.config.network.architecture != "ringdown":
        raise InputError("that run did not train the architecture ringdown")
    directory.mkdir(parents=True, exist_ok=True)
    rng, network = np.random.default_rng([seed, 6]), restore(checkpoint)[0]

    def posterior(strain: Floats) -> Floats:
        noise = rng.random((1, _SAMPLES, network.noise_dimensions), np.float32)
        points = network.sample(network.encode({"strain": strain[None]}), noise)
        return simulator.to_parameters(keras.ops.convert_to_numpy(points)[0])

    truths = simulator.draw_parameters(rng, events)
    strains = simulator.simulate(rng, truths)
    placed = [list(map(place_value, posterior(strain).T, truth)) for strain, truth in zip(strains, truths, strict=True)]
    placings = dict(zip(simulator.RANGES, zip(*placed, strict=True), strict=True))
    plot_parameters(placings, directory / "parameters.png")
    figures = {name: summarize_placings(each) for name, each in placings.items()}
    exact = [list(map(place_value, draw_exactly(rng, strains[k], _SAMPLES).T, truths[k])) for k in range(exact_events)]
    for column, row in enumerate(figures.values() if exact else []):
        ratios = [ours[column].width / theirs[column].width for ours, theirs in zip(placed, exact, strict=False)]
        row |= {"median_over_exact": float(np.median(ratios)), "most_over_exact": max(ratios)}

    tests = {}
    for error in (0.0, _SPIN_ERROR):
        sources = simulator.draw_parameters(rng, max(events // 5, 2))
        sources[:, 1] = simulator.spin_in_general_relativity(sources[:, 2]) + error
        samples = np.array([posterior(strain) for strain in simulator.simulate(rng, sources)])
        tests[f"{error:+g}"] = _test_spins(samples[..., 1] - simulator.spin_in_general_relativity(samples[..., 2]))
    summary: dict[str, Summaries] = {"parameters": figures, "general relativity": tests}
    sections = [
        f"# Ringdowns\n\n{table('parameter', figures)}\n\n![P-P plots](parameters.png)",
        f"## The spin against general relativity's\n\n{table('true difference', tests)}",
    ]
    return write_report(directory, sections, summary)


def _test_spins(differences: Floats) -> dict[str, float]:
    """Take each event's posterior (events, samples) of the difference as a Gaussian, and combine them."""
    low, high = np.percentile(differences, [5, 95], axis=1)
    precisions = 1 / differences.var(axis=1)
    return {
        "events": len(differences),
        "hold_zero90": float(np.mean((low < 0) & (high > 0))),
        "combined": float(np.average(differences.mean(axis=1), weights=precisions)),
        "combined_error": float(precisions.sum() ** -0.5),
    }
