"""Running totals, differences, counts and percentiles."""

import numbers
from typing import Any

import numpy as onp

from mxnet.numpy._calls import Operand, as_indices, as_operand, call, is_number, is_symbolic, require_default
from mxnet.numpy._fallback import through_numpy

__all__ = ["bincount", "cumprod", "cumsum", "diff", "ediff1d", "histogram", "percentile", "quantile"]


def cumsum(a: Operand, axis: int | None = None, dtype: Any = None, out: Any = None) -> Operand:
    """The sum of each element and those before it, along `axis` or in the flattened array."""
    return call("_np_cumsum", a, axis=axis, dtype=dtype, out=out)


def cumprod(a: Operand, axis: int | None = None, dtype: Any = None, out: Any = None) -> Operand:
    """The product of each element and those before it, along `axis` or in the flattened array."""
    return call("_npi_cumprod", a, axis=axis, dtype=dtype, out=out)


def diff(a: Operand, n: int = 1, axis: int = -1, prepend: None = None, append: None = None) -> Operand:
    """The differences of neighbours along `axis`, taken `n` times."""
    require_default("diff", prepend=(prepend, None), append=(append, None))
    return call("_npi_diff", a, n=n, axis=axis)


def ediff1d(ary: Operand, to_end: Any = None, to_begin: Any = None) -> Operand:
    """The differences of neighbours in the flattened array, after `to_begin` and before `to_end`."""
    inputs = [ary]
    attributes: dict[str, Any] = {}
    for name, margin in (("to_begin", to_begin), ("to_end", to_end)):
        is_array = margin is not None and not is_number(margin)
        inputs += [margin] * is_array
        attributes |= {f"{name}_arr_given": is_array, f"{name}_scalar": None if is_array else margin}
    return call("_npi_ediff1d", *inputs, **attributes)


def bincount(x: Operand, weights: Operand = None, minlength: int = 0) -> Operand:
    """For each of 0, 1, 2 …, how often it occurs in `x`, or the sum of the weights of its occurrences."""
    inputs = [as_indices(x, weights)] + [weights] * (weights is not None)
    return call("_npi_bincount", *inputs, minlength=minlength, has_weights=weights is not None)


def histogram(
    a: Operand, bins: Any = 10, range: Any = None, normed: None = None, weights: Any = None, density: Any = None
) -> tuple[Operand, Operand]:
    """The number of elements in each bin, and the bins' edges. `bins` is their number within `range`, or the edges."""
    require_default("histogram", normed=(normed, None, False))
    is_count = isinstance(bins, numbers.Integral)
    if weights is not None or density or isinstance(bins, str) or (is_count and range is None):
        if is_symbolic(a):
            raise NotImplementedError("in a graph, histogram needs the edges, or a count and a range, and no more")
        return through_numpy(onp.histogram)(as_operand(a), bins, range, density=density, weights=weights)
    return tuple(call("_npi_histogram", a, bin_cnt=bins, range=range) if is_count else call("_npi_histogram", a, bins))


def percentile(
    a: Operand,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool | None = None,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> Operand:
    """The values below which `q` percent of the elements lie. The input is never overwritten."""
    options = {"axis": axis, "interpolation": interpolation, "keepdims": keepdims, "out": out}
    if is_number(q):
        return call("_npi_percentile", a, q_scalar=q, **options)
    return call("_npi_percentile", a, as_operand(q, a, dtype="float64"), **options)


def quantile(
    a: Operand,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool | None = None,
    interpolation: str = "linear",
    keepdims: bool = False,
) -> Operand:
    """`percentile`, for shares between 0 and 1."""
    share = q if is_number(q) else as_operand(q, a, dtype="float64").astype("float64")
    return percentile(a, share * 100, axis, out, overwrite_input, interpolation, keepdims)
