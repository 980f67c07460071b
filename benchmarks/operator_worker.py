"""Times the operator calls that arrive as lines of JSON. It runs on Glueball and on the real MXNet alike.

Its argument is the path of `glueball/cli/opperf/calls.py`, which the real MXNet's Python cannot import by name.
"""

import ctypes
import json
import runpy
import sys
import time

import numpy as np

import mxnet as mx

MOST_RUNS, FEWEST_RUNS, ENOUGH_SECONDS = 7, 2, 0.02
CALLS = runpy.run_path(sys.argv[1])


def find_function(name):
    """The function generated for an operator, past the hand-written wrappers that some names have."""
    if hasattr(mx.base, "_LIB"):
        handle = mx.base.OpHandle()
        mx.base.check_call(mx.base._LIB.NNGetOpHandle(name.encode(), ctypes.byref(handle)))
        return mx.nd.register._make_ndarray_function(handle, name, name)
    from glueball.cli.opperf.timing import function_of

    return function_of(name)


def training_step(forward, inputs, trained):
    for position in trained:
        inputs[position].attach_grad()
    head = forward().copy()

    def step():
        with mx.autograd.record():
            result = forward()
        result.backward(head)
        return inputs[trained[0]].grad

    return step


def prepare(case):
    """A function that makes the call once, and gives an array that shows what it computed."""
    mx.set_np_shape(case["operator"].startswith(CALLS["NUMPY_PREFIXES"]))
    forward, inputs = CALLS["bind"](case, find_function(case["operator"]))
    return training_step(forward, inputs, case["trained"]) if case["trained"] else forward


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
