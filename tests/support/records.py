"""Test records: one declaration for each operator, from which `test_records.py` makes all its tests."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

FLOATS = ("float16", "float32", "float64")
NUMBERS = (*FLOATS, "uint8", "int8", "int32", "int64")


@dataclass
class Varying:
    """An input that is drawn in each tested dtype, and differentiated. A plain NumPy array is passed as it is."""

    shape: tuple
    low: float
    high: float

    def draw(self, generator, dtype):
        # Distinct and evenly spread, so that no finite difference steps over a tie or a kink at 0.
        count = int(np.prod(self.shape))
        unit = (generator.permutation(count) + generator.uniform(0.3, 0.45, count)) / max(count, 1)
        values = (self.low + (self.high - self.low) * unit).reshape(self.shape)
        if np.dtype(dtype).kind != "f":
            values = np.ceil(np.abs(values) if np.dtype(dtype).kind in "ub" else values)
        return values.astype(dtype)


def floats(*shape, low=-2.0, high=2.0):
    return Varying(shape, low, high)


def positive(*shape):
    return Varying(shape, 0.5, 3.0)


@dataclass
class Record:
    name: str
    # `formula(*numpy_inputs)`, independent of the engine. It gives the output, or a list of them.
    formula: Callable | None
    inputs: tuple
    attrs: dict = field(default_factory=dict)
    dtypes: tuple = FLOATS
    # The outputs' dtype (or a list), if it is not the tested one.
    result_dtype: Any = None
    # The highest order that must match finite differences: 0, 1 or 2.
    order: int = 2
    # `gradient(cotangents, *numpy_inputs)` for each Varying input, where MXNet's gradient is not the derivative.
    gradient: Callable | None = None
    # The inputs whose first axis is the batch. Inference must succeed with it unknown.
    batched: tuple = (0,)
    training: bool = False
    # `check(outputs, inputs_before, inputs_after)`, for random and mutating operators.
    check: Callable | None = None

    @property
    def usual_dtype(self):
        """For the tests that try only one."""
        return "float32" if "float32" in self.dtypes else self.dtypes[0]


RECORDS: list[Record] = []


def record(name, formula, *inputs, **options):
    assert formula or options.get("check"), f"the record of {name} checks nothing"
    RECORDS.append(Record(name, formula, inputs, **options))
