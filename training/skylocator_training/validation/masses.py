"""PERCIVAL without PSDs, beside `joint` with them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from skylocator.methods import percival
from skylocator.network.model import Model, load_model
from skylocator.options import Options
from skylocator.pipeline import make_sky_map
from skylocator.signal.observation import Observation
from skylocator_training.config import Population
from skylocator_training.mergers import PRIOR_OPTIONS
from skylocator_training.simulator import Injection
from skylocator_training.validation.cases import simulated_mergers
from skylocator_training.validation.figures import plot_parameters
from skylocator_training.validation.parameters import place, summarize_placings, true_values
from skylocator_training.validation.reports import table, write_report

_PANELS = 8
Pair = tuple[Injection, np.ndarray, np.ndarray]


def report_on_masses(model: Model, events: int, seed: int, directory: Path) -> str:
    """Score the events that both methods answer, from a simulator whose templates PERCIVAL was not trained on."""
    directory.mkdir(parents=True, exist_ok=True)
    options, pairs = Options.parse(PRIOR_OPTIONS | {"rescale_loglikelihood": 1}), []
    for case in simulated_mergers(Population(snr=(9, 40), deaf_share=0), (), events, seed):
        ours = percival.draw_masses(Observation.of(case.bare().event), options, model)
        if ours is not None and (exact := make_sky_map(case.event, options, load_model()).source):
            pairs.append((case, ours, exact.samples()))
    placings, ratios = defaultdict(list), defaultdict(list)
    for case, ours, theirs in pairs:
        reference = place(case, theirs)
        for name, placing in place(case, ours).items():
            placings[name].append(placing)
            ratios[name].append(placing.width / reference[name].width)
    figures = {
        name: summarize_placings(placed) | {"median_over_joint": float(np.median(ratios[name]))}
        for name, placed in placings.items()
    }
    plot_parameters(placings, directory / "parameters.png")
    _plot_posteriors(pairs[:_PANELS], directory / "posteriors.png")
    pictures = "![P-P plots](parameters.png)\n\n![Posteriors](posteriors.png)"
    return write_report(directory, ["# PERCIVAL", table("parameter", figures), pictures], {"parameters": figures})


def _plot_posteriors(pairs: Sequence[Pair], path: Path) -> None:
    figure = Figure(figsize=(11.4, 5.6), layout="constrained")
    for axes, (case, ours, theirs) in zip(figure.subplots(2, _PANELS // 2).ravel(), pairs, strict=False):
        for samples, colour, label in ((theirs, "black", "joint"), (ours, "goldenrod", "PERCIVAL")):
            every = samples[:: len(samples) // 500]
            axes.plot(every["chirp_mass"], every["mass_ratio"], ".", color=colour, markersize=2, label=label)
        truth = true_values(case)
        axes.plot(truth["chirp_mass"], truth["mass_ratio"], "r+", markersize=14, label="truth")
        axes.set(title=f"SNR {case.snr:.0f}", ylim=(0, 1))
        axes.locator_params(axis="x", nbins=3)
        axes.ticklabel_format(useOffset=False)
    figure.axes[0].legend(fontsize=8)
    figure.supxlabel("detector-frame chirp mass (solar masses)")
    figure.supylabel("mass ratio")
    figure.savefig(path, dpi=90)
