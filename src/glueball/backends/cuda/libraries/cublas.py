"""Matrix products on cuBLAS. It counts by columns, so it is asked for BᵀAᵀ, whose memory is that of AB by rows."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import c_int, c_longlong, c_size_t, c_void_p
from typing import Any, NamedTuple

from glueball.backends.cuda.gpu import Gpu
from glueball.backends.cuda.installation import INSTALL
from glueball.backends.cuda.kernels.launch import Command, spot_of
from glueball.backends.cuda.libraries.loading import load
from glueball.backends.cuda.memory import pool_of
from glueball.compiler.plan import LibraryLaunch
from glueball.compiler.strides import Strides, reshaped_strides
from glueball.core.dtypes import float16, float32, float64
from glueball.core.errors import MXNetError
from glueball.core.extents import size_of
from glueball.core.tensor import Tensor

WORKSPACE = 32 << 20  # what NVIDIA advises for Hopper
LARGEST_EXTENT = 2**31 - 1

CUDA_R_32F, CUDA_R_64F, CUDA_R_16F = 0, 1, 2
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F_FAST_TF32 = 68, 70, 77
CUBLAS_GEMM_DEFAULT = -1
CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16

_TYPES = {float32: CUDA_R_32F, float64: CUDA_R_64F, float16: CUDA_R_16F}
_START, _MATRIX = (c_void_p, *[c_int] * 5, c_void_p), (c_void_p, c_int, c_int)
_MATRICES = (*_MATRIX, c_longlong)
SIGNATURES = {
    "cublasCreate_v2": (c_void_p,),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasSetMathMode": (c_void_p, c_int),
    "cublasGetStatusString": (c_int,),
    "cublasGemmEx": (*_START, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX, c_int, c_int),
    "cublasGemmStridedBatchedEx": (*_START, *_MATRICES, *_MATRICES, c_void_p, *_MATRICES, c_int, c_int, c_int),
}


class Factor(NamedTuple):
    transposed: bool
    leading: int
    batch_stride: int


def _factor(shape: Sequence[int], strides: Strides) -> Factor | None:
    (*batch, rows, columns), (down, across) = shape, strides[-2:]
    merged = reshaped_strides(batch, strides[:-2], (size_of(batch),))
    if merged is None or merged[0] < 0 or max(down, across) > LARGEST_EXTENT:
        return None
    if (columns == 1 or across == 1) and (rows == 1 or down >= columns):
        return Factor(False, max(down, columns), merged[0])
    if (rows == 1 or down == 1) and (columns == 1 or across >= rows):
        return Factor(True, max(across, rows), merged[0])
    return None


def _is_one_product(node: Tensor) -> bool:
    """With one right factor for all, the batch joins the rows: a large product beats many small ones."""
    return size_of(node.inputs[1].shape[:-2]) == 1 and size_of(node.shape[:-1]) <= LARGEST_EXTENT


def factor_of(node: Tensor, position: int, strides: Strides) -> Factor | None:
    """How cuBLAS reads an operand that has these strides; None if it cannot."""
    shape = node.inputs[position].shape
    if position or not _is_one_product(node):
        return _factor(shape, strides)
    matrix = (size_of(shape[:-1]), shape[-1])
    merged = reshaped_strides(shape, strides, matrix)
    return None if merged is None else _factor(matrix, merged)


def accepts(node: Tensor) -> bool:
    extents = (size_of(node.shape[:-2]), *node.shape[-2:], node.inputs[0].shape[-1])
    return node.dtype in _TYPES and all(0 < extent <= LARGEST_EXTENT for extent in extents)


class _Handle:
    def __init__(self, gpu: Gpu) -> None:
        try:
            self.library = load("cublas", SIGNATURES)
        except OSError as error:
            raise MXNetError(f"cuBLAS did not load ({error}); {INSTALL}") from None
        self.library.cublasGetStatusString.restype = ctypes.c_char_p
        self._handle, self._stream, self._workspace = c_void_p(), -1, pool_of(gpu).take(WORKSPACE)
        with gpu:
            self.check(self.library.cublasCreate_v2(ctypes.byref(self._handle)))
            self.check(self.library.cublasSetMathMode(self._handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))

    def check(self, status: int) -> None:
        if status:
            raise MXNetError(f"cuBLAS failed: {self.library.cublasGetStatusString(status).decode()}")

    def on(self, stream: int) -> c_void_p:
        if stream != self._stream:
            self.check(self.library.cublasSetStream_v2(self._handle, stream))
            # Without memory of ours, which a change of stream makes it forget, it would allocate inside graphs.
            self.check(self.library.cublasSetWorkspace_v2(self._handle, self._workspace.address, WORKSPACE))
            self._stream = stream
        return self._handle


_handle_for = functools.cache(_Handle)


def product_command(launch: LibraryLaunch, gpu: Gpu, tf32: bool) -> Command:
    node, handle = launch.node, _handle_for(gpu)
    left, right = (factor_of(node, position, view.strides) for position, view in enumerate(launch.reads))
    assert left is not None and right is not None
    count, (rows, columns), depth = size_of(node.shape[:-2]), node.shape[-2:], node.inputs[0].shape[-1]
    if _is_one_product(node):
        count, rows = 1, count * rows
    compute = CUBLAS_COMPUTE_32F_FAST_TF32 if tf32 and node.dtype == float32 else CUBLAS_COMPUTE_32F
    compute, number = (CUBLAS_COMPUTE_64F, ctypes.c_double) if node.dtype == float64 else (compute, ctypes.c_float)
    one, zero, kind = ctypes.pointer(number(1)), ctypes.pointer(number(0)), _TYPES[node.dtype]
    batched = count > 1
    gemm: Any = handle.library.cublasGemmStridedBatchedEx if batched else handle.library.cublasGemmEx
    start = (right.transposed, left.transposed, columns, rows, depth, one)
    end = (*[count] * batched, compute, CUBLAS_GEMM_DEFAULT)
    result = Factor(False, columns, rows * columns)
    of_a, of_b, of_c = ((kind, x.leading, *[x.batch_stride] * batched) for x in (left, right, result))
    spots = [spot_of(view) for view in (*launch.reads, launch.writes[0])]

    def multiply(addresses: Sequence[int], stream: int) -> None:
        a, b, c = [addresses[slot] + offset for slot, offset in spots]
        handle.check(gemm(handle.on(stream), *start, b, *of_b, a, *of_a, zero, c, *of_c, *end))

    return multiply
