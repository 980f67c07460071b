"""`foreach`, `while_loop` and `cond` on arrays: plain Python loops, with the results that their graph forms give."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glueball.runtime.array import Array
from glueball.runtime.state import state
from glueball.runtime.tape import Step, live_entry
from mxnet._frontend.imperative import apply
from mxnet._frontend.nesting import iteration_limit, leaves, refilled, step_results
from mxnet.base import MXNetError, _as_list
from mxnet.ndarray.ndarray import NDArray


class _UnstackStep(Step):
    """All rows of an array as one step. A step for each row would build a whole gradient for each."""

    __slots__ = ()

    def pull_back(self, cotangents: list[Array], destinations: Mapping[int, Array]) -> Sequence[Any]:
        return [_stack(cotangents, self.inputs[0]._spec.shape, Array)]


class _StackStep(Step):
    """The reverse. The `stack` operator would be traced and planned anew for every length of sequence."""

    __slots__ = ()

    def pull_back(self, cotangents: list[Array], destinations: Mapping[int, Array]) -> Sequence[Any]:
        return _unstack(cotangents[0], len(self.inputs), self.inputs[0]._spec.shape, Array)


def _unstack(whole: Array, count: int, row_shape: tuple[int, ...], cls: type[Array]) -> list[Any]:
    """Views of the first `count` rows."""
    values = whole._data.reshape(whole._spec.shape[0], *row_shape)
    rows = [cls._view_of(whole, values[index, ...]) for index in range(count)]
    if state.recording and live_entry(whole):
        step = _UnstackStep([whole._entry], [row._spec for row in rows], [whole])
        for index, row in enumerate(rows):
            row._entry = (step, index)
    return rows


def _stack(rows: Sequence[Array], shape: tuple[int, ...], cls: type[Array]) -> Any:
    """An array of `shape` that starts with these rows, and is zero after them."""
    spec = rows[0]._spec
    whole = cls._empty(shape, spec.dtype, spec.device)
    values = whole._data.reshape(shape[0], *spec.shape)
    for index, row in enumerate(rows):
        values[index] = row._data
    values[len(rows) :] = 0
    if state.recording and any(sources := [live_entry(row) for row in rows]):
        whole._entry = (_StackStep(sources, [whole._spec], rows), 0)
    return whole


def _class_of(array: NDArray) -> type[Array]:
    return type(array) if array.stype == "default" else NDArray


def _rows(data: NDArray) -> list[NDArray]:
    keeps_axis = data.ndim == 1 and not state.mode.np_shape  # there are no 0-d arrays then
    if state.recorder is None:
        return _unstack(data, len(data), (1,) if keeps_axis else data.shape[1:], _class_of(data))
    return _as_list(apply("SliceChannel", type(data), data, num_outputs=len(data), axis=0, squeeze_axis=not keeps_axis))


def _stacked(steps: Sequence[Any], length: int) -> Any:
    """The steps' outputs, each stacked along a new first axis and padded to `length` with zeros."""
    found = [leaves(outputs, NDArray, "a loop's outputs") for outputs in steps]
    if any(len(outputs) != len(found[0]) for outputs in found):
        raise ValueError("every step of a loop must give as many outputs as the first")
    stacks = []
    for column in zip(*found):
        first, cls = column[0], _class_of(column[0])
        for index, row in enumerate(column):
            if (row.shape, row.dtype) != (first.shape, first.dtype):
                kinds = [f"{x.shape} {x._spec.dtype}" for x in (first, row)]
                raise MXNetError(f"a loop's output is {kinds[0]} in the first step, but {kinds[1]} in step {index}")
        if state.recorder is None:
            stacks.append(_stack(column, (length, *first.shape), cls))
        else:
            padding = [apply("zeros_like", cls, first)] * (length - len(column)) if length > len(column) else []
            stacks.append(apply("stack", cls, *column, *padding))
    return refilled(steps[0], stacks) if steps else []


def _holds(condition: Any) -> bool:
    if isinstance(condition, NDArray) and condition.size != 1:
        raise MXNetError(f"a condition must have one element, but its shape is {condition.shape}")
    return bool(condition)


def common_length(shapes: Sequence[tuple[int, ...]], name: str) -> int:
    lengths = {shape[0] if shape else 0 for shape in shapes}
    if len(lengths) != 1 or 0 in lengths:
        raise MXNetError(f"{name}: the data must have rows, as many in each array: {list(shapes)}")
    return lengths.pop()


def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "foreach") -> tuple[Any, Any]:
    """Call `body(row, states)`, which returns `(outputs, new_states)`, for each row of `data`.

    Returns the outputs, stacked along a new first axis, and the last states. Each may be nested lists of arrays.
    """
    sequences, count = leaves(data, NDArray, "data"), len(leaves(init_states, NDArray, "init_states"))
    common_length([x.shape for x in sequences], name)
    steps, states = [], init_states
    for row in zip(*map(_rows, sequences)):
        outputs, states = step_results(body(refilled(data, row), states), NDArray, count)
        steps.append(outputs)
    return _stacked(steps, len(steps)), refilled(states, leaves(states, NDArray, "states"))


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: Any = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """Call `func(*loop_vars)`, which returns `(outputs, new_loop_vars)`, while `cond(*loop_vars)` is true.

    Returns the outputs, stacked and padded with zeros to `max_iterations` rows, and the last loop variables.
    If `func` never runs, nothing tells what the outputs would be, and they are an empty list.
    """
    limit, current = iteration_limit(max_iterations), leaves(loop_vars, NDArray, "loop_vars")
    if not current:
        raise ValueError(f"{name} needs at least one loop variable")
    steps: list[Any] = []
    while len(steps) < limit and _holds(cond(*_as_list(refilled(loop_vars, current)))):
        outputs, following = step_results(func(*_as_list(refilled(loop_vars, current))), NDArray, len(current))
        current = leaves(following, NDArray, "loop_vars")
        steps.append(outputs)
    return _stacked(steps, limit), refilled(loop_vars, current)


def cond(pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond") -> Any:
    """`then_func()` if the one element of `pred` is not zero, and otherwise `else_func()`."""
    return then_func() if _holds(pred) else else_func()
