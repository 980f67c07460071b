"""Element-wise operators on sparse arrays: the dense body runs on the stored values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.core.dtypes import convert
from glueball.runtime.array import Array, SparseRows
from glueball.runtime.rows import coalesce, find, host, padded, put_rows, take_rows
from glueball.runtime.sparse.arrays import CSR, DENSE, ROWS, Csr, SparseArray, as_stype, assemble, empty_parts
from glueball.runtime.sparse.calls import dense_gradients
from glueball.runtime.sparse.forms import Form, Use, is_dense, rule
from glueball.runtime.tape import Leaf

_KEEP_ZERO = """
abs arcsin arcsinh arctan arctanh cbrt ceil degrees expm1 fix floor log1p negative radians relu rint round sign sin
sinh sqrt square tan tanh trunc _contrib_round_ste _contrib_sign_ste
""".split()  # noqa: SIM905

# For these, it depends on the attributes whether 0 gives 0.
_KEEP_ZERO_IF: dict[str, Callable[[Any], bool]] = {
    "_mul_scalar": lambda at: math.isfinite(at.scalar),
    "_div_scalar": lambda at: abs(at.scalar) > 0,
    "_equal_scalar": lambda at: at.scalar != 0,
    "_not_equal_scalar": lambda at: at.scalar == 0,
    "_greater_scalar": lambda at: at.scalar >= 0,
    "_greater_equal_scalar": lambda at: at.scalar > 0,
    "_lesser_scalar": lambda at: at.scalar <= 0,
    "_lesser_equal_scalar": lambda at: at.scalar < 0,
    "clip": lambda at: at.a_min <= 0 <= at.a_max,
    "_contrib_quadratic": lambda at: at.c == 0,
}


def _at_rows(use: Use, cotangent: Any, position: int) -> Any:
    """The dense operator's gradient, taken only in the rows that the cotangent has."""
    if not isinstance(cotangent, SparseRows) or any(x._spec.shape != use.result.shape for x in use.inputs):
        return NotImplemented
    rows = host(cotangent.rows)
    operands = [*(take_rows(array, rows) for array in use.inputs), host(cotangent.values)]
    *inputs, values = (Array._wrap(padded(operand, 1), use.result.device) for operand in operands)
    sources = [(Leaf(None, "write"), 0) if at == position else None for at in range(len(inputs))]
    gradient = dense_gradients(use, inputs, sources, values)[position]
    return None if gradient is None else use.rows_gradient(position, rows, host(gradient)[: len(rows)])


def _form(stype: str, body: Callable[[Use], Array]) -> Form:
    return Form(stype, body, _at_rows, passes_rows=True) if stype == ROWS else Form(stype, body)


def _on_stored(use: Use) -> Array:
    values = use.inputs[0]._parts()[-1]
    return use.inputs[0]._with_values(use.on_values(values)[: len(values)])


@rule(*_KEEP_ZERO, "_scatter_plus_scalar", "_scatter_minus_scalar")
def _unary(at: Any, stype: str) -> Form | None:
    return None if stype == DENSE else _form(stype, _on_stored)


for _name, _holds in _KEEP_ZERO_IF.items():
    rule(_name)(lambda at, stype, holds=_holds: _unary(at, stype) if holds(at) else None)


@rule("_plus_scalar", "_minus_scalar")
def _shifted(at: Any, stype: str) -> Form | None:
    return Form(DENSE) if at.scalar else _unary(at, stype)


@rule("where", "ones_like")
@rule("LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput")
def _dense_by_nature(at: Any, *stypes: str) -> Form:
    return Form(DENSE)


def _copy(use: Use) -> Array:
    source, device = use.inputs[0], use.result.device
    if not isinstance(source, SparseArray):
        return as_stype(source, use.at.stype)
    values = source._parts()[-1]
    values = values.copy() if values.dtype == use.result.dtype else convert(values, use.result.dtype)
    return source._with_values(values, device)


def _passed_on(use: Use, cotangent: Any, position: int) -> Any:
    source = use.inputs[0]._spec
    is_same = (source.dtype, source.device) == (use.result.dtype, use.result.device)
    return cotangent if is_same else _at_rows(use, cotangent, position)


@rule("_copy", "Cast", "cast_storage")
def _copying(at: Any, stype: str) -> Form | None:
    wanted = getattr(at, "stype", stype)
    return None if is_dense(stype, wanted) else Form(wanted, _copy, _passed_on, passes_rows=True)


@rule("BlockGrad")
def _blocking(at: Any, stype: str) -> Form | None:
    return None if stype == DENSE else Form(stype, _copy, lambda *_: None)


@rule("make_loss")
def _loss(at: Any, stype: str) -> Form | None:
    return None if stype == DENSE else Form(stype, _copy)


@rule("zeros_like")
def _zeros(at: Any, stype: str) -> Form | None:
    def body(use: Use) -> Array:
        shape = use.result.shape
        return assemble(stype, shape, empty_parts(stype, shape, use.result.dtype), use.result.device)

    return None if stype == DENSE else Form(stype, body, lambda *_: None)


def _on_union(use: Use) -> Array:
    """For operators that give 0 where all operands are 0."""
    first, own_keys = use.inputs[0], [array._keys() for array in use.inputs]
    keys = np.sort(np.concatenate(own_keys), kind="stable")  # it merges runs that are in order already
    keys = keys[np.diff(keys, prepend=-1) > 0]
    operands = []
    for array, own in zip(use.inputs, own_keys):
        values = array._parts()[-1]
        operands.append(np.zeros((len(keys), *values.shape[1:]), values.dtype))
        operands[-1][np.searchsorted(keys, own)] = values
    parts = *first._indices_for(keys), use.on_values(*operands)[: len(keys)]
    return assemble(first._stype, use.result.shape, parts, use.result.device)


def _values_beside(pattern: SparseArray, other: Array) -> np.ndarray:
    """The elements of `other`, broadcast to the shape of `pattern`, in the places that it stores."""
    if isinstance(other, Csr) and isinstance(pattern, Csr):
        keys, values = coalesce(other._keys(), other._parts()[-1])
        places, is_stored = find(keys, pattern._keys())
        return np.append(values, values.dtype.type(0))[np.where(is_stored, places, -1)]
    if not isinstance(pattern, Csr):
        return take_rows(other, pattern._keys())
    whole = np.broadcast_to(host(as_stype(other, DENSE)), pattern._spec.shape)
    return whole[pattern._row_of_each(), pattern._parts()[1]]


def _on_pattern_of(position: int) -> Callable[[Use], Array]:
    """For operators that give 0 where this operand is 0."""

    def body(use: Use) -> Any:
        pattern = use.inputs[position]
        if pattern._spec.shape != use.result.shape:
            return NotImplemented
        values = pattern._parts()[-1]
        operands = [values if array is pattern else _values_beside(pattern, array) for array in use.inputs]
        return pattern._with_values(use.on_values(*operands)[: len(values)])

    return body


def _into_dense(use: Use) -> Any:
    """A dense array plus or minus a row-sparse one. In place, only the latter's rows are touched."""
    table, term = use.inputs
    if table._spec is not use.result or term._spec.shape != use.result.shape:
        return NotImplemented
    rows, values = term._parts()
    changed = use.on_values(take_rows(table, rows), values)[: len(rows)]
    result = table if use.out is table else use.dense(host(table).copy())
    put_rows(result, rows, changed)
    return result


@rule("broadcast_add", "broadcast_sub")
def _broadcast_sum(at: Any, *stypes: str) -> Form | None:
    if stypes == (DENSE, ROWS):
        return Form(DENSE, _into_dense)
    return Form(DENSE) if DENSE in stypes else None


@rule("elemwise_add", "elemwise_sub", "add_n")
def _sum(at: Any, *stypes: str) -> Form | None:
    return _broadcast_sum(at, *stypes) or _alike(at, *stypes)


@rule("_maximum", "_minimum", "_hypot")
def _alike(at: Any, *stypes: str) -> Form | None:
    return _form(stypes[0], _on_union) if set(stypes) in ({ROWS}, {CSR}) else None


@rule("elemwise_mul")
def _product(at: Any, lhs: str, rhs: str) -> Form | None:
    if is_dense(lhs, rhs) or {lhs, rhs} == {ROWS, CSR}:
        return None
    return _form(rhs, _on_pattern_of(1)) if lhs == DENSE else _form(lhs, _on_pattern_of(0))


@rule("broadcast_mul", "broadcast_div")
def _scaled(at: Any, lhs: str, rhs: str) -> Form | None:
    return Form(CSR, _on_pattern_of(0)) if (lhs, rhs) == (CSR, DENSE) else None


@rule("_scatter_elemwise_div")
def _stored_quotient(at: Any, lhs: str, rhs: str) -> Form | None:
    return None if lhs == DENSE else Form(lhs, _on_pattern_of(0))
