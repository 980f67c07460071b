"""What MXNet 2 added to `mx.npx`. All of it is made of 1.9.1's operators, so exported graphs load there."""

import math
from typing import Any

from mxnet import numpy as np
from mxnet.numpy._calls import Operand, call

_FROM_CONTRIB = [
    *("bipartite_matching", "box_decode", "box_encode", "box_iou", "box_nms", "round_ste", "sign_ste"),
    *(f"interleaved_matmul_{kind}_{part}" for kind in ("encdec", "selfatt") for part in ("qk", "valatt")),
]

# The operator behind each function that is only a new name.
OLDER_OPERATORS = {
    **{name: name for name in ("add_n", "broadcast_greater", "broadcast_like", "ctc_loss", "norm", "pad")},
    **{name: name for name in ("slice_like", "softsign", "stop_gradient")},
    **{name: f"_contrib_{name}" for name in _FROM_CONTRIB},
    "batch_norm_with_relu": "_contrib_BatchNormWithReLU",
    "deformable_convolution": "_contrib_DeformableConvolution",
    "group_norm": "GroupNorm",
    "instance_norm": "InstanceNorm",
    "modulated_deformable_convolution": "_contrib_ModulatedDeformableConvolution",
    "sequence_last": "SequenceLast",
    "sequence_reverse": "SequenceReverse",
    "slice_channel": "SliceChannel",
    "sync_batch_norm": "_contrib_SyncBatchNorm",
}


def _masked(operator: str, data: Operand, mask: Operand, elsewhere: float, **attributes: Any) -> Operand:
    # A row with nothing to keep is computed from zeros, since a softmax of -inf alone has a NaN for its gradient.
    has_any = np.max(mask.astype("int32"), axis=attributes["axis"], keepdims=True)
    scores = np.where(mask, data, np.where(has_any, np.full_like(data, -math.inf), np.zeros_like(data)))
    return np.where(mask, call(operator, scores, **attributes), np.full_like(data, elsewhere))


def masked_softmax(
    data: Operand, mask: Operand, axis: int = -1, temperature: float = 1.0, normalize: bool = True
) -> Operand:
    """The softmax of the elements where `mask`, which broadcasts, is true; 0 elsewhere.

    `normalize=False` is a hint that the maximum need not be subtracted first, which does not change the result.
    """
    return _masked("softmax", data, mask, 0, axis=axis, temperature=temperature)


def masked_log_softmax(
    data: Operand, mask: Operand, axis: int = -1, temperature: float = 1.0, normalize: bool = True
) -> Operand:
    """The logarithm of `masked_softmax`."""
    return _masked("log_softmax", data, mask, -math.inf, axis=axis, temperature=temperature)


def _per_place(a: Operand, ind: Operand, val: Operand) -> tuple[Operand, Operand]:
    """The indices as a row for each leading axis of `a`, and `val` broadcast to the slices that they pick."""
    ind = ind.reshape(1, -1) if ind.ndim < 2 else ind
    return ind, np.broadcast_to(val.astype(a.dtype, copy=False), (*ind.shape[1:], *a.shape[ind.shape[0] :]))


def index_add(a: Operand, ind: Operand, val: Operand) -> Operand:
    """A copy of `a` with `val` added to `a[ind[0], ind[1], …]`, as often as a place is named."""
    ind, val = _per_place(a, ind, val)
    return a + call("_backward_gather_nd", val, ind, shape=a.shape)


def index_update(a: Operand, ind: Operand, val: Operand) -> Operand:
    """A copy of `a` with `val` at `a[ind[0], ind[1], …]`."""
    ind, val = _per_place(a, ind, val)
    return call("_scatter_set_nd", a, val, ind, shape=a.shape)
