"""A row of figures for each map of a batch, under ligo-skymap-stats' names where it has them."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from skylocator.io.triggers.injections import Truth
from skylocator.sky.lookup import credible_volume, denser_than, density_in_volume, look_up, rows_at, share_nearer
from skylocator.sky.skymap import Distances, Pixels

Row = dict[str, Any]
_OF_TRUTH = (
    "simulation_id", "far", "snr", "searched_area", "searched_prob", "searched_prob_dist", "searched_vol",
    "searched_prob_vol", "offset",
)  # fmt: skip
_OF_MAP = ("runtime", "distmean", "diststd", "log_bci", "log_bsn", "area(50)", "area(90)", "vol(90)", "method", "flags")


def measure(pixels: Pixels, distances: Distances | None, meta: Mapping[str, Any], truth: Truth | None) -> Row:
    row = {name: meta[name] for name in _OF_MAP if name in meta}
    row |= {"area(50)": pixels.area(0.5), "area(90)": pixels.area(0.9)}
    row |= {"method": meta["METHOD"], "flags": meta["FLAGS"].replace(",", "+") or "none"}
    if distances:
        row["vol(90)"] = credible_volume(pixels, distances, 0.9)
    if truth is None:
        return row
    found = look_up(pixels, None, truth.direction[None])
    row |= {"simulation_id": truth.simulation_id, "far": truth.far, "snr": truth.snr}
    row |= {"searched_area": found["searched_area"][0], "searched_prob": found["credible_level"][0]}
    row["offset"] = math.degrees(math.acos(min(float(truth.direction @ pixels.peak()), 1)))
    if distances:
        level = density_in_volume(pixels, distances, rows_at(pixels, truth.direction[None]), np.array(truth.distance))
        inside = denser_than(pixels.density, pixels.areas, distances.layers, max(level[0], 1e-300))
        row["searched_prob_vol"], row["searched_vol"] = inside
        row["searched_prob_dist"] = share_nearer(pixels.probabilities, distances.layers, truth.distance)
    return row


def to_text(rows: Sequence[Row], has_truths: bool, delimiter: str) -> bytes:
    text = io.StringIO()
    names = ["coinc_event_id", *_OF_TRUTH * has_truths, *_OF_MAP]
    writer = csv.DictWriter(text, names, "nan", delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()
