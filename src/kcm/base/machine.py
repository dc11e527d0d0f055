"""How many cores and how much memory this process may use."""

import math
import mmap
import os
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any

from kcm.errors import InputError, TooLargeError

_CGROUP, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _cgroups(controller: str) -> list[Path]:
    """The folders of this process's cgroup and of those above it, any of which may set a limit."""
    folders = [_CGROUP, _CGROUP / controller]
    with suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                root = _CGROUP / (controllers and controller)
                folders += [root / above for above in (own, *own.parents)]
    return list(dict.fromkeys(folders))


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in some cgroup files; none if a file is absent or says "no limit"."""
    try:
        numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if min(numbers, default=0) > 0 else []


def usable_cores() -> int:
    """The cores that CPU affinity and the container's quota allow."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    quotas = (
        _numbers(f, "cpu.max") or _numbers(f, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for f in _cgroups("cpu")
    )
    return min([cores, *(math.ceil(quota[0] / quota[1]) for quota in quotas if quota)])


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean every usable core, -2 all but one, and so on."""
    if n_jobs is None:
        return usable_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, usable_cores() + 1 + int(n_jobs))


def usable_memory() -> float:
    """Bytes of physical memory within the container's limit; infinite where unknown."""
    limits = [
        n
        for folder in _cgroups("memory")
        for name in ("memory.max", "memory.limit_in_bytes")
        for n in _numbers(folder, name)
    ]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limits, default=math.inf)


def check_memory(needed: float, what: str, remedy: str) -> None:
    """Refuse a request that cannot fit, before anything is allocated for it."""
    if needed > (usable := usable_memory()):
        raise TooLargeError(
            f"{what} needs about {needed / 1e9:,.1f} GB and this process may use "
            f"{usable / 1e9:,.1f} GB: {remedy}"
        )


def release_pages(array: Any) -> None:
    """If an array lies in a mapped file, stop that file's pages counting as this process's memory.

    They are read again from the system's cache when they are next used.
    """
    while not isinstance(array, mmap.mmap | None):
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    if array is not None and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)
