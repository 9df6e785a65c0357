"""The `skylocator-train` command. Each subcommand imports what it needs: `validate` runs without TensorFlow."""

import argparse
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from pydantic import ValidationError

from skylocator.cli.arguments import explaining_failures
from skylocator.errors import InputError
from skylocator.options import METHODS, describe
from skylocator.resources import PERCIVAL, SHIPPED_MODEL
from skylocator_training.config import Config, Effect


def main(arguments: Sequence[str] | None = None) -> None:
    args = _parser().parse_args(arguments)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with explaining_failures("skylocator-train"):
        try:
            args.run(args)
        except ModuleNotFoundError as error:
            if error.name not in ("keras", "tensorflow", "tf2onnx", "onnx"):
                raise
            raise InputError(f"this needs {error.name}: pip install 'skylocator[train]'") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="skylocator-train", description="Train, export and validate a model.")
    commands = parser.add_subparsers(required=True)

    fit = commands.add_parser("fit", help="train a model, or resume the run in the output directory")
    fit.add_argument("config", type=Path, nargs="?", help="a TOML file; without one, every setting has its default")
    fit.add_argument("-o", "--output", type=Path, required=True, help="the run's directory")
    fit.add_argument("--seed", type=int, help="replaces the config's seed")
    fit.add_argument("--init", metavar="MODEL", help="start from an exported model's weights, or from 'shipped'")
    fit.set_defaults(run=_fit)

    export = commands.add_parser("export", help="write a run's checkpoint as ONNX, and check it against TensorFlow")
    export.add_argument("directory", type=Path, help="the run's directory")
    export.add_argument("-o", "--output", type=Path, required=True, help="the model file")
    export.add_argument("--temperature", type=float, default=1.0, help="widens flow's maps, to allow for real noise")
    export.set_defaults(run=_export)

    validate = commands.add_parser("validate", help="write a report of calibration and areas")
    validate.add_argument("-o", "--output", type=Path, required=True, help="the report's directory")
    validate.add_argument("--model", type=Path, help="by default, the shipped one")
    validate.add_argument("--compare", type=Path, metavar="MODEL", help="score a second model on the same events")
    validate.add_argument("--method", nargs="+", choices=METHODS, help="by default, all but joint")
    validate.add_argument("--config", type=Path, help="a TOML file whose [population] is simulated")
    validate.add_argument("--events", type=int, default=200, help="simulated events of each source class")
    validate.add_argument("--seed", type=int, default=1)
    validate.add_argument("--bare", action="store_true", help="leave the sensitivities out")
    validate.add_argument(
        "--injections", type=Path, nargs="+", metavar="XML",
        help="your own coinc.xml with a sim_inspiral table, then any PSD files; recommends rescale_loglikelihood",
    )  # fmt: skip
    validate.add_argument("--bayestar", type=int, default=0, metavar="N", help="also run BAYESTAR on N events")
    validate.add_argument("--clustered", type=int, default=0, metavar="N", help="also ligo.skymap's KDE on N events")
    validate.add_argument(
        "--effects",
        nargs="+",
        default=[],
        choices=get_args(Effect),
        help="what to put in the signals that the model lacks",
    )
    validate.add_argument(
        "--rescale-loglikelihood", type=float, metavar="FACTOR", help="in place of each event's default"
    )
    validate.set_defaults(run=_validate)

    masses = commands.add_parser("percival", help="report on PERCIVAL's masses, beside joint's")
    masses.add_argument("--model", type=Path, default=PERCIVAL, help="by default, the shipped one")
    masses.set_defaults(run=_report_on_masses)
    ringdown = commands.add_parser("ringdown", help="report on a run of training/configs/ringdown.toml")
    ringdown.add_argument("directory", type=Path, help="the run's directory")
    ringdown.add_argument(
        "--exact", type=int, default=10, metavar="N", help="compare N events with the exact posterior"
    )
    ringdown.set_defaults(run=_report_on_ringdowns)
    for study in (masses, ringdown):
        study.add_argument("-o", "--output", type=Path, required=True, help="the report's directory")
        study.add_argument("--events", type=int, default=1000)
        study.add_argument("--seed", type=int, default=1)
    return parser


def _read_config(path: Path | None, seed: int | None = None) -> Config:
    try:
        config = Config.read(path) if path else Config()
        return config if seed is None else Config.model_validate(config.model_dump() | {"seed": seed})
    except ValidationError as error:
        raise InputError(f"{path or 'config'}: {describe(error)}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML: {error}") from None


def _fit(args: argparse.Namespace) -> None:
    config = _read_config(args.config, args.seed)
    from skylocator_training.checkpoint import Checkpoint
    from skylocator_training.fit import fit

    start = Checkpoint.from_model(SHIPPED_MODEL if args.init == "shipped" else Path(args.init)) if args.init else None
    progress = fit(config, args.output, start).progress
    print(
        f"{progress.events} events in {progress.cpu_seconds / 60:.1f} CPU-minutes; loss {progress.validation_loss:.4f}"
    )


def _export(args: argparse.Namespace) -> None:
    from skylocator_training.checkpoint import Checkpoint
    from skylocator_training.export import export

    difference = export(Checkpoint.read(args.directory), args.output, args.temperature)
    print(f"wrote {args.output}; ONNX Runtime and TensorFlow differ by {difference:.1e}")


def _validate(args: argparse.Namespace) -> None:
    from skylocator_training.validation.run import Request, validate

    population = _read_config(args.config).population if args.config else None
    request = Request(
        args.model,
        args.method,
        population,
        args.events,
        args.seed,
        args.bare,
        args.injections,
        args.bayestar,
        args.clustered,
        args.effects,
        args.rescale_loglikelihood,
        args.compare,
    )
    print(validate(request, args.output))


def _report_on_masses(args: argparse.Namespace) -> None:
    _check_counts(args.events, args.seed)
    from skylocator.network.model import load_model
    from skylocator_training.validation.masses import report_on_masses

    if (model := load_model(args.model)).manifest.features != "masses":
        raise InputError(f"{args.model} was not trained with the architecture percival")
    print(report_on_masses(model, args.events, args.seed, args.output))


def _report_on_ringdowns(args: argparse.Namespace) -> None:
    _check_counts(args.events, args.seed)
    from skylocator_training.checkpoint import Checkpoint
    from skylocator_training.ringdown.report import report_on_ringdowns

    exact = min(args.exact, args.events)
    print(report_on_ringdowns(Checkpoint.read(args.directory), args.events, exact, args.seed, args.output))


def _check_counts(events: int, seed: int) -> None:
    if events < 10 or seed < 0:
        raise InputError("--events must be at least 10, and --seed cannot be negative")
