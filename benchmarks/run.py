"""Times Glueball beside the real MXNet, PyTorch, ONNX Runtime and JAX, once their results have been found to agree.

A whole part is saved for `report.py`. Single workloads, and runs with --sides or --set, are only printed.
"""

import argparse
import ast
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from catalogue import DATA, ODD, USUAL, WORKLOADS
from costs import COSTS
from sides import SIDES, Setup, agreeing_workers, time_in_turn

PARTS = {"usual": USUAL, "odd": ODD, "data": DATA}
# Even from its cache, torch.compile takes longer to start than the others take to finish. --sides brings it back.
LEFT_OUT = {"odd": ("compile",)}


def compare(setup: Setup, workload: str, sides: list[str], sizes: dict[str, Any]) -> dict[str, float]:
    title = WORKLOADS[workload].resized(**sizes)
    with agreeing_workers(setup, workload, sides, sizes) as workers:
        seconds = time_in_turn(setup, workers)
    times = ", ".join(f"{SIDES[side].title} {value * 1e3:.2f}" for side, value in seconds.items())
    print(f"{title}, ms: {times}", flush=True)
    return seconds


def measure(setup: Setup, name: str, sides: list[str] | None, sizes: dict[str, Any]) -> Any:
    if name in COSTS:
        print(f"{name}: {json.dumps(figures := COSTS[name](setup))}", flush=True)
        return figures
    sides = sides or [side for side in SIDES if side not in LEFT_OUT.get(name, ())]
    return {workload: compare(setup, workload, sides, sizes) for workload in PARTS.get(name, [name])}


def setting(setup: Setup) -> str:
    """The machine and the peers' versions, as a sentence."""
    script = "from importlib.metadata import version; print(*map(version, ['torch', 'onnxruntime', 'jax']))"
    torch, onnxruntime, jax = subprocess.check_output([setup.peers, "-c", script], text=True).split()
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"Measured on {setup.threads} cores of {processor[1] if processor else os.uname().machine}, in {setup.rounds} "
        f"rounds, beside MXNet 1.9.1, PyTorch {torch}, ONNX Runtime {onnxruntime} and JAX {jax}."
    )


def size(text: str) -> tuple[str, Any]:
    name, value = text.split("=")
    return name, value if name == "model" else ast.literal_eval(value)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Workloads: {', '.join(WORKLOADS)}.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"workloads, or parts: {', '.join(PARTS | COSTS)}")
    parser.add_argument("--reference", default="build/reference/bin/python", help="a Python with the real MXNet 1.9.1")
    parser.add_argument("--peers", default="build/peers/bin/python", help="a Python with the other peers")
    parser.add_argument("--cache", type=Path, default="build/peer-cache", help="keeps what the peers compile")
    parser.add_argument("--results", type=Path, default="build/results", help="the folder for whole parts' figures")
    parser.add_argument("--sides", type=lambda text: text.split(","), help=f"some of {','.join(SIDES)}")
    parser.add_argument("--set", type=size, action="append", default=[], metavar="SIZE=VALUE", help="as batch=8")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.2, help="the least length of a side's round")
    arguments = parser.parse_args()
    for unknown in set(arguments.names) - WORKLOADS.keys() - PARTS.keys() - COSTS.keys():
        parser.error(f"there is no workload or part {unknown}")
    for unknown in set(arguments.sides or ()) - SIDES.keys():
        parser.error(f"there is no side {unknown}")
    if (arguments.sides or arguments.set) and COSTS.keys() & (arguments.names or COSTS):
        parser.error(f"--sides and --set apply to workloads and to the parts {', '.join(PARTS)}; name some")
    return arguments


def main() -> None:
    options = parse_arguments()
    setup = Setup(options.reference, options.peers, options.cache, options.threads, options.rounds, options.seconds)
    # JAX has no thread count, and takes every core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: setup.threads])
    failed = False
    for name in options.names or [*PARTS, *COSTS]:
        start = time.perf_counter()
        try:
            figures = measure(setup, name, options.sides, dict(options.set))
        except (RuntimeError, ValueError) as error:  # the other parts are still worth having
            print(f"{name}: {error}", file=sys.stderr, flush=True)
            failed = True
            continue
        if name not in WORKLOADS and not options.sides and not options.set:
            options.results.mkdir(parents=True, exist_ok=True)
            for part, content in ({name: figures} | ({"setting": setting(setup)} if name == "usual" else {})).items():
                (options.results / f"{part}.json").write_text(json.dumps(content, indent=1))
            print(f"Saved {name}, after {time.perf_counter() - start:.0f} s.", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
