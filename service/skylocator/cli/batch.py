"""A catalogue's maps, made on as many processes as pay."""

import argparse
import hashlib
import logging
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from astropy.io.fits import getheader
from tqdm import tqdm

from skylocator.cautions import Caution
from skylocator.data.event import Event
from skylocator.errors import InputError, ModelError
from skylocator.io.files import write_atomically
from skylocator.io.products import fits, statistics
from skylocator.io.triggers.catalogue import open_catalogue
from skylocator.io.triggers.injections import Truth
from skylocator.network.model import load_model
from skylocator.options import Options
from skylocator.pipeline import as_for_bayestar, make_sky_map

_log = logging.getLogger("skylocator")
# A process takes about as long to start as this many maps.
_EVENTS_PER_PROCESS = 100


class Result(NamedTuple):
    content: bytes
    cautions: Sequence[Caution]
    row: statistics.Row


@dataclass(frozen=True)
class Recipe:
    """How each event is localized. It travels to the processes that compute."""

    options: Options
    model: Path | None
    wants_row: bool

    @property
    def stamp(self) -> str:
        """The line of a map's history by which `--resume` knows it."""
        model = self.model and load_model(self.model).sha256
        settings = f"{self.options.model_dump_json(exclude_defaults=True)} {model}"
        return f"batch={hashlib.sha256(settings.encode()).hexdigest()[:16]}"

    def __call__(self, event: Event, truth: Truth | None) -> Result:
        sky_map = make_sky_map(as_for_bayestar(event), self.options, load_model(self.model))
        sky_map, row = replace(sky_map, history=(self.stamp, *sky_map.history)), {}
        if self.wants_row:
            row = statistics.measure(sky_map.pixels, sky_map.distances, fits.metadata(sky_map), truth)
        return Result(fits.to_fits(sky_map), sky_map.cautions, row)


def run_batch(args: argparse.Namespace, options: Options) -> int:
    """Write the maps and the table, and return the number of events that failed."""
    catalogue = open_catalogue(args.input, args.pycbc_sample)
    ids = list(dict.fromkeys(args.coinc_event_id or catalogue.ids))
    if unknown := set(ids) - set(catalogue.ids):
        raise InputError(f"coinc_event_id {min(unknown)} is not in {args.input[0]}")
    args.output.mkdir(parents=True, exist_ok=True)
    recipe = Recipe(options, args.model and args.model.resolve(), bool(args.table))
    paths, truths = {key: args.output / f"{key}.fits" for key in ids}, catalogue.truths() if args.table else {}
    kept = {key for key in ids if args.resume and _is_current(paths[key], recipe)}
    rows = {key: _row_of_file(paths[key], truths.get(key)) for key in kept if args.table}
    waiting = [key for key in ids if key not in kept]

    def write_table() -> None:
        ordered = [{"coinc_event_id": key} | rows[key] for key in ids if key in rows]
        write_atomically(
            args.table, statistics.to_text(ordered, bool(truths), "," if args.table.suffix == ".csv" else "\t")
        )

    if args.table and not args.table.parent.is_dir():
        raise InputError(f"--table: {args.table.parent} is not a directory")
    try:
        with _executor(args, len(waiting)) as (executor, width):
            futures = _submit(
                lambda key: executor.submit(recipe, catalogue.read(key), truths.get(key)), waiting, 4 * width
            )
            for key, future in tqdm(futures, total=len(waiting), unit="map", disable=args.loglevel > logging.INFO):
                if result := _result_of(key, future, args.keep_going):
                    write_atomically(paths[key], result.content)
                    rows[key] = result.row
    finally:
        if args.table:
            write_table()
    return sum(key not in rows for key in waiting)


def _result_of(key: int, future: Future[Result], keep_going: bool) -> Result | None:
    try:
        result = future.result()
    except ModelError:
        raise
    except BrokenExecutor:
        raise InputError(f"a worker process died near event {key}; carry on with --resume") from None
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"skylocator failed: {error!r}"
        if not keep_going:
            raise InputError(f"event {key}: {cause}") from None
        _log.error("event %d: %s", key, cause)
        return None
    for caution in result.cautions:
        # Whole catalogues come without series, and BAYESTAR says nothing of it.
        _log.log(logging.DEBUG if caution.flag == "no_series" else logging.WARNING, "event %d: %s", key, caution)
    return result


def _is_current(path: Path, recipe: Recipe) -> bool:
    if not path.exists():
        return False
    with suppress(OSError, IndexError):
        if recipe.stamp in getheader(path, 1).get("HISTORY", []):
            return True
    _log.warning("%s was not made with these options, and is made again", path)
    return False


def _row_of_file(path: Path, truth: Truth | None) -> statistics.Row:
    from skylocator.io.stored_map import read_map  # astropy's tables take as long to import as fifty maps

    return statistics.measure(*read_map(path), truth)


@contextmanager
def _executor(args: argparse.Namespace, events: int) -> Iterator[tuple[Executor, int]]:
    """Give somewhere to compute, and how many events it works on at once."""
    if args.scheduler:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask: install skylocator's dask extra") from None
        with Client(args.scheduler) as client:
            yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 16)
        return
    processes = min(args.jobs, -(-events // _EVENTS_PER_PROCESS))
    executor = _processes(processes) if processes > 1 else ThreadPoolExecutor(1)
    try:
        yield executor, max(processes, 1)
    finally:
        executor.shutdown(cancel_futures=True)


def _processes(count: int) -> Executor:
    """Start processes that leave Ctrl-C to this one. They inherit the ignored signal, so even their start is safe."""
    executor = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    for _ in range(count):
        executor.submit(int)
    signal.signal(signal.SIGINT, usual)
    return executor


def _follow_parent() -> None:
    """End this process when its parent ends, even by SIGKILL."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def _submit(start: Callable[[int], Future[Result]], ids: list[int], ahead: int) -> Iterator[tuple[int, Future[Result]]]:
    """Yield each event's future in order, with only `ahead` of them in memory."""
    pending: deque[tuple[int, Future[Result]]] = deque()
    for key in ids:
        try:
            future = start(key)
        except Exception as error:
            future = Future()
            future.set_exception(error)
        pending.append((key, future))
        if len(pending) > ahead:
            yield pending.popleft()
    yield from pending
