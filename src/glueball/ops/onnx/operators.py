"""The operators that hold a program of ONNX nodes.

ONNX computes shapes in tensors, and plans are concrete. So a node such as Reshape carries the arithmetic that its
shape comes from, and works it out while it is traced. Each node is then a function of its own inputs, like any other.
"""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import BY_CODE, CODE_OF
from glueball.core.errors import MXNetError, require
from glueball.core.extents import Dim, UnknownExtent
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import DType, Ints
from glueball.ops.onnx.programs import Program, blaming, from_text
from glueball.ops.record import operator

_HOLDS_A_PROGRAM: dict[str, Any] = {
    "inputs": lambda at: [f"arg{index}" for index in range(len(from_text(at.program).inputs))],
    "outputs": lambda at: len(from_text(at.program).outputs),
    "keeps_0d": True,
}


@operator("_onnx", **_HOLDS_A_PROGRAM)
def onnx(*data: Tensor, program: str, dtype: DType | None = None) -> list[Tensor]:
    """A node of an imported ONNX model. `dtype` is that of its results, for inference without shapes."""
    return [p.cast(x, dtype or x.dtype) for x in from_text(program).trace(data)]


def _cannot_run(*_: np.ndarray) -> NoReturn:
    raise MXNetError("a node whose shape depends on values was traced without them")


def _unmeasured(data: Sequence[Tensor], program: str, rank: int | None, dtype: DType | None) -> list[Tensor]:
    """What inference can tell of the results, having no values. It can be neither run nor exported."""
    if rank is None or dtype is None:
        raise UnknownExtent("a value")
    types = [(tuple(Dim.named() for _ in range(rank)), dtype) for _ in from_text(program).outputs]
    return p.host_call(_cannot_run, data, types)


def _as_numbers(at: Any, *arrays: np.ndarray) -> list[int]:
    """A measurement is a whole number, so each array travels as the one that its bytes spell."""
    require(set(at.by_value) <= set(range(len(arrays))), f"by_value must be positions of inputs, not {at.by_value}")
    return [int.from_bytes(arrays[position].tobytes(), "little") for position in at.by_value]


@operator("_onnx_by_value", measure=_as_numbers, **_HOLDS_A_PROGRAM)
def onnx_by_value(
    *data: Tensor, program: str, by_value: Ints, dtype: DType | None = None, rank: int | None = None
) -> list[Tensor]:
    """A node of an imported ONNX model that is traced anew for each value of the inputs `by_value`."""
    inputs = list(data)
    for position in by_value:
        if not isinstance(number := context.free_extent(), int):
            return _unmeasured(data, program, rank, dtype)
        x = data[position]
        value = np.frombuffer(number.to_bytes(x.nbytes, "little"), x.dtype)
        inputs[position] = p.constant(value.reshape(x.shape), x.dtype)
    return onnx(*inputs, program=program, dtype=dtype)


def _on_host(program: Program, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    [step], scope = program.steps, dict(zip(program.inputs, arrays))
    with blaming(step):
        results = step.rule([scope.get(name) for name in step.inputs], step.attrs, step.opset, len(step.outputs))
    return [result for name, result in zip(step.outputs, results) if name]


def _result_types(at: Any, *arrays: np.ndarray) -> list[int]:
    results = _on_host(from_text(at.program), arrays)
    return [number for x in results for number in (CODE_OF[x.dtype], x.ndim, *x.shape)]


@operator("_onnx_on_host", measure=_result_types, **_HOLDS_A_PROGRAM)
def onnx_on_host(*data: Tensor, program: str, dtype: DType | None = None, rank: int | None = None) -> list[Tensor]:
    """A node of an imported ONNX model, such as NonZero, whose results' shapes depend on all of its data."""
    parsed, types = from_text(program), []
    for _ in parsed.outputs:
        code, axes = context.free_extent(), context.free_extent()
        if not (isinstance(code, int) and isinstance(axes, int)):
            return _unmeasured(data, program, rank, dtype)
        types.append((tuple(context.free_extent() for _ in range(axes)), dtype or BY_CODE[code]))
    return p.host_call(lambda *arrays: _on_host(parsed, arrays), data, types)
