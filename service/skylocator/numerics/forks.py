"""Making a fork wait for other threads' maps.

A child inherits every lock that another thread held, and would wait for it for ever. numba, the import system and
`cached_property` all take locks while a map is made.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

_inside: Counter[int] = Counter()
_changed = threading.Condition()
# A waiting fork holds this, so that no new call starts before it.
_entrance = threading.RLock()


@contextmanager
def holding_forks_back() -> Iterator[None]:
    thread = threading.get_ident()
    with _changed if _inside[thread] else _entrance, _changed:
        _inside[thread] += 1
    try:
        yield
    finally:
        with _changed:
            _inside[thread] -= 1
            if not _inside[thread]:
                del _inside[thread]
            _changed.notify_all()


def _wait_for_others() -> None:
    if threading.get_ident() not in _inside:
        _entrance.acquire()
        _changed.acquire()
        _changed.wait_for(lambda: not _inside)


def _go_on() -> None:
    if threading.get_ident() not in _inside:
        _changed.release()
        _entrance.release()


os.register_at_fork(before=_wait_for_others, after_in_parent=_go_on, after_in_child=_go_on)
