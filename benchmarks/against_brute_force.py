"""Give skylocator and BAYESTAR files as they are, and judge both maps by a brute-force sum of the same likelihood."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

from against_bayestar import upsample
from common import heading, row
from harness.events import change, sky_map
from harness.reference import BruteForce
from skylocator.data.detectors import to_angles
from skylocator.io.triggers.reading import read_event
from skylocator.likelihood.draws import spread_rows
from skylocator.options import BAYESTAR_FACTOR
from skylocator.signal.observation import Observation
from skylocator.sky import healpix
from skylocator_training.validation.rivals import run_bayestar, to_pixels
from skylocator_training.validation.scores import overlap


def draw_pixels(rng, pixels, count):
    uniq = pixels.uniq[spread_rows(rng, pixels.probabilities, count)]
    shifts = 2 * (healpix.MAX_ORDER - healpix.orders(uniq))
    return (uniq << shifts) + rng.integers(1 << shifts)


def linear_in_the_data(trigger):
    series = trigger.series
    return replace(series, values=series.values.conj()) if series.is_conjugated else series


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("triggers", type=Path, nargs="+", help="coinc.xml files")
    parser.add_argument("--directions", type=int, default=150, help="drawn from each map")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    heading(
        "Files as they are", "Event", "Program", "With skylocator", "With brute force", "90% area", "LOGBCI", "LOGBSN"
    )
    for path in args.triggers:
        event, rng = read_event(path.read_bytes()), np.random.default_rng(0)
        ours = sky_map(event, method="refined", rescale_loglikelihood=BAYESTAR_FACTOR)
        maps = {"skylocator": (ours.pixels, ours.bayes_factors.log_bci, ours.bayes_factors.log_bsn)}
        for name, given in (("BAYESTAR", event), ("BAYESTAR at 8192 Hz", upsample(event))):
            table = run_bayestar(given)
            maps[name] = to_pixels(table), table.meta["log_bci"], table.meta["log_bsn"]

        # The directions come from every map alike, so that none chooses where it is judged.
        finest = np.concatenate([draw_pixels(rng, pixels, args.directions) for pixels, *_ in maps.values()])
        drawn = np.mean([pixels.at(finest) for pixels, *_ in maps.values()], axis=0)
        observation = Observation.of(event)
        horizons = {data.name: data.horizon for data in observation.detectors}
        linear = change(event, series=linear_in_the_data)
        reference = BruteForce(linear, horizons, observation.gps_ns, observation.half_window, BAYESTAR_FACTOR)
        logs = np.array([reference(*place)[0] for place in zip(*to_angles(healpix.centres(finest)), strict=True)])
        log_integral = logsumexp(logs - np.log(drawn)) - np.log(len(logs))
        exact, name = np.exp(logs - log_integral), path.name.split(".")[0].split("_")[-1]
        for program, (pixels, log_bci, log_bsn) in maps.items():
            shared = 1 - np.mean(np.abs(pixels.at(finest) - exact) / drawn) / 2
            figures = overlap(pixels, ours.pixels), shared
            row(
                name,
                program,
                *(f"{x:.2f}" for x in figures),
                f"{pixels.area(0.9):.0f}",
                f"{log_bci:.2f}",
                f"{log_bsn:.2f}",
            )
        # BAYESTAR's LOGBSN is the mean over the sky, divided by 2 pi.
        row(name, "brute force", "", "", "", "", f"{log_integral - np.log(8 * np.pi**2):.2f}")


if __name__ == "__main__":
    main()
