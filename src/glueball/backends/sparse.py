"""The inner loops of sparse arrays, which the CPU runs for every device.

Indices are int64, and a product trusts them to be in range.
"""

import array
import functools
from collections.abc import Callable

import numpy as np

from glueball.backends.cpu import pool
from glueball.backends.interface import Data
from glueball.core.dtypes import convert, float16, float32, float64, int64

_BLOCK = 1 << 13  # elements
_FEWEST_NATIVE_ROWS = 256  # NumPy copies fewer in the time that a launch takes
_NARROWEST_SHARED = 16  # below this width, picking out a thread's values costs the transpose more than adding them


@functools.cache
def _launcher(name: str, *options: int) -> Callable[[list[np.ndarray], list[int], int, int], None]:
    """`launch(arrays, words, units, work)` for a kernel of `llvm.sparse`. LLVM loads only with the first."""
    from glueball.backends.cpu.llvm import arguments, driver, jit, sparse, team
    from glueball.backends.cpu.native import WORK_PER_THREAD
    from glueball.backends.cpu.threads import threads

    code, native = jit.load((name, *options), lambda: getattr(sparse, name)(*options), ["kernel"]), driver.driver()

    def launch(arrays: list[np.ndarray], words: list[int], units: int, work: int) -> None:
        shares = max(1, min(threads.count, units, work // WORK_PER_THREAD, team.MOST_SHARES))
        table, frame = array.array("q", words), array.array("q", [0] * (arguments.FIRST_SLOT + len(arrays)))
        call = array.array("q", [code.addresses["kernel"], table.buffer_info()[0], units, shares, work])
        helpers = threads.helpers(threads.count)
        if shares > 1:
            helpers.start(native.serve)
        plain = tuple(map(np.asarray, arrays))  # the driver refuses subclasses
        native.resolve(frame.buffer_info()[0], plain, len(plain), np.ndarray)
        native.run(call.buffer_info()[0], 1, frame.buffer_info()[0], helpers.address)

    return launch


def _copies_natively(table: np.ndarray, rows: np.ndarray) -> bool:
    """Anything unusual, such as a row that is not there, is left for NumPy to deal with."""
    fits = rows.ndim == 1 and len(rows) >= _FEWEST_NATIVE_ROWS and rows.dtype == int64 and rows.flags.c_contiguous
    return fits and table.flags.c_contiguous and table.size > 0 and rows.view(np.uint64).max() < len(table)


def read_rows(table: Data, rows: np.ndarray) -> np.ndarray:
    """`table[rows]`. Rows are fetched ahead, so a table beyond the cache costs little more than one within."""
    if not isinstance(table, np.ndarray):  # another device sends only these rows
        return table[rows]
    if not _copies_natively(table, rows):
        return table.take(rows, 0)
    packed = pool.empty((len(rows), *table.shape[1:]), table.dtype)
    _launcher("row_copy", False)([table, rows, packed], [table.nbytes // len(table)], len(rows), packed.size)
    return packed


def write_rows(table: Data, rows: np.ndarray, values: np.ndarray) -> None:
    """`table[rows] = values`, for distinct rows."""
    is_plain = isinstance(table, np.ndarray) and values.shape == (len(rows), *table.shape[1:]) and table.flags.writeable
    if not (is_plain and _copies_natively(table, rows)) or np.may_share_memory(table, values):
        table[rows] = values
        return
    packed = np.ascontiguousarray(values, table.dtype)
    _launcher("row_copy", True)([table, rows, packed], [table.nbytes // len(table)], len(rows), packed.size)


def _native(parts: list[np.ndarray], table: np.ndarray, height: int, reached: np.ndarray | None) -> np.ndarray:
    width, spreads = table.shape[1], reached is not None
    result = pool.empty((height, width), table.dtype)
    work = 0 if spreads and width < _NARROWEST_SHARED else len(parts[1]) * (width + 4)
    arrays = [*parts, table, result, result if reached is None else reached]  # only the transpose looks at the last
    _launcher("product", table.itemsize, spreads)(arrays, [len(parts[0]) - 1, width], height, work)
    return result


def _product(parts: list[np.ndarray], table: np.ndarray, height: int, reached: np.ndarray | None) -> np.ndarray:
    """With `reached`, the product of the transpose."""
    starts, columns, weights = parts
    dtype = float32 if table.dtype == float16 else table.dtype
    weights, wide = np.ascontiguousarray(weights, dtype), np.ascontiguousarray(table, dtype)
    if dtype in (float32, float64):
        result = _native([starts, columns, weights], wide, height, reached)
        return result if dtype == table.dtype else convert(result, table.dtype)
    from scipy.sparse import csr_array

    if reached is None:
        return csr_array((weights, columns, starts), shape=(height, len(table))) @ wide
    reached[columns] = True
    return csr_array((weights, columns, starts), shape=(len(table), height)).T @ wide


def csr_product(starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`matrix @ table`, in the table's dtype. The indices are contiguous int64."""
    return _product([starts, columns, weights], table, len(starts) - 1, None)


def transposed_csr_product(
    starts: np.ndarray, columns: np.ndarray, weights: np.ndarray, table: np.ndarray, height: int
) -> tuple[np.ndarray, np.ndarray]:
    """`matrix.T @ table` for a matrix of `height` columns, and for each of those whether it stores anything."""
    reached = np.zeros(height, bool)
    return _product([starts, columns, weights], table, height, reached), reached


def transposed(matrix: np.ndarray) -> np.ndarray:
    """A row-major transpose, made in blocks that stay in the cache."""
    result, step = pool.empty(matrix.shape[::-1], matrix.dtype), max(_BLOCK // max(matrix.shape[1], 1), 64)
    for start in range(0, len(matrix), step):
        result[:, start : start + step] = matrix[start : start + step].T
    return result


def tiled(vector: np.ndarray, count: int) -> np.ndarray:
    """`np.tile`, in pooled memory."""
    result = pool.empty((count, len(vector)), vector.dtype)
    result[...] = vector
    return result.reshape(-1)
