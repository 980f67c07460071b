"""How much faster single-threaded ranks train ResNet-18 than one does. Each rank has its own batch of the same size.

The arrangements take turns within one job, so that whatever else the machine does weighs on them alike.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

TARGET = 1.7


def training_step(store: Any, batch: int, size: int) -> Callable[[], None]:
    import mxnet as mx

    net = mx.gluon.model_zoo.vision.resnet18_v1()
    net.initialize(mx.init.Xavier())
    net.hybridize()
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01, "momentum": 0.9}, store)
    images, labels = mx.nd.random.normal(shape=(batch, 3, size, size)), mx.nd.arange(batch)
    loss_of = mx.gluon.loss.SoftmaxCrossEntropyLoss()

    def step() -> None:
        with mx.autograd.record():
            loss = loss_of(net(images), labels)
        loss.backward()
        trainer.step(batch * (store.num_workers if store else 1))

    step()  # compiles
    return step


def measure(batch: int, size: int, rounds: int) -> None:
    import mxnet as mx

    store = mx.kv.create("dist_sync")
    ranks = store.num_workers
    apart, together = training_step(None, batch, size), training_step(store, batch, size)
    arrangements = [("1", 1, apart), (f"{ranks}", ranks, together), (f"{ranks}, exchanging nothing", ranks, apart)]
    seconds: dict[str, list[float]] = {label: [] for label, _, _ in arrangements}
    for _ in range(rounds):
        for label, working, step in arrangements:
            store._barrier()
            start = time.perf_counter()
            if store.rank < working:
                step()
            store._barrier()
            seconds[label].append(time.perf_counter() - start)
    if store.rank:
        return
    print("| Ranks | Median step, s | Speed-up | Best step, s | Speed-up |\n|---|---|---|---|---|")
    for label, working, _ in arrangements:
        cells = [
            f"{pick(seconds[label]):.3f} | {working * pick(seconds['1']) / pick(seconds[label]):.2f}×"
            for pick in (statistics.median, min)
        ]
        print(f"| {label} | {' | '.join(cells)} |")
    print(f"\nThe target for two ranks is {TARGET}×. The last row is what this machine allows.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--batch", type=int, default=16, help="images for each rank")
    parser.add_argument("--size", type=int, default=224, help="their height and width")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        measure(options.batch, options.size, options.rounds)
        return
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if mpiexec is None:
        sys.exit("mpiexec is not installed: pip install mpi4py mpich")
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    sys.exit(
        subprocess.call([mpiexec, "-n", str(options.ranks), sys.executable, *sys.argv, "--worker"], env=one_thread)
    )


if __name__ == "__main__":
    main()
