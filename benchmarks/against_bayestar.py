"""Compare maps with BAYESTAR's at its SNR factor, giving it each series resampled to 8192 Hz.

BAYESTAR sums over time at its input's sample spacing, which at 2048 Hz is too coarse for a loud event.
"""

import argparse
import logging
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from skylocator.data.event import SnrSeries
from skylocator.io.products.sky_picture import to_png
from skylocator.io.products.summary import summarize
from skylocator.io.schemas import Query
from skylocator.io.triggers.reading import read_event
from skylocator.network.model import load_model
from skylocator.options import BAYESTAR_FACTOR, Options
from skylocator.pipeline import make_sky_map
from skylocator.signal.observation import Observation
from skylocator.signal.resampling import resample
from skylocator_training.config import Population
from skylocator_training.validation.cases import simulated
from skylocator_training.validation.rivals import run_bayestar, to_pixels
from skylocator_training.validation.scores import overlap

RATE = 8192


def upsample(event):
    detectors = {detector.name: detector for detector in Observation.of(event).detectors}
    triggers = []
    for trigger in event.triggers:
        detector = detectors[trigger.detector]
        count = round((len(detector.values) - 1) * RATE / detector.sample_rate) + 1
        values = resample(detector, detector.start, 1 / RATE, count)
        triggers.append(replace(trigger, series=SnrSeries(trigger.series.epoch_ns, RATE, values)))
    return replace(event, triggers=tuple(triggers))


def match_windows(event):
    """Zero each series outside the stretch that BAYESTAR keeps of it, and pad it as BAYESTAR does."""
    window, triggers = Observation.of(event).half_window, []
    for trigger in event.triggers:
        series = trigger.series
        padding = round(series.sample_rate / 16)
        values = np.pad(series.values, padding)
        values[abs(np.arange(len(values)) - len(values) // 2) > window * series.sample_rate] = 0
        triggers.append(replace(trigger, series=SnrSeries(series.epoch_ns - 10**9 // 16, series.sample_rate, values)))
    return replace(event, triggers=tuple(triggers))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("triggers", type=Path, nargs="*", help="coinc.xml files; by default, six simulated events")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--pictures", type=Path, help="a directory for each map, with BAYESTAR's contours in blue")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    events = {path.name.split(".")[0].split("_")[-1]: read_event(path.read_bytes()) for path in args.triggers}
    if not events:
        cases = simulated(Population(snr=(9, 40), snr_slope=1, early_warning_share=0), 2, args.seed)
        events = {f"{case.event.template.mass1:.3g} + {case.event.template.mass2:.3g}": case.event for case in cases}
    print("| Event | Detectors | SNR | Overlap | 90% area | DISTMEAN | LOGBCI | LOGBSN |\n" + "|---" * 8 + "|")
    for name, event in events.items():
        fine = upsample(replace(event, event_id=name))
        ours = make_sky_map(
            match_windows(fine),
            Options(method="refined", rescale_loglikelihood=BAYESTAR_FACTOR, check_data=False),
            load_model(),
        )
        table = run_bayestar(fine)
        theirs, meta = to_pixels(table), table.meta
        print(
            f"| {name} | {' '.join(ours.detection.detectors)} "
            f"| {math.hypot(*(abs(t.peak) for t in event.triggers)):.0f} "
            f"| {overlap(ours.pixels, theirs):.3f} | {ours.pixels.area(0.9):.1f}, {theirs.area(0.9):.1f} "
            f"| {ours.distances.mean:.1f}, {meta['distmean']:.1f} "
            f"| {ours.bayes_factors.log_bci:.2f}, {meta['log_bci']:.2f} "
            f"| {ours.bayes_factors.log_bsn:.2f}, {meta['log_bsn']:.2f} |"
        )
        if args.pictures:
            (args.pictures / f"{name}.png").write_bytes(to_png(ours, summarize(ours, Query()), compare=theirs))


if __name__ == "__main__":
    main()
