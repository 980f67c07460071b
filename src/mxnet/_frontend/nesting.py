"""The arrays or symbols in nested lists, which is how control flow takes and gives them."""

from collections.abc import Iterable
from typing import Any


def leaves(nest: Any, kind: type | tuple[type, ...], what: str) -> list[Any]:
    """The items of class `kind`, from left to right."""
    if isinstance(nest, kind):
        return [nest]
    if not isinstance(nest, (list, tuple)):
        names = " or ".join(f"{one.__name__}s" for one in (kind if isinstance(kind, tuple) else [kind]))
        raise TypeError(f"{what} must be {names}, alone or in nested lists, not {type(nest).__name__}")
    return [leaf for part in nest for leaf in leaves(part, kind, what)]


def refilled(nest: Any, items: Iterable[Any]) -> Any:
    """Lists nested like `nest`, holding `items`."""
    rest = iter(items)
    return [refilled(part, rest) for part in nest] if isinstance(nest, (list, tuple)) else next(rest)


def step_results(returned: Any, kind: type, state_count: int) -> tuple[Any, Any]:
    """The outputs and the new states that a loop's body returned. None stands for no outputs or no states."""
    if not (isinstance(returned, (list, tuple)) and len(returned) == 2):
        raise TypeError("a loop's body must return a pair: its outputs and the new states")
    outputs: Any = [] if returned[0] is None else returned[0]
    states: Any = [] if returned[1] is None else returned[1]
    if (count := len(leaves(states, kind, "a loop's new states"))) != state_count:
        raise ValueError(f"a loop's body was given {state_count} states, but returned {count}")
    return outputs, states


def iteration_limit(max_iterations: Any) -> int:
    if max_iterations is None:
        raise ValueError("while_loop needs max_iterations, which is the length of its outputs")
    limit = int(max_iterations.asscalar() if hasattr(max_iterations, "asscalar") else max_iterations)
    if limit < 0:
        raise ValueError(f"max_iterations cannot be negative, as {limit} is")
    return limit
