"""The decorators that compile this package's loops."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import numba

from skylocator.numerics.kernel_cache import ForgivingCache

Function = TypeVar("Function", bound=Callable[..., object])

# Reordering sums is allowed. Assuming that values are finite is not: infinities carry meaning here.
_OPTIONS = {"fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy", "nogil": True}


@cache
def _source_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    kernels = b"".join(text for text in sources if __name__.encode() in text)
    return hashlib.sha256(kernels).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the machine code on disk where a directory is writable."""
    # numba notices a change only in a kernel's own file, though it inlines others. Its cache goes by this name.
    function.__qualname__ += f"_{_source_digest()}"
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        dispatcher._cache = ForgivingCache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call, and that allocates nothing, into its callers.

    It counts no references to arrays, so it may return one only to another function like itself.
    """
    return cast(Function, numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function))


def subroutine(function: Function) -> Function:
    """Compile such a function once, where it is too large to copy into each caller."""
    return cast(Function, numba.njit(_nrt=False, **_OPTIONS)(function))
