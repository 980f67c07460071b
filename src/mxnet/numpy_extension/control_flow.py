"""`npx.foreach`, `while_loop` and `cond`: Python's own on arrays with values, and one node of a recorded `forward`."""

from collections.abc import Callable, Sequence
from typing import Any

from glueball.runtime.array import Spec
from glueball.runtime.recorder import Recorder
from glueball.runtime.state import state
from mxnet._frontend.nesting import iteration_limit, leaves, refilled, step_results
from mxnet.base import _as_list
from mxnet.ndarray import NDArray
from mxnet.ndarray import control_flow as on_arrays
from mxnet.numpy._calls import is_symbolic, with_numpy_shapes
from mxnet.numpy.multiarray import ndarray
from mxnet.symbol import Symbol
from mxnet.symbol import control_flow as on_symbols

__all__ = ["cond", "foreach", "while_loop"]


def _specs(nest: Any, what: str) -> list[Spec]:
    return [array._spec for array in leaves(nest, NDArray, what)]


class _Bridge:
    """Carries recording arrays to and from the symbolic forms, which build the subgraphs."""

    def __init__(self, recorder: Recorder, name: str) -> None:
        self.recorder, self.name = recorder, name
        self.output_specs: list[Spec] = []

    def symbols(self, nest: Any) -> Any:
        arrays = leaves(nest, NDArray, f"the arguments and results of {self.name}")
        return refilled(nest, [Symbol([self.recorder.entry_of(array)]) for array in arrays])

    def arrays(self, nest: Any, specs: Sequence[Spec]) -> Any:
        symbols = zip(leaves(nest, Symbol, "symbols"), specs, strict=True)
        return refilled(nest, [self.recorder.array_for(symbol._heads[0], spec, ndarray) for symbol, spec in symbols])

    def inside(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        with self.recorder.subgraph():
            return function(*arguments)

    def step(self, body: Callable[..., Any], arguments: Sequence[Any], state_specs: list[Spec]) -> tuple[Any, Any]:
        outputs, states = step_results(self.inside(body, arguments), NDArray, len(state_specs))
        if _specs(states, "a loop's new states") != state_specs:
            self.recorder.refuse(f"changes the shape or dtype of a state in {self.name}")
        self.output_specs = _specs(outputs, "a loop's outputs")
        return self.symbols(outputs), self.symbols(states)

    def stacked(self, outputs: Any, length: int) -> Any:
        return self.arrays(outputs, [Spec.of((length, *one.shape), one.dtype, one.device) for one in self.output_specs])


def _builds_subgraphs() -> bool:
    return type(state.recorder) is Recorder


def _are_symbols(nest: Any) -> bool:
    return is_symbolic(*leaves(nest, (NDArray, Symbol), "the inputs"))


def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "foreach") -> tuple[Any, Any]:
    """Call `body(row, states)`, which returns `(outputs, new_states)`, for each row of `data`.

    Returns the outputs, stacked along a new first axis, and the last states. Each may be nested lists of arrays.
    """
    if _are_symbols(data):
        return on_symbols.foreach(body, data, init_states, name)
    if not _builds_subgraphs():
        return with_numpy_shapes(on_arrays.foreach, body, data, init_states, name)
    bridge, sequences, carried = _Bridge(state.recorder, name), _specs(data, "data"), _specs(init_states, "init_states")
    length = on_arrays.common_length([one.shape for one in sequences], name)
    rows = [Spec.of(one.shape[1:], one.dtype, one.device) for one in sequences]
    if not state.mode.np_shape and not all(row.shape for row in rows):
        bridge.recorder.refuse(f"has {name} take numbers from a vector while NumPy shapes are off")

    def step(row: Any, states: Any) -> tuple[Any, Any]:
        return bridge.step(body, (bridge.arrays(row, rows), bridge.arrays(states, carried)), carried)

    outputs, states = on_symbols.foreach(step, bridge.symbols(data), bridge.symbols(init_states), name)
    return bridge.stacked(outputs, length), bridge.arrays(states, carried)


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: Any = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """Call `func(*loop_vars)`, which returns `(outputs, new_loop_vars)`, while `cond(*loop_vars)` is true.

    Returns the outputs, stacked and padded with zeros to `max_iterations` rows, and the last loop variables.
    """
    if _are_symbols(loop_vars):
        return on_symbols.while_loop(cond, func, loop_vars, max_iterations, name)
    if not _builds_subgraphs():
        return with_numpy_shapes(on_arrays.while_loop, cond, func, loop_vars, max_iterations, name)
    bridge, carried, limit = (
        _Bridge(state.recorder, name),
        _specs(loop_vars, "loop_vars"),
        iteration_limit(max_iterations),
    )

    def test(*variables: Any) -> Any:
        return bridge.symbols(bridge.inside(cond, bridge.arrays(variables, carried)))

    def step(*variables: Any) -> tuple[Any, Any]:
        return bridge.step(func, bridge.arrays(variables, carried), carried)

    outputs, finals = on_symbols.while_loop(test, step, bridge.symbols(loop_vars), limit, name)
    return bridge.stacked(outputs, limit), bridge.arrays(finals, carried)


def cond(
    pred: Callable[..., Any],
    then_func: Callable[..., Any],
    else_func: Callable[..., Any],
    inputs: Any,
    name: str = "cond",
) -> Any:
    """`then_func(*inputs)` if the one element of `pred(*inputs)` is not zero, and otherwise `else_func(*inputs)`."""
    arguments = _as_list(inputs)
    condition = pred(*arguments)
    if not (_builds_subgraphs() and isinstance(condition, NDArray)):
        choose = on_symbols.cond if isinstance(condition, Symbol) else on_arrays.cond
        return choose(condition, lambda: then_func(*arguments), lambda: else_func(*arguments), name)
    bridge, specs = _Bridge(state.recorder, name), list[list[Spec]]()

    def branch(function: Callable[..., Any]) -> Any:
        results = bridge.inside(function, arguments)
        specs.append(_specs(results, "a branch's outputs"))
        if specs[-1] != specs[0]:
            bridge.recorder.refuse(f"gives other shapes or dtypes in one branch of {name} than in the other")
        return bridge.symbols(results)

    chosen = on_symbols.cond(bridge.symbols(condition), lambda: branch(then_func), lambda: branch(else_func), name)
    return bridge.arrays(chosen, specs[0])
