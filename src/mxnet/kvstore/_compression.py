"""2-bit gradients: each element is sent as -threshold, 0 or +threshold, and the rest is kept for the next time."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from mxnet.base import MXNetError
from mxnet.kvstore._sums import dense, zeros_like
from mxnet.ndarray import NDArray

Residuals = dict[Hashable, NDArray]

_SHIFTS = np.arange(0, 8, 2, dtype=np.uint8)
_SIGNS_IN_BYTE = ((np.arange(256)[:, None] >> _SHIFTS & 3) - 1).astype(np.int8)


def threshold_in(compression_params: Mapping[str, Any]) -> float | None:
    """None if they ask for no compression."""
    if unknown := compression_params.keys() - {"type", "threshold"}:
        raise MXNetError(f"gradient compression takes 'type' and 'threshold', not {unknown.pop()!r}")
    kind, threshold = compression_params.get("type"), float(compression_params.get("threshold", 0.5))
    if kind not in ("2bit", "none"):
        raise MXNetError(f"the type of gradient compression must be '2bit' or 'none', not {kind!r}")
    if not 0 < threshold < math.inf:
        raise MXNetError(f"the threshold of gradient compression must be a positive number, not {threshold}")
    return threshold if kind == "2bit" else None


def is_compressible(gradient: NDArray) -> bool:
    return gradient.stype != "row_sparse" and gradient._spec.dtype.kind == "f"


def signs_of(gradient: NDArray, threshold: float, residuals: Residuals, sender: Hashable) -> NDArray:
    """-1, 0 or 1 for each element. What they fail to carry stays in the sender's residual."""
    gradient, residual = dense(gradient), residuals.get(sender)
    if residual is None or residual._spec is not gradient._spec:
        residual = residuals[sender] = zeros_like(gradient)
    residual += gradient
    signs = (residual >= threshold) - (residual <= -threshold)
    residual -= signs * threshold
    return signs


def packed(signs: np.ndarray) -> np.ndarray:
    """Four signs in each byte. Their count is a multiple of 4."""
    a, b, c, d = (signs + 1).astype(np.uint8).reshape(-1, 4).T
    return a | b << 2 | c << 4 | d << 6


def unpacked(codes: np.ndarray) -> np.ndarray:
    return _SIGNS_IN_BYTE[codes].reshape(*codes.shape[:-1], codes.shape[-1] * 4)
