"""The `skylocator-localize-coincs` command, which stands in for `bayestar-localize-coincs`."""

import argparse
import logging
import multiprocessing
import os
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from skylocator.cli.arguments import add_flags, given_flags
from skylocator.errors import InputError, ModelError
from skylocator.io.files import write_atomically
from skylocator.numerics.cores import usable_cores
from skylocator.options import BAYESTAR_DEFAULTS, Options
from skylocator.version import __version__

if TYPE_CHECKING:
    from skylocator.data.event import Event
    from skylocator.io.triggers.catalogue import Catalogue

_log = logging.getLogger("skylocator")
_REFUSED = {
    "--mcmc": "skylocator integrates by quadrature",
    "--chain-dump": "skylocator has no chain to dump",
    "--condor-submit": "use --scheduler with a Dask cluster, such as dask-jobqueue's HTCondorCluster",
}
# A process takes about as long to start as this many maps.
_EVENTS_PER_PROCESS = 100


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(arguments)
    if args.refused:
        parser.error(f"{args.refused} does not apply: {_REFUSED[args.refused]}")
    logging.basicConfig(format="%(levelname)s %(message)s")
    _log.setLevel(args.loglevel)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        failures = _run(args)
    except (InputError, ModelError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
    if failures:
        sys.exit(f"{parser.prog}: {failures} of the events could not be localized")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="skylocator-localize-coincs", description="Write ID.fits for each event in a search pipeline's output."
    )
    add = parser.add_argument
    add("input", type=Path, nargs="+", help="coinc.xml or SQLite, then any PSD files; or a PyCBC search's HDF5 files")
    add("-o", "--output", type=Path, default=Path(), help="the output directory")
    add("--coinc-event-id", type=int, nargs="*", action="extend", help="only these events")
    add("--pycbc-sample", default="foreground", help="the HDF5 group of events")
    add("-d", "--disable-detector", nargs="+", action="extend", metavar="X1", help="detectors to leave out")
    add("-k", "--keep-going", action="store_true", help="carry on past an event that cannot be localized")
    add("--resume", action="store_true", help="skip events whose file is already there")
    add("-j", "--jobs", type=int, default=usable_cores(), help="the most processes to use (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="compute on this Dask scheduler's workers")
    add("--model", type=Path, help="an exported model, in place of the shipped one")
    add("--disable-snr-series", dest="enable_snr_series", action="store_false", default=None, help="use peak values")
    add("-l", "--loglevel", type=_log_level, default="INFO", help="above INFO, progress is not shown")
    add("--version", action="version", version=f"skylocator {__version__}")
    add_flags(parser, Options, skip=["disable_detector"], defaults=BAYESTAR_DEFAULTS)
    for flag in _REFUSED:
        add(flag, dest="refused", action="store_const", const=flag, help=argparse.SUPPRESS)
    return parser


def _log_level(text: str) -> int:
    return logging.getLevelNamesMapping().get(text.upper()) or (0 if text.upper() == "NOTSET" else int(text))


def _run(args: argparse.Namespace) -> int:
    """Write the maps, and return the number of events that failed."""
    options = Options.parse(given_flags(args, Options))

    from tqdm import tqdm

    from skylocator.io.triggers.catalogue import open_catalogue

    catalogue = open_catalogue(args.input, args.pycbc_sample)
    ids = list(dict.fromkeys(args.coinc_event_id or catalogue.ids))
    if unknown := set(ids) - set(catalogue.ids):
        raise InputError(f"coinc_event_id {min(unknown)} is not in {args.input[0]}")
    args.output.mkdir(parents=True, exist_ok=True)
    ids = [key for key in ids if not (args.resume and (args.output / f"{key}.fits").exists())]
    failures, model = 0, args.model and args.model.resolve()
    with _executor(args, len(ids)) as (executor, width):
        results = _submit(executor, 4 * width, catalogue, ids, options, model)
        for key, future in tqdm(results, total=len(ids), unit="map", disable=args.loglevel > logging.INFO):
            try:
                content, cautions = future.result()
            except InputError as error:
                if not args.keep_going:
                    raise InputError(f"event {key}: {error}") from None
                _log.error("event %d: %s", key, error)
                failures += 1
                continue
            write_atomically(args.output / f"{key}.fits", content)
            for caution in cautions:
                _log.warning("event %d: %s", key, caution)
    return failures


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
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context) if processes > 1 else ThreadPoolExecutor(1) as executor:
        yield executor, max(processes, 1)


def _submit(
    executor: Executor, ahead: int, catalogue: "Catalogue", ids: list[int], options: Options, model: Path | None
) -> Iterator[tuple[int, Future[tuple[bytes, list[str]]]]]:
    """Yield each event's future in order, with only `ahead` of them in memory."""
    pending: deque[tuple[int, Future[tuple[bytes, list[str]]]]] = deque()
    for key in ids:
        try:
            future = executor.submit(localize_to_fits, catalogue.read(key), options, model)
        except InputError as error:
            future = Future()
            future.set_exception(error)
        pending.append((key, future))
        if len(pending) > ahead:
            yield pending.popleft()
    yield from pending


def localize_to_fits(event: "Event", options: Options, model: Path | None) -> tuple[bytes, list[str]]:
    """Return an event's file, and what a user of BAYESTAR would not expect of it."""
    from skylocator.io.products.fits import to_fits
    from skylocator.network.model import load_model
    from skylocator.pipeline import make_sky_map, without_joint

    sky_map = make_sky_map(event, without_joint(options, event), load_model(model))
    cautions = {
        "no single source fits its detectors": "inconsistent" in sky_map.flags,
        "no masses were found to fit, so its map is the template's": "no_masses" in sky_map.flags,
        "a PSD is missing, so its map has no distance": options.method == "auto" and sky_map.distances is None,
        "the data rule out the range of its distance prior": "prior_excludes_source" in sky_map.flags,
    }
    return to_fits(sky_map), [text for text, applies in cautions.items() if applies]
