"""Runs exported models in ONNX Runtime."""

import numpy as np
import onnxruntime

import mxnet as mx
import onnx


def session_of(model):
    """For a path or a `ModelProto`, which must pass the checker."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    onnx.checker.check_model(source, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run(session, *arrays):
    return session.run(None, {one.name: array for one, array in zip(session.get_inputs(), arrays, strict=True)})


def predict(symbol, values):
    """The engine's outputs. Labels that `values` lacks are zeros."""
    arrays = {name: mx.nd.array(value, dtype=value.dtype) for name, value in values.items()}
    shapes = symbol.infer_shape(**{name: value.shape for name, value in values.items()})[0]
    arguments = [
        arrays[name] if name in arrays else mx.nd.zeros(shape) for name, shape in zip(symbol.list_arguments(), shapes)
    ]
    states = [arrays[name] for name in symbol.list_auxiliary_states()]
    return [
        output.asnumpy() for output in symbol.bind(mx.cpu(), arguments, grad_req="null", aux_states=states).forward()
    ]


def worst_error(got, wanted):
    """The largest difference, as a share of the largest magnitude in its output."""
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in wanted]
    assert all(np.isfinite(x).all() for x in (*got, *wanted))
    pairs = [(a.astype("float64"), b.astype("float64")) for a, b in zip(got, wanted)]
    return max(np.abs(a - b).max(initial=0) / np.abs(b).max(initial=1e-30) for a, b in pairs)


def uniform(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape).astype("float32")
