"""How many processes are worth starting."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """Return the cores that this process may run on, or fewer where a container's quota of CPU time is smaller."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """Yield the quota of this process's control group and of each above it, for both versions of them."""
    groups = ["/"]
    with suppress(OSError):
        groups += [line.split(":", 2)[2] for line in (root / "proc/self/cgroup").read_text().splitlines()]
    for group in {part for name in groups for part in (Path(name), *Path(name).parents)}:
        for mount, names in (("", ["cpu.max"]), ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])):
            directory = root / "sys/fs/cgroup" / mount / group.relative_to("/")
            # Without a limit, the quota is "max" or -1.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((directory / name).read_text() for name in names).split())
                if quota > 0:
                    yield quota / period
