"""The gradients that MXNet's `contrib` offers as operators. Each takes the outputs' gradients, then the inputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from glueball.core import primitives as p
from glueball.core.autodiff import gradients
from glueball.core.dtypes import int32
from glueball.core.extents import agree_shapes
from glueball.core.tensor import Tensor
from glueball.ops.contrib.hawkes import hawkes_log_likelihood
from glueball.ops.contrib.indexing import index_copy
from glueball.ops.contrib.pointwise import quadratic
from glueball.ops.record import operator


def _pulled_back(body: Callable[..., Any], out_grads: Sequence[Tensor], *inputs: Tensor) -> list[Tensor]:
    """The gradient of each of the body's inputs, zeros where there is none."""
    # One tensor may be two of the inputs, and each has a gradient of its own.
    apart = [p.with_gradient(x, [x], lambda g, out, x: (g,)) for x in inputs]
    result = body(*apart)
    outputs = [result] if isinstance(result, Tensor) else result
    for output, gradient in zip(outputs, out_grads, strict=True):
        agree_shapes(gradient.shape, output.shape, "a gradient must have the shape of its output")
    found = gradients(outputs, [p.cast(g, output.dtype) for g, output in zip(out_grads, outputs)], apart)
    return [p.zeros_like(x) if gradient is None else gradient for x, gradient in zip(inputs, found)]


@operator("_contrib_backward_quadratic", same_shape=True)
def backward_quadratic(out_grad: Tensor, data: Tensor, *, a: float = 0.0, b: float = 0.0, c: float = 0.0) -> Tensor:
    """The gradient of the data of `quadratic`."""
    return _pulled_back(partial(quadratic, a=a, b=b, c=c), [out_grad], data)[0]


@operator("_contrib_backward_index_copy", outputs=3)
def backward_index_copy(out_grad: Tensor, old_tensor: Tensor, index_vector: Tensor, new_tensor: Tensor) -> list[Tensor]:
    """The gradients of the three inputs of `index_copy`."""
    return _pulled_back(index_copy, [out_grad], old_tensor, index_vector, new_tensor)


@operator("_contrib_backward_hawkesll", outputs=8, dtypes=lambda at, first: {"marks": int32}, precision="full")
def backward_hawkes_log_likelihood(
    out_grad: Tensor,
    out_state_grad: Tensor,
    lda: Tensor,
    alpha: Tensor,
    beta: Tensor,
    state: Tensor,
    lags: Tensor,
    marks: Tensor,
    valid_length: Tensor,
    max_time: Tensor,
) -> list[Tensor]:
    """The gradients of the eight inputs of `hawkesll`."""
    inputs = lda, alpha, beta, state, lags, marks, valid_length, max_time
    return _pulled_back(hawkes_log_likelihood, [out_grad, out_state_grad], *inputs)
