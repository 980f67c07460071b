"""What only a fresh process shows: `python probes.py FUNCTION ARGUMENTS_AS_JSON` prints the function's result."""

import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

from workloads import build, finish


def first_result(workload: str) -> float:
    """Seconds from a hybridized network that has its parameters to its first result."""
    step = build(workload)
    finish(None)
    start = time.perf_counter()
    finish(step())
    return time.perf_counter() - start


def new_kernels(workload: str, size: str, values: list[int]) -> list[int]:
    """How many kernels each value of the size compiles, after the workload's own. Each is a file in the cache."""

    def compiled(**sizes: Any) -> int:
        step, cache = build(workload, **sizes), Path(os.environ["GLUEBALL_CACHE"])
        before = set(cache.rglob("*"))
        finish(step())
        return sum(path.is_file() for path in set(cache.rglob("*")) - before)

    if not compiled():
        raise RuntimeError("the first call left nothing in the kernel cache, so kernels cannot be counted there")
    return [compiled(**{size: value}) for value in values]


def peak_memory(workload: str) -> dict[str, float]:
    """The most resident megabytes in five steps: of the process, and beyond what it held after its imports."""

    def megabytes(field: str) -> float:
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    imported, step = megabytes("VmRSS"), build(workload)
    for _ in range(5):
        finish(step())
    return {"process": megabytes("VmHWM"), "growth": megabytes("VmHWM") - imported}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
