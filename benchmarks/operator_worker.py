"""Times the operator calls that arrive as lines of JSON. It runs on Glueball and on the real MXNet alike."""

import ctypes
import functools
import json
import sys
import time

import numpy as np

import mxnet as mx

MOST_RUNS, FEWEST_RUNS, ENOUGH_SECONDS = 7, 2, 0.02


@functools.cache
def noise():
    return np.random.RandomState(0).random_sample(1 << 23).astype("float32")


def uniform(draws, low=0.1, high=0.9):
    return draws * (high - low) + low


def whole(draws, bound, low=0):
    return np.floor(uniform(draws.astype("float64"), low, bound))


def boxes(draws, side, *leading_bounds):
    """Rows that end in corners. Each column before them is whole below its bound, or a score where that is None."""
    rows = draws.copy()
    rows[..., -4:-2] *= 0.7 * side
    rows[..., -2:] = rows[..., -4:-2] + uniform(draws[..., -2:], 0.05, 0.3) * side
    for column, bound in enumerate(leading_bounds):
        if bound is not None:
            rows[..., column] = whole(draws[..., column], bound)
    return rows


def positive_definite(draws):
    return (draws + draws.swapaxes(-1, -2)) / 2 + np.eye(draws.shape[-1]) * draws.shape[-1]


def probabilities(draws, axis):
    weights = np.exp(8 * draws)
    return weights / weights.sum(axis, keepdims=True)


def counting(draws):
    return np.arange(draws.size).reshape(draws.shape)


def literal(draws, values):
    return np.broadcast_to(values, draws.shape)


def make_input(position, filling, shape, arguments, dtype):
    start = position * 1009  # so that two inputs differ
    draws = noise()[start : start + int(np.prod(shape))].reshape(shape)
    return mx.nd.array(globals()[filling](draws, *arguments).astype(dtype), dtype=dtype)


def find_function(name, is_numpy):
    """The function generated for an operator, past the hand-written wrappers that some names have."""
    if hasattr(mx.base, "_LIB"):
        handle = mx.base.OpHandle()
        mx.base.check_call(mx.base._LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
        return mx.nd.register._make_ndarray_function(handle, name, name)
    from glueball.ops import OPERATORS
    from mxnet._frontend.imperative import call_function

    cls = mx.np.ndarray if is_numpy else mx.nd.NDArray
    return lambda *inputs, **attributes: call_function(OPERATORS[name], inputs, attributes, cls)


def first(result):
    return result[0] if isinstance(result, (list, tuple)) and result else result


def training_step(forward, inputs, trained):
    for position in trained:
        inputs[position].attach_grad()
    head = first(forward()).copy()

    def step():
        with mx.autograd.record():
            result = first(forward())
        result.backward(head)
        return inputs[trained[0]].grad

    return step


def prepare(case):
    """A function that makes the call once, and gives an array that shows what it computed."""
    is_numpy = case["operator"].startswith(("_np_", "_npi_", "_npx_"))
    mx.set_np_shape(is_numpy)
    inputs = [make_input(position, *recipe) for position, recipe in enumerate(case["inputs"])]
    if is_numpy:
        inputs = [x.as_np_ndarray() for x in inputs]
    attributes = dict(case["attributes"])
    if "out" in attributes:
        written = [inputs[position] for position in attributes["out"]]
        attributes["out"] = written if len(written) > 1 else written[0]
    forward = functools.partial(find_function(case["operator"], is_numpy), *inputs, **attributes)
    return training_step(forward, inputs, case["trained"]) if case["trained"] else lambda: first(forward())


def measure(case):
    step = prepare(case)
    result = step()
    magnitude = float(np.abs(result.asnumpy().astype("float64")).mean()) if hasattr(result, "asnumpy") else 0.0
    del result
    mx.nd.waitall()
    durations = []
    while len(durations) < FEWEST_RUNS or (len(durations) < MOST_RUNS and sum(durations) < ENOUGH_SECONDS):
        before = time.process_time()
        for _ in range(case["calls"]):
            step()
            mx.nd.waitall()  # MXNet runs asynchronously
        durations.append(time.process_time() - before)
    return {"seconds": min(durations) / case["calls"], "magnitude": magnitude}


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            answer = measure(json.loads(line))
        except Exception as error:  # the driver lists it, and goes on to the next case
            answer = {"error": f"{type(error).__name__}: {str(error).strip().splitlines()[-1][-200:]}"}
        print(json.dumps(answer), flush=True)
