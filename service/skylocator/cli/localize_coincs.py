"""The `skylocator-localize-coincs` command, which stands in for `bayestar-localize-coincs`."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from skylocator.cli.arguments import add_flags, check_outputs, explaining_failures, given_flags
from skylocator.numerics.cores import usable_cores
from skylocator.options import BAYESTAR_DEFAULTS, Options
from skylocator.version import __version__

_REFUSED = {
    "--mcmc": "skylocator integrates by quadrature",
    "--chain-dump": "skylocator has no chain to dump",
    "--condor-submit": "use --scheduler with a Dask cluster, such as dask-jobqueue's HTCondorCluster",
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(arguments)
    if args.refused:
        parser.error(f"{args.refused} does not apply: {_REFUSED[args.refused]}")
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("skylocator").setLevel(args.loglevel)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Leaving by an exception shuts the worker processes down, and writes the table of the maps made so far.
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with explaining_failures(parser.prog):
            options = Options.parse({"waveform": BAYESTAR_DEFAULTS["waveform"]} | given_flags(args, Options))
            check_outputs([args.table] if args.table else [], args.input)
            from skylocator.cli.batch import run_batch

            failures = run_batch(args, options)
    finally:
        signal.signal(signal.SIGTERM, usual)
    if failures:
        sys.exit(f"{parser.prog}: {failures} of the events could not be localized")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="skylocator-localize-coincs", description="Write ID.fits for each event in a search pipeline's output."
    )
    add = parser.add_argument
    add("input", type=Path, nargs="+", help="coinc.xml or SQLite, then any PSD files; or a PyCBC search's HDF5 files")
    add("-o", "--output", type=Path, default=Path(), help="the output directory")
    add("--table", type=Path, metavar="FILE", help="also write a row of figures for each map; .csv, or else tabs")
    add("--coinc-event-id", type=int, nargs="*", action="extend", help="only these events")
    add("--pycbc-sample", default="foreground", help="the HDF5 group of events")
    add("-d", "--disable-detector", nargs="+", action="extend", metavar="X1", help="detectors to leave out")
    add("-k", "--keep-going", action="store_true", help="carry on past an event that cannot be localized")
    add("--resume", action="store_true", help="skip events whose map is there, and was made with the same options")
    add("-j", "--jobs", type=int, default=usable_cores(), help="the most processes to use (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="compute on this Dask scheduler's workers")
    add("--model", type=Path, help="an exported model, in place of the shipped one")
    add("--disable-snr-series", dest="enable_snr_series", action="store_false", default=None, help="use peak values")
    add("-l", "--loglevel", type=_log_level, default="INFO", help="above INFO, progress is not shown")
    add("--version", action="version", version=f"skylocator {__version__}")
    add_flags(parser, Options, skip=["disable_detector", "event_id"], shown_defaults=BAYESTAR_DEFAULTS)
    for flag in _REFUSED:
        add(flag, dest="refused", action="store_const", const=flag, help=argparse.SUPPRESS)
    return parser


def _log_level(text: str) -> int:
    return logging.getLevelNamesMapping().get(text.upper()) or (0 if text.upper() == "NOTSET" else int(text))
