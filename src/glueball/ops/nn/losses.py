"""The output layers of symbolic models.

Each gives its prediction, and sends back the gradient of a loss that it never computes, whatever gradient it gets.
"""

import warnings
from collections.abc import Callable
from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.errors import MXNetError, require
from glueball.core.extents import Shape, agree, agree_shapes, is_known, size_of
from glueball.core.tensor import Tensor
from glueball.ops.nn.checks import as_indices, real
from glueball.ops.nn.softmax import softmax_of
from glueball.ops.record import Updated, operator

Normalization = Literal["batch", "null", "valid"]


def _could_equal(first: Shape, second: Shape) -> bool:
    return len(first) == len(second) and all(a == b or not is_known(a, b) for a, b in zip(first, second))


def _count(mask: Tensor, like: Tensor) -> Tensor:
    """How many elements are set, but at least 1, as a divisor for `like`."""
    return p.maximum(p.reduce_sum(p.cast(mask, like.dtype)), 1)


def _class_layout(shape: Shape, multi_output: bool, preserve_shape: bool) -> Shape:
    """The data as (samples, classes, positions)."""
    require(len(shape) > multi_output, "the data needs an axis for the classes")
    if multi_output:
        return shape[0], shape[1], size_of(shape[2:])
    return (size_of(shape[:-1]), shape[-1], 1) if preserve_shape else (shape[0], size_of(shape[1:]), 1)


def _index_shapes(shape: Shape, multi_output: bool) -> list[Shape]:
    """The shapes that class indices may have. Inference chooses the first."""
    if multi_output:
        return [(shape[0], size_of(shape[2:])), (shape[0], *shape[2:]), (shape[0], 1, *shape[2:])]
    return [shape[:-1], shape[:1]] if len(shape) > 1 else [shape]


def _softmax_sizes(at: Any, data: Shape, label: Shape | None) -> dict[str, Shape]:
    _class_layout(data, at.multi_output, at.preserve_shape)
    return {"label": _index_shapes(data, at.multi_output)[0]} if label is None else {}


@operator("SoftmaxOutput", "Softmax", sizes=_softmax_sizes, precision="loss")
def softmax_output(
    data: Tensor,
    label: Tensor,
    *,
    grad_scale: float = 1,
    ignore_label: float = -1,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: Normalization = "null",
    out_grad: bool = False,
    smooth_alpha: float = 0,
) -> Tensor:
    """A softmax that sends back the gradient of the cross-entropy with `label`, times `grad_scale`.

    The classes are each sample flattened, axis 1 with `multi_output`, or the last axis with `preserve_shape`.
    The label holds class indices, or probabilities if it has the data's shape. For indices: `use_ignore` drops
    those that equal `ignore_label`; `smooth_alpha` moves that much probability to the other classes; and the
    gradient is divided by the samples (`batch`) or by the labels other than `ignore_label` (`valid`), and, unless
    `valid`, by the positions of `multi_output`. `out_grad` multiplies by the incoming gradient.
    """
    require(0 <= smooth_alpha <= 1, f"smooth_alpha must lie between 0 and 1, not {smooth_alpha}")
    layout = samples, classes, positions = _class_layout(data.shape, multi_output, preserve_shape)
    allowed = [data.shape, *_index_shapes(data.shape, multi_output)]
    fitting = [shape for shape in allowed if _could_equal(label.shape, shape)]
    if not fitting:
        raise MXNetError(f"the label must have shape {allowed[1]}, or the data's, but it has {label.shape}")
    if is_known(*label.shape, *data.shape) or len(set(fitting)) == 1:
        agree_shapes(label.shape, fitting[0], "the label must fit the data")
    is_soft = fitting[0] is data.shape

    def from_indices(probabilities: Tensor, label: Tensor) -> Tensor:
        agree(label.size, samples * positions, "the gradient needs one label for each softmax (see preserve_shape)")
        index = p.reshape(as_indices(label), (samples, 1, positions))
        is_true = p.equal(p.positions(layout, 1), index)
        others = smooth_alpha / max(classes - 1, 1) if smooth_alpha else 0
        error = p.where(is_true, probabilities - (1 - smooth_alpha), probabilities - others)
        counted = p.not_equal(index, int(ignore_label))
        error = p.where(counted, error, 0) if use_ignore else error
        if normalization == "valid":
            return error / _count(counted, error)
        return error / (positions * (samples if normalization == "batch" else 1))

    def gradient(g: Tensor, out: Tensor, x: Tensor, label: Tensor) -> tuple[Tensor, None]:
        if not is_soft:
            error = p.reshape(from_indices(p.reshape(out, layout), label), out.shape)
        else:
            error = out - p.cast(label, out.dtype)
            if normalization != "null" or use_ignore or smooth_alpha:
                message = "SoftmaxOutput: normalization, use_ignore and smooth_alpha do not apply to probabilities"
                warnings.warn(message, stacklevel=1)
        return (error * g if out_grad else error) * grad_scale, None

    x = real(data)
    probabilities = p.reshape(softmax_of(p.reshape(x, layout), 1), x.shape)
    return p.cast(p.with_gradient(probabilities, [x, label], gradient), data.dtype)


def _regression_sizes(at: Any, data: Shape, label: Shape | None) -> dict[str, Shape]:
    return {"label": data[:1] if data[1:] == (1,) else data} if label is None else {}


def _regression(name: str, link: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor], doc: str) -> None:
    """`slope` is the derivative of the loss, as a function of the prediction minus the label."""

    def body(data: Tensor, label: Tensor, *, grad_scale: float = 1) -> Tensor:
        require(data.ndim and label.ndim, "the data and the label need an axis for the batch")
        agree(data.shape[0], label.shape[0], "the data and the label must have one batch size")
        width = agree(size_of(data.shape[1:]), size_of(label.shape[1:]), "there must be one label for each output")

        def gradient(g: Tensor, out: Tensor, x: Tensor, label: Tensor) -> tuple[Tensor, None]:
            return slope(out - p.reshape(p.cast(label, out.dtype), out.shape)) * grad_scale / width, None

        x = real(data)
        return p.cast(p.with_gradient(link(x), [x, label], gradient), data.dtype)

    body.__doc__ = f"{doc}, averaged over each sample's outputs and times `grad_scale`."
    operator(name, sizes=_regression_sizes, precision="loss")(body)


_regression(
    "LinearRegressionOutput",
    lambda x: x,
    lambda error: error,
    "The data itself. The gradient is that of half the squared error",
)
_regression(
    "LogisticRegressionOutput",
    p.sigmoid,
    lambda error: error,
    "The sigmoid of the data. The gradient is that of the binary cross-entropy",
)
_regression(
    "MAERegressionOutput",
    lambda x: x,
    lambda error: p.cast(p.where(error > 0, 1, -1), error.dtype),
    "The data itself. The gradient is that of the absolute error",
)


@operator("SVMOutput", sizes=lambda at, data, label: {"label": data[:-1]}, precision="loss")
def svm_output(
    data: Tensor, label: Tensor, *, margin: float = 1, regularization_coefficient: float = 1, use_linear: bool = False
) -> Tensor:
    """The scores themselves. The gradient is that of each class's hinge loss against all others.

    The loss is squared unless `use_linear`, and weighted by `regularization_coefficient`.
    """
    require(data.ndim >= 2, "the data must be (samples, ..., classes)")
    agree_shapes(label.shape, data.shape[:-1], "there must be one label for each row of scores")

    def gradient(g: Tensor, out: Tensor, x: Tensor, label: Tensor) -> tuple[Tensor, None]:
        is_true = p.equal(p.positions(x.shape, -1), p.expand_dims(as_indices(label), -1))
        shortfall = p.relu(margin + p.where(is_true, -x, x))
        push = (p.sign(shortfall) if use_linear else 2 * shortfall) * regularization_coefficient
        return p.where(is_true, -push, push), None

    x = real(data)
    return p.cast(p.with_gradient(x, [x, label], gradient), data.dtype)


@operator("MakeLoss", same_shape=True, precision="loss")
def make_loss(
    data: Tensor, *, grad_scale: float = 1, valid_thresh: float = 0, normalization: Normalization = "null"
) -> Tensor:
    """The data itself, as a loss: the gradient of every element is `grad_scale`.

    `batch` divides it by the number of rows (all axes but the last), `valid` by the elements above `valid_thresh`.
    """

    def gradient(g: Tensor, out: Tensor, x: Tensor) -> tuple[Tensor]:
        scale = p.full(x.shape, grad_scale, x.dtype)
        if normalization == "valid":
            return (scale / _count(x > valid_thresh, x),)
        return (scale / size_of(x.shape[:-1]) if normalization == "batch" else scale,)

    x = real(data)
    return p.cast(p.with_gradient(x, [x], gradient), data.dtype)


@operator(
    "IdentityAttachKLSparseReg",
    sizes=lambda at, data, *_: {"moving_avg": data[-1:]},
    mutates=("moving_avg",),
    mutates_in="backward",
    initializers={"moving_avg": '["zero", {}]'},
    precision="full",
)
def sparseness_penalty(
    data: Tensor, moving_avg: Tensor, *, sparseness_target: float = 0.1, penalty: float = 0.001, momentum: float = 0.9
) -> Updated:
    """Activations in (0, 1), unchanged. The gradient also pulls each unit's mean towards `sparseness_target`.

    The pull is `penalty` times the slope of the Kullback-Leibler divergence at the moving mean, which the backward
    pass updates.
    """
    require(data.ndim >= 2, "the data must be (samples, ..., units)")
    require(0 <= sparseness_target <= 1 and 0 <= momentum <= 1, "sparseness_target and momentum must lie in [0, 1]")
    agree_shapes(moving_avg.shape, data.shape[-1:], "there must be one moving mean for each unit")

    def gradient(g: Tensor, out: Tensor, x: Tensor, mean: Tensor) -> tuple[Tensor, None]:
        return g + penalty * ((1 - sparseness_target) / (1 - mean) - sparseness_target / mean), None

    x = real(data)
    mean = p.cast(moving_avg, x.dtype) * momentum + p.mean(x, range(x.ndim - 1)) * (1 - momentum)
    output = p.with_gradient(x, [x, p.stop_gradient(mean)], gradient)
    return Updated(p.cast(output, data.dtype), moving_avg=p.cast(mean, moving_avg.dtype))
