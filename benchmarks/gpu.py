"""Times Glueball beside PyTorch eager on one GPU: one process, equal precision, alternating rounds, medians.

The outputs are first checked to agree. `python benchmarks/gpu.py resnet` runs the rows whose names hold that word.
"""

import argparse
import gc
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import twins_torch
import workloads
from catalogue import WORKLOADS

import mxnet as mx

ROUNDS, ROUND_SECONDS, WARM_UP = 5, 0.1, 8
AGREEMENT = {"float32": 1e-3, "TF32": 2e-2, "float16": 3e-2}  # of the result's largest magnitude


class Row(NamedTuple):
    name: str
    precision: str
    sizes: dict[str, Any]


_BERT_BASE = {"layers": 12, "width": 768, "heads": 12, "batch": 32, "tokens": 128}
CHAINS = [
    Row("gelu", "float32", {"rows": 8192, "columns": 8192}),
    Row("gelu", "float16", {"rows": 8192, "columns": 8192}),
    Row("odd_gelu", "float32", {"rows": 8191, "columns": 8193}),
    Row("normalize_softmax", "float32", {"rows": 65536, "columns": 768}),
]
NETWORKS = [
    *(Row("resnet50_training", precision, {}) for precision in AGREEMENT),
    Row("transformer_training", "float32", {}),
    *(Row("transformer_training", precision, _BERT_BASE) for precision in AGREEMENT),
    Row("lstm_training", "float32", {}),
    Row("mlp_training", "float32", {}),
    Row("resnet18_imperative", "float32", {}),
    Row("dispatch", "float32", {}),
    *(Row("resnet50_inference", precision, {}) for precision in AGREEMENT),
    Row("mobilenet_inference", "float32", {}),
    Row("transformer_inference", "float32", {"batch": 1}),
]
WORKLOADS["resnet50_training"] = (
    WORKLOADS["resnet18_training"]
    .resized(model="resnet50_v1", batch=64, side=224)
    ._replace(title="ResNet-50 training step, {batch}×3×{side}×{side}")
)


def seconds_per_step(step: Callable[[], Any], waits: bool) -> float:
    """With `waits`, the latency of a call. Otherwise calls queue up, as they do in a training loop."""
    count, start = 0, time.perf_counter()
    while count < 4 or (time.perf_counter() - start < ROUND_SECONDS and count < 200):
        step()
        count += 1
        if waits or count % 20 == 0:
            torch.cuda.synchronize()  # of the whole device, and so of both sides' work
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


def medians(steps: Sequence[Callable[[], Any]], waits: bool = False) -> list[float]:
    for step in steps:
        for _ in range(WARM_UP):
            step()
    torch.cuda.synchronize()
    rounds = [[seconds_per_step(step, waits) for step in steps] for _ in range(ROUNDS)]
    return [statistics.median(samples) for samples in zip(*rounds)]


def copy_bandwidth() -> float:
    """Bytes read and written in a second."""
    source = torch.rand(1 << 28, device="cuda")
    destination = torch.empty_like(source)
    return 2 * source.nbytes / medians([lambda: destination.copy_(source)])[0]


def compare(row: Row) -> tuple[float, float]:
    """The seconds of Glueball, and of PyTorch in whichever layout of images suits it better."""
    tf32, dtype = row.precision == "TF32", "float16" if row.precision == "float16" else "float32"
    os.environ["GLUEBALL_TF32"] = str(int(tf32))
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    with mx.gpu():
        ours = workloads.build(row.name, dtype=dtype, **row.sizes)
    layouts = (True, False) if "side" in WORKLOADS[row.name].sizes else (True,)
    twins = [twins_torch.build(row.name, "cuda", dtype, channels_last=last, **row.sizes) for last in layouts]
    got, want = ours().asnumpy().astype("float32"), twins_torch.to_numpy(twins[0]())
    if not (error := np.abs(got - want).max() / np.abs(want).max()) <= AGREEMENT[row.precision]:
        raise ArithmeticError(f"{row.name} in {row.precision}: the results differ by {error:.2g}")
    own, *theirs = medians([ours, *twins], waits=row.name.endswith("inference"))
    return own, min(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    words = parser.parse_args().words
    bandwidth, failures = copy_bandwidth(), []
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}.")
    print(f"A copy moves {bandwidth / 1e12:.2f} TB/s.\n")
    print("| Workload | Precision | Glueball, ms | PyTorch, ms | Speed-up | Of a copy's bandwidth |")
    print("|---|---|--:|--:|--:|--:|")
    for row in CHAINS + NETWORKS:
        if words and not any(word in row.name for word in words):
            continue
        try:
            ours, theirs = compare(row)
        except (ArithmeticError, mx.MXNetError) as error:
            failures.append(str(error))
            continue
        share = ""
        if row in CHAINS:
            moved = 2 * row.sizes["rows"] * row.sizes["columns"] * np.dtype(row.precision).itemsize
            share = f"{moved / ours / bandwidth:.0%}"
        cells = [WORKLOADS[row.name].resized(**row.sizes), row.precision, f"{ours * 1e3:.3g}", f"{theirs * 1e3:.3g}"]
        print("|", " | ".join(map(str, [*cells, f"{theirs / ours:.2f}×", share])), "|", flush=True)
        gc.collect()
        mx.gpu().empty_cache()
        torch.cuda.empty_cache()
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
