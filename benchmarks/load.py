"""Put a local service through bursts, bad input, lost workers and idleness. Prints a table of docs/operations.md."""

import argparse
import gzip
import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import httpx
import numpy as np
import psutil

from common import bayestar_time, fresh_events, heading, ms, row, timed
from harness.coinc_writer import to_json, to_xml
from harness.events import read_fits
from harness.servers import serve, wait_for


def megabytes(service):
    return np.array(
        [process.memory_info().rss / 1e6 for process in (psutil.Process(service.process.pid), *service.workers())]
    )


def burst(service, bodies, wall):
    alone = [read_fits(service.post(body).content)[0] for body in bodies]
    with ThreadPoolExecutor(len(bodies)) as pool:
        started = time.perf_counter()
        pending = [pool.submit(service.post, body) for body in bodies]
        health = timed(service.client.get, "/healthz")
        responses = [future.result() for future in pending]
        seconds = time.perf_counter() - started
    equal = sum(
        np.array_equal(read_fits(r.content)[0].density, a.density) for r, a in zip(responses, alone, strict=True)
    )
    row(
        f"A burst of {len(bodies)}",
        f"{seconds:.2f} s, or {seconds / wall:.2f} of one BAYESTAR map; {equal} maps equal to the one made alone; "
        f"`/healthz` answered in {ms(health)} ms",
    )


def soak(service, events, count):
    encodings = itertools.cycle(
        [to_json, to_xml, lambda e: gzip.compress(to_xml(e, binary=True)), lambda e: to_json(e, psd=False)]
    )
    good = [encode(event) for encode, event in zip(encodings, events, strict=False)]
    bad = [b"", b"{}", good[0][:999], good[1][:9999], good[2][:999], good[0].replace(b'"mass1": ', b'"mass1": -')]

    def send(number):
        body = bad[number // 10 % len(bad)] if number % 10 == 9 else good[number * 7 % len(good)]
        return service.post(
            body, method=("auto", "kde", "flow")[number % 3], format=("fits", "json")[number % 7 == 0]
        ).status_code

    with ThreadPoolExecutor(4) as pool:
        statuses = Counter(pool.map(send, range(500)))
        before = megabytes(service)
        statuses += Counter(pool.map(send, range(500, count)))
    after = megabytes(service)
    row(f"{count} mixed requests, a tenth bad", ", ".join(f"{n} of status {s}" for s, n in sorted(statuses.items())))
    row(
        "Memory after the first 500",
        f"grew {max(after / before - 1):.1%} at most; {max(after[1:]):.0f} MB a worker, {after[0]:.0f} MB in front",
    )


def bombs(service):
    for worker in service.workers():
        worker.rlimit(psutil.RLIMIT_AS, (worker.memory_info().vms + 256 * 2**20,) * 2)
    for name, body in (
        ("A gzip bomb of 16 GiB", gzip.compress(bytes(2**26)) * 256),
        ("A body of 100 MiB", bytes(100 * 2**20)),
    ):
        started = time.perf_counter()
        status = service.post(body).status_code
        row(f"{name}, with workers capped at 256 MB more memory", f"{status} in {ms(time.perf_counter() - started)} ms")


def under_load(service, bodies, act):
    """Return the outcomes of 400 requests from 8 clients, with `act` called a quarter of the way through."""

    def send(number):
        if number == 100:
            act()
        try:
            return service.post(bodies[number % len(bodies)]).status_code
        except httpx.TransportError:
            return None

    with ThreadPoolExecutor(8) as pool:
        return Counter(pool.map(send, range(400)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--idle", type=float, default=300, help="seconds")
    args = parser.parse_args()
    events = fresh_events(200, seed=int(time.time()))
    bodies = [to_json(event) for event in events[:50]]
    wall = bayestar_time(events[:3])
    heading("Load and faults", "Trial", "Result")
    with serve() as service:
        first = timed(service.post, bodies[0])
        usual = median(timed(service.post, bodies[0]) for _ in range(50))
        time.sleep(args.idle)
        late = timed(service.post, bodies[0])
        row(
            "One trigger",
            f"{ms(first)} ms first after `/readyz`, {ms(late)} ms after {args.idle:g} s idle, {ms(usual)} ms median",
        )
        burst(service, bodies, wall)
        soak(service, events, args.requests)
        bombs(service)

        workers = len(service.workers())
        outcomes = under_load(service, bodies, service.workers()[0].kill)
        wait_for(lambda: service.metric("skylocator_workers_ready") == workers)
        row("A worker killed under load", f"{outcomes[200]} of 400 requests answered; the worker was replaced")

        logged = service.log.read_text().count('"message": "localize"')
        outcomes = under_load(service, bodies, service.process.terminate)
        status = service.process.wait()
        accepted = service.log.read_text().count('"message": "localize"') - logged
        row("SIGTERM under load", f"{outcomes[200]} of {accepted} accepted requests answered; exit status {status}")


if __name__ == "__main__":
    main()
