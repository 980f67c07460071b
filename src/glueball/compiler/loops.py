"""The loop IR: what one generated kernel computes. It holds no extents, so all shapes share the machine code.

A kernel is three nested loops. Threads share the outer one.

    for outer:            any number of axes, flattened
        for middle:       only in reductions; any number of axes, flattened
            for inner:    one axis, in vectors
"""

import enum
from typing import NamedTuple


class Level(enum.IntEnum):
    """The innermost loop in which a value changes."""

    UNIFORM = 0
    ROW = 1
    ELEMENT = 2


class Access(enum.Enum):
    """How an operand moves along the inner loop."""

    CONTIGUOUS = "contiguous"
    REPEATED = "repeated"
    STRIDED = "strided"


class Operand(NamedTuple):
    dtype: str
    level: Level
    access: Access
    virtual: bool = False  # an iota: its "address" is its value


class Op(NamedTuple):
    """One value or effect. `args` index earlier ops.

    `code` is an element-wise primitive's name, or one of:
    - cast with a `combiner`: it only feeds such a reduction, so a few neighbours may be combined before the cast;
    - load, store(value): the operand's current element;
    - gather(index): the element `index` times the operand's `step` further on, if the index is below its `bound`;
    - scatter(value, index): add the value to that element;
    - reduce(value): fold the middle and inner loops with `combiner`;
    - accumulate(value): fold the middle loop into the operand;
    - fold: combine `bound` elements of the operand, `step` apart.
    An element-level op belongs to the pass over the row numbered `stage`; a reduction's result is there for the next.
    """

    code: str
    dtype: str
    args: tuple[int, ...] = ()
    level: Level = Level.ELEMENT
    stage: int = 0
    operand: int = -1
    combiner: str = ""


EFFECTS = ("store", "accumulate", "scatter")


def is_guarded(op: Op) -> bool:
    """It reports a wrong index or an integer division by zero."""
    return op.code in ("gather", "scatter") or (op.code == "divide" and not op.dtype.startswith("float"))


class Kernel(NamedTuple):
    operands: tuple[Operand, ...]
    ops: tuple[Op, ...]
    has_middle: bool


class Axis(NamedTuple):
    """One loop axis, with each operand's stride in elements and its pull on the two range counters."""

    extent: int
    strides: tuple[int, ...]
    inner_start: int = 0
    middle_start: int = 0


class Geometry(NamedTuple):
    """The numbers that a kernel is launched with. Axes are listed outermost first.

    Outer axes may cut the two other loops into pieces: an outer iteration covers at most `tile` inner elements from
    its `inner_start`, and at most `chunk` middle iterations from its `middle_start`.
    """

    outer: tuple[Axis, ...]
    middle: tuple[Axis, ...]
    inner: Axis
    tile: int
    chunk: int
