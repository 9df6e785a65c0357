"""Small matrices on one thread.

NumPy and SciPy each bring a BLAS whose threads spin after every call, which makes a map three times slower. One thread
also sums in one order, so that every interface gives the same bits.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

# The limit is the whole process's. It is set by the first thread to come and lifted by the last to go.
_inside: set[int] = set()
_limit = ExitStack()
_lock = threading.Lock()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    with _lock:
        if not _inside:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _inside.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _inside.discard(threading.get_ident())
            if not _inside:
                _limit.close()
