"""Low-latency sky maps of gravitational-wave mergers.

>>> import skylocator
>>> table = skylocator.localize(skylocator.read_event("examples/GW170814.xml.gz"))
"""

from importlib import import_module
from typing import TYPE_CHECKING

from skylocator.errors import InputError, ModelError
from skylocator.version import __version__

if TYPE_CHECKING:
    from skylocator.library import *  # noqa: F403

# ruff: noqa: F405
__all__ = [
    "Estimate", "Event", "InputError", "ModelError", "Psd", "SnrSeries", "Template", "Trigger", "__version__",
    "alert", "estimate", "localize", "look_up", "rank", "read_event", "region", "warm_up",
]  # fmt: skip


def __getattr__(name: str) -> object:
    """Import the numerical code on first use, so that the HTTP front end and `--help` never load it."""
    if name not in __all__:
        raise AttributeError(f"module 'skylocator' has no attribute {name!r}")
    return getattr(import_module("skylocator.library"), name)
