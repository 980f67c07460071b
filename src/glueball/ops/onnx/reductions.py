"""Reductions, running sums and products of matrices."""

from collections.abc import Callable
from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, extremes, float64, is_float, uint8
from glueball.core.extents import normalize_axes, normalize_axis, size_of
from glueball.core.primitives.cumulative import cumprod, cumsum
from glueball.core.primitives.linalg import slogdet
from glueball.core.tensor import Tensor
from glueball.ops.onnx.rules import RULES, Value, ints, rule
from glueball.ops.record import find_operator

Fold = Callable[[Tensor, tuple[int, ...]], Tensor]


def _sum(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return p.reduce_sum(x, axes, True)


def _extreme(reduce: Callable[..., Tensor], of_nothing: int) -> Fold:
    def fold(x: Tensor, axes: tuple[int, ...]) -> Tensor:
        if any(x.shape[axis] == 0 for axis in axes):
            shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
            return p.full(shape, extremes(x.dtype)[of_nothing], x.dtype)
        return reduce(p.cast(x, uint8) if x.dtype == boolean else x, axes, True)

    return fold


def _floating(x: Tensor) -> Tensor:
    return p.widen(x) if is_float(x.dtype) else p.cast(x, float64)


def _log_sum_exp(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    x = _floating(x)
    peak = p.stop_gradient(_extreme(p.reduce_max, 0)(x, axes))
    peak = p.where(p.is_nan(peak - peak), 0, peak)  # an infinite one would make NaN of the rest
    return p.log(_sum(p.exp(x - peak), axes)) + peak


def _reduction(name: str, fold: Fold) -> None:
    @rule(f"Reduce{name}")
    def body(x: Tensor, axes: Value = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        listed = [] if axes is None else ints(axes)
        chosen = normalize_axes(listed if listed or noop_with_empty_axes else None, x.ndim)
        result = p.cast(fold(x, chosen), x.dtype)
        return result if keepdims else p.squeeze(result, chosen)


_reduction("Sum", _sum)
_reduction("Prod", lambda x, axes: p.reduce_prod(x, axes, True))
_reduction("Mean", lambda x, axes: p.mean(_floating(x), axes, True))
_reduction("Max", _extreme(p.reduce_max, 0))
_reduction("Min", _extreme(p.reduce_min, 1))
_reduction("L1", lambda x, axes: _sum(p.absolute(x), axes))
_reduction("L2", lambda x, axes: p.sqrt(_sum(_floating(x) * _floating(x), axes)))
_reduction("SumSquare", lambda x, axes: _sum(x * x, axes))
_reduction("LogSum", lambda x, axes: p.log(_sum(_floating(x), axes)))
_reduction("LogSumExp", _log_sum_exp)


def _search(name: str, find: Callable[..., Tensor]) -> None:
    @rule(name)
    def body(x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return x.shape[axis] - 1 - find(p.flip(x, axis), axis, bool(keepdims))
        return find(x, axis, bool(keepdims))


_search("ArgMax", p.argmax)
_search("ArgMin", p.argmin)


def _running(name: str, accumulate: Callable[[Tensor, int], Tensor], identity: int) -> None:
    @rule(name)
    def body(x: Tensor, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
        along = normalize_axis(axis.item(), x.ndim)
        x = p.flip(x, along) if reverse else x
        x = p.delayed(x, along, 1, identity) if exclusive else x
        return p.flip(accumulate(x, along), along) if reverse else accumulate(x, along)


_running("CumSum", cumsum, 0)
_running("CumProd", cumprod, 1)


def _along_axis(name: str, formula: Callable[[Tensor, int], Tensor]) -> None:
    @rule(name)
    def body(x: Tensor, *, axis: int | None = None, opset: int) -> Tensor:
        """Before opset 13, the axis and all after it count as one."""
        if opset >= 13:
            return formula(x, normalize_axis(-1 if axis is None else axis, x.ndim))
        first = normalize_axis(1 if axis is None else axis, x.ndim)
        return p.reshape(formula(p.reshape(x, (*x.shape[:first], size_of(x.shape[first:]))), first), x.shape)


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """Unlike MXNet's, it keeps the digits of a result near 0: the largest term, 1, stays out of the sum."""
    wide = p.widen(x)
    shifted = wide - p.reduce_max(wide, axis, True)
    is_largest = p.equal(shifted, 0)
    others = _sum(p.where(is_largest, 0, p.exp(shifted)), (axis,)) + (_sum(p.cast(is_largest, wide.dtype), (axis,)) - 1)
    result = p.with_gradient(shifted - p.log1p(others), [wide], lambda g, out, _: (g - p.exp(out) * _sum(g, (axis,)),))
    return p.cast(result, x.dtype)


_along_axis("Softmax", lambda x, axis: find_operator("softmax").body(x, axis=axis))
_along_axis("LogSoftmax", _log_softmax)
_along_axis("Hardmax", lambda x, axis: p.cast(p.equal(p.argmax(x, axis, True), p.positions(x.shape, axis)), x.dtype))

rule("MatMul")(lambda a, b: find_operator("_npi_matmul").body(a, b))
rule("Einsum")(lambda *data, equation: find_operator("_npi_einsum").body(*data, subscripts=equation.replace(" ", "")))


@rule("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Any = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 1,  # before opset 7 it permitted what is now always permitted
) -> Tensor:
    def scaled(x: Tensor, factor: float) -> Tensor:
        return x if factor == 1 else _floating(x) * factor

    a, b = p.swap_axes(a, -2, -1) if transA and a.ndim > 1 else a, p.swap_axes(b, 0, 1) if transB else b
    product = scaled(RULES["MatMul"].body(a, b), alpha)
    if c is not None and beta:
        product = p.add(*((product, c) if alpha == beta == 1 else (_floating(product), _floating(scaled(c, beta)))))
    return p.cast(product, a.dtype)


@rule("Det")
def _det(x: Tensor) -> Tensor:
    sign, logarithm = slogdet(x)
    return sign * p.exp(logarithm)
