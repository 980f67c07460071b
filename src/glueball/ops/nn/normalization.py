"""Normalization within each sample."""

import functools
from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Shape, agree_shapes, is_known, normalize_axis, size_of
from glueball.core.tensor import Tensor
from glueball.ops.nn.checks import real
from glueball.ops.record import operator

Axes = tuple[int, ...]


def along(parameter: Tensor, x: Tensor, axis: int) -> Tensor:
    """A per-channel parameter in the dtype of `x`, shaped to broadcast along `axis`."""
    agree_shapes(parameter.shape, (x.shape[axis],), f"each parameter must have one element for each of axis {axis}")
    return p.reshape(p.cast(parameter, x.dtype), (x.shape[axis] if index == axis else 1 for index in range(x.ndim)))


def moments(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance, with the axes kept. Sound for data far from 0."""
    mean = p.mean(x, axes, keepdims=True)
    return mean, p.mean((x - mean) ** 2, axes, keepdims=True)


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


def per_channel(*names: str) -> Any:
    def sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
        return dict.fromkeys(names, (data[normalize_axis(getattr(at, "axis", 1), len(data))],))

    return sizes


def _statistics(x: Tensor, axes: Axes, eps: float) -> list[Tensor]:
    """The mean and the deviation as further outputs, which are for inspection and pass no gradient."""
    mean, variance = moments(p.stop_gradient(x), axes)
    return [mean, p.sqrt(variance + eps)]


def _outputs(at: Any) -> Any:
    return ("output", "mean", "std") if at.output_mean_var else 1


@operator("LayerNorm", "_npx_layer_norm", outputs=_outputs, sizes=per_channel("gamma", "beta"), precision="full")
def layer_norm(
    data: Tensor, gamma: Tensor, beta: Tensor, *, axis: int = -1, eps: float = 1e-5, output_mean_var: bool = False
) -> list[Tensor]:
    """Normalize each line along `axis`, then scale and shift it. `output_mean_var` adds the mean and the deviation."""
    axis = normalize_axis(axis, data.ndim)
    x = real(data)
    outputs = [standardized(x, (axis,), eps) * along(gamma, x, axis) + along(beta, x, axis)]
    if output_mean_var:
        outputs += _statistics(x, (axis,), eps)
    return [p.cast(output, data.dtype) for output in outputs]


@operator("InstanceNorm", sizes=per_channel("gamma", "beta"), precision="full")
def instance_norm(data: Tensor, gamma: Tensor, beta: Tensor, *, eps: float = 1e-3) -> Tensor:
    """Normalize each channel of each sample over its positions, then scale and shift it by channel."""
    require(data.ndim >= 3, "the data must be (batch, channels, positions ...)")
    x = real(data)
    return p.cast(standardized(x, tuple(range(2, x.ndim)), eps) * along(gamma, x, 1) + along(beta, x, 1), data.dtype)


def _group_sizes(at: Any, data: Shape, *parameters: Shape | None) -> dict[str, Shape]:
    given = [shape for shape in parameters if shape is not None and is_known(*shape)]
    return dict.fromkeys(("gamma", "beta"), given[0] if given else (at.num_groups,))


@operator("GroupNorm", outputs=_outputs, sizes=_group_sizes, precision="full")
def group_norm(
    data: Tensor, gamma: Tensor, beta: Tensor, *, num_groups: int = 1, eps: float = 1e-5, output_mean_var: bool = False
) -> list[Tensor]:
    """Normalize each of `num_groups` groups of a sample's channels, then scale and shift it.

    `gamma` and `beta` have an element for each group or, as in MXNet 2, for each channel. `output_mean_var` adds the
    mean and the deviation, as (batch, num_groups).
    """
    require(data.ndim >= 2, "the data must be (batch, channels, ...)")
    batch, channels = data.shape[:2]
    divides = num_groups > 0 and (not is_known(channels) or channels % num_groups == 0)
    require(divides, f"num_groups {num_groups} must divide the {channels} channels")
    x = real(data)
    groups = p.reshape(x, (batch, num_groups, channels // num_groups * size_of(data.shape[2:])))
    unit = standardized(groups, (2,), eps)
    if gamma.shape != (num_groups,):
        unit = p.reshape(unit, x.shape)
    outputs = [p.reshape(unit * along(gamma, unit, 1) + along(beta, unit, 1), x.shape)]
    if output_mean_var:
        outputs += [p.squeeze(one, 2) for one in _statistics(groups, (2,), eps)]
    return [p.cast(output, data.dtype) for output in outputs]


@operator("L2Normalization", same_shape=True, precision="full")
def l2_normalization(
    data: Tensor, *, eps: float = 1e-10, mode: Literal["channel", "instance", "spatial"] = "instance"
) -> Tensor:
    """Divide by sqrt(sum of squares + eps), of each sample, across the channels, or of each channel (`spatial`)."""
    first = 2 if mode == "spatial" else 1
    require(data.ndim > first or (mode, data.ndim) == ("instance", 1), f"mode {mode} needs {first + 1} dimensions")
    x = real(data)
    squares = p.reduce_sum(x * x, 1 if mode == "channel" else range(first, x.ndim), keepdims=True)
    return p.cast(x / p.sqrt(squares + eps), data.dtype)


@operator("LRN", same_shape=True, precision="full")
def local_response_normalization(
    data: Tensor, *, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2, nsize: int
) -> Tensor:
    """Divide by (knorm + alpha / nsize * sum of squares over the `nsize` nearest channels) ** beta.

    The channels lie evenly on both sides, so an even `nsize` sums over one fewer.
    """
    require(data.ndim >= 2, "the data must be (batch, channels, ...)")
    require(nsize > 0, f"nsize must be positive, not {nsize}")
    reach = (nsize - 1) // 2

    def neighbours(x: Tensor) -> list[Tensor]:
        """Gathered, since that fuses with what follows, where padding would be a pass of its own."""
        found = [x]
        for offset in (*range(-reach, 0), *range(1, reach + 1)):
            channel = p.positions(x.shape, 1) + offset
            clamped = p.clip(channel, 0, x.shape[1] - 1)
            found.append(p.where(p.equal(channel, clamped), p.gather(x, clamped, 1), 0))
        return found

    x = real(data)
    squares = functools.reduce(p.add, (one * one for one in neighbours(x)))
    # The sum over neighbours is its own transpose.
    total = p.with_gradient(squares, [x * x], lambda g, *_: (functools.reduce(p.add, neighbours(g)),))
    base = knorm + alpha / nsize * total
    # A general power would call libm for each element. The usual exponent is two square roots.
    factor = p.sqrt(p.sqrt(base)) / base if beta == 0.75 else p.exp(-beta * p.log(base))
    return p.cast(x * factor, data.dtype)
