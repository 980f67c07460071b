"""The fully connected layer."""

from typing import Any

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Shape, agree, agree_shapes, size_of
from glueball.core.tensor import Tensor
from glueball.ops.record import operator


def _sizes(at: Any, data: Shape, weight: Shape | None, bias: Shape | None = None) -> dict[str, Shape]:
    require(data, "the data needs at least one axis")
    return {
        "weight": (at.num_hidden, size_of(data[1:]) if at.flatten else data[-1]),
        "bias": (at.num_hidden, 1) if bias and len(bias) == 2 else (at.num_hidden,),  # a column can be row-sparse
    }


@operator(
    "FullyConnected",
    "_npx_fully_connected",
    optional={"bias": lambda at: not at.no_bias},
    sizes=_sizes,
    precision="low",
)
def fully_connected(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    num_hidden: int,
    no_bias: bool = False,
    flatten: bool = True,
) -> Tensor:
    """`data @ weight.T + bias`, over each sample flattened, or over the last axis if `flatten` is off."""
    require(data.ndim, "the data needs at least one axis")
    rows = p.reshape(data, (data.shape[0], size_of(data.shape[1:]))) if flatten else data
    agree_shapes(weight.shape, (num_hidden, rows.shape[-1]), "the weight must be (num_hidden, input features)")
    product = p.matmul(rows if rows.ndim > 1 else p.expand_dims(rows, 0), p.transpose(weight, (1, 0)))
    if bias is not None:
        agree(bias.size, num_hidden, "the bias must have num_hidden elements")
        product = product + p.reshape(bias, (num_hidden,))
    return p.reshape(product, (*rows.shape[:-1], num_hidden))
