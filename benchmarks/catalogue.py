"""The benchmark's workloads by name, and the values that every framework starts from.

A workload is a program and its sizes. `workloads.py`, `twins_torch.py` and `twins_jax.py` each have the programs.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

ADAM_RATE, SGD_RATE, MOMENTUM = 1e-4, 1e-3, 0.9
ADAM_EPSILON = 1e-12  # too small to matter, since MXNet adds it before the bias correction and PyTorch after
EPSILON = 1e-5  # of every normalization
CLASSES = 1000

# The shapes of the zoo's networks, for their twins.
RESNET_DEPTHS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}
SQUEEZENET_STAGES = ((16, 16), (32, 32), (48, 48, 64, 64))
MOBILENET_STAGES = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))


class Workload(NamedTuple):
    title: str  # a template over the sizes
    program: str
    sizes: dict[str, Any]

    def resized(self, **sizes: Any) -> "Workload":
        if unknown := sizes.keys() - self.sizes.keys():
            raise ValueError(f"{self.program} has no size {unknown.pop()!r}; it has {', '.join(self.sizes)}")
        return self._replace(sizes=self.sizes | sizes)

    def __str__(self) -> str:
        return self.title.format(**self.sizes)


def workload(title: str, program: str, **sizes: Any) -> Workload:
    return Workload(title, program, sizes)


def inference(name: str, model: str, batch: int, side: int) -> Workload:
    title = name + " inference, {batch}×3×{side}×{side}"
    return workload(title, "vision_inference", model=model, batch=batch, side=side)


def training(name: str, model: str, batch: int, side: int, program: str = "vision_training") -> Workload:
    return workload(name + " training step, {batch}×3×{side}×{side}", program, model=model, batch=batch, side=side)


_ENCODER = {"layers": 4, "width": 256, "heads": 4, "batch": 4, "tokens": 128}
_ENCODER_TITLE = "{layers} layers of {width}, {batch}×{tokens} tokens"

USUAL = {
    "dispatch": workload("{count:,} imperative operators on {size} floats", "dispatch", count=1000, size=16),
    "gelu": workload("tanh-GELU from 10 operators, {rows}×{columns}", "gelu", rows=2048, columns=2048),
    "normalize_softmax": workload(
        "Normalize then softmax, {rows}×{columns}", "normalize_softmax", rows=4096, columns=768
    ),
    "resnet50_inference": inference("ResNet-50", "resnet50_v1", 1, 224),
    "mobilenet_inference": inference("MobileNetV2", "mobilenetv2_1.0", 1, 224),
    "transformer_inference": workload(f"Transformer inference, {_ENCODER_TITLE}", "transformer_inference", **_ENCODER),
    "mlp_training": workload(
        "MLP {widths} training step, batch {batch}", "mlp_training", widths=(784, 256, 128, 10), batch=64
    ),
    "resnet18_training": training("ResNet-18", "resnet18_v1", 16, 112),
    "lstm_training": workload(
        "LSTM training step, {layers} layers of {width}, {batch}×{tokens} tokens",
        "lstm_training",
        layers=2,
        width=200,
        batch=20,
        tokens=35,
    ),
    "transformer_training": workload(
        f"Transformer training step, {_ENCODER_TITLE}", "transformer_training", **_ENCODER
    ),
    "resnet18_imperative": training("Imperative ResNet-18", "resnet18_v1", 16, 112, "imperative_training"),
}

_ODD_ENCODER = {"layers": 3, "width": 312, "heads": 6, "batch": 3, "tokens": 77}

# Sizes that fit no vector or tile, and other networks: they show whether the gains are general.
ODD = {
    "odd_gelu": USUAL["gelu"].resized(rows=1237, columns=3001),
    "odd_normalize_softmax": USUAL["normalize_softmax"].resized(rows=7001, columns=333),
    "odd_resnet_inference": inference("ResNet-34", "resnet34_v1", 3, 137),
    "odd_squeezenet_inference": inference("SqueezeNet 1.1", "squeezenet1.1", 2, 227),
    "odd_mobilenet_inference": inference("MobileNetV2 0.75", "mobilenetv2_0.75", 3, 161),
    "odd_transformer_inference": USUAL["transformer_inference"].resized(**_ODD_ENCODER),
    "odd_mlp_training": USUAL["mlp_training"].resized(widths=(1001, 333, 173, 59, 7), batch=37),
    "odd_resnet_training": training("ResNet-18", "resnet18_v1", 7, 75),
    "odd_lstm_training": USUAL["lstm_training"].resized(layers=3, width=123, batch=7, tokens=51),
    "odd_transformer_training": USUAL["transformer_training"].resized(**_ODD_ENCODER),
}

DATA = {
    "load_parameters": workload("Loading 1 GB of parameters again, into pooled memory", "load_parameters"),
    "image_records_validation": workload("ImageRecordIter, 512 JPEGs, centre crop", "image_records_validation"),
    "image_records_training": workload("ImageRecordIter, 512 JPEGs, random crop and colours", "image_records_training"),
}

WORKLOADS = USUAL | ODD | DATA


def mobilenet_units(multiplier: float) -> Iterator[tuple[int, int, int, int]]:
    """Each unit's input, inner and output channels, and its stride."""
    inputs, expansion = int(32 * multiplier), 1
    for channels, units, stride in MOBILENET_STAGES:
        for unit in range(units):
            yield inputs, expansion * inputs, int(channels * multiplier), 1 if unit else stride
            inputs, expansion = int(channels * multiplier), 6


def drawn(name: str, shape: Sequence[int], low: float = -1.0, high: float = 1.0) -> np.ndarray:
    """Values that depend on the name alone. `RandomState` gives the same ones in every version of NumPy."""
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(low, high, shape).astype("float32")


def drawn_labels(batch: int, classes: int) -> np.ndarray:
    return np.floor(drawn("labels", (batch,), 0, classes))


def drawn_parameter(position: int, shape: Sequence[int], is_scale: bool) -> np.ndarray:
    """A network's parameter, by its place among the others. Gains and variances are scales, and so positive."""
    bound = math.sqrt(4 / math.prod(shape[1:])) if len(shape) > 1 else 0.1
    return drawn(f"parameter {position}", shape, *((0.5, 1) if is_scale else (-bound, bound)))
