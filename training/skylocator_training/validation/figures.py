"""P-P plots and histograms of areas."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from skylocator_training.validation.parameters import Placing, summarize_placings
from skylocator_training.validation.scores import BANDS, CLASSES, Score, select, summarize

Results = Mapping[str, Sequence[Score]]


def plot_calibration(results: Results, path: Path) -> None:
    """Draw one column for each method, by source class above and by SNR below. A true map follows the diagonal."""
    figure = Figure(figsize=(3.8 * len(results), 7.4), layout="constrained")
    columns = figure.subplots(2, len(results), sharex=True, sharey=True, squeeze=False).T
    for column, (method, scores) in zip(columns, results.items(), strict=True):
        column[0].set_title(method)
        column[1].set_xlabel("credible level")
        for axes, groups in zip(column, (CLASSES, BANDS), strict=True):
            axes.plot([0, 1], [0, 1], "k:", linewidth=1)
            for group in groups:
                if chosen := select(scores, group):
                    label = f"{group}: {len(chosen)}, KS p = {summarize(chosen)['ks_p']:.2g}"
                    axes.ecdf([score.searched_probability for score in chosen], label=label)
            axes.set(xlim=(0, 1), ylim=(0, 1))
            axes.legend(fontsize=7, loc="lower right")
    for axes in columns[0]:
        axes.set_ylabel("share of sources inside")
    figure.savefig(path, dpi=90)


def plot_areas(results: Results, path: Path) -> None:
    """Draw one row for each source class, with every method in each panel."""
    classes = [name for name in CLASSES if any(select(scores, name) for scores in results.values())]
    titles = {"area50": "50% area", "area90": "90% area", "searched_area": "searched area"}
    figure = Figure(figsize=(11.4, 2.6 * len(classes) + 0.4), layout="constrained")
    rows = figure.subplots(len(classes), 3, sharex=True, squeeze=False)
    bins = np.geomspace(0.01, 1e5, 22)
    for row, name in zip(rows, classes, strict=True):
        for axes, (figure_name, title) in zip(row, titles.items(), strict=True):
            for method, scores in results.items():
                areas = np.clip([getattr(score, figure_name) for score in select(scores, name)], bins[0], bins[-1])
                axes.stairs(np.histogram(areas, bins)[0] / max(len(areas), 1), bins, label=method)
            axes.set(xscale="log", title=f"{name}: {title} (deg²)")
        row[0].set_ylabel("share of events")
    rows[0, 0].legend(fontsize=8)
    figure.savefig(path, dpi=90)


def plot_parameters(placings: Mapping[str, Sequence[Placing]], path: Path) -> None:
    """Draw a P-P plot for each parameter, on the band in which a true posterior's curve lies 95% of the time."""
    figure = Figure(figsize=(11.4, 2.8 * math.ceil(len(placings) / 4)), layout="constrained")
    grid, shares = (
        figure.subplots(math.ceil(len(placings) / 4), 4, sharex=True, sharey=True).ravel(),
        np.linspace(0, 1, 101),
    )
    for axes, (name, placed) in zip(grid, placings.items(), strict=False):
        margin = 1.96 * np.sqrt(shares * (1 - shares) / len(placed))
        axes.fill_between(shares, shares - margin, shares + margin, color="0.85")
        axes.ecdf([placing.level for placing in placed])
        axes.set(xlim=(0, 1), ylim=(0, 1), title=f"{name}: KS p = {summarize_placings(placed)['ks_p']:.2g}")
    for axes in grid[len(placings) :]:
        axes.remove()
    figure.supxlabel("share of the samples below the true value")
    figure.supylabel("share of sources")
    figure.savefig(path, dpi=90)
