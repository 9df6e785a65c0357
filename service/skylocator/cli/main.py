"""The `skylocator` command. Each subcommand imports only what it needs, since imports take longer than a map."""

import argparse
import os
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from skylocator.api.settings import Settings
from skylocator.cli import follow_up
from skylocator.cli.arguments import add_flags, check_outputs, explaining_failures, given_flags
from skylocator.io.files import STANDARD_STREAM, write_atomically
from skylocator.io.schemas import Format, Query
from skylocator.version import __version__

_SUFFIXES: dict[str, Format] = {".json": "json", ".png": "png", ".hdf5": "samples", ".h5": "samples", ".zip": "zip"}


def main(arguments: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(arguments)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with explaining_failures("skylocator"):
        args.run(args)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="skylocator", description="Sky maps of gravitational-wave mergers.")
    parser.add_argument("--version", action="version", version=f"skylocator {__version__}")
    commands = parser.add_subparsers(required=True)

    serve = commands.add_parser(
        "serve", help="run the HTTP service",
        epilog="Each flag is also a SKYLOCATOR_ variable. SKYLOCATOR_TOKEN turns on the bearer token.",
    )  # fmt: skip
    # A token given as a flag would show in the process list.
    add_flags(serve, Settings, skip=["token"])
    serve.set_defaults(run=_serve)

    localize = commands.add_parser("localize", help="localize one trigger, without a server")
    add = localize.add_argument
    add("trigger", type=Path, help="JSON or coinc.xml, plain or gzipped; - is standard input")
    add("--psd", type=Path, action="append", default=[], help="a psd.xml; may repeat")
    add("-o", "--output", type=Path, required=True, help=".fits, .json, .png, .hdf5 or .zip; - is standard output")
    add("--plot", type=Path, help="a PNG picture of the map to write as well")
    add("--plot-source", type=Path, help="a PNG picture of the masses, distance and viewing angle to write as well")
    add_flags(localize, Settings, skip=Settings.model_fields.keys() - {"model", "provider"})
    add_flags(localize, Query)
    localize.set_defaults(run=_localize)

    follow_up.add_rank(commands.add_parser("rank", help="rank a table of galaxies or fields by a map"))
    follow_up.add_region(commands.add_parser("region", help="write a map's credible region as a MOC"))

    warm_up = commands.add_parser("warm-up", help="compile and cache the kernels, so that later starts are quick")
    warm_up.set_defaults(run=_warm_up)
    return parser


def _serve(args: argparse.Namespace) -> None:
    from skylocator.api.server import serve

    serve(Settings(**given_flags(args, Settings)))


def _warm_up(args: argparse.Namespace) -> None:
    from skylocator.network.model import load_model
    from skylocator.rehearsal import warm_up

    warm_up(load_model(provider="cpu"))


def _localize(args: argparse.Namespace) -> None:
    by_suffix = _SUFFIXES.get(Path(args.output.name.lower().removesuffix(".gz")).suffix)
    query = Query.parse({"format": by_suffix} | given_flags(args, Query))
    settings = Settings(**given_flags(args, Settings))
    wanted: list[tuple[Path, Format]] = [
        (args.output, query.format),
        (args.plot, "png"),
        (args.plot_source, "source_png"),
    ]
    wanted = [(path, kind) for path, kind in wanted if path]
    check_outputs([path for path, _ in wanted], [args.trigger, *args.psd])
    trigger = sys.stdin.buffer.read() if args.trigger == STANDARD_STREAM else args.trigger.read_bytes()
    psds = [path.read_bytes() for path in args.psd]

    from skylocator.io.products.formats import render
    from skylocator.io.products.summary import describe, summarize
    from skylocator.io.triggers.catalogue import named_psds, read_with_psds
    from skylocator.io.triggers.reading import read_event
    from skylocator.network.model import load_model
    from skylocator.pipeline import make_sky_map

    named = named_psds(args.trigger.parent)
    event = read_event(trigger, psds, query.coinc_event_id, partial(read_with_psds, named=named))
    sky_map = make_sky_map(event, query, load_model(settings.model, settings.provider))
    for path, kind in wanted:
        write_atomically(path, render(sky_map, query, kind))
    takes_stdout = any(path in (STANDARD_STREAM, Path("/dev/stdout")) for path, _ in wanted)
    print(describe(summarize(sky_map, query)), file=sys.stderr if takes_stdout else sys.stdout)
