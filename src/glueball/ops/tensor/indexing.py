"""Selecting elements by index arrays, which may hold floats."""

from typing import Literal

from glueball.core import primitives as p
from glueball.core.dtypes import float32, int64, is_float
from glueball.core.errors import require
from glueball.core.extents import Extent, agree, agree_shapes, normalize_axis, size_of
from glueball.core.tensor import Tensor
from glueball.ops.attributes import DType, Number
from glueball.ops.record import operator


def as_positions(indices: Tensor, extent: Extent, mode: str) -> Tensor:
    """int64 positions. Those outside [0, extent) are clipped, wrapped, or left for the gather to refuse."""
    indices = p.stop_gradient(indices)
    if mode == "clip" and is_float(indices.dtype):  # an infinite index would otherwise convert to the lowest integer
        indices = p.minimum(p.widen(indices), 2.0**62)
    if mode == "raise" and is_float(indices.dtype):  # on Arm, NaN would convert to 0
        indices = p.where(p.equal(indices, indices), p.widen(indices), 2.0**62)
    positions = p.cast(indices, int64)
    if mode == "raise":
        return p.where((positions < 0) & (positions >= -extent), positions + extent, positions)
    return p.clip(positions, 0, extent - 1) if mode == "clip" else positions % extent


@operator("take", "_npi_take")
def take(a: Tensor, indices: Tensor, *, axis: int = 0, mode: Literal["clip", "raise", "wrap"] = "clip") -> Tensor:
    """The slices of `a` at `indices` along `axis`."""
    return p.take(a, as_positions(indices, a.shape[normalize_axis(axis, a.ndim)], mode), axis)


@operator("pick", "choose_element_0index", "_npx_pick")
def pick(
    data: Tensor,
    index: Tensor,
    *,
    axis: int | None = -1,
    keepdims: bool = False,
    mode: Literal["clip", "wrap"] = "clip",
) -> Tensor:
    """For each line of `data` along `axis`, the element that `index` names."""
    if axis is None:
        data, axis = p.reshape(data, (data.size,)), 0
    axis = normalize_axis(axis, data.ndim)
    kept = (*data.shape[:axis], 1, *data.shape[axis + 1 :])
    agree(index.size, size_of(kept), f"there must be one index for each line along axis {axis}")
    picked = p.gather(data, p.reshape(as_positions(index, data.shape[axis], mode), kept), axis)
    return picked if keepdims else p.squeeze(picked, axis)


@operator(
    "Embedding",
    "_npx_embedding",
    sizes=lambda at, *_: {"weight": (at.input_dim, at.output_dim)},
    dtypes=lambda at, first: {"weight": at.dtype},
)
def embedding(
    data: Tensor, weight: Tensor, *, input_dim: int, output_dim: int, dtype: DType = float32, sparse_grad: bool = False
) -> Tensor:
    """The row of `weight` for each index in `data`. With `sparse_grad`, the weight's gradient is row-sparse."""
    require(input_dim > 0 and output_dim > 0, "input_dim and output_dim must be positive")
    agree_shapes(weight.shape, (input_dim, output_dim), "the weight must be (input_dim, output_dim)")
    rows = as_positions(data, input_dim, "clip")

    def sparse_gradient(g: Tensor, out: Tensor, weight: Tensor, rows: Tensor) -> tuple[Tensor, None]:
        return p.scatter_rows(p.reshape(g, (rows.size, output_dim)), p.reshape(rows, (rows.size,)), input_dim), None

    vectors = p.take(weight, rows, 0)
    return p.with_gradient(vectors, [weight, rows], sparse_gradient) if sparse_grad else vectors


@operator(
    "_contrib_SparseEmbedding",
    sizes=lambda at, *_: {"weight": (at.input_dim, at.output_dim)},
    dtypes=lambda at, first: {"weight": at.dtype},
)
def sparse_embedding(
    data: Tensor,
    weight: Tensor,
    *,
    input_dim: int,
    output_dim: int,
    dtype: DType = float32,
    sparse_grad: bool = True,
    deterministic: bool = False,
) -> Tensor:
    """The older form of `Embedding`. Its gradient is always row-sparse and reproducible, whatever the flags say."""
    return embedding(data, weight, input_dim=input_dim, output_dim=output_dim, dtype=dtype, sparse_grad=True)


@operator("batch_take")
def batch_take(a: Tensor, indices: Tensor) -> Tensor:
    """`a[i, indices[i]]` for each row of a matrix. Indices outside it are clipped."""
    require(a.ndim >= 2, "a must have at least 2 dimensions")
    agree(indices.size, size_of(a.shape[:-1]), "there must be one index for each row")
    return p.reshape(pick(a, indices), indices.shape)


@operator("fill_element_0index")
def fill_element(lhs: Tensor, mhs: Tensor, rhs: Tensor) -> Tensor:
    """The matrix `lhs`, with `mhs[i]` in column `rhs[i]` of each row."""
    require(lhs.ndim == 2, "lhs must be a matrix")
    for vector in (mhs, rhs):
        agree_shapes(vector.shape, lhs.shape[:1], "mhs and rhs must have one element for each row")
    return p.where(_is_at(rhs, lhs.shape[1]), p.expand_dims(mhs, 1), lhs)


def _is_at(indices: Tensor, depth: Extent) -> Tensor:
    return p.equal(p.expand_dims(p.cast(indices, int64), -1), p.iota(depth))


@operator("one_hot", "_npx_one_hot")
def one_hot(
    indices: Tensor, *, depth: int, on_value: Number = 1, off_value: Number = 0, dtype: DType = float32
) -> Tensor:
    """For each index, `depth` elements: `on_value` at the index, if it is among them, and `off_value` elsewhere."""
    require(depth >= 0, "depth cannot be negative")
    return p.where(_is_at(indices, depth), p.constant(on_value, dtype), p.constant(off_value, dtype))


@operator("_onehot_encode")
def one_hot_like(lhs: Tensor, rhs: Tensor) -> Tensor:
    """`one_hot` of the vector `lhs`, in the shape and dtype of the matrix `rhs`."""
    require(rhs.ndim == 2, "rhs must be a matrix")
    agree_shapes(lhs.shape, rhs.shape[:1], "there must be one index for each row")
    return p.cast(_is_at(lhs, rhs.shape[1]), rhs.dtype)
