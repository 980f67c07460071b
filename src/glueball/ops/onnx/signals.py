"""Fourier transforms. They run in NumPy and have no gradient. A complex number is a last axis of two."""

from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import normalize_axis
from glueball.core.tensor import Tensor
from glueball.ops.onnx.rules import Value, rule


@rule("DFT")
def _dft(
    x: Tensor, length: Value = None, axis: Value = None, *, inverse: int = 0, onesided: int = 0, opset: int
) -> Tensor:
    along = normalize_axis((1 if opset < 20 else -2) if axis is None else axis.item(), x.ndim)
    require(along < x.ndim - 1 and x.shape[-1] in (1, 2), "the last axis must hold the real and imaginary parts")
    to_real, given = inverse and onesided, int(x.shape[along])
    count = length.item() if length is not None else 2 * (given - 1) if to_real else given
    kept = count // 2 + 1 if onesided and not inverse else count

    def transform(parts: np.ndarray) -> np.ndarray:
        signal = parts.astype(np.float64) @ np.array([1, 1j])[: parts.shape[-1]]
        if to_real:
            return np.fft.irfft(signal, count, along)[..., None]
        result = (np.fft.ifft if inverse else np.fft.fft)(signal, count, along).take(range(kept), along)
        return np.stack([result.real, result.imag], -1)

    shape = (*x.shape[:along], kept, *x.shape[along + 1 : -1], 1 if to_real else 2)
    return p.host_call(transform, [x], [(shape, x.dtype)])[0]


@rule("STFT")
def _stft(signal: Tensor, step: Value, window: Any = None, length: Value = None, *, onesided: int = 1) -> Tensor:
    width = length.item() if length is not None else (signal.shape[1] if window is None else window.shape[0])
    starts = p.iota((signal.shape[1] - width) // step.item() + 1) * step.item()
    frames = p.take(signal, p.expand_dims(starts, 1) + p.iota(width), 1)
    return _dft(frames if window is None else frames * p.expand_dims(window, 1), onesided=onesided, opset=20)
