"""What the commands share: flags made from a pydantic model, so that each option is described once, and failures."""

import argparse
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError

from skylocator.errors import InputError, ModelError
from skylocator.io.files import STANDARD_STREAM
from skylocator.options import describe


def add_flags(
    parser: argparse.ArgumentParser,
    model: type[BaseModel],
    skip: Collection[str] = (),
    shown_defaults: Mapping[str, Any] = {},
) -> None:
    """Add a flag for each field. Values stay text, and None when absent, for the model to validate."""
    for name, field in model.model_fields.items():
        if name in skip:
            continue
        usual = shown_defaults.get(name, field.default)
        default = "" if usual in (None, []) else f" (default: {usual})"
        settings: dict[str, Any] = {"help": f"{field.description}{default}".replace("%", "%%"), "default": None}
        if field.annotation is bool:
            settings["action"] = argparse.BooleanOptionalAction
        elif get_origin(field.annotation) is list:
            settings["action"] = "append"
        elif get_origin(field.annotation) is Literal:
            settings["choices"] = get_args(field.annotation)
        parser.add_argument(f"--{name.replace('_', '-')}", **settings)


def given_flags(args: argparse.Namespace, model: type[BaseModel]) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name in model.model_fields and value is not None}


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    written = [path.resolve() for path in outputs]
    if len(set(written)) < len(written) or set(written) & {
        path.resolve() for path in inputs if path != STANDARD_STREAM
    }:
        raise InputError("the outputs each need a file of their own, apart from the inputs")


@contextmanager
def explaining_failures(program: str) -> Iterator[None]:
    """End a command with one line in place of a traceback, where the cause is the user's to mend or is Ctrl-C."""
    try:
        yield
    except ValidationError as error:
        sys.exit(f"{program}: {describe(error)}")
    except (InputError, ModelError, OSError) as error:
        sys.exit(f"{program}: {error}")
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        sys.exit(130)
