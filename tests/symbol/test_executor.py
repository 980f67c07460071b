import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd, sym

CPU = mx.cpu()


def product():
    return sym.var("a") * sym.var("b")


def layer():
    return sym.FullyConnected(sym.var("x"), num_hidden=2, name="fc")


def values(*arrays):
    return [array.asnumpy().tolist() for array in arrays]


def test_outputs_are_kept_and_overwritten(route):
    executor = product().bind(CPU, {"a": nd.array([2, 3]), "b": nd.array([4, 5])})
    [output] = executor.outputs
    assert executor.forward()[0] is output and values(output) == [[8, 15]]
    executor.forward(is_train=True, a=np.ones(2))
    assert values(output) == [[4, 5]]


@pytest.mark.parametrize("is_train", [False, True])
def test_each_gradient_request(is_train, route):
    graph = product() * sym.var("c")
    gradients = [nd.ones(1), nd.ones(1), nd.ones(1)]
    executor = graph.bind(CPU, [nd.array([x]) for x in (2, 3, 5)], gradients, ["write", "add", "null"])
    executor.forward(is_train)
    executor.backward(nd.array([10]))
    executor.backward()
    assert values(*gradients) == [[15], [111], [1]]


def test_two_variables_of_one_name_share_their_gradient():
    executor = (sym.var("x") * sym.var("x")).bind(CPU, {"x": nd.array([3])}, {"x": nd.zeros(1)})
    executor.forward(is_train=True)
    executor.backward()
    assert values(executor.grad_dict["x"]) == [[6]]


def test_it_keeps_apart_from_autograd():
    a, gradient = nd.array([3]), nd.zeros(1)
    a.attach_grad()
    executor = sym.Dropout(sym.square(sym.var("a")), p=0.999).bind(CPU, [a], [gradient])
    with mx.autograd.record():
        own = a * 10
        [output] = executor.forward(is_train=False)
        executor.backward()
        assert mx.autograd.is_recording() and mx.autograd.is_training()
        own = own * output
    assert values(output, gradient, a.grad) == [[9], [6], [0]]
    own.backward()
    assert values(gradient, a.grad) == [[6], [90]]


def test_backward_after_inference_uses_the_same_mask(route):
    executor = sym.Dropout(sym.var("x"), mode="always").bind(CPU, [nd.ones(64)], [nd.zeros(64)])
    executor.forward(is_train=False)
    executor.backward(is_train=False)
    assert_array_equal(executor.grad_arrays[0].asnumpy(), executor.outputs[0].asnumpy())


def test_changed_weights_are_noticed(route):
    executor = sym.BatchNorm(layer(), eps=0, fix_gamma=False, name="bn").simple_bind(CPU, "null", x=(1, 3))
    for value in (1, 2):
        for array in (*executor.arg_arrays, executor.aux_dict["bn_moving_var"]):
            array[:] = value
        expected = (3 * value**2 + value) / value**0.5 * value + value
        assert_allclose(executor.forward()[0].asnumpy(), [[expected] * 2], rtol=1e-5)


def test_statistics_move_in_training_alone():
    executor = sym.BatchNorm(sym.var("x"), momentum=0.5, name="bn").simple_bind(CPU, x=(2, 1))
    for is_train, mean in ((False, 0), (True, 2)):
        executor.forward(is_train, x=np.array([[3.0], [5.0]]))
        executor.backward(is_train=is_train)
        assert executor.aux_dict["bn_moving_mean"].asscalar() == mean


def test_simple_bind_infers_dtypes_and_places_groups():
    with mx.AttrScope(ctx_group="far"):
        graph = sym.FullyConnected(sym.cast(sym.var("x"), "float64"), num_hidden=2, name="fc")
    executor = (graph + sym.var("y", dtype="float64")).simple_bind(CPU, group2ctx={"far": mx.cpu(1)}, x=(1, 3))
    assert [array.dtype for array in executor.arg_arrays] == [np.float32, np.float64, np.float64, np.float64]
    assert [array.context.device_id for array in executor.arg_arrays] == [1, 1, 1, 0]
    assert executor.forward()[0].context == CPU


def test_simple_bind_shares_weights_and_buffers():
    buffer, weights = {}, ["fc_weight", "fc_bias"]
    first = layer().simple_bind(CPU, shared_arg_names=weights, shared_buffer=buffer, x=(4, 3))
    second = layer().simple_bind(CPU, shared_arg_names=weights, shared_exec=first, shared_buffer=buffer, x=(2, 3))
    assert second.arg_dict["fc_weight"] is first.arg_dict["fc_weight"]
    assert second.grad_dict["fc_bias"] is first.grad_dict["fc_bias"]
    second.arg_dict["x"][:] = 1
    assert first.arg_dict["x"].asnumpy().sum(1).tolist() == [3, 3, 0, 0]


def test_reshape_shares_what_fits():
    executor = layer().simple_bind(CPU, x=(4, 3))
    executor.copy_params_from({"fc_weight": nd.ones((2, 3)), "x": nd.ones((4, 3))})
    assert values(executor.reshape(x=(1, 3)).forward()[0], executor.outputs[0][:2]) == [[[3, 3]], [[3, 3], [0, 0]]]
    assert executor.reshape(allow_up_sizing=True, x=(9, 3)).grad_dict["x"].shape == (9, 3)
    with pytest.raises(mx.MXNetError, match="allow_up_sizing"):
        executor.reshape(x=(9, 3))
    with pytest.raises(mx.MXNetError, match="fc_weight.*partial_shaping"):
        executor.reshape(x=(4, 2))


def test_a_monitor_sees_each_operator_and_gradients_still_flow():
    executor = sym.exp(product(), name="e").bind(CPU, [nd.zeros(1), nd.array([2])], [nd.zeros(1), None])
    seen = []
    executor.set_monitor_callback(lambda name, array: seen.append((name.decode(), array.asscalar())), monitor_all=True)
    executor.forward(is_train=True)
    executor.backward()
    assert seen[:2] == [("a", 0), ("_mul0_lhs", 0)] and seen[-6:] == [
        ("_mul0_output", 0),
        ("e_input0", 0),
        ("e_output", 1),
        ("e_backward_output", 1),
        ("_mul0_backward_output0", 2),
        ("_mul0_backward_output1", 0),
    ]
    assert values(executor.grad_arrays[0]) == [[2]]


@pytest.mark.parametrize("monitored", [False, True])
@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_constants_take_their_shape_from_their_use(shape, monitored):
    executor = (sym.ones(shape) + sym.var("x")).simple_bind(CPU, x=(2, 3))
    if monitored:
        executor.set_monitor_callback(lambda name, array: None)
    assert values(*executor.forward()) == [[[1, 1, 1]] * 2]


def test_backward_runs_a_first_forward():
    executor = product().bind(CPU, [nd.array([2]), nd.array([3])], [nd.zeros(1), nd.zeros(1)])
    executor.backward()
    assert values(*executor.grad_arrays, *executor.outputs) == [[3], [2], [6]]


def test_outputs_whose_shape_depends_on_values():
    graph = sym.contrib.boolean_mask(sym.var("x"), sym.var("keep")) * 2
    executor = graph.bind(CPU, [nd.array([1, 2, 3]), nd.array([1, 0, 1])], {"x": nd.zeros(3)})
    assert values(*executor.forward(is_train=True)) == [[2, 6]]
    assert values(*executor.forward(is_train=True, keep=np.array([0, 1, 0]))) == [[4]]
    executor.backward()
    assert values(executor.grad_dict["x"]) == [[0, 2, 0]]


def test_the_optimized_symbol_merges_only_pure_twins():
    x = sym.var("x")
    executor = (sym.Dropout(sym.exp(x)) + sym.Dropout(sym.exp(x))).simple_bind(CPU, x=(2,))
    names = executor.get_optimized_symbol().get_internals().list_outputs()
    assert names == ["x", "exp0_output", "dropout0_output", "dropout1_output", "_plus0_output"]


def test_misuse_is_refused_and_changes_nothing():
    with pytest.raises(mx.MXNetError, match=r"elemwise_mul.*\(2,\).*\(3,\)"):
        product().bind(CPU, [nd.ones(2), nd.ones(3)])
    with pytest.raises(ValueError, match="args has no array for b"):
        product().bind(CPU, {"a": nd.ones(2)})
    with pytest.raises(mx.MXNetError, match="cannot infer the shapes of x, fc_weight"):
        layer().simple_bind(CPU, y=(1, 2))
    executor = product().simple_bind(CPU, a=(2,))
    with pytest.raises(ValueError, match=r"b was bound with shape \(2,\)"):
        executor.forward(a=nd.ones(2), b=nd.ones(3))
    with pytest.raises(ValueError, match="no argument named 'c'"):
        executor.copy_params_from({"a": nd.ones(2), "c": nd.ones(2)})
    assert values(*executor.arg_arrays) == [[0, 0], [0, 0]]


def test_callbacks_may_take_their_array_for_a_handle():
    seen, handles = [], []

    def callback(*names_and_array):
        handles.append(ctypes.cast(names_and_array[-1], mx.base.NDArrayHandle))
        seen.append(nd.NDArray(handles[-1]).asnumpy().tolist())
        nd.NDArray(handles[-1], writable=False)[:] = 0

    x = nd.array([-1, 2])
    executor = sym.relu(sym.var("x")).bind(CPU, [x])
    executor.set_monitor_callback(callback)
    block = mx.gluon.nn.Activation("relu")
    block.hybridize()
    block.register_op_hook(callback)
    assert [executor.forward()[0].asnumpy().tolist(), block(x).asnumpy().tolist()] == seen == [[0, 2], [0, 2]]
    with pytest.raises(TypeError, match="not called directly"):
        nd.NDArray(handles[-1])
    with pytest.raises(ctypes.ArgumentError):  # no C function may mistake an array for a pointer
        ctypes.cast(x, ctypes.c_void_p)
