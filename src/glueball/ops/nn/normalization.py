"""Batch and layer normalization."""

from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import DType, float16, float32, float64
from glueball.core.extents import Shape, agree_shapes, normalize_axis, size_of
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.record import Updated, operator

Axes = tuple[int, ...]


def along(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    """A per-channel parameter in the dtype of `x`, shaped to broadcast along `axis`."""
    agree_shapes(parameter.shape, (x.shape[axis],), f"each parameter must have one element for each of axis {axis}")
    return p.reshape(p.cast(parameter, x.dtype), (x.shape[axis] if index == axis else 1 for index in range(x.ndim)))


def moments(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance, with the axes kept. Sound for data far from 0."""
    mean = p.mean(x, axes, keepdims=True)
    return mean, p.mean((x - mean) ** 2, axes, keepdims=True)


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


def standardized(x: Tensor, axes: Axes, eps: float) -> Tensor:
    """Mean 0 and variance 1 over `axes`, with a gradient that needs two sums instead of the composed four."""

    def parts(x: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = moments(x, axes)
        inverse = 1 / p.sqrt(variance + eps)
        return (x - mean) * inverse, inverse

    def gradient(g: Tensor, out: Tensor, x: Tensor) -> tuple[Tensor]:
        unit, inverse = parts(x)
        return ((g - p.mean(g, axes, keepdims=True) - unit * p.mean(g * unit, axes, keepdims=True)) * inverse,)

    return p.with_gradient(parts(x)[0], [x], gradient)


def _per_channel(*names: str) -> Any:
    def sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
        return dict.fromkeys(names, (data[normalize_axis(at.axis, len(data))],))

    return sizes


_BATCH_PARAMETERS = ("gamma", "beta", "moving_mean", "moving_var")


def _full_precision_parameters(at: Any, first: DType) -> dict[str, DType]:
    return dict.fromkeys(_BATCH_PARAMETERS, float32 if first == float16 else first)


BATCH_NORM_RULES: dict[str, Any] = {
    "outputs": lambda at: ("output", "mean", "var") if at.output_mean_var else 1,
    "sizes": _per_channel(*_BATCH_PARAMETERS),
    "dtypes": _full_precision_parameters,
    "mutates": ("moving_mean", "moving_var"),
    "mutates_in": "backward",
    "initializers": {"moving_mean": '["zero", {}]', "moving_var": '["one", {}]'},
}


@operator("BatchNorm", "BatchNorm_v1", "_npx_batch_norm", **BATCH_NORM_RULES)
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
    axis = normalize_axis(axis, data.ndim)
    others = tuple(index for index in range(data.ndim) if index != axis)
    x = p.widen(data)
    scale, shift, mean, variance = (along(one, x, axis) for one in (gamma, beta, moving_mean, moving_var))
    if fix_gamma:
        scale = p.ones_like(scale)
    updates = {}
    if context.is_training() and not use_global_stats:
        output = _normalized_by_batch(x, scale, shift, others, eps)
        old = {"moving_mean": (mean, moving_mean), "moving_var": (variance, moving_var)}
        mean, variance = _moments_in_one_pass(x, others)
        for (name, (before, stored)), batch in zip(old.items(), (mean, variance)):
            updates[name] = p.cast(p.reshape(before * momentum + batch * (1 - momentum), stored.shape), stored.dtype)
    else:
        mean, variance = p.stop_gradient(mean), p.stop_gradient(variance)
        output = (x - mean) * (scale / p.sqrt(variance + eps)) + shift
    outputs = [p.cast(output, data.dtype)]
    if output_mean_var:
        outputs += [p.cast(p.reshape(one, gamma.shape), gamma.dtype) for one in (mean, 1 / p.sqrt(variance + eps))]
    return Updated(outputs, **updates)


@operator(
    "LayerNorm",
    "_npx_layer_norm",
    outputs=lambda at: ("output", "mean", "std") if at.output_mean_var else 1,
    sizes=_per_channel("gamma", "beta"),
)
def layer_norm(
    data: Tensor, gamma: Tensor, beta: Tensor, *, axis: int = -1, eps: float = 1e-5, output_mean_var: bool = False
) -> list[Tensor]:
    """Normalize each line along `axis`, then scale and shift it. `output_mean_var` adds the mean and the deviation."""
    axis = normalize_axis(axis, data.ndim)
    x = p.widen(data)
    outputs = [standardized(x, (axis,), eps) * along(gamma, x, axis) + along(beta, x, axis)]
    if output_mean_var:
        mean, variance = moments(x, (axis,))
        outputs += [mean, p.sqrt(variance + eps)]
    return [p.cast(output, data.dtype) for output in outputs]
