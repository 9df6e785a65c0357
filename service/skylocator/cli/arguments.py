"""Command-line flags made from a pydantic model, so that each option is described once."""

import argparse
from collections.abc import Collection, Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel


def add_flags(
    parser: argparse.ArgumentParser,
    model: type[BaseModel],
    skip: Collection[str] = (),
    defaults: Mapping[str, Any] = {},
) -> None:
    """Add a flag for each field. Values stay text, and None when absent, for the model to validate."""
    for name, field in model.model_fields.items():
        if name in skip:
            continue
        usual = defaults.get(name, field.default)
        default = "" if usual in (None, []) else f" (default: {usual})"
        settings: dict[str, Any] = {
            "help": f"{field.description}{default}".replace("%", "%%"),
            "default": defaults.get(name),
        }
        if field.annotation is bool:
            settings["action"] = argparse.BooleanOptionalAction
        elif get_origin(field.annotation) is list:
            settings["action"] = "append"
        elif get_origin(field.annotation) is Literal:
            settings["choices"] = get_args(field.annotation)
        parser.add_argument(f"--{name.replace('_', '-')}", **settings)


def given_flags(args: argparse.Namespace, model: type[BaseModel]) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name in model.model_fields and value is not None}
