"""Time skylocator and BAYESTAR side by side on fresh events, and print the tables of docs/performance.md."""

import argparse
import gzip
import itertools
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np

import skylocator
from common import bayestar_time, fresh_events, heading, ms, row, timed, with_psd_step
from harness.coinc_writer import to_json, to_xml
from harness.events import BBH, BNS, EARLY, inject
from harness.servers import command, serve
from skylocator.options import METHODS
from skylocator.resources import EXAMPLE
from skylocator.signal.observation import Observation

NETWORKS = ("L1", "H1 L1", "H1 L1 V1", "H1 L1 V1 K1", "H1 L1 V1 K1 I1")
TEMPLATES = {
    "BNS": BNS,
    "NSBH": skylocator.Template(12, 1.4, 0.4),
    "BBH": BBH,
    "heavy BBH": skylocator.Template(150, 110),
    "early warning": EARLY,
}
ENCODINGS = {"JSON": to_json, "base64 XML": lambda event: to_xml(event, binary=True), "text XML": to_xml}


def post(service, body, **query):
    return timed(lambda: service.post(body, **query).raise_for_status())


def typical(service, events, race):
    """Return BAYESTAR's median time. A shared machine's speed drifts, so all of the calls take turns, in batches."""
    seconds, walls = defaultdict(list), []
    for batch in np.array_split(np.array(events), race):
        walls.append(bayestar_time(batch[:1]))
        bodies = {name: [encode(event) for event in batch] for name, encode in ENCODINGS.items()}
        for encoding, method in [*(("JSON", m) for m in METHODS), *((e, "refined") for e in list(ENCODINGS)[1:])]:
            seconds[f"HTTP, {encoding}, {method}"] += [post(service, body, method=method) for body in bodies[encoding]]
        seconds["HTTP, JSON, joint, samples"] += [timed(service.post, b, format="samples") for b in bodies["JSON"]]
        for method in METHODS:
            seconds[f"Python, {method}"] += [timed(skylocator.localize, event, method=method) for event in batch]
    print(f"BAYESTAR takes {median(walls):.2f} s a map.")
    heading("Search-like events", "Call", "Median (ms)", "99% (ms)", "Times BAYESTAR")
    for name, times in seconds.items():
        row(name, ms(median(times)), ms(np.percentile(times, 99)), round(median(walls) / median(times)))
    return median(walls)


def real_files(service, paths):
    heading("Real files through HTTP", "File", "MB", "BAYESTAR (s)", "refined (ms)", "Times", "joint (ms)", "Times")
    for path in paths:
        wall = bayestar_time([skylocator.read_event(path)])
        packed = path.read_bytes()
        for name, body in ((path.stem, gzip.decompress(packed)), (path.name, packed)):
            one, joint = (median(post(service, body, method=m) for _ in range(20)) for m in ("refined", "joint"))
            row(
                name,
                f"{len(body) / 1e6:.1f}",
                f"{wall:.1f}",
                ms(one),
                round(wall / one),
                ms(joint),
                round(wall / joint),
            )


def grid(service, wall, seed):
    """Cross detectors, SNR, template and method. Sample rate and encoding take turns."""
    rows, turns = [], itertools.cycle(itertools.product((2048, 4096, 8192, 16384), ENCODINGS))
    for number, (network, snr, kind) in enumerate(itertools.product(NETWORKS, (6, 9, 20, 60, 200), TEMPLATES)):
        rate, encoding = next(turns)
        # The measured SNR must be inside the network's domain for every method to answer.
        draws = (inject([seed, number, k], 0.98 * snr, network, TEMPLATES[kind], sample_rate=rate) for k in range(99))
        event = with_psd_step(next(draw.event for draw in draws if 6.1 < Observation.of(draw.event).network_snr < 199))
        body = ENCODINGS[encoding](event)
        for method in METHODS:
            http = median(post(service, body, method=method) for _ in range(3))
            python = median(timed(skylocator.localize, event, method=method) for _ in range(3))
            rows.append(((method, network, f"SNR {snr}", kind, f"{rate} Hz", encoding), http, python))
    heading(
        "The grid", "Method", "HTTP median (ms)", "Python median", "Slowest (ms)", "Times BAYESTAR", "The slowest case"
    )
    for method in METHODS:
        labels, http, python = zip(*(entry for entry in rows if entry[0][0] == method), strict=True)
        slowest = int(np.argmax(np.maximum(http, python)))
        worst = max(http[slowest], python[slowest])
        row(
            method, ms(median(http)), ms(median(python)), ms(worst), round(wall / worst), ", ".join(labels[slowest][1:])
        )


def scaling(service, seed):
    heading("Ten times the input, through HTTP", "Input", *(f"{method} (ms)" for method in METHODS), "Worker peak (MB)")
    cases = {
        "usual": (0.1, 0.25, 5000),
        "series": (1, 0.25, 5000),
        "PSD": (0.1, 0.025, 5000),
        "samples": (0.1, 0.25, 50_000),
    }
    for name, (half_length, step, samples) in cases.items():
        body = to_json(with_psd_step(inject(seed, template=BNS, half_length=half_length).event, step))
        seconds = [median(post(service, body, method=method, samples=samples) for _ in range(15)) for method in METHODS]
        statuses = (Path(f"/proc/{worker.pid}/status").read_text() for worker in service.workers())
        row(name, *map(ms, seconds), max(int(status.split("VmHWM:")[1].split()[0]) // 1024 for status in statuses))


def processes(wall):
    heading("Whole processes, with a warm cache", "Command", "Seconds", "Comparison")
    with tempfile.TemporaryDirectory() as directory:

        def run(name, *arguments):
            return timed(subprocess.run, [command(name), *map(str, arguments)], check=True, capture_output=True)

        drop_in = EXAMPLE, EXAMPLE, "--waveform", "IMRPhenomD", "--f-low", 20, "-o", directory
        theirs = min(run("bayestar-localize-coincs", *drop_in) for _ in range(2))
        row("`bayestar-localize-coincs`", f"{theirs:.2f}", "")
        commands = {f"skylocator localize --method {m}": (EXAMPLE, "-o", f"{directory}/map.fits") for m in METHODS}
        for name, arguments in (commands | {"skylocator-localize-coincs": drop_in}).items():
            seconds = median(run(*name.split(), *arguments) for _ in range(5))
            row(f"`{name}`", f"{seconds:.2f}", f"{theirs / seconds:.1f} times sooner")
    starts = []
    for _ in range(3):
        started = time.perf_counter()
        with serve():
            starts.append(time.perf_counter() - started)
    row("`skylocator serve`, to `/readyz`", f"{median(starts):.2f}", f"{median(starts) / wall:.2f} of one BAYESTAR map")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*", help="gzipped coinc.xml files to time besides the example")
    parser.add_argument("--seed", type=int, default=int(time.time()), help="by default, new events on every run")
    parser.add_argument("--events", type=int, default=300)
    parser.add_argument("--race", type=int, default=9, help="events to time BAYESTAR on")
    args = parser.parse_args()
    events = fresh_events(args.events, args.seed)
    print(f"Seed {args.seed}.")
    skylocator.warm_up()
    with serve() as service:
        wall = typical(service, events, args.race)
        scaling(service, args.seed)
        real_files(service, [EXAMPLE, *args.files])
        grid(service, wall, args.seed)
    processes(wall)


if __name__ == "__main__":
    main()
