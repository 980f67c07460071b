"""The time that `import mxnet` takes, and the peak memory of loading 1 GB of parameters. Each has its own process."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

IMPORT = "import time; start = time.perf_counter(); import mxnet; print(time.perf_counter() - start)"
SAVE = "import sys, mxnet as mx; mx.nd.save(sys.argv[1], [mx.nd.ones((2500, 1000)) for _ in range(100)])"
LOAD = """
import re, sys, mxnet as mx
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
arrays = mx.nd.load(sys.argv[1])
print(peak() - before)
"""


def printed(script: str, *arguments: Path) -> str:
    return subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)


if __name__ == "__main__":
    print(f"import mxnet, NumPy included: {statistics.median(float(printed(IMPORT)) for _ in range(9)):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        printed(SAVE, path := Path(folder) / "gigabyte.params")
        print(f"Loading {path.stat().st_size / 1e9:.2f} GB adds {float(printed(LOAD, path)) / 1e9:.2f} GB to the peak")
