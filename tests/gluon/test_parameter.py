import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import Parameter, ParameterDict


def ones(shape=(2, 3), ctx=None, **kwargs):
    parameter = Parameter("w", shape=shape, init="ones", **kwargs)
    parameter.initialize(ctx=ctx)
    return parameter


def backward_of_double(parameter, ctx=None):
    with autograd.record():
        doubled = parameter.data(ctx) * 2
    doubled.backward()


def test_each_context_has_its_own_array_and_gradient():
    weight = ones(ctx=[mx.cpu(0), mx.cpu(1)])
    backward_of_double(weight, mx.cpu(1))
    assert [grad.asnumpy().sum() for grad in weight.list_grad()] == [0, 12]
    with mx.cpu(1):
        assert weight.data() is weight.list_data()[1]
    with pytest.raises(RuntimeError, match=r"not initialized on cpu\(2\)"):
        weight.data(mx.cpu(2))


def test_reset_ctx_averages_the_copies():
    weight = ones(ctx=[mx.cpu(0), mx.cpu(1)])
    weight.data(mx.cpu(1))[:] = 3
    weight.reset_ctx(mx.cpu(5))
    assert weight.list_ctx() == [weight.data().context] == [mx.cpu(5)]
    assert_array_equal(weight.data().asnumpy(), np.full((2, 3), 2))


def test_a_deferred_shape_can_be_completed_but_not_changed():
    weight = ones((2, 0), allow_deferred_init=True)
    with pytest.raises(gluon.DeferredInitializationError):
        weight.data()
    with pytest.raises(AssertionError, match="does not fit"):
        weight.shape = (3, 4)
    with mx.np_shape():
        assert weight.shape == (2, -1)
    weight.set_data(mx.nd.full((2, 4), 7))
    weight._finish_deferred_init()
    assert_array_equal(weight.data().asnumpy(), np.full((2, 4), 7))


def test_an_incomplete_shape_needs_permission_to_wait():
    with pytest.raises(ValueError, match="allow_deferred_init"):
        ones((2, 0))


def test_grad_req_can_change_at_any_time():
    weight = ones(grad_req="add")
    backward_of_double(weight)
    backward_of_double(weight)
    assert weight.grad().asnumpy().max() == 4
    weight.zero_grad()
    assert weight.grad().asnumpy().max() == 0
    weight.grad_req = "null"
    with pytest.raises(RuntimeError, match="null"):
        weight.grad()
    assert ones(differentiable=False).grad_req == "null"


def test_cast_keeps_values_and_accumulated_gradients():
    weight = ones(grad_req="add")
    backward_of_double(weight)
    weight.cast("float64")
    backward_of_double(weight)
    assert weight.data().dtype is weight.grad().dtype is np.float64
    assert weight.grad().asnumpy().max() == 4


def test_set_data_writes_in_place_even_while_recording():
    weight = ones()
    array = weight.data()
    with autograd.record():
        weight.set_data(np.arange(6).reshape(2, 3))
    assert_array_equal(array.asnumpy(), np.arange(6).reshape(2, 3))


def test_initializing_again_needs_force():
    weight = ones()
    with pytest.warns(UserWarning, match="force_reinit"):
        weight.initialize("zeros")
    assert weight.data().asnumpy().all()
    weight.initialize("zeros", force_reinit=True)
    assert not weight.data().asnumpy().any()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_is_trained_by_itself(duplicate):
    weight = ones()
    twin = duplicate(weight)
    backward_of_double(twin)
    assert (twin.grad().asnumpy().max(), weight.grad().asnumpy().max()) == (2, 0)


def test_a_constant_ignores_initializers_and_gradients():
    constant = ParameterDict().get_constant("c", [1, 2])
    constant.initialize(default_init=mx.init.Zero())
    with pytest.warns(UserWarning, match="no gradient"):
        constant.grad_req = "write"
    assert constant.grad_req == "null"
    assert constant.data().asnumpy().tolist() == gluon.Constant([1, 2]).value.asnumpy().tolist() == [1, 2]


def test_get_merges_what_two_users_say_of_a_parameter():
    first = ParameterDict("a_")
    weight = first.get("w", shape=(2, 0), dtype="float32")
    assert ParameterDict("a_", first).get("w", shape=(0, 5), dtype=np.float32) is weight
    assert weight.shape == (2, 5)
    with pytest.raises(AssertionError, match="shape"):
        first.get("w", shape=(3, 5))


def test_a_load_that_does_not_fit_changes_nothing():
    parameters = ParameterDict()
    parameters.get("a", shape=2), parameters.get("b", shape=2)
    parameters.initialize(mx.init.One())
    for bad, complaint in [(mx.nd.zeros(3), "shape"), (mx.nd.zeros(2, dtype="float64"), "cast_dtype")]:
        with pytest.raises(AssertionError, match=complaint):
            parameters.load_dict({"arg:a": mx.nd.zeros(2), "arg:b": bad})
    assert parameters["a"].data().asnumpy().all()


@pytest.mark.parametrize(("source", "dtype"), [("current", np.float32), ("saved", np.float16)])
def test_loading_casts_either_way(tmp_path, source, dtype):
    saved, loaded = ParameterDict("old_"), ParameterDict("new_")
    saved.get("w", shape=2, dtype="float16"), loaded.get("w")
    saved.initialize(mx.init.Constant(3))
    saved.save(tmp_path / "p", strip_prefix="old_")
    loaded.load(tmp_path / "p", restore_prefix="new_", cast_dtype=True, dtype_source=source)
    assert loaded["new_w"].data().dtype is dtype
    assert loaded["new_w"].data().asnumpy().tolist() == [3, 3]


def test_a_parameter_knows_its_trainer_without_keeping_it():
    weight = ones()
    trainer = gluon.Trainer([weight], "sgd")
    assert weight._trainer is trainer
    del trainer
    assert weight._trainer is None
