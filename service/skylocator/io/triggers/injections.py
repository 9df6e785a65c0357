"""The simulated sources that a catalogue's events were matched to."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from skylocator.data.detectors import to_directions
from skylocator.io.triggers.ligolw import Row, to_id, to_number
from skylocator.numerics.arrays import Floats


class Truth(NamedTuple):
    """A row of sim_inspiral, with its unit vector and distance in Mpc, and its event's false-alarm rate and SNR."""

    simulation_id: int | None
    direction: Floats
    distance: float
    far: float
    snr: float
    row: Row


def read_truths(table: Callable[[str], list[Row]]) -> dict[int | None, Truth]:
    """Return the truth for each event that coinc_event_map links to a row of sim_inspiral."""
    sources = {to_id(row.get("simulation_id")): row for row in table("sim_inspiral")}
    if not sources:
        return {}
    figures = {to_id(row.get("coinc_event_id")): row for row in table("coinc_inspiral")}
    links: dict[int | None, dict[str, list[int | None]]] = defaultdict(lambda: defaultdict(list))
    for row in table("coinc_event_map"):
        links[to_id(row.get("coinc_event_id"))][row.get("table_name", "")].append(to_id(row.get("event_id")))
    return {
        key: _read_truth(source, sources[source], figures.get(key, {}))
        for link in links.values()
        for source in link["sim_inspiral"]
        if source in sources
        for key in link["coinc_event"]
    }


def _read_truth(simulation_id: int | None, source: Row, figures: Row) -> Truth:
    ra, dec, distance = (to_number(source.get(name, ""), name) for name in ("longitude", "latitude", "distance"))
    far, snr = (to_number(figures[name], name) if name in figures else math.nan for name in ("combined_far", "snr"))
    return Truth(simulation_id, to_directions(ra, dec), distance, far, snr, source)
