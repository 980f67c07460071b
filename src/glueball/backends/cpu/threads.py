"""How many threads kernels use, and the plain pool that runs them where there is no OpenMP."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait


def _from_environment() -> int:
    text = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if text.isdecimal() and int(text) > 0:
        return int(text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Threads:
    count = _from_environment()
    pool: ThreadPoolExecutor | None = None


threads = _Threads()


def _after_fork() -> None:
    """OpenMP's threads do not exist in the child, and waiting for them would hang. Plans notice and are made anew."""
    threads.count, threads.pool = 1, None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def run_in_pool(task: Callable[[int, int], None], units: int, shares: int) -> None:
    """`task(begin, end)` for each share of range(units). Kernels release the GIL, so they do run side by side."""
    if threads.pool is None:
        threads.pool = ThreadPoolExecutor(threads.count - 1, "glueball")
    bounds = [share * units // shares for share in range(shares + 1)]
    others = []
    try:
        for begin, end in zip(bounds[1:], bounds[2:]):
            try:
                others.append(threads.pool.submit(task, begin, end))
            except RuntimeError:  # the pool closes when the main thread ends, though other threads may go on
                task(begin, end)
        task(0, bounds[1])
    finally:
        wait(others)  # they write to memory that the caller is about to release
