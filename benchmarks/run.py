"""Times Glueball beside the real MXNet 1.9.1: own processes, equal threads, alternating rounds, medians."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
NETWORKS = {
    "gelu": "tanh-GELU as 10 operators, 2048×2048",
    "resnet50_inference": "ResNet-50 inference, batch 1",
    "resnet18_training": "ResNet-18 training step, 16×3×112×112",
    "thousand_additions": "1,000 times `a + a` on 16 floats, imperative",
}
DATA = {
    "load_parameters": "Loading 1 GB of parameters again, into pooled memory",
    "image_records_validation": "ImageRecordIter, 512 JPEGs, centre crop",
    "image_records_training": "ImageRecordIter, 512 JPEGs, random crop and colours",
}
WORKLOADS = NETWORKS | DATA
AGREEMENT = 1e-3  # of the result's largest magnitude
SETTLING_SECONDS = 0.1  # idle OpenMP threads spin for a while, and must not do so in the other side's round


def start_worker(stack: ExitStack, python: str, workload: str, result: Path, threads: int) -> subprocess.Popen[str]:
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    if python != sys.executable:
        environment.pop("PYTHONPATH", None)
    script = HERE / ("data_workloads.py" if workload in DATA else "workloads.py")
    command = [python, "-W", "ignore", str(script), workload, str(result)]
    worker = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)
    )
    if worker.stdout.readline().strip() != "ready":
        sys.exit(f"{workload} failed under {python}")
    return worker


def compare(workload: str, reference: str, threads: int, rounds: int) -> list[float]:
    """The median seconds of Glueball and of MXNet, once their results have been found to agree."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        results = [folder / "ours.npy", folder / "theirs.npy"]
        pythons = (sys.executable, reference)
        workers = [start_worker(stack, python, workload, path, threads) for python, path in zip(pythons, results)]
        ours, theirs = map(np.load, results)
        if not np.abs(ours - theirs).max() <= AGREEMENT * np.abs(theirs).max():
            sys.exit(f"{workload}: the results differ by {np.abs(ours - theirs).max():.2g}")
        samples: list[list[float]] = [[], []]
        for _ in range(rounds):
            for worker, seconds in zip(workers, samples):
                time.sleep(SETTLING_SECONDS)
                print(file=worker.stdin, flush=True)
                seconds.append(float(worker.stdout.readline()))
    return [statistics.median(seconds) for seconds in samples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"any of {', '.join(WORKLOADS)}")
    parser.add_argument("--reference", required=True, help="a Python that has the real MXNet 1.9.1")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - WORKLOADS.keys():
        parser.error(f"there is no workload {unknown.pop()}")
    print("| Workload | Glueball, ms | MXNet 1.9.1, ms | Speed-up |\n|---|--:|--:|--:|")
    for workload in arguments.workloads or WORKLOADS:
        ours, theirs = compare(workload, arguments.reference, arguments.threads, arguments.rounds)
        print(f"| {WORKLOADS[workload]} | {ours * 1e3:.1f} | {theirs * 1e3:.1f} | {theirs / ours:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
