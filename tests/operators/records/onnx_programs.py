"""The operators that hold nodes of an imported ONNX model."""

import numpy as np

from glueball.ops.onnx.programs import Program, Step, to_text
from support.records import floats, record


def _program(op, inputs, **attrs):
    return to_text(Program(inputs, [Step(op, 18, inputs, ["y"], attrs)], ["y"]))


_HINTS = {"dtype": "float64", "rank": 2}
_ROWS = np.array([1, 0, 1], "bool")
record(
    "_onnx",
    lambda x: np.where(x < 0, x / 4, x),
    floats(3, 4),
    attrs={"program": _program("LeakyRelu", ["x"], alpha=0.25)},
)
record("_onnx_by_value", np.reshape, floats(3, 4), np.array([2, -1]), dtypes=("float64",),
       attrs={"program": _program("Reshape", ["x", "shape"]), "by_value": (1,), **_HINTS})  # fmt: skip
record("_onnx_on_host", lambda x, rows: x[rows], floats(3, 4), _ROWS, dtypes=("float64",), order=0,
       attrs={"program": _program("Compress", ["x", "rows"], axis=0), **_HINTS})  # fmt: skip
