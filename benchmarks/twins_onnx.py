"""The inference workloads in ONNX Runtime, exported from their PyTorch twins."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from catalogue import WORKLOADS, Workload


def exported(workload: Workload, cache: Path) -> Path:
    """The model's file, with its input beside it. Exporting is slow, so files are kept under a hash of their source."""
    sources = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("catalogue.py", "twins_torch.py"))
    path = cache / f"{hashlib.sha256(repr(workload).encode() + sources).hexdigest()[:16]}.onnx"
    if not path.with_suffix(".npy").exists():
        import torch
        import twins_torch

        net, x = twins_torch.NETWORKS[workload.program](**workload.sizes)
        cache.mkdir(parents=True, exist_ok=True)
        net = twins_torch.with_parameters(net).eval()
        torch.onnx.export(net, (torch.from_numpy(x),), path, input_names=["x"], opset_version=20, dynamo=False)
        np.save(path.with_suffix(".npy"), x)
    return path


def build(name: str, cache: str, **sizes: Any) -> Callable[[], np.ndarray]:
    path = exported(WORKLOADS[name].resized(**sizes), Path(cache))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
    # Its threads otherwise spin on after a run, through the next side's round.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    inputs = {"x": np.load(path.with_suffix(".npy"))}
    return lambda: session.run(None, inputs)[0]


def finish(result: np.ndarray) -> None:
    """A run is synchronous."""


to_numpy = np.asarray
