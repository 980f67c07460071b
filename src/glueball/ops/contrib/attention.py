"""The two products of multi-head attention, on projections (length, batch, features) that interleave by head."""

from glueball.core import primitives as p
from glueball.core.dtypes import is_float
from glueball.core.errors import require
from glueball.core.extents import agree, agree_shapes, is_known
from glueball.core.tensor import Tensor
from glueball.ops.record import operator


@operator("_contrib_div_sqrt_dim", same_shape=True)
def div_sqrt_dim(data: Tensor) -> Tensor:
    """The data divided by the square root of its last extent."""
    require(data.ndim >= 1, "the data needs at least 1 dimension")
    require(is_float(data.dtype), f"the data must be floating point, not {data.dtype}")
    return data / p.sqrt(p.constant(data.shape[-1], data.dtype))


def _projections(packed: Tensor, heads: int, count: int) -> list[Tensor]:
    """The `count` projections in (length, batch, heads * count * depth), each as (batch * heads, length, depth)."""
    require(packed.ndim == 3, "projections must have shape (length, batch, features)")
    length, batch, features = packed.shape
    divisible = heads > 0 and (not is_known(features) or features % (heads * count) == 0)
    require(divisible, f"{features} features cannot hold {count} projections for each of {heads} heads")
    depth = features // (heads * count)
    parts = p.split(p.reshape(packed, (length, batch * heads, count * depth)), [depth] * count, 2)
    return [p.swap_axes(part, 0, 1) for part in parts]


def _scores(queries: Tensor, keys: Tensor) -> Tensor:
    agree(queries.shape[0], keys.shape[0], "queries and keys must have one batch size times heads")
    agree(queries.shape[2], keys.shape[2], "queries and keys must have one depth for each head")
    return p.matmul(div_sqrt_dim(queries), p.swap_axes(keys, 1, 2))


def _attended(attention: Tensor, values: Tensor, heads: int) -> Tensor:
    rule = "the attention must have shape (batch * heads, queries, keys)"
    require(attention.ndim == 3, rule)
    agree_shapes(attention.shape[::2], values.shape[:2], rule)
    shape = (attention.shape[1], values.shape[0] // heads, heads * values.shape[2])
    return p.reshape(p.swap_axes(p.matmul(attention, values), 0, 1), shape)


@operator("_contrib_interleaved_matmul_selfatt_qk", precision="low")
def self_attention_scores(queries_keys_values: Tensor, *, heads: int) -> Tensor:
    """Scaled dot products (batch * heads, length, length), where each head has a query, a key and a value."""
    queries, keys, _ = _projections(queries_keys_values, heads, 3)
    return _scores(queries, keys)


@operator("_contrib_interleaved_matmul_selfatt_valatt", precision="low")
def self_attention_values(queries_keys_values: Tensor, attention: Tensor, *, heads: int) -> Tensor:
    """The values, weighted by `attention` (batch * heads, length, length), as (length, batch, heads * depth)."""
    return _attended(attention, _projections(queries_keys_values, heads, 3)[2], heads)


@operator("_contrib_interleaved_matmul_encdec_qk", precision="low")
def cross_attention_scores(queries: Tensor, keys_values: Tensor, *, heads: int) -> Tensor:
    """Scaled dot products (batch * heads, queries, keys), where each head's `keys_values` are a key and a value."""
    return _scores(_projections(queries, heads, 1)[0], _projections(keys_values, heads, 2)[0])


@operator("_contrib_interleaved_matmul_encdec_valatt", precision="low")
def cross_attention_values(keys_values: Tensor, attention: Tensor, *, heads: int) -> Tensor:
    """The values, weighted by `attention` (batch * heads, queries, keys), as (queries, batch, heads * depth)."""
    return _attended(attention, _projections(keys_values, heads, 2)[1], heads)
