"""Events whose true positions are known."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from skylocator.data.event import Template
from skylocator.errors import InputError
from skylocator.io.triggers.catalogue import open_catalogue
from skylocator.io.triggers.ligolw import to_number
from skylocator_training.config import Effect, Population
from skylocator_training.mergers import draw_merger
from skylocator_training.priors import source_class
from skylocator_training.simulator import Injection, draw_injection

_SOURCE_COLUMNS = ("mass1", "mass2", "spin1z", "spin2z", "inclination")


def simulated_mergers(population: Population, effects: Collection[Effect], count: int, seed: int) -> list[Injection]:
    rng = np.random.default_rng([seed, 5])
    return [draw_merger(rng, population, effects) for _ in range(count)]


def simulated(population: Population, per_class: int, seed: int) -> list[Injection]:
    """Return as many events of each source class that the population has, with the classes taking turns."""
    rng = np.random.default_rng([seed, 4])
    wanted = 3 if population.preset == "broad" and population.early_warning_share < 1 else 1
    found: dict[str, list[Injection]] = defaultdict(list)
    while sum(len(cases) >= per_class for cases in found.values()) < wanted:
        injection = draw_injection(rng, population)
        if len(cases := found[source_class(injection.event.template)]) < per_class:
            cases.append(injection)
    full = [cases for _, cases in sorted(found.items()) if len(cases) == per_class]
    return [case for turn in zip(*full, strict=True) for case in turn]


def found_injections(paths: Sequence[Path]) -> list[Injection]:
    """Return the events of a coinc file that its coinc_event_map links to a row of sim_inspiral."""
    catalogue, cases = open_catalogue(paths), []
    truths = catalogue.truths()
    for key in (key for key in catalogue.ids if key in truths):
        event, truth = catalogue.read(key), truths[key]
        snr = math.hypot(*(abs(trigger.peak or 0) for trigger in event.triggers))
        known = {name: to_number(truth.row[name], name) for name in _SOURCE_COLUMNS if name in truth.row}
        inclination = known.pop("inclination", None)
        source = Template(**known) if known.get("mass1") and known.get("mass2") else None
        cases.append(Injection(event, truth.direction, truth.distance, snr, source, inclination))
    if not cases:
        raise InputError(f"{paths[0]} links no event to a sim_inspiral row; run the pipeline's injection finder first")
    return cases
