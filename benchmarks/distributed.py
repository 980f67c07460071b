"""How much faster single-threaded ranks train ResNet-18 than one does. Each rank has its own batch of the same size."""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

TARGET = 1.7


def train(options: argparse.Namespace) -> None:
    import mxnet as mx

    store = mx.kv.create("dist_sync") if options.worker > 1 else None  # one rank is plain training, without MPI
    net = mx.gluon.model_zoo.vision.resnet18_v1()
    net.initialize(mx.init.Xavier())
    net.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01, "momentum": 0.9}, store)
    images = mx.nd.random.normal(shape=(options.batch, 3, options.size, options.size))
    labels, loss_of = mx.nd.arange(options.batch), mx.gluon.loss.SoftmaxCrossEntropyLoss()
    steps, updates = [], []
    for _ in range(2 + options.steps):
        start = time.perf_counter()
        with mx.autograd.record():
            loss = loss_of(net(images), labels)
        loss.backward()
        middle = time.perf_counter()
        trainer.step(options.batch * options.worker)
        steps.append(time.perf_counter() - start)
        updates.append(time.perf_counter() - middle)
    if store is None or store.rank == 0:
        print(json.dumps([statistics.median(steps[2:]), statistics.median(updates[2:])]))


def measure(ranks: int, together: bool) -> tuple[float, float]:
    """The seconds of a step, and those of them in `Trainer.step`."""
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if mpiexec is None:
        sys.exit("mpiexec is not installed: pip install mpi4py mpich")
    command = [mpiexec, "-n", str(ranks), sys.executable, *sys.argv, "--worker", str(ranks if together else 1)]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.run(command, env=one_thread, check=True, stdout=subprocess.PIPE, text=True).stdout
    return max(map(json.loads, re.findall(r"\[.*?\]", output)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--batch", type=int, default=16, help="images for each rank")
    parser.add_argument("--size", type=int, default=224, help="their height and width")
    parser.add_argument("--steps", type=int, default=5, help="that are timed, after two that are not")
    parser.add_argument("--worker", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        train(options)
        return
    rates = []
    print("| Ranks | Step, s | Of it in Trainer.step, s | Images/s |\n|---|---|---|---|")
    for ranks, together in ((1, True), (options.ranks, True), (options.ranks, False)):
        step, update = measure(ranks, together)
        rates.append(ranks * options.batch / step)
        label = ranks if together else f"{ranks}, exchanging nothing"
        print(f"| {label} | {step:.3f} | {update:.3f} | {rates[-1]:.1f} |", flush=True)
    print(f"\n{options.ranks} ranks train {rates[1] / rates[0]:.2f}× as fast as one; the target for two is {TARGET}×.")
    print(f"The machine allows {rates[2] / rates[0]:.2f}×: that is what they reach when they exchange nothing.")


if __name__ == "__main__":
    main()
