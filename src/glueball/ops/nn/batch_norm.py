"""Normalization across the batch, in its several historical forms."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import DType, float16, float32, float64
from glueball.core.errors import require
from glueball.core.extents import normalize_axis, size_of
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.nn.checks import real
from glueball.ops.nn.normalization import Axes, along, moments, per_channel
from glueball.ops.record import Updated, operator


def _moments_in_one_pass(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """`moments` for batches too large to read twice: float64 has the digits that E[x²] - E[x]² cancels."""
    if x.dtype == float64:
        return moments(x, axes)
    wide = p.cast(x, float64)
    mean = p.mean(wide, axes, keepdims=True)
    variance = p.maximum(p.mean(wide * wide, axes, keepdims=True) - mean * mean, 0)
    return p.cast(mean, x.dtype), p.cast(variance, x.dtype)


def _normalized_by_batch(x: Tensor, gamma: Tensor, beta: Tensor, axes: Axes, eps: float) -> Tensor:
    def parts(x: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = _moments_in_one_pass(x, axes)
        return x - mean, 1 / p.sqrt(variance + eps)

    def gradient(g: Tensor, out: Tensor, x: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
        centered, inverse = parts(x)
        count = size_of(x.shape[axis] for axis in axes)
        of_beta = p.reduce_sum(g, axes, keepdims=True)
        of_gamma = p.reduce_sum(g * centered, axes, keepdims=True) * inverse
        return (g - of_beta / count - centered * (of_gamma * inverse / count)) * (gamma * inverse), of_gamma, of_beta

    centered, inverse = parts(x)
    return p.with_gradient(centered * (gamma * inverse) + beta, [x, gamma, beta], gradient)


_BATCH_PARAMETERS = ("gamma", "beta", "moving_mean", "moving_var")


def _full_precision_parameters(at: Any, first: DType) -> dict[str, DType]:
    return dict.fromkeys(_BATCH_PARAMETERS, float32 if first == float16 else first)


_RULES: dict[str, Any] = {
    "outputs": lambda at: ("output", "mean", "var") if at.output_mean_var else 1,
    "sizes": per_channel(*_BATCH_PARAMETERS),
    "dtypes": _full_precision_parameters,
    "mutates": ("moving_mean", "moving_var"),
    "mutates_in": "backward",
    "initializers": {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'},
}


def _normalize(
    inputs: Sequence[Tensor],
    axis: int,
    eps: float,
    momentum: float,
    fix_gamma: bool,
    use_global_stats: bool,
    spread: Callable[[Tensor], Tensor] | None,
) -> Updated:
    """With `spread`, the mean and that function of the variance are further outputs, which pass no gradient."""
    data, gamma, _, moving_mean, moving_var = inputs
    axis = normalize_axis(axis, data.ndim)
    others = tuple(index for index in range(data.ndim) if index != axis)
    x = real(data)
    scale, shift, mean, variance = (along(one, x, axis) for one in inputs[1:])
    if fix_gamma:
        scale = p.ones_like(scale)
    updates = {}
    if context.is_training() and not use_global_stats:
        output = _normalized_by_batch(x, scale, shift, others, eps)
        old = {"moving_mean": (mean, moving_mean), "moving_var": (variance, moving_var)}
        mean, variance = _moments_in_one_pass(x, others)
        for (name, (before, stored)), batch in zip(old.items(), (mean, variance) if x.size != 0 else ()):
            updates[name] = p.cast(p.reshape(before * momentum + batch * (1 - momentum), stored.shape), stored.dtype)
    else:
        mean, variance = p.stop_gradient(mean), p.stop_gradient(variance)
        output = (x - mean) * (scale / p.sqrt(variance + eps)) + shift
    outputs = [p.cast(output, data.dtype)]
    if spread:
        statistics = (p.stop_gradient(one) for one in (mean, spread(variance)))
        outputs += [p.cast(p.reshape(one, gamma.shape), gamma.dtype) for one in statistics]
    return Updated(outputs, **updates)


@operator("BatchNorm", "_npx_batch_norm", **_RULES)
def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    cudnn_off: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> Updated:
    """Normalize each channel by the batch's statistics in training, and by the moving ones otherwise.

    The backward pass moves the statistics towards the batch's. `fix_gamma` scales by 1 instead of `gamma`.
    `output_mean_var` adds the mean and the reciprocal of the standard deviation as outputs.
    """
    spread = (lambda variance: 1 / p.sqrt(variance + eps)) if output_mean_var else None
    inputs = (data, gamma, beta, moving_mean, moving_var)
    return _normalize(inputs, axis, eps, momentum, fix_gamma, use_global_stats, spread)


@operator("_contrib_BatchNormWithReLU", **_RULES)
@functools.wraps(batch_norm, assigned=())
def batch_norm_with_relu(**arguments: Any) -> Updated:
    """`BatchNorm`, with a ReLU on its first output."""
    result = batch_norm(**arguments)
    result.outputs[0] = p.relu(result.outputs[0])
    return result


@operator("BatchNorm_v1", **_RULES)
def batch_norm_v1(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
) -> Updated:
    """`BatchNorm` along axis 1, but for its third output, which is the variance itself."""
    spread = (lambda variance: variance) if output_mean_var else None
    inputs = (data, gamma, beta, moving_mean, moving_var)
    return _normalize(inputs, 1, eps, momentum, fix_gamma, use_global_stats, spread)


@operator("_contrib_SyncBatchNorm", **_RULES)
def sync_batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    *,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    ndev: int = 1,
    key: str,
) -> Updated:
    """`BatchNorm_v1` over the batches of the `ndev` devices that share `key`, once all have called it."""
    if context.is_training() and not use_global_stats:  # the runtime brings several devices together itself
        require(ndev >= 1, f"ndev must be at least 1, not {ndev}")
        require(ndev == 1, f"statistics cannot be shared among {ndev} devices inside a loop, a branch or one plan")
    spread = (lambda variance: variance) if output_mean_var else None
    inputs = (data, gamma, beta, moving_mean, moving_var)
    return _normalize(inputs, 1, eps, momentum, fix_gamma, use_global_stats, spread)
