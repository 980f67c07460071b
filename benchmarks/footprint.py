"""What a fresh process pays: `import mxnet`, and the time and peak memory of its first load of 1 GB of parameters."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 5
SAVE = "import sys, mxnet as mx; mx.nd.save(sys.argv[1], [mx.nd.ones((2500, 1000)) for _ in range(100)])"
MEASURE = """
import re, sys, time
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
start = time.perf_counter()
import mxnet as mx
imported, before = time.perf_counter(), peak()
arrays = mx.nd.load(sys.argv[1])
mx.nd.waitall()
print(imported - start, time.perf_counter() - imported, (peak() - before) / 1e9)
"""


def printed(python: str, script: str, path: Path) -> list[float]:
    dropped = {"PYTHONDONTWRITEBYTECODE"}  # an installed package has its bytecode
    if python != sys.executable:
        dropped.add("PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if name not in dropped}
    return [float(word) for word in subprocess.check_output([python, "-c", script, path], env=environment).split()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reference", required=True, help="a Python that has the real MXNet 1.9.1")
    pythons = (sys.executable, parser.parse_args().reference)
    with tempfile.TemporaryDirectory() as folder:
        printed(sys.executable, SAVE, path := Path(folder) / "gigabyte.params")
        rounds = [[printed(python, MEASURE, path) for python in pythons] for _ in range(ROUNDS)]
    ours, theirs = ([statistics.median(samples) for samples in zip(*side)] for side in zip(*rounds))
    print("| In a fresh process | Glueball | MXNet 1.9.1 |\n|---|--:|--:|")
    for title, a, b in zip(("`import mxnet`, s", "Loading 1 GB, s", "Its extra peak memory, GB"), ours, theirs):
        print(f"| {title} | {a:.2f} | {b:.2f} |")


if __name__ == "__main__":
    main()
