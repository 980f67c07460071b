"""The parts of a batch normalization that spans devices. Statistics are two float64 rows: means and variances."""

import math
from typing import Any

from glueball.core import primitives as p
from glueball.core.dtypes import float64
from glueball.core.tensor import Tensor
from glueball.ops.nn.checks import real
from glueball.ops.nn.normalization import along, moments


def spans_devices(name: str, at: Any) -> bool:
    """Whether, in training, this operator needs the batches of other devices."""
    return name == "_contrib_SyncBatchNorm" and at.ndev > 1 and not at.use_global_stats


def _row(statistics: Tensor, row: int) -> Tensor:
    return p.reshape(p.slice_axis(statistics, 0, row, 1), statistics.shape[1:])


def _stacked(mean: Tensor, variance: Tensor) -> Tensor:
    return p.concatenate([p.reshape(one, (1, one.size)) for one in (mean, variance)], 0)


def statistics_of(data: Tensor) -> Tensor:
    return _stacked(*moments(p.cast(data, float64), (0, *range(2, data.ndim))))


def pooled(*arguments: Any) -> Tensor:
    """The statistics of all batches together, from each one's statistics and then each one's shape."""
    parts, shapes = arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]
    whole = sum(map(math.prod, shapes))
    shares = [(math.prod(shape) / whole, part) for part, shape in zip(parts, shapes) if math.prod(shape)]
    mean: Any = sum(share * _row(part, 0) for share, part in shares)
    offsets = [_row(part, 0) - mean for _, part in shares]
    variance: Any = sum(share * (_row(part, 1) + off * off) for (share, part), off in zip(shares, offsets))
    return _stacked(mean, variance)


def normalized(data: Tensor, gamma: Tensor, beta: Tensor, statistics: Tensor, eps: float, fix_gamma: bool) -> Tensor:
    x = real(data)
    mean, inverse = _row(statistics, 0), 1 / p.sqrt(_row(statistics, 1) + eps)
    scale = inverse if fix_gamma else inverse * p.cast(gamma, float64)
    return p.cast((x - along(mean, x, 1)) * along(scale, x, 1) + along(beta, x, 1), data.dtype)


def reported(like: Tensor, statistics: Tensor, row: int) -> Tensor:
    return p.cast(p.stop_gradient(_row(statistics, row)), like.dtype)


def moved(moving: Tensor, statistics: Tensor, row: int, momentum: float) -> Tensor:
    return moving * momentum + reported(moving, statistics, row) * (1 - momentum)
