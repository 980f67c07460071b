"""Normalization layers."""

from typing import Any, Literal

from glueball.core import primitives  # for the rule that has an attribute `p`
from glueball.core import primitives as p
from glueball.core.extents import normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops.nn.normalization import moments
from glueball.ops.onnx.rules import rule
from glueball.ops.onnx.windows import lp_norm, per_channel


@rule("LayerNormalization")
def _layer_norm(
    x: Tensor, scale: Tensor, bias: Any = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Literal[1] = 1
) -> list[Tensor]:
    mean, variance = moments(p.widen(x), tuple(range(normalize_axis(axis, x.ndim), x.ndim)))
    factor = 1 / p.sqrt(variance + epsilon)
    result = p.cast((p.widen(x) - mean) * factor, x.dtype) * scale
    return [result if bias is None else result + bias, mean, factor]


@rule("InstanceNormalization")
def _instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    mean, variance = moments(p.widen(x), tuple(range(2, x.ndim)))
    normalized = p.cast((p.widen(x) - mean) / p.sqrt(variance + epsilon), x.dtype)
    return normalized * per_channel(scale, x) + per_channel(bias, x)


@rule("BatchNormalization", most_outputs=3)
def _batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    input_mean: Tensor,
    input_var: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: Literal[1] = 1,
    is_test: Literal[1] = 1,
) -> list[Tensor]:
    wide, stored = p.widen(x), (input_mean, input_var)
    gamma, beta, mean, variance = (per_channel(p.cast(one, wide.dtype), x) for one in (scale, bias, *stored))
    if training_mode:
        mean, variance = moments(wide, (0, *range(2, x.ndim)))
    seen = (p.cast(p.reshape(new, old.shape), old.dtype) for old, new in zip(stored, (mean, variance)))
    running = [old * momentum + new * (1 - momentum) for old, new in zip(stored, seen)]
    return [p.cast((wide - mean) / p.sqrt(variance + epsilon) * gamma + beta, x.dtype), *running]


@rule("LRN")
def _lrn(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    squares = p.pad(
        p.widen(x) * p.widen(x), [((size - 1) // 2, size // 2) if axis == 1 else (0, 0) for axis in range(x.ndim)]
    )
    total = sum(p.slice_axis(squares, 1, start, x.shape[1]) for start in range(size))
    return p.cast(p.widen(x) / (bias + alpha / size * total) ** beta, x.dtype)


@rule("LpNormalization")
def _lp_normalization(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    norm = lp_norm(x, p, lambda powers: primitives.reduce_sum(powers, axis, True))
    return x / primitives.where(primitives.equal(norm, 0), 1, norm)
