"""What the benchmarks share."""

import logging
import statistics
import time
from dataclasses import replace

import numpy as np

from skylocator.data.psd import Psd
from skylocator.network.model import load_model
from skylocator.numerics.cores import usable_cores
from skylocator.signal.observation import Observation
from skylocator_training.config import Population
from skylocator_training.validation.cases import simulated_mergers
from skylocator_training.validation.rivals import run_bayestar


def timed(function, *arguments, **keywords):
    started = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - started


def with_psd_step(event, step=0.25):
    """Return the event with PSDs as finely sampled as a pipeline's."""
    grid = np.arange(10, 1024, step)
    triggers = [
        replace(t, psd=Psd(10, step, np.interp(grid, np.arange(len(t.psd.values)), t.psd.values)))
        for t in event.triggers
    ]
    return replace(event, triggers=tuple(triggers))


def fresh_events(count, seed):
    """Return events like a search's: every source class and set of detectors, with network SNR 9 to 40."""
    cases = simulated_mergers(Population(snr=(9, 40), snr_slope=2, deaf_share=0), [], count + count // 5, seed)
    # Every method must answer, so the few templates outside the network's domain are left out.
    domain = load_model().manifest.domain
    return [with_psd_step(case.event) for case in cases if not domain.objection(Observation.of(case.event))][:count]


def bayestar_time(events):
    """Return the median seconds of BAYESTAR's Python call on every core."""
    from ligo.skymap import omp

    logging.getLogger("BAYESTAR").setLevel(logging.ERROR)
    omp.num_threads = usable_cores()
    return statistics.median(timed(run_bayestar, event) for event in events)


def heading(title, *columns):
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def ms(seconds):
    return f"{1e3 * seconds:.1f}"
