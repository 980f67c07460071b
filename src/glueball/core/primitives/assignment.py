"""Replacing rows at computed positions."""

import numpy as np

from glueball.core.dtypes import int64
from glueball.core.primitives.elementwise import cast, equal, where
from glueball.core.primitives.indexing import check_indices, take
from glueball.core.primitives.leaves import iota
from glueball.core.primitives.movement import full, reshape, zeros_like
from glueball.core.tensor import Primitive, Tensor


def _assign(base: np.ndarray, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    check_indices(rows, len(base))
    result = np.array(base, order="C")
    result[rows] = values
    return result


def _gradient(g: Tensor, out: Tensor, base: Tensor, values: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, None]:
    turns = iota(rows.shape[0])
    last_turn = assign_rows(full(base.shape[:1], 0, int64), turns, rows)
    survives = reshape(equal(take(last_turn, rows, 0), turns), (*rows.shape, *[1] * (values.ndim - 1)))
    return assign_rows(g, zeros_like(values), rows), where(survives, take(g, rows, 0), 0), None


ASSIGN_ROWS = Primitive("assign_rows", lambda base, values, rows: base.type, _assign, _gradient)


def assign_rows(base: Tensor, values: Tensor, rows: Tensor) -> Tensor:
    """`base`, with `values[i]` as its row `rows[i]`. Of several values for one row, the last stays."""
    return ASSIGN_ROWS.bind(base, cast(values, base.dtype), cast(rows, int64))
