"""How many processor cores and how much memory this process may use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

CGROUP_ROOT, CGROUP_MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# The limit, the usage, and the key in memory.stat of reclaimable cache: cgroup v2, then v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def usable_cores() -> int:
    """ONNX Runtime's own count ignores `taskset`, batch schedulers and containers' quotas."""
    core_count = os.process_cpu_count() or 1
    return max(1, math.ceil(min(core_count, read_cpu_quota())))


@cache
def read_cpu_quota() -> float:
    """Return the lowest quota, in cores, of this process's cgroup and its ancestors."""
    quotas = [math.inf]
    for directory in _iter_cgroup_directories("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no limit is "max" in v2, and -1 in v1
                text = " ".join((directory / name).read_text() for name in names)
                quota, period = map(int, text.split())
                quotas += [quota / period] * (quota > 0)
    return min(quotas)


def get_available_memory() -> int:
    """Return the bytes that can be allocated without swapping or exceeding a cgroup's limit."""
    import psutil

    amounts = [psutil.virtual_memory().available]
    for directory in _iter_cgroup_directories("memory"):
        for limit_name, usage_name, cache_key in _MEMORY_FILES:
            with suppress(OSError, ValueError):
                limit, usage = (int((directory / n).read_text()) for n in (limit_name, usage_name))
                amounts.append(max(0, limit - usage + _read_memory_stat(directory, cache_key)))
    return min(amounts)


def _read_memory_stat(directory: Path, key: str) -> int:
    with suppress(OSError):
        lines = (directory / "memory.stat").read_text().splitlines()
        return int(dict(line.split() for line in lines).get(key, 0))
    return 0


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Some may not exist: a container can have its own cgroup mounted at the root."""
    with suppress(OSError):
        for line in CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
                relative_path = PurePosixPath(group.lstrip("/"))
                yield from (mount / path for path in (relative_path, *relative_path.parents))


def yield_to_other_threads() -> None:
    """Only Linux gives each thread a priority of its own."""
    if sys.platform == "linux":
        os.nice(5)
