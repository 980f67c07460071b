"""Which nodes oneDNN runs, the layouts that it needs, and the calls that each node becomes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from glueball.backends.cpu.onednn import calls
from glueball.backends.cpu.onednn.calls import (
    BIAS,
    DIFF_DST,
    DIFF_SRC,
    DIFF_WEIGHTS,
    DST,
    SRC,
    WEIGHTS,
    Call,
    Convolution,
    PostOps,
)
from glueball.backends.cpu.onednn.library import Library
from glueball.compiler.epilogue import epilogue_of
from glueball.compiler.strides import Order, Strides, channels_last, dense_strides, reshaped_strides, row_major
from glueball.core.dtypes import float32
from glueball.core.extents import size_of
from glueball.core.primitives.convolution import CONVOLUTION, CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT
from glueball.core.primitives.matmul import MATMUL
from glueball.core.primitives.pooling import MAX_POOL, MAX_POOL_SCATTER, SUM_POOL, SUM_POOL_SPREAD
from glueball.core.tensor import Primitive, Tensor

RESULT = -1  # in a `Binding`, the node itself
ALIGNMENT = 64
WORK_PER_THREAD = 1 << 17  # multiplications; moving an element counts as 16
LARGEST_OPERAND = 2**31 - 1  # bytes in one sample or matrix; oneDNN's kernels keep 32-bit offsets within those

PACK = Primitive("pack_weights", lambda weight, size, conv, user: ((size,), float32), None)
UNPACK = Primitive("unpack_weights", lambda packed, conv, user: (conv.weight, float32), None)
# oneDNN averages, so a sum is one of these times the window's size.
MEAN_POOL = Primitive("mean_pool", SUM_POOL.infer, None)
MEAN_POOL_SPREAD = Primitive("mean_pool_spread", SUM_POOL_SPREAD.infer, None)

_CONVOLUTIONS = (CONVOLUTION, CONVOLUTION_DATA_GRADIENT, CONVOLUTION_WEIGHT_GRADIENT)
_POOLS = (MAX_POOL, MAX_POOL_SCATTER, SUM_POOL, SUM_POOL_SPREAD)
_PREPARED = (PACK, UNPACK, MEAN_POOL, MEAN_POOL_SPREAD)


class Binding(NamedTuple):
    """One call, with the node's operand for each role. Other roles get the node's scratch memory."""

    call: Call
    operands: dict[int, int]
    scratch: dict[int, int]  # role → byte offset


def accepts(node: Tensor) -> bool:
    if node.primitive in _PREPARED:
        return True
    if node.primitive not in (MATMUL, *_CONVOLUTIONS, *_POOLS) or node.dtype != float32:
        return False
    kept = 2 if node.primitive is MATMUL else node.ndim - 1
    if any(x.size == 0 or 4 * size_of(x.shape[-kept:]) > LARGEST_OPERAND for x in (node, *node.inputs)):
        return False
    if node.primitive is MATMUL:
        return node.ndim <= 6
    window = node.params["window"]
    if len(window.kernel) > 3:
        return False
    # oneDNN refuses, or gets wrong, a window that lies in the padding alone.
    reach = [dilation * (kernel - 1) + 1 for kernel, dilation in zip(window.kernel, window.dilation)]
    inside = all(max(before, after) < span for before, after, span in zip(window.before, window.after, reach))
    return inside or node.primitive in _CONVOLUTIONS


def _threads_for(work: int, threads: int) -> int:
    """oneDNN would wake every thread for the smallest product."""
    return max(1, min(threads, work // WORK_PER_THREAD))


def _convolution_threads(conv: Convolution, threads: int) -> int:
    return _threads_for(size_of(conv.result) * (size_of(conv.weight[1:]) + 16), threads)


def _reorder(dnnl: Library, threads: int, node: Tensor) -> Call:
    conv = node.params["conv"]
    return calls.weight_reorder(
        dnnl, _convolution_threads(conv, threads), conv, node.params["user"], node.primitive is PACK
    )


def _post_ops(node: Tensor) -> PostOps:
    return PostOps(*epilogue_of(node)[:3])


def _user(node: Tensor) -> tuple[Any, Any]:
    """The builder of a convolution node's call, and its last argument."""
    if node.primitive is CONVOLUTION:
        return calls.convolution, _post_ops(node)
    return calls.convolution_gradient, node.primitive is CONVOLUTION_WEIGHT_GRADIENT


def prepared(dnnl: Library, threads: int, node: Tensor) -> Tensor:
    """The node in the form that `bindings` knows: with packed weights, or as a mean."""
    if node.primitive in (SUM_POOL, SUM_POOL_SPREAD):
        mean = MEAN_POOL if node.primitive is SUM_POOL else MEAN_POOL_SPREAD
        return mean.bind(*node.inputs, **node.params) * size_of(node.params["window"].kernel)
    if node.primitive not in _CONVOLUTIONS:
        return node
    first, second = node.inputs[:2]
    data, weight, result = {
        CONVOLUTION: (first, second, node),
        CONVOLUTION_DATA_GRADIENT: (node, second, first),
        CONVOLUTION_WEIGHT_GRADIENT: (first, node, second),
    }[node.primitive]
    conv = Convolution(data.shape, weight.shape, result.shape, node.params["window"], node.params["groups"])
    builder, option = user = _user(node)
    layouts = builder(dnnl, _convolution_threads(conv, threads), conv, option).layouts
    size = dnnl.size_of(layouts[DIFF_WEIGHTS if weight is node else WEIGHTS]) // 4
    params = node.params | {"conv": conv}
    if weight is node:
        return UNPACK.bind(Tensor(node.primitive, node.inputs, params, (size,), float32), conv=conv, user=user)
    packed = PACK.bind(weight, size=size, conv=conv, user=user)
    return Tensor(node.primitive, (first, packed, *node.inputs[2:]), params, *node.type)


def packed_layout(dnnl: Library, threads: int, pack: Tensor) -> bytes:
    return dnnl.fingerprint(_reorder(dnnl, threads, pack).layouts[DST])


def result_order(node: Tensor) -> Order:
    plain = node.primitive in (MATMUL, PACK, UNPACK, CONVOLUTION_WEIGHT_GRADIENT)
    return row_major(node.ndim) if plain else channels_last(node.ndim)


def operand_order(node: Tensor, position: int, strides: Strides) -> Order | None:
    shape = node.inputs[position].shape
    if node.primitive is MATMUL and position < 2:
        return None if _matrix_strides(shape, strides) is not None else row_major(len(shape))
    order = row_major(len(shape)) if node.primitive is PACK or len(shape) == 1 else channels_last(len(shape))
    return None if strides == dense_strides(shape, order) else order


def _matrix_strides(shape: Sequence[int], strides: Strides) -> Strides | None:
    """The strides as oneDNN wants them stated; None unless they are a dense array's with one matrix axis innermost."""
    rank = len(shape)
    batch = sorted(range(rank - 2), key=lambda axis: -strides[axis])
    for matrix in ((rank - 2, rank - 1), (rank - 1, rank - 2)):
        # The slower matrix axis may lie among the batch axes, as it does for the heads of an attention layer.
        for order in ([*batch, *matrix], [*sorted([*batch, matrix[0]], key=lambda axis: -strides[axis]), matrix[1]]):
            stated, least = [0] * rank, 1
            for axis in reversed(order):
                stated[axis] = least if shape[axis] == 1 else strides[axis]
                if stated[axis] < least or (axis == matrix[1] and stated[axis] != 1):
                    break
                least = stated[axis] * shape[axis]
            else:
                return tuple(stated)
    return None


def _matmul_call(dnnl: Library, threads: int, node: Tensor, strides: Sequence[Strides]) -> Call:
    factors, result = [(x.shape, own) for x, own in zip(node.inputs[:2], strides)], node.shape
    (shape, own), rows = factors[0], (size_of(result[:-1]), node.inputs[0].shape[-1])
    if node.inputs[1].ndim == 2 and (merged := reshaped_strides(shape, own, rows)) and _matrix_strides(rows, merged):
        factors[0], result = (rows, merged), (rows[0], result[-1])  # one large product beats a batch of small ones
    stated = []
    for shape, own in factors:
        missing = len(result) - len(shape)
        shape, own = (1,) * missing + shape, (0,) * missing + own
        stated.append((shape, _matrix_strides(shape, own)))
    threads = _threads_for(node.size * (rows[1] + 16) + 16 * node.inputs[1].size, threads)
    return calls.matmul(dnnl, threads, stated[0], stated[1], result, _post_ops(node))


def _calls(dnnl: Library, threads: int, node: Tensor, strides: Sequence[Strides]) -> list[tuple[Call, dict[int, int]]]:
    primitive, params = node.primitive, node.params
    forward = {SRC: 0, WEIGHTS: 1, DST: RESULT} | ({BIAS: 2} if epilogue_of(node).bias else {})
    if primitive is MATMUL:
        return [(_matmul_call(dnnl, threads, node, strides), forward)]
    if primitive in (PACK, UNPACK):
        return [(_reorder(dnnl, threads, node), {SRC: 0, DST: RESULT})]
    if primitive in _CONVOLUTIONS:
        builder, option = _user(node)
        roles = {
            CONVOLUTION: forward,
            CONVOLUTION_DATA_GRADIENT: {DIFF_DST: 0, WEIGHTS: 1, DIFF_SRC: RESULT},
            CONVOLUTION_WEIGHT_GRADIENT: {SRC: 0, DIFF_DST: 1, DIFF_WEIGHTS: RESULT},
        }
        return [
            (builder(dnnl, _convolution_threads(params["conv"], threads), params["conv"], option), roles[primitive])
        ]
    window, maximum = params["window"], primitive in (MAX_POOL, MAX_POOL_SCATTER)
    threads = _threads_for(16 * (node.size + node.inputs[0].size), threads)
    if primitive in (MAX_POOL, MEAN_POOL):
        return [(calls.pooling(dnnl, threads, node.inputs[0].shape, window, maximum), {SRC: 0, DST: RESULT})]
    gradient = calls.pooling_gradient(dnnl, threads, node.shape, window, maximum)
    if not maximum:
        return [(gradient, {DIFF_DST: 0, DIFF_SRC: RESULT})]
    # Pooling again finds the winners, which saves carrying the library's workspace from one plan to another.
    again = calls.pooling(dnnl, threads, node.shape, window, maximum, training=True)
    return [(again, {SRC: 0}), (gradient, {DIFF_DST: 1, DIFF_SRC: RESULT})]


def bindings(dnnl: Library, threads: int, node: Tensor, strides: Sequence[Strides]) -> tuple[list[Binding], int]:
    """A prepared node's calls, and the bytes of scratch memory that they need. A role keeps its place across them."""
    found = _calls(dnnl, threads, node, strides)
    sizes: dict[int, int] = {}
    for call, operands in found:
        for role in call.layouts.keys() - operands.keys():
            sizes[role] = max(sizes.get(role, 0), -(-dnnl.size_of(call.layouts[role]) // ALIGNMENT) * ALIGNMENT)
    offsets, total = {}, 0
    for role in sorted(sizes):
        offsets[role], total = total, total + sizes[role]
    return [Binding(call, operands, offsets) for call, operands in found], total
