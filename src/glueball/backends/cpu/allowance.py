"""How much of the machine this process takes: threads, and idle memory."""

import math
import os
import warnings
from pathlib import Path

# A container sees its own control group here. Version 2 has quota and period in one file, and version 1 in two.
CONTROL_GROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def thread_count() -> int:
    if asked := _whole_number("OMP_NUM_THREADS", least=1):
        return asked
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = (cores, _quota_in_cores(), _whole_number("MXNET_OMP_MAX_THREADS", least=1))
    return min(limit for limit in limits if limit)


def pool_limit() -> int:
    megabytes = _whole_number("GLUEBALL_POOL_MB", least=0)
    return (1024 if megabytes is None else megabytes) << 20


def _quota_in_cores() -> int | None:
    """`docker run --cpus` and Kubernetes' limits leave all cores visible, and stall a process that uses them all."""
    for files in _QUOTA_FILES:
        try:
            quota, period = map(int, " ".join((CONTROL_GROUP / name).read_text() for name in files).split())
        except (OSError, ValueError):  # no such group, or its quota is "max"
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None


def _whole_number(name: str, least: int) -> int | None:
    text = os.environ.get(name, "")
    first = text.split(",")[0].strip()  # OpenMP takes a list, with a number for each level of nesting
    if first.isdecimal() and int(first) >= least:
        return int(first)
    if text:
        warnings.warn(f"{name} must be a whole number from {least} up, so {text!r} has no effect", stacklevel=2)
    return None
