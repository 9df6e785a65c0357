"""One report on a model: tables in report.md and summary.json, and pictures beside them."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from skylocator.data.event import Event
from skylocator.errors import InputError
from skylocator.network.model import Model, load_model
from skylocator.options import METHODS, Options
from skylocator.pipeline import make_sky_map
from skylocator.signal.observation import Observation
from skylocator.sky.skymap import Pixels
from skylocator_training.config import Config, Effect, Population
from skylocator_training.mergers import PRIOR_OPTIONS
from skylocator_training.simulator import Injection
from skylocator_training.validation import rivals
from skylocator_training.validation.cases import found_injections, simulated, simulated_mergers
from skylocator_training.validation.figures import plot_areas, plot_calibration, plot_parameters
from skylocator_training.validation.parameters import place, summarize_placings
from skylocator_training.validation.reports import table, write_report
from skylocator_training.validation.scores import GROUPS, Score, select, summarize

_FACTORS = (1.0, 0.96, 0.92, 0.88, 0.83, 0.78, 0.72, 0.65)
# The clustered KDE takes seconds even with this few samples, and longer with more.
_CLUSTERED_SAMPLES = 1000


@dataclass(frozen=True)
class Request:
    """With None: the shipped model, every method that it has, its own population, and each event's own factor."""

    model: Path | None
    methods: Sequence[str] | None
    population: Population | None
    events: int
    seed: int
    bare: bool
    injections: Sequence[Path] | None
    bayestar: int
    clustered: int
    effects: Sequence[Effect]
    factor: float | None
    rival: Path | None


def validate(request: Request, directory: Path) -> str:
    """Write the report, and return its text."""
    if request.events < 1 or min(request.seed, request.bayestar, request.clustered) < 0:
        raise InputError("--events must be at least 1, and --seed, --bayestar and --clustered cannot be negative")
    directory.mkdir(parents=True, exist_ok=True)
    model = load_model(request.model)
    population = request.population or _own_population(model)
    methods = request.methods or _methods_of(model, request.bare)
    if request.injections:
        full = found_injections(request.injections)
    elif request.effects or "joint" in methods:
        full = simulated_mergers(population, request.effects, 3 * request.events, request.seed)
    else:
        full = simulated(population, request.events, request.seed)
    shared = {"rescale_loglikelihood": request.factor} | ({} if request.injections else PRIOR_OPTIONS)
    options = {method: Options.parse(shared | {"method": method}) for method in METHODS}
    ours = {method: partial(_our_map, model, options[method]) for method in methods}
    if request.rival:
        rival = load_model(request.rival)
        neural = [method for method in _methods_of(rival, bare=True) if method in methods]
        ours |= {f"{method} of {request.rival.name}": partial(_our_map, rival, options[method]) for method in neural}
        # Both models are scored on the events that both take.
        domains = (model.manifest.domain, rival.manifest.domain)
        full = [case for case in full if not any(domain.objection(Observation.of(case.event)) for domain in domains)]
    cases = [case.bare() for case in full] if request.bare else full
    results = {method: _score(method, cases, localize) for method, localize in ours.items()}
    summary = {method: {g: summarize(part) for g in GROUPS if (part := select(s, g))} for method, s in results.items()}
    sections = [f"# Validation\n\nModel {model.sha256[:12]}, on {len(cases)} events. Areas are in square degrees."]
    if request.rival:
        sections.append(f"## Side by side\n\n{table('method', {name: each['all'] for name, each in summary.items()})}")
    sections += [f"## {method}\n\n{table('group', groups)}" for method, groups in summary.items()]
    plot_calibration(results, directory / "calibration.png")
    plot_areas(results, directory / "areas.png")
    sections.append("![P-P plots](calibration.png)\n\n![Areas](areas.png)")
    if "joint" in methods:
        summary["parameters"] = _place_parameters(model, options["joint"], cases, directory / "parameters.png")
        sections.append(f"## Parameters\n\n{table('parameter', summary['parameters'])}\n\n![P-P plots](parameters.png)")

    logging.getLogger("BAYESTAR").setLevel(logging.ERROR)
    others: dict[str, tuple[Sequence[Injection], Callable[[Event], Pixels]]] = {
        "bayestar": (full[: request.bayestar], lambda event: rivals.to_pixels(rivals.run_bayestar(event))),
        "clustered": (cases[: request.clustered], partial(_clustered_map, model)),
    }
    for name, (few, localize) in others.items():
        if few:
            beside = {method: _score(method, cases[: len(few)], ours[method]) for method in methods}
            beside[name] = _score(name, few, localize)
            summary[f"beside {name}"] = {method: summarize(scores) for method, scores in beside.items()}
            plot_areas(beside, directory / f"{name}.png")
            plot_calibration(beside, directory / f"{name}-calibration.png")
            sections.append(
                f"## Beside {name}\n\n{table('method', summary[f'beside {name}'])}\n\n![Areas]({name}.png)"
                f"\n\n![P-P plots]({name}-calibration.png)"
            )
    if request.injections and not request.bare:
        summary["factors"], advice = _recommend_factor(model, cases)
        sections.append(f"## The SNR factor\n\n{table('factor', summary['factors'])}\n\n{advice}")

    return write_report(directory, sections, summary)


def _own_population(model: Model) -> Population:
    """Return what a model was trained on. Its noise files may have been named from another directory."""
    population = Config.stored(model.manifest.config).population
    files = [path for paths in (*population.noise_curves.values(), *population.strain.values()) for path in paths]
    if missing := [str(path) for path in files if not path.is_file()]:
        logging.getLogger(__name__).warning("%s is not here, so LAL's noise curves stand in", ", ".join(missing))
        return population.model_copy(update={"noise_curves": {}, "strain": {}})
    return population


def _methods_of(model: Model, bare: bool) -> list[str]:
    neural = ["kde", "flow"] if model.manifest.has_density else ["kde"]
    return neural if bare else [*neural, "refined"]


def _place_parameters(
    model: Model, options: Options, cases: Sequence[Injection], path: Path
) -> dict[str, dict[str, float]]:
    """Score the events that get samples. The table's counts show how many that is."""
    placings = defaultdict(list)
    for case in tqdm(cases, "samples", unit="event", leave=False, disable=None):
        with suppress(InputError):
            for name, placing in place(
                case, make_sky_map(case.event, options, model).require_source().samples()
            ).items():
                placings[name].append(placing)
    if not placings:
        raise InputError("joint gave samples for no event")
    plot_parameters(placings, path)
    return {name: summarize_placings(placed) for name, placed in placings.items()}


def _our_map(model: Model, options: Options, event: Event) -> Pixels:
    return make_sky_map(event, options, model).pixels


def _clustered_map(model: Model, event: Event) -> Pixels:
    directions = model.draw(model.features(Observation.of(event)), _CLUSTERED_SAMPLES, 0).directions
    return rivals.to_pixels(rivals.run_clustered_kde(np.random.default_rng(0).permutation(directions)))


def _score(name: str, cases: Sequence[Injection], localize: Callable[[Event], Pixels]) -> list[Score]:
    """Score each event that a method accepts. The tables' counts show how many that is."""
    scores, refusal = [], None
    for case in tqdm(cases, name, unit="map", leave=False, disable=None):
        started = time.perf_counter()
        try:
            pixels = localize(case.event)
        except InputError as error:
            refusal = error
            continue
        scores.append(Score.of(case, pixels, time.perf_counter() - started))
    if not scores:
        raise InputError(f"{name} refused every event: {refusal}")
    return scores


def _recommend_factor(model: Model, cases: Sequence[Injection]) -> tuple[dict[str, dict[str, float]], str]:
    trials = {
        f"{factor:g}": summarize(
            _score(
                f"factor {factor:g}",
                cases,
                partial(_our_map, model, Options(method="refined", rescale_loglikelihood=factor)),
            )
        )
        for factor in _FACTORS
    }
    best = next((factor for factor, figures in trials.items() if figures["inside90"] >= 0.9), None)
    if best is None:
        return trials, "No factor holds 90% of the sources in the 90% region. Check the times, phases and PSDs."
    return trials, (
        f"Recommended: rescale_loglikelihood={best}, the largest that holds 90% of the sources in the 90% region. "
        f"With {len(cases)} injections, that share is uncertain by {0.3 / len(cases) ** 0.5:.2f}."
    )
