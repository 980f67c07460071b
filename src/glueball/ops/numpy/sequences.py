"""Running products and differences along an axis."""

from glueball.core import primitives as p
from glueball.core.dtypes import boolean
from glueball.core.errors import require
from glueball.core.extents import normalize_axis
from glueball.core.primitives import cumulative
from glueball.core.tensor import Tensor
from glueball.ops.attributes import DType, Number
from glueball.ops.numpy.reductions import accumulated
from glueball.ops.record import operator
from glueball.ops.tensor.shapes import along, flat


@operator("_npi_cumprod")
def cumprod(a: Tensor, *, axis: int | None = None, dtype: DType | None = None) -> Tensor:
    """The product of each element and those before it, along `axis` or in the flattened array."""
    a = accumulated(a, dtype)
    return p.cast(cumulative.cumprod(*along(a, axis)), a.dtype)


@operator("_npi_diff")
def diff(a: Tensor, *, n: int = 1, axis: int = -1) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times. For booleans, whether they differ."""
    require(n >= 0, "n cannot be negative")
    leading = [slice(None)] * normalize_axis(axis, a.ndim)
    for _ in range(n):
        later = p.sliced(a, [*leading, slice(1, None)])
        earlier = p.slice_axis(a, axis, 0, later.shape[axis])
        a = later ^ earlier if a.dtype == boolean else later - earlier
    return a


@operator(
    "_npi_ediff1d",
    optional={"input2": lambda at: at.to_begin_arr_given or at.to_end_arr_given,
              "input3": lambda at: at.to_begin_arr_given and at.to_end_arr_given},
)  # fmt: skip
def ediff1d(
    input1: Tensor,
    input2: Tensor | None = None,
    input3: Tensor | None = None,
    *,
    to_begin_arr_given: bool = False,
    to_end_arr_given: bool = False,
    to_begin_scalar: Number | None = None,
    to_end_scalar: Number | None = None,
) -> Tensor:
    """The differences of neighbours in the flattened array, between a beginning and an end.

    Each of those two is a number, the next of the further inputs, or left out.
    """
    further = [x for x in (input2, input3) if x is not None]

    def margin(is_array: bool, number: Number | None) -> list[Tensor]:
        if is_array:
            return [p.cast(flat(further.pop(0)), input1.dtype)]
        return [] if number is None else [p.full((1,), number, input1.dtype)]

    beginning = margin(to_begin_arr_given, to_begin_scalar)
    return p.concatenate([*beginning, diff(flat(input1)), *margin(to_end_arr_given, to_end_scalar)], 0)
