"""An ONNX graph as plain Python objects. Values get their final names only when it is written."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glueball.core.tensor import Type


@dataclass(eq=False)
class Value:
    """An input, a step's result or, with an `array`, a constant."""

    hint: str
    array: np.ndarray | None = None


@dataclass
class Step:
    op_type: str
    inputs: list[Value | None]
    outputs: list[Value]
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def bodies(self) -> list["Block"]:
        return [value for value in self.attributes.values() if isinstance(value, Block)]


@dataclass
class Block:
    """A whole graph, or the body of a loop or branch, which may read the values around it."""

    inputs: list[tuple[Value, Type]] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    outputs: list[tuple[Value, Type]] = field(default_factory=list)

    def prune(self) -> dict[Value, None]:
        """Drop the steps that no output needs, and give all values that are read."""
        needed = dict.fromkeys(value for value, _ in self.outputs)
        kept = []
        for step in reversed(self.steps):
            if any(value in needed for value in step.outputs):
                kept.append(step)
                needed |= dict.fromkeys(value for value in step.inputs if value is not None)
                for body in step.bodies:
                    needed |= body.prune()
        self.steps = kept[::-1]
        return needed
