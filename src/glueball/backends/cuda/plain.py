"""The primitives that CuPy evaluates on the GPU: sorting, running sums, assignment, and cuSOLVER's linear algebra."""

from collections.abc import Callable, Sequence
from typing import Any

import cupy
import cupyx
import numpy as np

from glueball.backends.cuda.array import DeviceArray, in_cupy
from glueball.backends.cuda.gpu import Gpu
from glueball.backends.cuda.memory import pool_of
from glueball.core.dtypes import float64, is_float
from glueball.core.errors import MXNetError
from glueball.core.primitives import linalg
from glueball.core.primitives.assignment import ASSIGN_ROWS
from glueball.core.primitives.cumulative import CUMPROD, CUMSUM
from glueball.core.primitives.ordering import ARGSORT, integer_keys
from glueball.core.tensor import Primitive, Tensor

# Below this many elements, two copies and NumPy take less time than CuPy's launches do.
FEWEST_ELEMENTS = 1 << 10


def _argsort(x: Any, axis: int, descending: bool, count: int) -> Any:
    keys = integer_keys(cupy.ascontiguousarray(cupy.moveaxis(x, axis, -1)))
    keys = keys.astype(np.uint8) if keys.dtype == bool else keys
    return cupy.moveaxis(cupy.argsort(~keys if descending else keys, kind="stable")[..., :count], -1, axis)


def _running(name: str) -> Callable[..., Any]:
    return lambda x, axis: getattr(cupy, name)(x, axis, float64 if is_float(x.dtype) else x.dtype).astype(x.dtype)


def _assign_rows(base: Any, values: Any, rows: Any) -> Any:
    if not 0 <= int(rows.min()) <= int(rows.max()) < len(base):
        return None
    order = cupy.argsort(rows, kind="stable")
    is_last = cupy.ones(len(rows), bool)  # among the values for one row
    is_last[:-1] = rows[order[1:]] != rows[order[:-1]]
    result, winners = base.copy(), order[is_last]
    result[rows[winners]] = values[winners]
    return result


def _on_cusolver(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy hands its functions of CuPy's arrays to CuPy. What goes wrong there is left for LAPACK to diagnose."""

    def solve(*arrays: Any) -> Any:
        if not all(bool(cupy.isfinite(array).all()) for array in arrays):
            return None
        try:
            with cupyx.errstate(linalg="raise"):
                found = function(*arrays)
        except (np.linalg.LinAlgError, ImportError):  # the latter without cuSOLVER
            return None
        parts = found if isinstance(found, tuple) else [found]
        return found if all(bool(cupy.isfinite(part).all()) for part in parts) else None

    return solve


def _solve(a: Any, b: Any) -> Any:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])  # CuPy does not broadcast
    return np.linalg.solve(*(cupy.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b)))


# Each may give None, which leaves the call to NumPy.
_FUNCTIONS: dict[Primitive, Callable[..., Any]] = {
    ARGSORT: _argsort,
    CUMSUM: _running("cumsum"),
    CUMPROD: _running("cumprod"),
    ASSIGN_ROWS: _assign_rows,
    linalg.solve: _on_cusolver(_solve),
    linalg.TRIANGULAR_SOLVE: lambda a, b, lower: _on_cusolver(_solve)(cupy.tril(a) if lower else cupy.triu(a), b),
    linalg.inverse: _on_cusolver(np.linalg.inv),
    linalg.cholesky: _on_cusolver(np.linalg.cholesky),
    linalg.determinant: _on_cusolver(np.linalg.det),
    linalg.SLOGDET: _on_cusolver(np.linalg.slogdet),
    linalg.eigvalsh: _on_cusolver(np.linalg.eigvalsh),
    linalg.EIGH: _on_cusolver(linalg.signed_eigh),
    linalg.singular_values: _on_cusolver(lambda a: np.linalg.svd(a, compute_uv=False)),
    linalg.SVD: _on_cusolver(linalg.signed_svd),
    linalg.QR: _on_cusolver(np.linalg.qr),
}


def evaluate(node: Tensor, arrays: Sequence[DeviceArray]) -> Any:
    """The node's result, or a list of them; None if CuPy is not the one to compute it."""
    if node.primitive not in _FUNCTIONS or not all(x.size for x in arrays) or arrays[0].size < FEWEST_ELEMENTS:
        return None
    try:
        return _evaluate(arrays[0].gpu, node, arrays)
    except cupy.cuda.memory.OutOfMemoryError:
        pool_of(arrays[0].gpu).release()
    try:
        return _evaluate(arrays[0].gpu, node, arrays)
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise MXNetError(f"out of memory on gpu({arrays[0].gpu.index}): {error}") from None


def _evaluate(gpu: Gpu, node: Tensor, arrays: Sequence[DeviceArray]) -> Any:
    with in_cupy(gpu):
        found = _FUNCTIONS[node.primitive](*[array.as_cupy() for array in arrays], **node.params)
        if isinstance(found, tuple):
            return [DeviceArray.over(gpu, part) for part in found]
        return None if found is None else DeviceArray.over(gpu, found)
