"""Every operator record, exported and run in ONNX Runtime."""

import dataclasses

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

import mxnet as mx
from glueball.core.extents import Dim
from glueball.core.tensor import Type
from glueball.formats.onnx import export
from glueball.graph.node import Entry, Node
from glueball.ops import OPERATORS
from support.onnx_runs import run, session_of
from support.record_calls import assert_close, call, draw, each, is_numpy, to_arrays

SUPPORTED = set(mx.onnx.get_operator_support())


def is_supported(record):
    """Random integers from a vast range do not export."""
    is_vast = record.name == "_random_randint" and record.attrs["high"] - record.attrs["low"] > 2**48
    return record.name in SUPPORTED and not is_vast


def model_of(record, values, free=()):
    spelled = {key: np.dtype(x).name if isinstance(x, (type, np.dtype)) else str(x) for key, x in record.attrs.items()}
    inputs = {
        f"x{index}": Type((Dim.named("batch"), *x.shape[1:]) if index in free else x.shape, x.dtype)
        for index, x in enumerate(values)
    }
    node = Node(OPERATORS[record.name], "tested", spelled, [Entry(Node(None, name)) for name in inputs])
    return export.to_model(node.outputs(), inputs, {}, is_numpy(record))


def engine_outputs(record, values, updated=()):
    """The outputs, and then what the call has left in the inputs that ONNX gives as `updated`."""
    outputs = call(dataclasses.replace(record, training=False), arrays := to_arrays(values))
    return [x.asnumpy() for x in (*outputs, *(arrays[index] for index in updated))]


def assert_matches(record, model, session, values, dtype):
    updated = [int(one.name[1:-8]) for one in session.get_outputs() if one.name.endswith("_updated")]
    got, wanted = run(session, *values), engine_outputs(record, values, updated)
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in wanted]
    if any(node.op_type == "RandomUniform" for node in model.graph.node):
        return  # the draws are not the engine's; their distributions have tests of their own
    for one, other in zip(got, wanted):
        assert_close(one, other, min(one.dtype, np.dtype(dtype), key=lambda candidate: candidate.itemsize))


@each(is_supported)
def test_matches_at_two_batch_sizes(record):
    values = draw(record, dtype := record.usual_dtype)
    free = [index for index in record.batched if index < len(values) and values[index].ndim]
    free = [index for index in free if len(values[index]) == len(values[free[0]])]
    model = model_of(record, values, free)
    session = session_of(model)
    assert_matches(record, model, session, values, dtype)
    if free and session.get_inputs()[free[0]].shape[0] == "batch":
        more = [np.concatenate([x, x[::-1]]) if index in free else x for index, x in enumerate(values)]
        try:
            engine_outputs(record, more)
        except mx.MXNetError:
            return  # the other inputs suit only the record's own batch
        assert_matches(record, model, session, more, dtype)


@pytest.mark.slow
@each(is_supported)
def test_matches_with_fixed_shapes_in_every_dtype(record):
    for dtype in record.dtypes:
        model = model_of(record, values := draw(record, dtype))
        try:
            session = session_of(model)
        except NoKernel:
            assert dtype == "float64"  # a valid model, but ONNX Runtime has no Conv, Erf, Tan … in that dtype
            continue
        assert_matches(record, model, session, values, dtype)


@each(lambda record: not is_supported(record))
def test_the_others_are_refused_by_name(record):
    with pytest.raises(mx.MXNetError, match=rf"{OPERATORS[record.name].name} \(node 'tested'\)|without outputs"):
        model_of(record, draw(record, record.usual_dtype))
