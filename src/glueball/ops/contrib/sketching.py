"""The count sketch and the Fourier transforms from which compact bilinear pooling is built."""

import numpy as np

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import agree, is_known
from glueball.core.tensor import Tensor
from glueball.ops.nn.checks import require_floats
from glueball.ops.record import operator


@operator("_contrib_count_sketch", precision="full")
def count_sketch(data: Tensor, h: Tensor, s: Tensor, *, out_dim: int, processing_batch_size: int = 32) -> Tensor:
    """Project the last axis to `out_dim` features: feature `i`, times the sign `s[i]`, is added to feature `h[i]`."""
    require(data.ndim >= 1 and out_dim > 0, "the data needs at least 1 dimension, and out_dim must be positive")
    for table in (h, s):
        agree(table.size, data.shape[-1], "h and s must have one element for each feature")
    targets, signs = (p.reshape(table, (*[1] * (data.ndim - 1), data.shape[-1])) for table in (h, s))
    return p.scatter_add(data * p.stop_gradient(p.cast(signs, data.dtype)), targets, -1, out_dim)


def spectrum_of(signal: np.ndarray) -> np.ndarray:
    from scipy.fft import fft

    return np.ascontiguousarray(fft(signal)).view(signal.dtype)


def signal_of(spectrum: np.ndarray) -> np.ndarray:
    from scipy.fft import ifft

    return ifft(np.ascontiguousarray(spectrum).view(np.result_type(spectrum, np.complex64)), norm="forward").real


def _require_vectors(data: Tensor) -> None:
    require_floats(data)
    require(data.ndim >= 1 and data.shape[-1] != 0, "the data needs a last axis that is not empty")


# Without a factor of 1 / n, each of the two is the other's transpose.
@operator("_contrib_fft", precision="full")
def fft(data: Tensor, *, compute_size: int = 128) -> Tensor:
    """The Fourier transform of the real last axis, which doubles: real and imaginary parts alternate."""
    _require_vectors(data)
    x, shape = p.widen(data), (*data.shape[:-1], data.shape[-1] * 2)
    return p.cast(p.host_call(spectrum_of, [x], [(shape, x.dtype)], lambda g, out, x: (ifft(g[0]),))[0], data.dtype)


@operator("_contrib_ifft", precision="full")
def ifft(data: Tensor, *, compute_size: int = 128) -> Tensor:
    """The real part of the inverse of `fft`, not divided by the length: `ifft(fft(x))` is `x * x.shape[-1]`."""
    _require_vectors(data)
    require(not is_known(data.shape[-1]) or data.shape[-1] % 2 == 0, "the last axis must hold (real, imaginary) pairs")
    x, shape = p.widen(data), (*data.shape[:-1], data.shape[-1] // 2)
    return p.cast(p.host_call(signal_of, [x], [(shape, x.dtype)], lambda g, out, x: (fft(g[0]),))[0], data.dtype)
