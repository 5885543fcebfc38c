"""How much memory this process may take. The system grants more than that, and kills the process for using it."""

import contextlib
import functools
import math
import mmap
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vkcompute.base import wording
from vkcompute.errors import OutOfMemoryError

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def total() -> float:
    """The machine's bytes of memory, or fewer where a container or a batch job is held to fewer."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    return min(physical, _group_limit())


@functools.cache
def _group_limit() -> float:
    least = math.inf
    for path in _limit_files():
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max" for no limit
            least = min(least, int(path.read_text()))
    return least


def _limit_files() -> Iterator[Path]:
    """Of the process's control group and each one above it, in version 2 of Linux's cgroups and in version 1."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                yield _GROUPS / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield _GROUPS / "memory" / folder / "memory.limit_in_bytes"


def can_reserve(nbytes: int) -> bool:
    """Whether the system would grant this much more address space, which `ulimit -v` limits."""
    try:
        mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY).close()  # which touches no page
    except (OSError, OverflowError):
        return False
    return True


def new_pages(nbytes: int, huge: bool = False) -> np.ndarray:
    """Bytes that start at a page. They return to the system when the array and its views are gone."""
    try:
        pages = mmap.mmap(-1, nbytes, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError):
        raise OutOfMemoryError(f"the system refused {wording.size(nbytes)} of the host's memory") from None
    if huge and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):  # a kernel that has none
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, np.uint8)


def keeps_pinned_pages_at_fork() -> bool:
    """Before 5.12, Linux could give a process new pages as it wrote after a fork, while a device kept the old ones."""
    return sys.platform != "linux" or tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 12)


def forget_pages(data: object) -> None:
    """If it is a map of a file, give back the memory that reading it has taken. The system would count all of that
    as this process's. A private map keeps its pages, since it may have changed them."""
    while isinstance(data, np.ndarray):
        is_shared = isinstance(data, np.memmap) and data.mode != "c"
        if is_shared and isinstance(data.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            data.base.madvise(mmap.MADV_DONTNEED)
        data = data.base
