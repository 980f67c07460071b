"""The softmax family."""

from collections.abc import Callable
from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.dtypes import int32
from glueball.core.errors import require
from glueball.core.extents import Shape, agree_shapes, normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops.attributes import DType
from glueball.ops.nn.checks import as_indices, real
from glueball.ops.record import operator


def _shifted(x: Tensor, axis: int) -> Tensor:
    return x - p.reduce_max(x, axis, keepdims=True)


def softmax_of(x: Tensor, axis: int) -> Tensor:
    powers = p.exp(_shifted(x, axis))
    return p.with_gradient(
        powers * (1 / p.reduce_sum(powers, axis, keepdims=True)),
        [x],
        lambda g, out, x: (out * (g - p.reduce_sum(g * out, axis, keepdims=True)),),
    )


def log_softmax_of(x: Tensor, axis: int) -> Tensor:
    shifted = _shifted(x, axis)
    return p.with_gradient(
        shifted - p.log(p.reduce_sum(p.exp(shifted), axis, keepdims=True)),
        [x],
        lambda g, out, x: (g - p.exp(out) * p.reduce_sum(g, axis, keepdims=True),),
    )


def _apply(
    function: Callable[[Tensor, int], Tensor], data: Tensor, axis: int, temperature: float | None, dtype: DType | None
) -> Tensor:
    x, result_dtype = real(data), data.dtype if dtype is None else dtype
    require(result_dtype.kind == "f", f"dtype must be floating point, not {result_dtype}")
    x = p.cast(x, result_dtype) if result_dtype.itemsize > x.dtype.itemsize else x
    return p.cast(function(x if temperature is None else x / temperature, normalize_axis(axis, x.ndim)), result_dtype)


def _length_sizes(at: Any, data: Shape, length: Shape | None = None) -> dict[str, Shape]:
    if not at.use_length or length is not None:
        return {}
    axis = normalize_axis(at.axis, len(data))
    return {"length": data[:axis] + data[axis + 1 :] or (1,)}


@operator(
    "softmax",
    "_npx_softmax",
    optional={"length": lambda at: at.use_length},
    sizes=_length_sizes,
    dtypes=lambda at, first: {"length": int32},
    precision="full",
)
def softmax(
    data: Tensor,
    length: Tensor | None = None,
    *,
    axis: int = -1,
    temperature: float | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Tensor:
    """exp(x / temperature), normalized along `axis`. With `use_length`, only each line's first `length` count."""
    if length is None:
        return _apply(softmax_of, data, axis, temperature, dtype)

    def masked(x: Tensor, axis: int) -> Tensor:
        others = x.shape[:axis] + x.shape[axis + 1 :]
        agree_shapes(length.shape, others or length.shape, "there must be one length for each line")
        limit = p.reshape(as_indices(length), (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        inside = p.positions(x.shape, axis) < limit
        # A line of length 0 is left unmasked on the way in, or it would be 0 / 0.
        return p.where(inside, softmax_of(p.where(inside | (limit <= 0), x, float("-inf")), axis), 0)

    return _apply(masked, data, axis, temperature, dtype)


def _without_length(names: str, function: Callable[[Tensor, int], Tensor], doc: str) -> None:
    def body(
        data: Tensor,
        *,
        axis: int = -1,
        temperature: float | None = None,
        dtype: DType | None = None,
        use_length: bool | None = False,
    ) -> Tensor:
        require(not use_length, "only softmax takes lengths")
        return _apply(function, data, axis, temperature, dtype)

    body.__doc__ = doc
    operator(*names.split(), same_shape=True, precision="full")(body)


_without_length("log_softmax _npx_log_softmax", log_softmax_of, "The logarithm of the softmax, sound for large logits.")
_without_length("softmin", lambda x, axis: softmax_of(-x, axis), "The softmax of the negated data.")


@operator("SoftmaxActivation", same_shape=True, precision="full")
def softmax_activation(data: Tensor, *, mode: Literal["channel", "instance"] = "instance") -> Tensor:
    """The softmax over the last axis (`instance`), or over axis 1 (`channel`)."""
    return _apply(softmax_of, data, -1 if mode == "instance" else 1, None, None)


@operator("softmax_cross_entropy", sizes=lambda at, data, label: {"label": data[:1]}, precision="full")
def softmax_cross_entropy(data: Tensor, label: Tensor) -> Tensor:
    """Minus the log-softmax of (batch, classes) at each sample's label, summed over the batch."""
    require(data.ndim == 2, "the data must be (batch, classes)")
    agree_shapes(label.shape, data.shape[:1], "there must be one label for each sample")

    def gradient(g: Tensor, out: Tensor, x: Tensor, index: Tensor) -> tuple[Tensor, None]:
        return (softmax_of(x, 1) - p.cast(p.equal(p.positions(x.shape, 1), index), x.dtype)) * g, None

    x, index = real(data), p.expand_dims(as_indices(label), 1)
    total = p.reshape(-p.reduce_sum(p.gather(log_softmax_of(x, 1), index, 1)), (1,))
    return p.cast(p.with_gradient(total, [x, index], gradient), data.dtype)
