"""Builds oneDNN primitives. Activations are channels-last; only weights take the library's blocked layouts."""

import ctypes
import functools
from collections.abc import Sequence
from typing import NamedTuple

from glueball.backends.cpu.onednn.library import Handle, Library, dims
from glueball.core.primitives.convolution import Window

Ints = tuple[int, ...]

# The roles of a primitive's arguments, the queries for their layouts, and the algorithms, as dnnl_types.h numbers them.
SRC, DST, WEIGHTS, BIAS, WORKSPACE, SCRATCHPAD, DIFF_SRC, DIFF_DST, DIFF_WEIGHTS = 1, 17, 33, 41, 64, 80, 129, 145, 161
_QUERY = {WEIGHTS: 131, DIFF_WEIGHTS: 132, WORKSPACE: 135, SCRATCHPAD: 136}
_TRAINING, _INFERENCE, _DIRECT, _USER_SCRATCHPAD = 64, 96, 1, 1
_MAX, _AVERAGE_WITH_PADDING = 511, 767
_ELU, _LINEAR = 34, 38


class Call(NamedTuple):
    """A primitive, and the layout of each of its arguments by role."""

    primitive: Handle
    description: Handle
    layouts: dict[int, Handle]
    threads: int


class Convolution(NamedTuple):
    """What the three forms of one convolution share."""

    data: Ints
    weight: Ints
    result: Ints
    window: Window
    groups: int

    @property
    def grouped_weight(self) -> Ints:
        return self.weight if self.groups == 1 else (self.groups, self.weight[0] // self.groups, *self.weight[1:])


class PostOps(NamedTuple):
    bias: bool = False
    residual: bool = False
    relu: bool = False


def _full_strides(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    """Dense strides also on axes of extent 1, by which oneDNN recognizes a layout."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * shape[axis]
    return strides


def _row_major(dnnl: Library, shape: Ints) -> Handle:
    return dnnl.strided(shape, _full_strides(shape, range(len(shape))))


def _channels_last(dnnl: Library, shape: Ints) -> Handle:
    return dnnl.strided(shape, _full_strides(shape, (0, *range(2, len(shape)), 1)))


def _attributes(dnnl: Library, post: PostOps = PostOps()) -> Handle:  # noqa: B008
    attributes = dnnl.create("primitive_attr_create", "primitive_attr")
    # The plan lends the working memory, which lets threads run one primitive at once.
    dnnl.call("primitive_attr_set_scratchpad_mode", attributes, _USER_SCRATCHPAD)
    chain, number = dnnl.create("post_ops_create", "post_ops"), ctypes.c_float
    if post.residual:
        dnnl.call("post_ops_append_sum", chain, number(1), 0, 0)
    if post.relu:
        # oneDNN's ReLU turns NaN into 0. Its ELU with a factor of 0 is the same function, and keeps it.
        dnnl.call("post_ops_append_eltwise", chain, _ELU, number(0), number(0))
        dnnl.call("post_ops_append_eltwise", chain, _LINEAR, number(1), number(0))  # -0.0 + 0 is 0.0
    dnnl.call("primitive_attr_set_post_ops", attributes, chain)
    return attributes


def _build(
    dnnl: Library, threads: int, name: str, arguments: Sequence[object], layouts: dict[int, Handle], *queried: int
) -> Call:
    with dnnl.planning(threads):
        description = dnnl.create(f"{name}_primitive_desc_create", "primitive_desc", *arguments)
        primitive = dnnl.create("primitive_create", "primitive", description)
    for role in (*queried, SCRATCHPAD):
        found = Handle(dnnl.c.dnnl_primitive_desc_query_md(description, _QUERY[role], 0))  # `description` owns it
        if found.value and dnnl.size_of(found):
            layouts[role] = found
    return Call(primitive, description, layouts, threads)


def _padding(window: Window) -> list[object]:
    return [dims([dilation - 1 for dilation in window.dilation]), dims(window.before), dims(window.after)]


@functools.lru_cache(1024)
def convolution(dnnl: Library, threads: int, conv: Convolution, post: PostOps) -> Call:
    layouts = {SRC: _channels_last(dnnl, conv.data), DST: _channels_last(dnnl, conv.result)}
    if post.bias:
        layouts[BIAS] = _row_major(dnnl, conv.weight[:1])
    operands = (layouts[SRC], dnnl.any_layout(conv.grouped_weight), layouts.get(BIAS), layouts[DST])
    sliding = (dims(conv.window.stride), *_padding(conv.window))
    arguments = (dnnl.engine, _INFERENCE, _DIRECT, *operands, *sliding, _attributes(dnnl, post))
    return _build(dnnl, threads, "convolution_forward", arguments, layouts, WEIGHTS)


@functools.lru_cache(1024)
def convolution_gradient(dnnl: Library, threads: int, conv: Convolution, of_weights: bool) -> Call:
    data, result = _channels_last(dnnl, conv.data), _channels_last(dnnl, conv.result)
    operands = (data, dnnl.any_layout(conv.grouped_weight), *([None] if of_weights else []), result)
    sliding = (dims(conv.window.stride), *_padding(conv.window))
    arguments = (dnnl.engine, _DIRECT, *operands, *sliding, None, _attributes(dnnl))
    if of_weights:
        return _build(
            dnnl, threads, "convolution_backward_weights", arguments, {SRC: data, DIFF_DST: result}, DIFF_WEIGHTS
        )
    return _build(dnnl, threads, "convolution_backward_data", arguments, {DIFF_SRC: data, DIFF_DST: result}, WEIGHTS)


@functools.lru_cache(1024)
def weight_reorder(dnnl: Library, threads: int, conv: Convolution, user: tuple[object, ...], packing: bool) -> Call:
    """Between row-major weights and the layout of the call that `user`, a builder with its last argument, makes."""
    builder, option = user
    layouts = builder(dnnl, threads, conv, option).layouts  # type: ignore[operator]
    blocked = dnnl.create("memory_desc_clone", "memory_desc", layouts[WEIGHTS if packing else DIFF_WEIGHTS])
    plain = _row_major(dnnl, conv.grouped_weight)
    source, destination = (plain, blocked) if packing else (blocked, plain)
    arguments = (source, dnnl.engine, destination, dnnl.engine, _attributes(dnnl))
    return _build(dnnl, threads, "reorder", arguments, {SRC: source, DST: destination})


@functools.lru_cache(1024)
def pooling(dnnl: Library, threads: int, data: Ints, window: Window, maximum: bool, training: bool = False) -> Call:
    """The maximum, or the mean with the padding counted. In training, the maximum notes where it was found."""
    layouts = {SRC: _channels_last(dnnl, data), DST: _channels_last(dnnl, (*data[:2], *window.places(data[2:])))}
    kind = (_TRAINING if training else _INFERENCE, _MAX if maximum else _AVERAGE_WITH_PADDING)
    sliding = (dims(window.stride), dims(window.kernel), *_padding(window))
    arguments = (dnnl.engine, *kind, layouts[SRC], layouts[DST], *sliding, _attributes(dnnl))
    return _build(dnnl, threads, "pooling_forward", arguments, layouts, WORKSPACE)


@functools.lru_cache(1024)
def pooling_gradient(dnnl: Library, threads: int, data: Ints, window: Window, maximum: bool) -> Call:
    forward = pooling(dnnl, threads, data, window, maximum, training=True)
    layouts = {DIFF_SRC: forward.layouts[SRC], DIFF_DST: forward.layouts[DST]}
    sliding = (dims(window.stride), dims(window.kernel), *_padding(window))
    kind = _MAX if maximum else _AVERAGE_WITH_PADDING
    arguments = (dnnl.engine, kind, layouts[DIFF_SRC], layouts[DIFF_DST], *sliding, forward.description)
    return _build(dnnl, threads, "pooling_backward", (*arguments, _attributes(dnnl)), layouts, WORKSPACE)


@functools.lru_cache(1024)
def matmul(
    dnnl: Library, threads: int, a: tuple[Ints, Ints], b: tuple[Ints, Ints], result: Ints, post: PostOps
) -> Call:
    """Each factor is a shape and its strides."""
    layouts = {SRC: dnnl.strided(*a), WEIGHTS: dnnl.strided(*b), DST: _row_major(dnnl, result)}
    if post.bias:
        layouts[BIAS] = _row_major(dnnl, (*[1] * (len(result) - 1), result[-1]))
    operands = (layouts[SRC], layouts[WEIGHTS], layouts.get(BIAS), layouts[DST])
    return _build(dnnl, threads, "matmul", (dnnl.engine, *operands, _attributes(dnnl, post)), layouts)
