import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd, sym


class ScaledSquare(mx.operator.CustomOp):
    """Its gradient comes from what forward kept, so a shared object would give a wrong one."""

    def __init__(self, scale):
        self.scale = scale

    def forward(self, is_train, req, in_data, out_data, aux):
        self.slope = 2 * self.scale * in_data[0]
        self.assign(out_data[0], req[0], self.scale * in_data[0] ** 2)
        in_data[0][:] = np.nan  # must not reach the caller

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * self.slope)


@mx.operator.register("scaled_square")
class ScaledSquareProp(mx.operator.CustomOpProp):
    created = 0

    def __init__(self, scale="1"):
        super().__init__()
        self.scale = float(scale)

    def create_operator(self, ctx, in_shapes, in_dtypes):
        ScaledSquareProp.created += 1
        return ScaledSquare(self.scale)


class Counter(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        aux[0][0] += 1
        self.assign(out_data[0], req[0], nd.sum(in_data[0], axis=1) + in_data[1])
        out_data[1][:] = is_train

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        aux[0][1] += 1


@mx.operator.register("counter")
class CounterProp(mx.operator.CustomOpProp):
    def list_arguments(self):
        return ["data", "label"]

    def list_outputs(self):
        return ["total", "mode"]

    def list_auxiliary_states(self):
        return ["calls"]

    def infer_shape(self, in_shape):
        rows = in_shape[0][:1]
        return [in_shape[0], rows], [rows, (1,)], [(2,)]

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Counter()


class Twice(mx.gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.Custom(x + 0, op_type="scaled_square", scale=3) * 2


@pytest.mark.parametrize("hybridized", [False, True])
def test_overlapping_calls_keep_their_own_state(hybridized, route):
    block = Twice()
    block.hybridize(hybridized)
    a, b = nd.array([1, 2]), nd.array([5, 7])
    a.attach_grad()
    b.attach_grad()
    with mx.autograd.record():
        total = block(a) + block(b)
    total.backward()
    assert total.asnumpy().tolist() == [156, 318]
    assert (a.grad.asnumpy().tolist(), b.grad.asnumpy().tolist()) == ([12, 24], [60, 84])


def test_an_executor_keeps_one_operator_object():
    executor = sym.Custom(sym.var("x"), op_type="scaled_square").bind(mx.cpu(), [nd.array([3])], [nd.zeros(1)])
    before = ScaledSquareProp.created
    for _ in range(3):
        executor.forward(is_train=True)
        executor.backward()
    assert ScaledSquareProp.created == before + 1
    assert (executor.arg_arrays[0].asscalar(), executor.grad_arrays[0].asscalar()) == (3, 6)


def test_labels_and_states_are_named_sized_and_changed(route):
    graph = sym.load_json(sym.Custom(data=sym.var("x"), op_type="counter", name="c").tojson())
    assert graph.list_outputs() == ["c_total", "c_mode"]
    assert graph.infer_shape(x=(4, 3)) == ([(4, 3), (4,)], [(4,), (1,)], [(2,)])
    executor = graph.simple_bind(mx.cpu(), x=(4, 3))
    assert executor.forward(is_train=False)[1].asscalar() == 0
    assert executor.forward(is_train=True)[1].asscalar() == 1
    executor.backward()
    assert executor.aux_dict["c_calls"].asnumpy().tolist() == [2, 1]


def test_inside_a_loop():
    rows, _ = sym.contrib.foreach(lambda row, _: (sym.Custom(row, op_type="scaled_square"), []), sym.var("x"), [])
    x = np.arange(6.0).reshape(3, 2)
    executor = rows.bind(mx.cpu(), [nd.array(x)], [nd.zeros((3, 2))])
    assert_array_equal(executor.forward(is_train=True)[0].asnumpy(), x**2)
    executor.backward()
    assert_allclose(executor.grad_arrays[0].asnumpy(), 2 * x)


def test_errors_name_the_method_and_keep_their_cause():
    class Broken(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            raise KeyError("lost")

    @mx.operator.register("replaced")
    class Prop(mx.operator.CustomOpProp):
        def create_operator(self, ctx, in_shapes, in_dtypes):
            return Broken()

    with pytest.raises(mx.MXNetError, match=r"Broken\.forward raised KeyError") as caught:
        nd.Custom(nd.ones(2), op_type="replaced")
    assert isinstance(caught.value.__cause__, KeyError)
    mx.operator.register("replaced")(ScaledSquareProp)
    assert nd.Custom(nd.array([2, 3]), op_type="replaced").asnumpy().tolist() == [4, 9]
    with pytest.raises(mx.MXNetError, match="no operator is registered as 'nothing'"):
        nd.Custom(nd.ones(2), op_type="nothing")


def test_a_second_derivative_is_refused():
    x = nd.ones(2)
    x.attach_grad()
    with pytest.raises(mx.MXNetError, match="cannot be differentiated again"), mx.autograd.record():
        mx.autograd.grad(nd.Custom(x, op_type="scaled_square"), x, create_graph=True)[0].backward()


def test_every_operator_describes_its_arguments():
    described = {name: mx.operator.get_operator_arguments(name) for name in mx.operator.get_all_registered_operators()}
    assert described["FullyConnected"].names == ["data", "weight", "bias", "num_hidden", "no_bias", "flatten"]
    assert described["FullyConnected"].types[3:5] == ["int, required", "boolean, optional, default=False"]
    assert described["_Plus"] == described["elemwise_add"]


@pytest.mark.filterwarnings("ignore:.*PythonOp is deprecated")
@pytest.mark.parametrize(("base", "kind"), [(mx.operator.NumpyOp, np.ndarray), (mx.operator.NDArrayOp, nd.NDArray)])
def test_older_operators_compute_on_their_kind_of_array(base, kind):
    class Weighted(base):
        def list_arguments(self):
            return ["data", "weight"]

        def infer_shape(self, in_shape):
            return [in_shape[0], in_shape[0]], [in_shape[0]]

        def forward(self, in_data, out_data):
            assert isinstance(in_data[0], kind)
            out_data[0][:] = in_data[0] * in_data[1]

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:], in_grad[1][:] = out_grad[0] * in_data[1], out_grad[0] * in_data[0]

    executor = Weighted()(data=sym.var("x"), name="w").simple_bind(mx.cpu(), x=(2,))
    assert_array_equal(executor.forward(True, x=nd.array([1, 2]), w_weight=nd.array([3, 4]))[0].asnumpy(), [3, 8])
    executor.backward(nd.array([1, 10]))
    assert [gradient.asnumpy().tolist() for gradient in executor.grad_arrays] == [[3, 40], [1, 20]]


@pytest.mark.parametrize(("need_top_grad", "gradient"), [(True, 5), (False, 1)])
def test_an_older_operator_is_the_identity_or_a_loss(need_top_grad, gradient):
    with pytest.warns(UserWarning, match="deprecated"):
        identity = mx.operator.NumpyOp(need_top_grad)
    executor = identity.get_symbol(sym.var("x")).simple_bind(mx.cpu(), x=(1,))
    assert executor.forward(True, x=nd.array([3]))[0].asscalar() == 3
    executor.backward(nd.array([5]))
    assert executor.grad_dict["x"].asscalar() == gradient


class Clock(mx.operator.CustomOp):
    ticks = 0

    def forward(self, is_train, req, in_data, out_data, aux):
        Clock.ticks += 1
        out_data[0][:] = Clock.ticks


@mx.operator.register("clock")
class ClockProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Clock()


def clock_in_a_loop(F, weight):
    return F.contrib.foreach(lambda row, _: (F.Custom(row, op_type="clock"), []), weight, [])[0]


def clock_in_a_branch(F, weight):
    return F.contrib.cond(weight.sum() > 0, lambda: F.Custom(weight, op_type="clock"), lambda: weight * 0)


@pytest.mark.parametrize("timed", [clock_in_a_loop, clock_in_a_branch])
def test_it_runs_at_every_call_inside_control_flow_that_reads_only_parameters(timed):
    class Network(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = self.params.get("weight", shape=(1, 4096), init="ones")

        def hybrid_forward(self, F, x, weight):
            return x + timed(F, weight)

    network, Clock.ticks = Network(), 0
    network.initialize()
    network.hybridize()
    assert [network(nd.zeros((1, 4096)))[0, 0].asscalar() for _ in range(4)] == [1, 2, 3, 4]
