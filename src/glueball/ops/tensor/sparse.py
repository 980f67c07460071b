"""Operators that exist for sparse arrays. These bodies give their meaning; `runtime/sparse` has the sparse forms."""

from glueball.core import primitives as p
from glueball.core.dtypes import int64
from glueball.core.errors import require
from glueball.core.tensor import Tensor
from glueball.ops.attributes import Scalar
from glueball.ops.record import OPERATORS, Attributes, Operator, operator

# What `nd.sparse` and `sym.sparse` offer besides. Each is also known by its name with `_sparse_` in front.
SPARSE_NAMES = """
ElementWiseSum Embedding FullyConnected LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput abs
adam_update add_n arccos arccosh arcsin arcsinh arctan arctanh broadcast_add broadcast_div broadcast_minus
broadcast_mul broadcast_plus broadcast_sub cast_storage cbrt ceil clip concat cos cosh degrees dot elemwise_add
elemwise_div elemwise_mul elemwise_sub exp expm1 fix floor ftrl_update gamma gammaln log log10 log1p log2 make_loss
mean negative norm radians relu rint round rsqrt sgd_mom_update sgd_update sigmoid sign sin sinh slice sqrt square
stop_gradient sum tan tanh trunc where zeros_like
""".split()  # noqa: SIM905

# The attributes by which an operator is asked for a result of some storage type.
STORAGE_ATTRIBUTES = ("stype", "forward_stype")


def asks_for_sparse(record: Operator | None, at: Attributes) -> bool:
    declared = record.attributes if record else ()  # `Custom` takes any attribute, with its user's meaning
    return any(name in declared and getattr(at, name) in ("csr", "row_sparse") for name in STORAGE_ATTRIBUTES)


def add_sparse_aliases() -> None:
    for name in SPARSE_NAMES:
        record = OPERATORS[f"_sparse_{name}"] = OPERATORS[name]
        record.names += (f"_sparse_{name}",)


@operator("_sparse_retain")
def retain(data: Tensor, indices: Tensor) -> Tensor:
    """A row-sparse array with only those of its rows that `indices` names."""
    require(data.ndim, "the data needs at least one axis")
    height, rows = data.shape[0], p.reshape(p.cast(p.stop_gradient(indices), int64), (indices.size,))
    rows = p.where((rows >= 0) & (rows < height), rows, height)  # a row that is not there is counted past the end
    counts = p.slice_axis(p.scatter_add(p.ones_like(rows), rows, 0, height + 1), 0, 0, height)
    return p.where(p.reshape(counts > 0, (height, *[1] * (data.ndim - 1))), data, 0)


@operator("_contrib_getnnz")
def getnnz(data: Tensor, *, axis: int | None = None) -> Tensor:
    """How many values a csr matrix stores: in all, in each column (`axis` 0) or in each row (`axis` 1)."""
    require(data.ndim == 2, "the data must be a matrix")
    return p.reduce_sum(p.cast(p.not_equal(data, 0), int64), None if axis is None else (axis,))


@operator("_scatter_plus_scalar", same_shape=True)
def scatter_plus_scalar(data: Tensor, *, scalar: Scalar = 1, is_int: bool = True) -> Tensor:
    """Adds a number to the stored values alone."""
    return OPERATORS["_plus_scalar"].body(data, scalar=scalar, is_int=is_int)


@operator("_scatter_minus_scalar", same_shape=True)
def scatter_minus_scalar(data: Tensor, *, scalar: Scalar = 1, is_int: bool = True) -> Tensor:
    """Subtracts a number from the stored values alone."""
    return OPERATORS["_minus_scalar"].body(data, scalar=scalar, is_int=is_int)


@operator("_scatter_elemwise_div", same_shape=True)
def scatter_divide(lhs: Tensor, rhs: Tensor) -> Tensor:
    """Divides the stored values of `lhs` alone."""
    return OPERATORS["elemwise_div"].body(lhs, rhs)
