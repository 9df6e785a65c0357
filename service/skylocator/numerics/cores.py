"""A second thread for one map, used while the machine has a core to spare."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

Result = TypeVar("Result")

# Set to False where other maps are keeping the other cores busy.
spare_core: ContextVar[bool] = ContextVar("spare_core", default=True)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Helper:
    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(1, "skylocator")
        self._thread = self.executor.submit(threading.get_native_id).result()
        self._libc = ctypes.PyDLL(None)

    def step_aside(self) -> None:
        """Keep off the caller's core. Linux wakes a thread there when it expects it to run only briefly."""
        if sys.platform == "linux" and (others := os.sched_getaffinity(0) - {self._libc.sched_getcpu()}):
            os.sched_setaffinity(self._thread, others)


@cache
def _helper(process_id: int) -> _Helper:
    """Threads do not survive a fork, so each process has its own."""
    return _Helper()


def alongside(task: Callable[[], Result]) -> Callable[[], Result]:
    """Offer a task to the helper thread, and return a function that gives its result.

    If the helper has not started on it by then, that function runs the task itself.
    """
    if not spare_core.get() or usable_cores() < 2:
        return task
    helper = _helper(os.getpid())
    helper.step_aside()
    future = helper.executor.submit(task)
    return lambda: task() if future.cancel() else future.result()
