"""What int8 gains and costs: a zoo model's time beside float32's, and LeNet's accuracy on MNIST.

OMP_NUM_THREADS=1 python benchmarks/int8.py speed
python benchmarks/int8.py accuracy MNIST_FOLDER
"""

import argparse
import re
import runpy
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

import mxnet as mx
from glueball.backends.cpu.llvm import jit
from mxnet.contrib.quantization import quantize_net

CALIBRATION_EXAMPLES = 500


def keep_to_avx2() -> None:
    """Hide the newer instructions from the code generators, before anything is compiled."""
    kept = [one for one in jit.host_processor()[1].split(",") if not re.search("avx512|avx10|evex|vnni", one)]
    jit.host_processor = lambda: ("x86-64-v3", ",".join(kept))


def speed(model: str, batches: list[int], rounds: int, avx2: bool) -> None:
    """The two take turns, so that both meet the same neighbours on the machine.

    If clearly fewer cores were busy than there are threads, other processes had them, and the ratio means little.
    """
    if avx2:
        keep_to_avx2()
    net = mx.gluon.model_zoo.vision.get_model(model)
    net.initialize(mx.init.Xavier())
    sample = mx.nd.random.normal(shape=(1, 3, 224, 224))
    quantized = quantize_net(net, quantize_mode="smart", calib_data=[sample], calib_mode="naive")
    print(f"{model}, median of {rounds} calls\nbatch  float32 ms  int8 ms  ratio  busy cores")
    for batch in batches:
        images = mx.nd.random.normal(shape=(batch, *sample.shape[1:]))
        times: list[list[float]] = [[], []]
        for one in (net, quantized):
            one(images).wait_to_read()  # compiles
        cpu_time = time.process_time()
        for _ in range(rounds):
            for one, own in zip((net, quantized), times):
                start = time.perf_counter()
                one(images).wait_to_read()
                own.append(time.perf_counter() - start)
        cores = (time.process_time() - cpu_time) / np.sum(times)
        slow, quick = (1e3 * statistics.median(own) for own in times)
        print(f"{batch:5}  {slow:10.1f}  {quick:7.1f}  {slow / quick:5.2f}  {cores:10.2f}")


def accuracy(folder: Path, epochs: int) -> None:
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples" / "lenet_mnist.py"))
    (training, held_out), net = example["load_loaders"](folder), example["make_lenet"]()
    example["train"](net, training, epochs)

    def score(block: Any) -> float:
        metric = mx.metric.Accuracy()
        for images, labels in held_out:
            metric.update(labels, block(images))
        return 100 * metric.get()[1]

    exact = score(net)
    print(f"float32        {exact:.2f}%")
    for mode in ("none", "naive", "entropy"):
        found = score(quantize_net(net, calib_data=training, calib_mode=mode, num_calib_examples=CALIBRATION_EXAMPLES))
        print(f"int8, {mode:8} {found:.2f}%  ({found - exact:+.2f} points)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    timing, scoring = commands.add_parser("speed"), commands.add_parser("accuracy")
    timing.set_defaults(run=speed)
    timing.add_argument("--model", default="resnet50_v1")
    timing.add_argument("--batches", type=int, nargs="+", default=[1, 4, 8])
    timing.add_argument("--rounds", type=int, default=9)
    timing.add_argument("--avx2", action="store_true", help="use neither AVX-512 nor VNNI, in both dtypes")
    scoring.set_defaults(run=accuracy)
    scoring.add_argument("folder", type=Path)
    scoring.add_argument("--epochs", type=int, default=6)
    arguments = vars(parser.parse_args())
    np.random.seed(0)
    mx.random.seed(0)
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
