"""Refusing memory that the machine does not have.

Linux grants more than it can supply, and kills the process when the pages are first written. Elsewhere, an allocation
that is too large fails by itself.
"""

import os
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np

# The system is asked once for this many fresh bytes, whose page faults cost a hundred times as much as the question.
STEP = 1 << 26
ROOT = Path("/")

# For control groups of version 2 and 1: their folder, the files of limit and use, and the entries that are file cache.
_GROUP_FILES = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ("inactive_file", "active_file", "slab_reclaimable")),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_inactive_file", "total_active_file"),
    ),
}

_large_blocks: "weakref.WeakValueDictionary[int, np.ndarray]" = weakref.WeakValueDictionary()
_since_asking = 0


def _numbers(path: Path) -> dict[str, int]:
    """Of a file whose lines are a name and a number, in bytes."""
    rows = [line.replace(":", " ").split() for line in path.read_text(errors="replace").splitlines()]
    return {row[0]: int(row[1]) * (1024 if row[2:] == ["kB"] else 1) for row in rows if row[1:] and row[1].isdecimal()}


def _left_in_groups() -> Iterator[int]:
    """What each limit of a container or a batch job leaves."""
    for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller in _GROUP_FILES:
            top, limit_file, use_file, reclaimable = _GROUP_FILES[controller]
            group = Path(name.lstrip("/"))
            for folder in (ROOT / top / part for part in (group, *group.parents)):
                try:
                    limit, use = (int((folder / file).read_text()) for file in (limit_file, use_file))
                    cached = _numbers(folder / "memory.stat")
                except (OSError, ValueError):  # it is hidden from this process, or its limit is "max"
                    continue
                yield limit - use + sum(cached.get(entry, 0) for entry in reclaimable)


def available() -> int | None:
    """The bytes that this process can still fill, if the system tells."""
    try:
        machine, process = _numbers(ROOT / "proc/meminfo"), _numbers(ROOT / "proc/self/status")
        left = min([machine["MemAvailable"], *_left_in_groups()]) + machine["SwapFree"]
        written = process["RssAnon"] + process["VmSwap"]
    except (OSError, KeyError, ValueError):
        return None
    granted = sum(block.nbytes for reference in _large_blocks.valuerefs() if (block := reference()) is not None)
    return max(0, left - max(0, granted - written))  # the system counts a block only once it is written


def lacks(size: int) -> str | None:
    """Why `size` more bytes cannot be filled, if they cannot."""
    global _since_asking
    _since_asking += max(size, 0)
    if _since_asking < STEP or os.environ.get("GLUEBALL_MEMORY_CHECK") == "off":
        return None
    if (left := available()) is not None and left < max(size, STEP):
        return f"only {left:,} are available (GLUEBALL_MEMORY_CHECK=off tries anyway)"
    _since_asking = 0
    return None


def note(block: np.ndarray) -> np.ndarray:
    """Count a new block, which may not have been written yet, against later requests."""
    if block.nbytes >= STEP:
        _large_blocks[id(block)] = block
    return block
