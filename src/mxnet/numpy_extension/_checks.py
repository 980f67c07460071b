"""The `npx` functions that ask about the truth of elements."""

from mxnet.numpy._calls import Operand, call


def nonzero(a: Operand) -> Operand:
    """One row of int64 coordinates for each element that is not 0."""
    return call("_npx_nonzero", a)


def constraint_check(x: Operand, msg: str = "Constraint violated.") -> Operand:
    """True if all elements are; otherwise a ValueError with `msg`. In a graph, the result must be used."""
    return call("_npx_constraint_check", x, msg=msg)
