"""The costs beside a warm step's time: the first result, new sizes, memory, and sharing the cores."""

import json
import statistics
import subprocess
import sys
import tempfile
from typing import Any

from sides import HERE, SIDES, Setup, agreeing_workers, time_in_turn

COLD_RUNS = 3
NEW_SIZES = [
    ("resnet50_inference", "batch", [2, 3, 8]),
    ("transformer_inference", "tokens", [64, 77, 200]),
    ("transformer_inference", "batch", [1, 3, 8]),
    ("mlp_training", "batch", [32, 37, 256]),
    ("lstm_training", "tokens", [20, 51]),
]
TRAINED = ("mlp_training", "resnet18_training", "lstm_training", "transformer_training")
CROWDED = ("mobilenet_inference", "mlp_training", "transformer_training")


def probe(setup: Setup, side: str, function: str, *arguments: Any, **variables: str) -> Any:
    command = [getattr(setup, SIDES[side].python), "-W", "ignore", HERE / "probes.py", function, json.dumps(arguments)]
    done = subprocess.run(command, env=setup.environment(SIDES[side]) | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{function}{arguments} failed on {SIDES[side].title}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def cold(setup: Setup) -> dict[str, float]:
    runs = [
        probe(setup, "glueball", "first_result", "resnet50_inference", GLUEBALL_CACHE="off") for _ in range(COLD_RUNS)
    ]
    return {"seconds": statistics.median(runs)}


def kernels(setup: Setup) -> list[dict[str, Any]]:
    found = []
    for workload, size, values in NEW_SIZES:
        with tempfile.TemporaryDirectory() as cache:
            counts = probe(setup, "glueball", "new_kernels", workload, size, values, GLUEBALL_CACHE=cache)
        found.append({"workload": workload, "size": size, "values": values, "kernels": counts})
    return found


def memory(setup: Setup) -> dict[str, dict[str, Any]]:
    return {name: {side: probe(setup, side, "peak_memory", name) for side in ("glueball", "mxnet")} for name in TRAINED}


def busy(setup: Setup) -> dict[str, dict[str, Any]]:
    """Steps alone, and beside a process that keeps one core busy. Means, since a median would hide the stalls."""
    found, setup = {}, setup._replace(rounds=min(setup.rounds, 3))
    for workload in CROWDED:
        with agreeing_workers(setup, workload, ("glueball", "mxnet", "torch"), {}) as workers:
            alone = time_in_turn(setup, workers, statistics.mean)
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
                try:
                    found[workload] = {"alone": alone, "beside": time_in_turn(setup, workers, statistics.mean)}
                finally:
                    neighbour.kill()
    return found


COSTS = {"cold": cold, "kernels": kernels, "memory": memory, "busy": busy}
