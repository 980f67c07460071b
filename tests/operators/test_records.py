"""The tests that every operator gets from its record."""

import numpy as np
import pytest

import mxnet as mx
from glueball.graph.inference import Inference
from glueball.graph.node import Entry, Node
from glueball.ops import OPERATORS
from glueball.ops.attributes import to_text
from glueball.ops.context import Mode
from mxnet._frontend.imperative import apply
from support.blocks import listed
from support.record_calls import assert_close, call, derivatives, draw, each, is_numpy, to_arrays, varying, weights_like
from support.records import RECORDS
from support.routes import forced_route

STEP = 1e-6


def test_every_operator_has_a_record():
    recorded = {OPERATORS[record.name] for record in RECORDS}
    # Operators that run subgraphs or users' code need more than attributes; tests/symbol has their tests.
    plain = [one for one in OPERATORS.values() if "subgraphs" not in one.attributes and not one.takes_any_attribute]
    assert sorted({operator.name for operator in plain if operator not in recorded}) == []


def test_every_operator_is_documented():
    assert [name for name, operator in OPERATORS.items() if not operator.body.__doc__] == []


@each()
def test_values_in_every_dtype(record):
    for dtype in record.dtypes:
        values = draw(record, dtype)
        arrays = to_arrays(values)
        outputs = [output.asnumpy() for output in call(record, arrays)]
        if record.check:
            record.check(outputs, values, [array.asnumpy() for array in arrays])
        if record.formula:
            exact = [
                x.astype("float64") if i in varying(record) and x.dtype.kind == "f" else x for i, x in enumerate(values)
            ]
            expected = listed(record.formula(*exact))
            dtypes = (
                record.result_dtype if isinstance(record.result_dtype, list) else [record.result_dtype] * len(outputs)
            )
            for got, want, due in zip(outputs, expected, dtypes, strict=True):
                want = np.asarray(want) if is_numpy(record) or OPERATORS[record.name].keeps_0d else np.atleast_1d(want)
                assert (got.shape, got.dtype) == (want.shape, np.dtype(due or dtype))
                coarser = min(got.dtype, np.dtype(dtype), key=lambda one: (one.kind != "f", one.itemsize))
                assert_close(got, want if got.dtype.kind == "f" else want.astype(got.dtype), coarser)


@each(lambda record: record.order and not record.gradient and varying(record))
def test_gradients_match_finite_differences(record):
    values = draw(record, "float64")
    for order in range(1, record.order + 1):
        _, gradients = derivatives(record, values, order)
        for index, gradient in zip(varying(record), gradients):
            direction = np.random.default_rng(index).normal(size=gradient.shape)
            ahead, behind = (
                derivatives(record, [*values[:index], values[index] + step * direction, *values[index + 1 :]], order)[0]
                for step in (STEP, -STEP)
            )
            slope = (gradient * direction).sum()
            assert slope == pytest.approx((ahead - behind) / (2 * STEP), rel=1e-5, abs=1e-6), f"{order=}, input {index}"


@each(lambda record: record.gradient)
def test_declared_gradient(record):
    values = draw(record, "float64")
    cotangents = weights_like(call(record, to_arrays(values)), 4)
    for got, want in zip(derivatives(record, values, 1)[1], listed(record.gradient(cotangents, *values)), strict=True):
        assert_close(got, want, "float64")


@each(lambda record: record.inputs)
def test_inference_with_an_unknown_batch(record):
    values = draw(record, record.dtypes[-1])
    inputs = [Node(None, f"input{index}") for index in range(len(values))]
    attrs = {name: to_text(value) for name, value in record.attrs.items()}
    node = Node(OPERATORS[record.name], "node", attrs, [Entry(one) for one in inputs])
    outputs = call(record, to_arrays(values))
    for batched in ((), record.batched):
        shapes = [(None, *x.shape[1:]) if i in batched and x.ndim else x.shape for i, x in enumerate(values)]
        inference = Inference(node.outputs(), Mode(record.training, is_numpy(record)))
        inference.solve(dict(zip(inputs, shapes)), {one: x.dtype for one, x in zip(inputs, values)})
        for entry, output in zip(node.outputs(), outputs, strict=True):
            assert inference.dtypes[entry] == output.dtype
            assert all(a in (None, b) for a, b in zip(inference.shapes[entry], output.shape, strict=True))
            assert batched or node.operator.measure or inference.shapes[entry] == output.shape


@each()
def test_compiled_equals_interpreted(record):
    dtype = record.usual_dtype
    results = []
    for choice in ("never", "always"):
        with forced_route(choice):
            arrays = to_arrays(draw(record, dtype))
            found = [array.asnumpy() for array in (*call(record, arrays), *arrays)]
            if (record.order or record.gradient) and varying(record):
                found += derivatives(record, draw(record, dtype), 1)[1]
            results.append(found)
    for interpreted, compiled in zip(*results, strict=True):
        assert (compiled.shape, compiled.dtype) == (interpreted.shape, interpreted.dtype)
        assert_close(
            compiled, interpreted, interpreted.dtype if dtype != "float32" or interpreted.dtype != "float64" else dtype
        )


def mangled_calls(record):
    """The record's inputs and attributes, each time with one thing changed, mostly for the worse."""
    values = draw(record, record.usual_dtype)
    yield [], record.attrs
    yield [x.astype(bool) for x in values], record.attrs
    for index, x in enumerate(values[:3]):
        for shape in {(), x.shape[1:], (*x.shape, 2), (0, *x.shape[1:]), (*x.shape[:-1], 0)}:
            yield [*values[:index], np.resize(x, shape), *values[index + 1 :]], record.attrs
    for name, attribute in OPERATORS[record.name].attributes.items():
        if not isinstance(record.attrs.get(name, attribute.default), (bool, str)):
            for value in (0, -1, np.inf, (), (-3, -3)):
                yield values, record.attrs | {name: value}


@pytest.mark.filterwarnings("ignore")
@each(lambda record: record is next(one for one in RECORDS if one.name == record.name))
def test_a_mangled_call_works_or_raises_mxnet_error(record):
    leaks = []
    with forced_route("never"), mx.np_shape():
        for values, attrs in mangled_calls(record):
            try:
                apply(record.name, mx.nd.NDArray, *to_arrays(values), **attrs)
            except Exception as error:
                if not isinstance(error, mx.MXNetError):
                    leaks.append(([x.shape for x in values], attrs, error))
    assert leaks == []
