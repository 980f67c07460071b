"""The benchmark's workloads, as ordinary MXNet programs. The same file runs on Glueball and on the real MXNet.

    step = build("resnet50_inference", batch=8, dtype="float16")   # on the current context
    step()                                                         # the outputs, or a training step's losses

`catalogue.py` has the names and their sizes.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from catalogue import (
    ADAM_EPSILON,
    ADAM_RATE,
    CLASSES,
    EPSILON,
    MOMENTUM,
    SGD_RATE,
    WORKLOADS,
    drawn,
    drawn_labels,
    drawn_parameter,
)

import mxnet as mx
from mxnet.gluon import HybridBlock, nn

Step = Callable[[], Any]

STATIC = {"static_alloc": True, "static_shape": True}
ADAM = ("adam", {"learning_rate": ADAM_RATE, "epsilon": ADAM_EPSILON})
SGD = ("sgd", {"learning_rate": SGD_RATE, "momentum": MOMENTUM})


class Gelu(HybridBlock):
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """Ten operators."""
        return 0.5 * x * (1 + F.tanh((x + 0.044715 * x * x * x) * math.sqrt(2) / math.sqrt(math.pi)))


class NormalizeSoftmax(HybridBlock):
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        centred = F.broadcast_sub(x, F.mean(x, axis=1, keepdims=True))
        normal = F.broadcast_div(centred, F.sqrt(F.mean(F.square(centred), axis=1, keepdims=True) + EPSILON))
        weights = F.exp(F.broadcast_sub(normal, F.max(normal, axis=1, keepdims=True)))
        return F.broadcast_div(weights, F.sum(weights, axis=1, keepdims=True))


class EncoderLayer(HybridBlock):
    """Self-attention and a feed-forward network four times as wide, each followed by a sum and a LayerNorm."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        with self.name_scope():
            self.project = nn.Dense(3 * width, flatten=False)
            self.mix = nn.Dense(width, flatten=False)
            self.first_norm = nn.LayerNorm(epsilon=EPSILON)
            self.widen = nn.Dense(4 * width, flatten=False)
            self.narrow = nn.Dense(width, flatten=False)
            self.second_norm = nn.LayerNorm(epsilon=EPSILON)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        query, key, value = (
            part.reshape((0, 0, self.heads, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))
            for part in F.split(self.project(x), num_outputs=3, axis=2)
        )
        attention = F.softmax(F.batch_dot(query * self.scale, key, transpose_b=True))
        heads = F.batch_dot(attention, value).reshape((-4, -1, self.heads, 0, 0))
        x = self.first_norm(x + self.mix(heads.transpose((0, 2, 1, 3)).reshape((0, 0, -1))))
        return self.second_norm(x + self.narrow(F.LeakyReLU(self.widen(x), act_type="gelu")))


def sequence(layers: Sequence[HybridBlock]) -> HybridBlock:
    net = nn.HybridSequential()
    net.add(*layers)
    return net


def transformer(layers: int, width: int, heads: int) -> HybridBlock:
    return sequence([EncoderLayer(width, heads) for _ in range(layers)])


def with_parameters(net: HybridBlock, x: Any) -> HybridBlock:
    """The network with the catalogue's parameters, in the dtype of `x`. It has not run yet."""
    net.cast(np.dtype(x.dtype).name)
    net.initialize(mx.init.Zero())
    if any(0 in parameter.shape for parameter in net.collect_params().values()):
        net.infer_shape(x)
    for position, (name, parameter) in enumerate(net.collect_params().items()):
        values = drawn_parameter(position, parameter.shape, is_scale=name.endswith(("gamma", "var")))
        parameter.set_data(mx.nd.array(values, dtype=parameter.dtype))
    return net


def inference_step(net: HybridBlock, values: np.ndarray, dtype: str, backend: str | None) -> Step:
    x = mx.nd.array(values, dtype=dtype)
    with_parameters(net, x)
    if backend is None:
        net.hybridize(**STATIC)
    else:
        net(x)  # partitioning needs every deferred initialization done
        net.optimize_for(x, backend=backend, **STATIC)
    return lambda: net(x)


def training_step(
    net: HybridBlock, values: np.ndarray, targets: np.ndarray, optimizer: tuple, dtype: str, hybrid: bool = True
) -> Step:
    """One class for each sample is learnt by cross-entropy; other targets by their squared error."""
    x, y = mx.nd.array(values, dtype=dtype), mx.nd.array(targets, dtype=dtype)
    criterion = mx.gluon.loss.SoftmaxCrossEntropyLoss() if y.ndim == 1 else mx.gluon.loss.L2Loss()
    with_parameters(net, x)
    if hybrid:
        net.hybridize(**STATIC)
        criterion.hybridize(**STATIC)
    method, settings = optimizer
    trainer = mx.gluon.Trainer(net.collect_params(), method, settings | {"multi_precision": dtype == "float16"})

    def step() -> Any:
        with mx.autograd.record():
            losses = criterion(net(x), y)
        losses.backward()
        trainer.step(len(targets))
        return losses

    return step


def dispatch(count: int, size: int, dtype: str = "float32") -> Step:
    x = mx.nd.array(drawn("x", (size,)), dtype=dtype)

    def step() -> Any:
        total = x
        for _ in range(count):
            total = total + x
        return total

    return step


def gelu(rows: int, columns: int, dtype: str = "float32", backend: str | None = None) -> Step:
    return inference_step(Gelu(), drawn("x", (rows, columns), -4, 4), dtype, backend)


def normalize_softmax(rows: int, columns: int, dtype: str = "float32", backend: str | None = None) -> Step:
    return inference_step(NormalizeSoftmax(), drawn("x", (rows, columns), -4, 4), dtype, backend)


def vision_inference(model: str, batch: int, side: int, dtype: str = "float32", backend: str | None = None) -> Step:
    net = mx.gluon.model_zoo.vision.get_model(model)
    return inference_step(net, drawn("x", (batch, 3, side, side)), dtype, backend)


def transformer_inference(
    layers: int, width: int, heads: int, batch: int, tokens: int, dtype: str = "float32", backend: str | None = None
) -> Step:
    return inference_step(transformer(layers, width, heads), drawn("x", (batch, tokens, width)), dtype, backend)


def mlp_training(widths: Sequence[int], batch: int, dtype: str = "float32") -> Step:
    inputs, *hidden, classes = widths
    net = sequence([*(nn.Dense(width, activation="relu") for width in hidden), nn.Dense(classes)])
    return training_step(net, drawn("x", (batch, inputs)), drawn_labels(batch, classes), ADAM, dtype)


def vision_training(model: str, batch: int, side: int, dtype: str = "float32", hybrid: bool = True) -> Step:
    net = mx.gluon.model_zoo.vision.get_model(model)
    return training_step(net, drawn("x", (batch, 3, side, side)), drawn_labels(batch, CLASSES), SGD, dtype, hybrid)


def imperative_training(model: str, batch: int, side: int, dtype: str = "float32") -> Step:
    return vision_training(model, batch, side, dtype, hybrid=False)


def lstm_training(layers: int, width: int, batch: int, tokens: int, dtype: str = "float32") -> Step:
    net, shape = mx.gluon.rnn.LSTM(width, layers, input_size=width, dtype=dtype), (tokens, batch, width)
    return training_step(net, drawn("x", shape), drawn("y", shape), ADAM, dtype)


def transformer_training(layers: int, width: int, heads: int, batch: int, tokens: int, dtype: str = "float32") -> Step:
    shape = (batch, tokens, width)
    return training_step(transformer(layers, width, heads), drawn("x", shape), drawn("y", shape), ADAM, dtype)


def build(name: str, **changes: Any) -> Step:
    """A workload of the catalogue, with other sizes, a `dtype` or, for inference, a `backend` to optimize for."""
    workload = WORKLOADS[name]
    return globals()[workload.program](**workload.sizes | changes)


def finish(result: Any) -> None:
    mx.nd.waitall()  # MXNet runs asynchronously, as every GPU does


def to_numpy(result: Any) -> np.ndarray:
    return result.asnumpy()
