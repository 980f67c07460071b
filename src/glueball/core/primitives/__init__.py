"""The primitives, and the small functions that operator bodies call them through.

Bodies write `from glueball.core import primitives as p`.
"""

from glueball.core.primitives.convolution import (
    Window,
    convolution,
    convolution_data_gradient,
    convolution_weight_gradient,
)
from glueball.core.primitives.custom import host_call, stop_gradient, with_gradient, with_gradients
from glueball.core.primitives.elementwise import (
    absolute,
    add,
    arccos,
    arcsin,
    arctan2,
    cast,
    ceil,
    clip,
    cos,
    equal,
    erf,
    exp,
    expm1,
    floor,
    is_nan,
    log,
    log1p,
    maximum,
    minimum,
    multiply,
    not_equal,
    relu,
    rint,
    shift_left,
    shift_right,
    sigmoid,
    sign,
    sin,
    sqrt,
    tan,
    tanh,
    trunc,
    where,
    widen,
)
from glueball.core.primitives.indexing import gather, scatter_add, scatter_rows, take
from glueball.core.primitives.leaves import constant, iota
from glueball.core.primitives.matmul import matmul
from glueball.core.primitives.movement import (
    broadcast_to,
    concatenate,
    delayed,
    expand_dims,
    flip,
    full,
    move_axis,
    ones_like,
    overwrite,
    pad,
    positions,
    reshape,
    slice_axis,
    sliced,
    split,
    squeeze,
    strided_slice,
    swap_axes,
    transpose,
    zeros_like,
)
from glueball.core.primitives.pooling import max_pool, sum_pool
from glueball.core.primitives.random import derive_key, random_bits, random_normal, random_uniform
from glueball.core.primitives.reduction import (
    argmax,
    argmin,
    mean,
    reduce_max,
    reduce_min,
    reduce_prod,
    reduce_sum,
    sum_to,
)
