"""Checking a symbol's outputs and gradients: against given values, finite differences, and other dtypes."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glueball.graph.node import post_order
from mxnet import ndarray as nd
from mxnet.context import current_context
from mxnet.test_utils._comparing import assert_almost_equal, default_numeric_eps, get_tolerance, on_host

__all__ = [
    *("check_consistency", "check_numeric_gradient", "check_symbolic_backward", "check_symbolic_forward"),
    *("check_speed", "numeric_grad", "same_symbol_structure", "simple_forward"),
]


def _named(names: Sequence[str], values: Any) -> dict[str, Any]:
    """Values by name, from a dictionary, from a list in the order of `names`, or from one string for all."""
    if isinstance(values, str):
        return dict.fromkeys(names, values)
    found = dict(values) if isinstance(values, Mapping) else dict(zip(names, () if values is None else values))
    if unknown := found.keys() - set(names):
        raise ValueError(f"the symbol has {list(names)}, and no {sorted(unknown)}")
    return found


def _array(value: Any, ctx: Any, dtype: Any) -> Any:
    """NumPy values take `dtype`, or with "asnumpy" keep their own. MXNet's arrays stay as they are."""
    if isinstance(value, nd.NDArray):
        return value
    keeps = isinstance(dtype, str) and dtype == "asnumpy"
    return nd.array(value, ctx=ctx, dtype=np.asarray(value).dtype if keeps else dtype)


def _bound(
    sym: Any, location: Any, aux_states: Any, ctx: Any, dtype: Any, requests: Any = "null", stypes: Any = None
) -> Any:
    """An executor whose gradient arrays start random, so that adding to them differs from writing them."""
    ctx = ctx or current_context()
    arguments, states = (
        {name: _array(value, ctx, dtype) for name, value in _named(names, given).items()}
        for names, given in ((sym.list_arguments(), location), (sym.list_auxiliary_states(), aux_states))
    )
    requests, stypes = _named(sym.list_arguments(), requests), _named(sym.list_arguments(), stypes)
    gradients = {
        name: nd.array(np.random.standard_normal(array.shape), ctx, array.dtype).tostype(stypes.get(name) or "default")
        for name, array in arguments.items()
        if requests.get(name, "null") != "null"
    }
    return sym.bind(ctx, arguments, gradients, requests, states)


def _gradients(executor: Any) -> dict[str, np.ndarray]:
    return {name: array.asnumpy() for name, array in executor.grad_dict.items() if array is not None}


def simple_forward(sym: Any, ctx: Any = None, is_train: bool = False, **inputs: Any) -> Any:
    """A symbol's output for NumPy inputs, as a NumPy array; or a list if it has several."""
    outputs = [output.asnumpy() for output in _bound(sym, inputs, None, ctx, np.float32).forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def _differences(
    executor: Any, point: Mapping[str, Any], states: Any, eps: float, is_train: bool, weights: Sequence[Any]
) -> dict[str, np.ndarray]:
    """Central differences of the outputs' weighted sum, for the arguments in `point`."""
    states = {name: on_host(value) for name, value in (states or {}).items()}
    point = {name: np.array(on_host(value), executor.arg_dict[name].dtype) for name, value in point.items()}

    def store(name: str, values: np.ndarray) -> None:
        target = executor.arg_dict[name]
        nd.array(values, dtype=values.dtype).tostype(target.stype).copyto(target)

    def total() -> float:
        for name, values in states.items():  # a training pass moves them
            executor.aux_dict[name][:] = values
        outputs = executor.forward(is_train)
        return sum(float((output.asnumpy().astype(np.float64) * w).sum()) for output, w in zip(outputs, weights))

    for name, values in point.items():
        store(name, values)
    slopes = {name: np.zeros(values.shape) for name, values in point.items()}
    for name, values in point.items():
        for place in np.ndindex(values.shape) if values.dtype.kind == "f" else ():
            centre, ends = values[place], []
            for step in (-eps / 2, eps / 2):
                values[place] = centre + step
                store(name, values)
                ends.append((float(values[place]), total()))
            values[place] = centre
            (left, below), (right, above) = ends
            if left == right:
                raise ValueError(f"the step {eps} is too small to change the {values.dtype} value {centre} of {name}")
            slopes[name][place] = (above - below) / (right - left)
        store(name, values)
    return slopes


def numeric_grad(
    executor: Any,
    location: Mapping[str, Any],
    aux_states: Any = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: Any = np.float32,
) -> dict[str, np.ndarray]:
    """The gradients of the sum of an executor's first output at `location`, by finite differences."""
    slopes = _differences(executor, location, aux_states, eps, use_forward_train, [1.0])
    return {name: slope.astype(dtype) for name, slope in slopes.items()}


def check_numeric_gradient(
    sym: Any,
    location: Any,
    aux_states: Any = None,
    numeric_eps: Any = None,
    rtol: Any = None,
    atol: Any = None,
    grad_nodes: Any = None,
    use_forward_train: bool = True,
    ctx: Any = None,
    grad_stype_dict: Any = None,
    dtype: Any = np.float32,
) -> None:
    """Fail unless `backward` agrees with finite differences, for random gradients of the outputs.

    `grad_nodes` lists the arguments to check, or gives each its `grad_req`. By default all are checked.
    """
    if not isinstance(grad_nodes, Mapping):
        grad_nodes = dict.fromkeys(sym.list_arguments() if grad_nodes is None else grad_nodes, "write")
    executor = _bound(sym, location, aux_states, ctx, dtype, grad_nodes, grad_stype_dict)
    states = {name: array.asnumpy() for name, array in executor.aux_dict.items()}
    before, outputs = _gradients(executor), executor.forward(use_forward_train)
    weights = [np.random.uniform(0.1, 1.1, output.shape).astype(output.dtype) for output in outputs]
    executor.backward([_array(weight, ctx, "asnumpy") for weight in weights], use_forward_train)
    found = _gradients(executor)
    eps = get_tolerance(np.empty(0, dtype), numeric_eps, default_numeric_eps())
    point = {name: executor.arg_dict[name] for name in found}
    for name, slope in _differences(executor, point, states, eps, use_forward_train, weights).items():
        expected = slope + before[name] if grad_nodes[name] == "add" else slope
        assert_almost_equal(expected, found[name], rtol, atol, (f"the differences for {name}", "its gradient"))


def check_symbolic_forward(
    sym: Any,
    location: Any,
    expected: Any,
    rtol: Any = None,
    atol: Any = None,
    aux_states: Any = None,
    ctx: Any = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> list[Any]:
    """Fail unless the outputs in inference are `expected`, and return them."""
    outputs = _bound(sym, location, aux_states, ctx, dtype).forward(False)
    found = dict(zip(sym.list_outputs(), outputs))
    pairs = (
        [(name, value, found[name]) for name, value in _named(sym.list_outputs(), expected).items()]
        if isinstance(expected, Mapping)
        else zip(sym.list_outputs(), expected, outputs)  # by position, as outputs may share a name
    )
    for name, value, output in pairs:
        assert_almost_equal(value, output, rtol, atol, ("the expected value", name), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Any,
    location: Any,
    out_grads: Any,
    expected: Any,
    rtol: Any = None,
    atol: Any = None,
    aux_states: Any = None,
    grad_req: Any = "write",
    ctx: Any = None,
    grad_stypes: Any = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> dict[str, Any]:
    """Fail unless the outputs' gradients `out_grads` give the arguments the `expected` ones, and return these."""
    executor = _bound(sym, location, aux_states, ctx, dtype, grad_req, grad_stypes)
    requests, before = _named(sym.list_arguments(), grad_req), _gradients(executor)
    executor.forward(True)
    if isinstance(out_grads, Mapping):
        out_grads = [out_grads[name] for name in sym.list_outputs()]
    if isinstance(out_grads, (list, tuple)):
        out_grads = [_array(gradient, ctx, dtype) for gradient in out_grads]
    executor.backward(out_grads)
    found = _gradients(executor)
    for name, value in _named(sym.list_arguments(), expected).items():
        if name in found:
            gained = found[name] - before[name] if requests[name] == "add" else found[name]
            assert_almost_equal(value, gained, rtol, atol, ("the expected value", f"the gradient of {name}"), equal_nan)
    return {name: executor.grad_dict[name] for name in found}


def check_consistency(
    sym: Any,
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Any = "write",
    arg_params: Any = None,
    aux_params: Any = None,
    rtol: Any = None,
    atol: Any = None,
    raise_on_err: bool = True,
    ground_truth: Any = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: Any = np.float64,
) -> dict[str, Any]:
    """Run a symbol, or a list of them, once for each set of `simple_bind` arguments in `ctx_list`, on the same values.

    Outputs and gradients must agree with `ground_truth`, or else with the most precise run's, which are returned.
    """
    symbols = sym if isinstance(sym, (list, tuple)) else [sym] * len(ctx_list)
    executors = [one.simple_bind(grad_req=grad_req, **options) for one, options in zip(symbols, ctx_list, strict=True)]

    def draw(shape: tuple[int, ...]) -> np.ndarray:
        unit = np.random.uniform(-0.92, 0.92, shape) if use_uniform else np.random.standard_normal(shape)
        return (scale * unit).astype(rand_type)

    values = {name: draw(array.shape) for name, array in executors[0].arg_dict.items()} | dict(arg_params or {})
    heads: list[np.ndarray] = []

    def observe(executor: Any, names: Sequence[str]) -> dict[str, np.ndarray]:
        for name, array in executor.arg_dict.items():
            array[:] = on_host(values[name]).astype(array.dtype)
        for name, array in executor.aux_dict.items():
            array[:] = (aux_params or {}).get(name, 0)
        seen = {name: output.asnumpy() for name, output in zip(names, executor.forward(False))}
        if _gradients(executor):
            outputs = executor.forward(True)
            heads[:] = heads or [np.random.uniform(-1, 1, output.shape) for output in outputs]
            seen |= {f"{name} in training": output.asnumpy() for name, output in zip(names, outputs)}
            executor.backward([_array(head, out.context, out.dtype) for head, out in zip(heads, outputs)])
        return seen | _gradients(executor)

    names = symbols[0].list_outputs()
    runs = [observe(executor, names) for executor in executors]
    truth = ground_truth or max(runs, key=lambda run: run[names[0]].itemsize)
    for index, run in enumerate(runs):
        for name in (name for name in run if name in truth):
            try:
                assert_almost_equal(
                    run[name], truth[name], rtol, atol, (f"{name} of run {index}", "the truth"), equal_nan
                )
            except AssertionError as failure:
                if raise_on_err:
                    raise
                print(failure)
    return truth


def check_speed(
    sym: Any,
    location: Any = None,
    ctx: Any = None,
    N: int = 20,
    grad_req: Any = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """The mean seconds of a "forward" or a "whole" pass, on `location` or on random arrays of the shapes `kwargs`."""
    if typ not in ("whole", "forward"):
        raise ValueError(f"typ must be 'whole' or 'forward', not {typ!r}")
    shapes = {name: value.shape for name, value in (location or {}).items()}
    executor = sym.simple_bind(ctx or current_context(), grad_req or "write", **shapes, **kwargs)
    for name, array in executor.arg_dict.items():
        array[:] = location[name] if name in shapes else np.random.standard_normal(array.shape)

    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            outputs = executor.forward(typ == "whole")
            if typ == "whole":
                executor.backward(outputs)
        return (time.perf_counter() - start) / count

    run(3)  # compiles
    return run(N)


def same_symbol_structure(sym1: Any, sym2: Any) -> bool:
    """Whether two graphs have the same operators in the same order, whatever their names and attributes."""
    first, second = ([node.operator and node.operator.name for node in post_order(sym._heads)] for sym in (sym1, sym2))
    return first == second
