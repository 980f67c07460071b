"""Layers that ONNX has too. Each rule steps back, by giving None, where the two differ."""

from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.extents import normalize_axis, size_of
from glueball.core.tensor import Tensor
from glueball.formats.onnx.export.native import LAYER_RULES, flat, native
from glueball.ops.nn.activations import SELU_ALPHA, SELU_SCALE

rule = LAYER_RULES.add


@rule("FullyConnected")
def _dense(at: Any, outputs: list[Tensor], data: Tensor, weight: Tensor, *bias: Tensor) -> Tensor | None:
    if outputs[0].ndim != 2:
        return None
    rows = p.reshape(data, (data.shape[0], size_of(data.shape[1:])))
    return native("Gemm", [rows, weight, *map(flat, bias)], outputs[0].type, transB=1)


@rule("Activation")
def _activation(at: Any, outputs: list[Tensor], x: Tensor) -> Tensor | None:
    op_types = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softrelu": "Softplus", "softsign": "Softsign"}
    return native(op_types[at.act_type], [x], x.type) if at.act_type in op_types else None


@rule("LeakyReLU")
def _rectifier(at: Any, outputs: list[Tensor], x: Tensor, gamma: Tensor | None = None) -> Tensor | None:
    if gamma is not None:  # ONNX lines the slopes up with the last axes, and MXNet with the channels
        leading = (1, *gamma.shape) if gamma.ndim == 1 and x.ndim > 1 else gamma.shape
        shape = (*leading, *[1] * (x.ndim - len(leading)))
        return native("PRelu", [x, p.reshape(gamma, shape[1:] if shape[:1] == (1,) else shape)], x.type)
    if at.act_type in ("leaky", "elu"):
        return native("LeakyRelu" if at.act_type == "leaky" else "Elu", [x], x.type, alpha=float(at.slope))
    return native("Selu", [x], x.type, alpha=SELU_ALPHA, gamma=SELU_SCALE) if at.act_type == "selu" else None


@rule("clip")
def _clip(at: Any, outputs: list[Tensor], x: Tensor) -> Tensor | None:
    if not at.a_min <= at.a_max:
        return None
    return native("Clip", [x, p.constant(at.a_min, x.dtype), p.constant(at.a_max, x.dtype)], x.type)


@rule("BatchNorm", "BatchNorm_v1", "_contrib_SyncBatchNorm")
def _batch_norm(at: Any, outputs: list[Tensor], x: Tensor, gamma: Tensor, *others: Tensor) -> Tensor | None:
    if at.output_mean_var or normalize_axis(getattr(at, "axis", 1), x.ndim) != 1:
        return None
    scale = p.constant(np.ones(int(gamma.size), gamma.dtype)) if at.fix_gamma else gamma
    return native("BatchNormalization", [x, scale, *others], x.type, epsilon=float(at.eps))


@rule("LayerNorm")
def _layer_norm(at: Any, outputs: list[Tensor], x: Tensor, *parameters: Tensor) -> Tensor | None:
    if at.output_mean_var or normalize_axis(at.axis, x.ndim) != x.ndim - 1:
        return None
    return native("LayerNormalization", [x, *parameters], x.type, axis=-1, epsilon=float(at.eps))


@rule("InstanceNorm")
def _instance_norm(at: Any, outputs: list[Tensor], x: Tensor, *parameters: Tensor) -> Tensor:
    return native("InstanceNormalization", [x, *parameters], x.type, epsilon=float(at.eps))


@rule("LRN")
def _local_response(at: Any, outputs: list[Tensor], x: Tensor) -> Tensor | None:
    if x.ndim != 4 or at.nsize % 2 == 0 or min(at.alpha, at.beta) <= 0:
        return None
    return native("LRN", [x], x.type, alpha=float(at.alpha), beta=float(at.beta), bias=float(at.knorm), size=at.nsize)


def _softmax(op_type: str, at: Any, out: Tensor, x: Tensor) -> Tensor | None:
    if out.dtype != x.dtype or not x.ndim:
        return None
    return native(op_type, [x if at.temperature is None else x / at.temperature], x.type, axis=at.axis)


@rule("softmax")
def _plain_softmax(at: Any, outputs: list[Tensor], x: Tensor, length: Tensor | None = None) -> Tensor | None:
    return _softmax("Softmax", at, outputs[0], x) if length is None else None


@rule("log_softmax")
def _log_softmax(at: Any, outputs: list[Tensor], x: Tensor) -> Tensor | None:
    return _softmax("LogSoftmax", at, outputs[0], x)


@rule("SoftmaxActivation")
def _softmax_activation(at: Any, outputs: list[Tensor], x: Tensor) -> Tensor:
    return native("Softmax", [x], x.type, axis=-1 if at.mode == "instance" else 1)


@rule("SoftmaxOutput")
def _softmax_output(at: Any, outputs: list[Tensor], x: Tensor, label: Tensor) -> Tensor:
    if at.multi_output or at.preserve_shape:
        return native("Softmax", [x], x.type, axis=1 if at.multi_output else -1)
    rows = p.reshape(x, (x.shape[0], size_of(x.shape[1:])))
    return p.reshape(native("Softmax", [rows], rows.type, axis=1), x.shape)
