"""The three functions that MXNet's graphs hold as `Custom` operators."""

import ast
from collections.abc import Callable
from typing import Any

from mxnet import operator
from mxnet.numpy._creation import empty_like
from mxnet.numpy._rearranging import resize
from mxnet.numpy._searching import unravel_index
from mxnet.numpy._shapes import stack

Shape = tuple[int, ...]


def _shape(text: str) -> Shape:
    extents = ast.literal_eval(text)
    return (extents,) if isinstance(extents, int) else tuple(extents)


class _Function(operator.CustomOp):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        self.assign(out_data[0].as_np_ndarray(), req[0], self.function(in_data[0].as_np_ndarray()))

    def backward(self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any) -> None:
        raise NotImplementedError("in a graph of symbols, resize, unravel_index and empty_like have no gradient")


class _Property(operator.CustomOpProp):
    """`function` of one array, whose result has the shape `result_shape(input shape)`."""

    def __init__(self, function: Callable[[Any], Any], result_shape: Callable[[Shape], Shape], dtype: Any = None):
        super().__init__()
        self.function, self.result_shape, self.dtype = function, result_shape, dtype

    def infer_shape(self, in_shape: Any) -> Any:
        return in_shape, [self.result_shape(tuple(in_shape[0]))], []

    def infer_type(self, in_type: Any) -> Any:
        return in_type, [self.dtype or in_type[0]], []

    def create_operator(self, ctx: Any, in_shapes: Any, in_dtypes: Any) -> _Function:
        return _Function(self.function)


@operator.register("resize_fallback")
class _Resize(_Property):
    def __init__(self, new_shape: str) -> None:
        super().__init__(lambda a: resize(a, _shape(new_shape)), lambda _: _shape(new_shape))


@operator.register("unravel_index_fallback")
class _UnravelIndex(_Property):
    def __init__(self, shape: str) -> None:
        grid = _shape(shape)
        super().__init__(lambda a: stack(unravel_index(a, grid)), lambda own: (len(grid), *own))


@operator.register("empty_like_fallback")
class _EmptyLike(_Property):
    def __init__(self, dtype: str, order: str, subok: str, shape: str) -> None:
        new_dtype, new_shape = None if dtype == "None" else dtype, None if shape == "None" else _shape(shape)
        super().__init__(
            lambda a: empty_like(a, new_dtype, order, shape=new_shape),
            lambda own: own if new_shape is None else new_shape,
            new_dtype,
        )
