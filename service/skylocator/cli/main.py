"""The `skylocator` command. Each subcommand imports only what it needs, since imports take longer than a map."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from skylocator.api.settings import Settings
from skylocator.cli.arguments import add_flags, given_flags
from skylocator.errors import InputError, ModelError
from skylocator.io.files import write_atomically
from skylocator.io.schemas import Query
from skylocator.options import describe
from skylocator.version import __version__


def main(arguments: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(arguments)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        args.run(args)
    except ValidationError as error:
        sys.exit(f"skylocator: {describe(error)}")
    except (InputError, ModelError, OSError) as error:
        sys.exit(f"skylocator: {error}")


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
    localize.add_argument("trigger", type=Path, help="JSON or coinc.xml, plain or gzipped")
    localize.add_argument("--psd", type=Path, action="append", default=[], help="a psd.xml; may repeat")
    localize.add_argument("-o", "--output", type=Path, required=True, help="the map to write")
    localize.add_argument("--plot", type=Path, help="a PNG picture to write as well")
    add_flags(localize, Settings, skip=Settings.model_fields.keys() - {"model", "provider"})
    add_flags(localize, Query)
    localize.set_defaults(run=_localize)

    warm_up = commands.add_parser("warm-up", help="compile and cache the kernels, so that later starts are quick")
    warm_up.set_defaults(run=_warm_up)
    return parser


def _serve(args: argparse.Namespace) -> None:
    from skylocator.api.server import serve

    serve(Settings(**given_flags(args, Settings)))


def _warm_up(args: argparse.Namespace) -> None:
    from skylocator.network.model import load_model
    from skylocator.warm_up import warm_up

    warm_up(load_model(provider="cpu"))


def _localize(args: argparse.Namespace) -> None:
    query, settings = Query.parse(given_flags(args, Query)), Settings(**given_flags(args, Settings))
    paths = [path.resolve() for path in (args.trigger, *args.psd, args.plot, args.output) if path]
    if any(paths.count(path.resolve()) > 1 for path in (args.plot, args.output) if path):
        raise InputError("the output and the plot each need a file of their own, apart from the inputs")
    trigger, psds = args.trigger.read_bytes(), [path.read_bytes() for path in args.psd]

    from skylocator.io.products.formats import render
    from skylocator.io.products.summary import describe_map
    from skylocator.io.triggers.reading import read_event
    from skylocator.network.model import load_model
    from skylocator.pipeline import make_sky_map

    event = read_event(trigger, psds, query.coinc_event_id)
    sky_map = make_sky_map(event, query, load_model(settings.model, settings.provider))
    write_atomically(args.output, render(sky_map, query.format))
    if args.plot:
        write_atomically(args.plot, render(sky_map, "png"))
    print(describe_map(sky_map))
