import json

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from support.blocks import Formula

pytestmark = pytest.mark.usefixtures("route")


def variable(values, request="write"):
    array = nd.array(values)
    array.attach_grad(request)
    return array


def test_scopes_nest_and_restore():
    def flags():
        return autograd.is_recording(), autograd.is_training()

    with autograd.record():
        assert flags() == (True, True)
        with autograd.pause():
            assert flags() == (False, False)
            with autograd.train_mode():
                assert flags() == (False, True)
        with autograd.predict_mode():
            assert flags() == (True, False)
    assert flags() == (False, False)


def test_write_add_and_null():
    written, added, ignored = (variable([1, 2], request) for request in ("write", "add", "null"))
    for _ in range(2):
        with autograd.record():
            y = written * written + 3 * added + ignored
        y.backward()
    assert (written.grad.asnumpy().tolist(), added.grad.asnumpy().tolist(), ignored.grad) == ([2, 4], [6, 6], None)


def test_paused_and_detached_work_passes_no_gradient():
    x = variable([2.0])
    with autograd.record():
        with autograd.pause():
            paused = x * 5
        y = x * paused + x * (x * 7).detach() + nd.stop_gradient(x * x)
    y.backward()
    assert x.grad.asscalar() == 24


@pytest.mark.parametrize("hybrid", [False, True])
def test_third_derivative(hybrid):
    net, x = Formula(lambda F, x: F.exp(2 * x) + x**3), variable([0.0, 0.5])
    net.hybridize(hybrid)
    with autograd.record():
        derivative = net(x)
        for _ in range(2):
            [derivative] = autograd.grad(derivative, x, create_graph=True)
    derivative.backward()
    np.testing.assert_allclose(x.grad.asnumpy(), 8 * np.exp([0, 1]) + 6, rtol=1e-5)


def test_grad_leaves_the_attached_gradient_alone():
    x = variable([3.0])
    with autograd.record():
        y = x * x
    assert autograd.grad(y, [x], head_grads=nd.array([10]))[0].asscalar() == 60
    assert x.grad.asscalar() == 0


def test_going_back_twice_needs_retain_graph():
    x = variable([3.0])
    with autograd.record():
        trunk = x * x
        first, second = trunk * 2, trunk * 5
    first.backward(retain_graph=True)
    second.backward()
    assert x.grad.asscalar() == 30
    for head in (first, second):
        with pytest.raises(mx.MXNetError, match="retain_graph"):
            head.backward()


def test_misuse_names_its_cause():
    x, unused = variable([1.0]), variable([1.0])
    with pytest.raises(mx.MXNetError, match="not in a computational graph"):
        (x * 2).backward()
    with autograd.record():
        y = x * 2
        with pytest.raises(mx.MXNetError, match="in-place"):
            y += 1
    with pytest.raises(mx.MXNetError, match="unreachable"):
        autograd.grad(y, [unused])
    with pytest.raises(mx.MXNetError, match=r"shape \(1,\), not \(3,\)"):
        y.backward(nd.ones(3))


def test_a_head_gradient_may_be_the_variables_own_gradient():
    x = variable([[1.0, 2.0], [3.0, 4.0]])
    x.grad[:] = x
    with autograd.record():
        y = x.T * 2
    y.backward(x.grad)
    assert x.grad.asnumpy().tolist() == [[2, 6], [4, 8]]


def test_an_untracked_array_may_be_updated_in_place_while_recording():
    x, total = variable([3.0]), nd.array([2.0])
    with autograd.record():
        total *= x
    total.backward()
    assert (total.asscalar(), x.grad.asscalar()) == (6, 2)


def test_function_with_its_own_gradient():
    class Product(autograd.Function):
        def forward(self, a, b):
            self.save_for_backward(a, b)
            return a * b, a

        def backward(self, of_product, of_first):
            a, b = self.saved_tensors
            return of_product * b + 100 * of_first, of_product * a

    a, b = variable([2.0]), variable([5.0])
    with autograd.record():
        product, first = Product()(a, b)
        y = product * 3 + first
    y.backward()
    assert (a.grad.asscalar(), b.grad.asscalar()) == (115, 6)


@pytest.mark.parametrize("hybrid", [False, True])
def test_dropout_draws_anew_in_each_call_and_backward_reuses_the_mask(hybrid):
    net, x = Formula(lambda F, x: [F.Dropout(x), F.Dropout(x)]), variable(np.ones(200))
    net.hybridize(hybrid)
    masks = []
    for _ in range(2):
        with autograd.record():
            first, second = net(x)
        first.backward()
        np.testing.assert_array_equal(x.grad.asnumpy(), first.asnumpy())
        masks += [first.asnumpy().tobytes(), second.asnumpy().tobytes()]
    assert len(set(masks)) == 4


@pytest.mark.parametrize("hybrid", [False, True])
def test_batch_norm_moves_its_statistics_in_backward(hybrid):
    net = mx.gluon.nn.BatchNorm(momentum=0.5, in_channels=1)
    net.initialize()
    net.hybridize(hybrid)
    with autograd.record():
        y = net(nd.array([[1e4], [1e4 + 4]]))
    assert net.running_mean.data().asscalar() == 0
    y.backward()
    assert (net.running_mean.data().asscalar(), net.running_var.data().asscalar()) == (5001, 2.5)


def test_a_long_tape_needs_no_recursion():
    y = x = variable([1.0])
    with autograd.record():
        for _ in range(5000):
            y = y + x
    y.backward()
    assert x.grad.asscalar() == 5001


def test_an_input_may_be_refilled_before_backward():
    net, weight, data = Formula(lambda F, x, w: F.relu(x * 2 - 1) * w), variable([1.0, 1.0]), nd.array([3, 0])
    net.hybridize()
    with autograd.record():
        y = net(data, weight)
    data[:] = 7
    y.backward()
    assert weight.grad.asnumpy().tolist() == [5, 0]


def test_an_empty_batch_leaves_batch_norm_as_it_was():
    net = mx.gluon.nn.BatchNorm(in_channels=2)
    net.initialize()
    with mx.np_shape():
        with autograd.record():
            y = net(nd.zeros((0, 2)))
        y.backward()
    assert net.running_var.data().asnumpy().tolist() == [1, 1]


def test_the_head_gradient_of_indices_is_never_read():
    x = variable([[1.0, 5.0, 2.0]])
    with autograd.record():
        values, indices = nd.topk(x, ret_typ="both")
    autograd.backward([values, indices], [nd.array([[3]]), nd.ones(7)])
    assert x.grad.asnumpy().tolist() == [[0, 3, 0]]


@pytest.mark.parametrize(
    "move",
    [
        lambda x: mx.np.concatenate([x[:1], x.T]),
        lambda x: mx.np.expand_dims(x, 0)[:, ::-1, 1:],
        lambda x: mx.np.broadcast_to(x[0], (3, 2)),
        lambda x: mx.np.take(x, mx.np.array([1, 1], "int32"), 0),
    ],
)
def test_booleans_that_are_moved_have_a_gradient_where_floats_do(move):
    found = []
    for dtype in ("bool", "float32"):
        x = mx.np.array([[1, 0], [0, 0]], dtype)
        x.attach_grad()
        with autograd.record():
            y = move(x)
        y.backward()
        found.append(x.grad.asnumpy())
    assert found[0].tolist() == (found[1] != 0).tolist()


@pytest.mark.parametrize(
    ("inline_limit", "operators"), [(3, ["FullyConnected", "BatchNorm", "FullyConnected"]), (2, ["_CachedOp"])]
)
@pytest.mark.parametrize("at_once", [False, True])
def test_get_symbol_holds_a_hybridized_block(inline_limit, operators, at_once):
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.nn.Dense(3), mx.gluon.nn.BatchNorm(), mx.gluon.nn.Dense(2))
    net.initialize()
    x = nd.random.normal(shape=(4, 5))
    net.optimize_for(x, inline_limit=inline_limit) if at_once else net.hybridize(inline_limit=inline_limit)
    with autograd.record(train_mode=False):
        y = net(x).exp()
    symbol = mx.sym.load_json(autograd.get_symbol(y).tojson())
    assert [node["op"] for node in json.loads(symbol.tojson())["nodes"] if node["op"] != "null"] == [*operators, "exp"]
    values = dict(zip(symbol.list_inputs(), [x, *[one.data() for one in net.collect_params().values()]], strict=True))
    states = {name: values.pop(name) for name in symbol.list_auxiliary_states()}
    result = symbol.bind(mx.cpu(), values, aux_states=states).forward()[0]
    np.testing.assert_allclose(result.asnumpy(), y.asnumpy(), rtol=1e-5)


def test_a_function_takes_numbers_unless_it_is_recorded():
    class Scale(autograd.Function):
        def forward(self, x, factor):
            return x * factor

    assert Scale()(variable([2]), 3).asscalar() == 6
    with autograd.record(), pytest.raises(TypeError, match="give the int to its constructor"):
        Scale()(variable([2]), 3)
