"""The sides of a comparison, and how they are timed: own processes, equal threads, alternating rounds, medians."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from catalogue import DATA, WORKLOADS

HERE = Path(__file__).parent
AGREEMENT = 1e-3  # of the result's largest magnitude
UPDATE_AGREEMENT = 0.05  # of the largest change that the first update makes in a loss
SETTLING_SECONDS = 0.05  # idle OpenMP threads spin for a while, and must not do so in another side's round

INFERENCE = frozenset({"gelu", "normalize_softmax", "vision_inference", "transformer_inference"})
TRAINING = frozenset({"mlp_training", "vision_training", "lstm_training", "transformer_training"})
IMPERATIVE = frozenset({"dispatch", "imperative_training"})
COMPUTING = INFERENCE | TRAINING | IMPERATIVE


class Side(NamedTuple):
    title: str
    python: str  # a field of `Setup`
    module: str
    programs: frozenset[str]
    arguments: dict[str, Any] = {}


SIDES = {
    "glueball": Side("Glueball", "ours", "workloads", COMPUTING.union(DATA)),
    "mxnet": Side("MXNet", "reference", "workloads", COMPUTING.union(DATA)),
    "mkldnn": Side("MXNet, MKLDNN", "reference", "workloads", INFERENCE, {"backend": "MKLDNN"}),
    "torch": Side("PyTorch", "peers", "twins_torch", COMPUTING),
    "compile": Side("torch.compile", "peers", "twins_torch", INFERENCE | TRAINING, {"compiled": True}),
    "onnx": Side("ONNX Runtime", "peers", "twins_onnx", INFERENCE),
    "jax": Side("JAX", "peers", "twins_jax", COMPUTING - {"imperative_training"}),
}
MXNETS, OTHER_PEERS = ("mxnet", "mkldnn"), ("torch", "compile", "onnx", "jax")


class Setup(NamedTuple):
    reference: str  # a Python that has the real MXNet 1.9.1
    peers: str  # one that has PyTorch, ONNX Runtime and JAX
    cache: Path  # what the peers have compiled and exported
    threads: int
    rounds: int
    round_seconds: float
    ours: str = sys.executable

    def environment(self, side: Side) -> dict[str, str]:
        variables = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self.threads))
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        if side.python != "ours":
            variables.pop("PYTHONPATH", None)
        caches = {"TORCHINDUCTOR_CACHE_DIR": "inductor", "JAX_COMPILATION_CACHE_DIR": "xla"}
        variables |= {name: str(self.cache.resolve() / folder) for name, folder in caches.items()}
        return variables | {"JAX_PLATFORMS": "cpu", "TORCHINDUCTOR_COMPILE_THREADS": "1"}


class Worker:
    """A process of `worker.py`."""

    def __init__(self, setup: Setup, side: Side, workload: str, sizes: dict[str, Any], results: Path) -> None:
        self.side, self.results = side, results
        arguments = sizes | side.arguments
        if side.module == "twins_onnx":
            arguments["cache"] = str(setup.cache / "onnx")
        module = "data_workloads" if workload in DATA else side.module
        command = [getattr(setup, side.python), "-W", "ignore", HERE / "worker.py", module, workload]
        self.log = results.with_suffix(".log")
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, json.dumps(arguments), results],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=setup.environment(side),
            )

    def answer(self) -> list[float]:
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise RuntimeError(
            f"{self.side.title} failed with status {self.process.wait()}:\n{self.log.read_text()[-2000:]}"
        )

    def durations(self, seconds: float) -> list[float]:
        time.sleep(SETTLING_SECONDS)
        print(seconds, file=self.process.stdin, flush=True)
        return self.answer()


def check_agreement(workers: Sequence[Worker], is_training: bool) -> None:
    """Every side's results against the first's. A wrong gradient would hide in a loss, but not in its change."""
    expected = np.load(workers[0].results)
    for worker in workers[1:]:
        found = np.load(worker.results)
        checks = [("results", found, expected, AGREEMENT)]
        if is_training:
            checks.append(("updates", found[1] - found[0], expected[1] - expected[0], UPDATE_AGREEMENT))
        for what, one, other, limit in checks:
            if not (error := np.abs(one - other).max() / np.abs(other).max()) <= limit:
                raise RuntimeError(
                    f"the {what} of {worker.side.title} and {workers[0].side.title} differ by {error:.2g}"
                )


@contextmanager
def agreeing_workers(setup: Setup, workload: str, sides: Sequence[str], sizes: dict) -> Iterator[dict[str, Worker]]:
    """A warm process for each of the sides that has the workload, once their results have been found to agree."""
    program = WORKLOADS[workload].program
    sides = [name for name in sides if program in SIDES[name].programs]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def started(name: str) -> Worker:
            worker = Worker(setup, SIDES[name], workload, sizes, folder / f"{name}.npy")
            stack.enter_context(worker.process)
            worker.answer()
            return worker

        # Starting is mostly serial work, so there is one at a time for each core. The slowest go first.
        order = sorted(sides, key=lambda name: name != "compile")
        with ThreadPoolExecutor(setup.threads) as pool:
            workers = dict(zip(order, pool.map(started, order)))
        if workers:
            check_agreement([workers[name] for name in sides], "training" in program and workload not in DATA)
        yield {name: workers[name] for name in sides}


def time_in_turn(setup: Setup, workers: dict[str, Worker], average: Callable = statistics.median) -> dict[str, float]:
    """Each side's seconds for a step: the median over the rounds of each round's average."""
    rounds = [[average(each.durations(setup.round_seconds)) for each in workers.values()] for _ in range(setup.rounds)]
    return {name: statistics.median(samples) for name, samples in zip(workers, zip(*rounds))}
