import copy
import gc
import pickle
import sys
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn
from support.routes import forced_route

pytestmark = pytest.mark.filterwarnings("error")


class Old(gluon.HybridBlock):
    """Gluon 1, with a deferred parameter of its own behind its child."""

    def __init__(self, child=None):
        super().__init__()
        self.runs, self.child = 0, child
        self.weight = self.params.get("weight", shape=(4, 0), allow_deferred_init=True)

    def hybrid_forward(self, F, x, weight):
        self.runs += 1
        x = x if self.child is None else self.child(x)
        if mx.is_np_array():
            return F.np.tanh(F.npx.fully_connected(x, weight, num_hidden=4, no_bias=True))
        return F.tanh(F.FullyConnected(x, weight, num_hidden=4, no_bias=True))


class New(gluon.HybridBlock):
    """Gluon 2."""

    def __init__(self, child=None):
        super().__init__()
        self.runs, self.child = 0, child
        self.scale = gluon.Parameter("scale", shape=(1, -1), allow_deferred_init=True)

    def infer_shape(self, x):
        self.scale.shape = (1, x.shape[1])

    def forward(self, x):
        self.runs += 1
        y = x * self.scale.data()
        y = y + x / x.shape[0]
        return y if self.child is None else self.child(y)


class Forward(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def hybridized(net):
    net.initialize(mx.init.Normal(0.7))
    net.hybridize()
    return net


def sample(*shape):
    array = mx.nd.array(np.random.randn(*shape))
    return array.as_np_ndarray() if mx.is_np_array() else array


def total_runs(net):
    return sum(getattr(block, "runs", 0) for block in net._walk())


def random_tree(rng, depth):
    kind = rng.integers(4) if depth else rng.integers(2)
    if kind < 2:
        return (Old, New)[kind](random_tree(rng, depth - 1) if depth else None)
    container = nn.HybridSequential() if kind == 2 else nn.HybridConcatenate(axis=1)
    container.add(*[random_tree(rng, depth - 1) for _ in range(2)])
    return container


def value_and_gradients(net, x):
    x.attach_grad()
    with autograd.record():
        y = net(x)
    y.backward()
    return [array.asnumpy() for array in (y, x.grad, *[one.grad() for one in net.collect_params().values()])]


@pytest.mark.parametrize("numpy", [False, True], ids=["nd", "np"])
@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_blocks_compiles_to_what_python_computes(seed, numpy):
    mx.util.set_np(numpy, numpy)
    net, x = hybridized(random_tree(np.random.default_rng(seed), 3)), sample(2, 3)
    first = value_and_gradients(net, x)
    runs = total_runs(net)
    again = value_and_gradients(net, x)
    assert total_runs(net) == runs
    assert type(net(x)) is type(x)
    net.hybridize(False)
    runs = total_runs(net)
    plain = value_and_gradients(net, x)
    assert total_runs(net) == runs + sum(hasattr(block, "runs") for block in net._walk())
    for a, b, expected in zip(first, again, plain, strict=True):
        assert_array_equal(a, b)
        assert_allclose(a, expected, rtol=1e-4, atol=1e-5)


def test_symbols_serve_every_shape_and_recordings_one(route):
    old, new = hybridized(Old()), hybridized(New())
    for batch in (1, 2, 1, 2):
        old(sample(batch, 3))
        x = sample(batch, 3)
        assert_allclose(new(x).asnumpy(), x.asnumpy() * (new.scale.data().asnumpy() + 1 / batch), rtol=1e-5)
    assert (old.runs, new.runs) == (1, 2)


def test_recordings_are_bounded():
    net = hybridized(Forward(lambda x: x + 1))
    for length in range(1, 50):
        net(sample(length))
    assert len(net._traces.recorded) == 32


def test_a_recording_follows_the_training_mode():
    net, x = hybridized(Forward(lambda x: x * (2 if autograd.is_training() else 3))), mx.nd.ones(1)
    with autograd.train_mode():
        assert net(x).asscalar() == 2
    assert net(x).asscalar() == 3


def test_dropout_and_batch_norm_keep_working_in_a_recording():
    net = nn.HybridSequential()
    net.add(Forward(lambda x: x + 5), nn.BatchNorm(momentum=0.5), nn.Dropout(0.5))
    hybridized(net)
    x, masks = sample(64, 1), []
    for _ in range(2):
        with autograd.record():
            y = net(x)
        y.backward()
        masks.append(y.asnumpy() == 0)
    assert (masks[0] != masks[1]).any()
    assert_allclose(net[1].running_mean.data().asscalar(), 0.75 * (x.asnumpy().mean() + 5), rtol=1e-5)


class Nested(gluon.HybridBlock):
    def hybrid_forward(self, F, pair, nothing, extra=None):
        return [pair[0] + pair[1][0], nothing], F.split(pair[0], num_outputs=2, axis=0)


def test_nested_arguments_and_results_with_symbols():
    net, a = hybridized(Nested()), mx.nd.array([1, 2])
    (total, nothing), halves = net((a, [a * 2]), None)
    assert (total.asnumpy().tolist(), nothing, [half.asscalar() for half in halves]) == ([3, 6], None, [1, 2])
    assert (net._in_format, net._out_format) == ([[0, [0]], -1], [[0, -1], 2])
    assert net([a, [a]], None, None)[0][0].asnumpy().tolist() == [2, 4]
    for arguments in [((a, [a]), a), ((a, [a]), 1.5)]:
        with pytest.raises(ValueError):
            net(*arguments)


def test_a_recording_takes_plain_values_and_keeps_the_nesting():
    net = hybridized(Forward(lambda pair, factor: ({"sum": (pair[0] + pair[1]) * factor}, [None, pair[0].shape[0]])))
    a = mx.nd.ones(2)
    for factor in (2, 3):
        result = net((a, a), factor)
        assert type(result) is tuple
        assert (result[0]["sum"].asnumpy().tolist(), result[1]) == ([2 * factor] * 2, [None, 2])


def test_a_captured_array_is_read_at_each_call_and_gets_its_gradient():
    offset = mx.nd.ones(2)
    offset.attach_grad()
    net = hybridized(Forward(lambda x: x * offset))
    net(mx.nd.ones(2))
    offset[:] = 4
    assert net(mx.nd.ones(2)).asnumpy().tolist() == [4, 4]
    with autograd.record():
        y = net(mx.nd.array([2, 3]))
    y.backward()
    assert offset.grad.asnumpy().tolist() == [2, 3]


def test_replacing_a_captured_attribute_records_again():
    net = hybridized(Forward(lambda x: x + net.offset))
    for value in (1, 2):
        net.offset = mx.nd.full(1, value)
        assert net(mx.nd.zeros(1)).asscalar() == value


def test_writing_in_place_to_an_intermediate_compiles():
    def accumulate(x):
        total = (x * 2).reshape(-1)
        same, before = total, total + 0
        total += x
        return same, before

    same, before = hybridized(Forward(accumulate))(mx.nd.ones(1))
    assert (same.asscalar(), before.asscalar()) == (3, 2)


def reads(x):
    return x * float(x.asnumpy().sum())


def branches(x):
    return x if x.sum() > 0 else -x


def hides_a_read(x):
    try:
        return x * x.asnumpy().max()
    except Exception:
        return x * 0


def writes_its_input(x):
    x += 1
    return x


def writes_a_view(x):
    y = x * 2
    view = y.reshape(-1)
    view += 1
    return y


def pauses(x):
    with autograd.train_mode():
        return mx.nd.Dropout(x, p=1 - 1e-9) + x


class Doubling(autograd.Function):
    def forward(self, x):
        return x * 2


def calls_a_function(x):
    return Doubling()(x)


@pytest.mark.parametrize(
    "function", [reads, branches, hides_a_read, writes_its_input, writes_a_view, pauses, calls_a_function]
)
def test_what_a_graph_cannot_hold_runs_as_python_with_one_warning(function):
    net = nn.HybridSequential()
    net.add(Forward(function), Forward(function), nn.HybridLambda(lambda F, x: x + (F is mx.sym)))
    hybridized(net)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for values in ([1, 2], [-3, 1], [5, 1, 1]):
            expected = function(function(mx.nd.array(values))) + 1
            assert_array_equal(net(mx.nd.array(values)).asnumpy(), expected.asnumpy())
    [warning] = caught
    assert warning.filename == __file__
    assert f"{__file__}:{warning.lineno}" in str(warning.message)
    assert 0 < warning.lineno - function.__code__.co_firstlineno < 4


def test_a_forward_that_keeps_state_runs_as_python():
    class Running(gluon.HybridBlock):
        total = 0

        def forward(self, x):
            self.total = x + self.total
            return self.total

    net = hybridized(Running())
    with pytest.warns(UserWarning, match="self.total"):
        assert [net(mx.nd.ones(1)).asscalar() for _ in range(3)] == [1, 2, 3]


def test_an_array_kept_from_a_recording_says_why_it_is_empty():
    kept = []
    hybridized(Forward(lambda x: kept.append(x + 1) or x))(mx.nd.ones(1))
    for use in (lambda: kept[0].asnumpy(), lambda: kept[0] + 1):
        with pytest.raises(mx.MXNetError, match="no values"):
            use()


def test_a_fault_in_forward_is_raised_and_does_not_stop_compiling():
    calls = []
    net = hybridized(Forward(lambda a, b: calls.append(1) or a + b))
    with pytest.raises(mx.MXNetError, match="broadcast"):
        net(mx.nd.ones(2), mx.nd.ones(3))
    calls.clear()
    assert [net(mx.nd.ones(1), mx.nd.ones(1)).asscalar() for _ in range(2)] == [2, 2]
    assert len(calls) == 1


def replace_weight(net):
    net[0][0].weight = gluon.Parameter(shape=(2, 3), init="ones")
    net[0][0].weight.initialize()


@pytest.mark.parametrize("gluon2", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda net: net[0].add(nn.Activation("tanh")),
        lambda net: net[0].add(Forward(lambda x: x * 3)),
        lambda net: net[0][0].weight.set_data(mx.nd.ones((2, 3))),
        lambda net: net.initialize(mx.init.One(), force_reinit=True),
        lambda net: net.collect_params().reset_ctx([mx.cpu(1), mx.cpu(0)]),
        lambda net: net[0].cast("float64"),
        replace_weight,
    ],
    ids=["child", "gluon2 child", "set_data", "reinit", "reset_ctx", "cast", "parameter"],
)
def test_no_graph_outlives_a_change_deep_in_the_tree(change, gluon2):
    net, x = nn.HybridSequential(), sample(2, 3)
    net.add(nn.HybridSequential(), *([Forward(lambda x: -x)] if gluon2 else []))
    net[0].add(nn.Dense(2))
    hybridized(net)(x)
    change(net)
    x = x.astype(net[0][0].weight.dtype)
    compiled = value_and_gradients(net, x) if len(net[0][0].weight.list_ctx()) == 1 else [net(x).asnumpy()]
    net.hybridize(False)
    for found, expected in zip(compiled, value_and_gradients(net, x)):
        assert_allclose(found, expected, rtol=1e-5)


def test_a_subclass_that_computes_its_data_is_asked_in_every_call():
    class Doubled(gluon.Parameter):
        def data(self, ctx=None):
            return self._check_and_get(self._data, ctx) * 2

    for wrap in (lambda layer: layer, lambda layer: Forward(layer)):
        layer = nn.Dense(1, in_units=1, use_bias=False)
        layer.weight = Doubled(shape=(1, 1), init="ones")
        assert hybridized(wrap(layer))(mx.nd.ones((1, 1))).asscalar() == 2


@pytest.mark.parametrize("kind", [Old, New])
def test_each_context_uses_its_own_parameters(kind):
    net = kind()
    net.initialize(ctx=[mx.cpu(0), mx.cpu(1)])
    net.hybridize()
    with autograd.record():
        y = net(mx.nd.ones((1, 3), mx.cpu(1)))
    y.backward()
    [parameter] = net.collect_params().values()
    assert y.context == mx.cpu(1)
    assert [grad.asnumpy().any() for grad in parameter.list_grad()] == [False, True]
    with pytest.raises(RuntimeError, match=r"cpu\(2\)"):
        net(mx.nd.ones((1, 3), mx.cpu(2)))


@pytest.mark.parametrize("active", [False, True])
@pytest.mark.parametrize("kind", [Old, New])
def test_threads_may_make_the_first_call_together(kind, active):
    net, gate, x = Old(kind(Old())), threading.Barrier(4), sample(2, 3)
    hybridized(net).hybridize(active)

    def call(_):
        gate.wait(10)
        return net(x).asnumpy()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(call, range(4)))
    finally:
        sys.setswitchinterval(interval)
    for result in results:
        assert_array_equal(result, net(x).asnumpy())


class RecordedSequential(nn.HybridSequential):
    def forward(self, x):
        return self._chain(x, ())


@pytest.mark.parametrize("kind", [nn.HybridSequential, RecordedSequential])
def test_threads_with_their_own_inputs_get_their_own_results_from_compiled_plans(kind):
    body = kind()
    body.add(nn.Conv2D(16, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(3))
    net, gate = hybridized(body), threading.Barrier(4)
    inputs = [[sample(1 + (thread + turn) % 2, 3, 24, 24) for turn in range(8)] for thread in range(4)]

    def call(own):
        gate.wait(10)
        return [net(x).asnumpy() for x in own]

    with forced_route("always"), ThreadPoolExecutor(4) as pool:
        for own, results in zip(inputs, list(pool.map(call, inputs))):
            for x, result in zip(own, results):
                assert_array_equal(result, net(x).asnumpy())


@pytest.mark.parametrize("kind", [Old, New])
def test_a_compiled_block_can_be_copied_and_is_freed_without_the_collector(kind):
    net, x = hybridized(kind(nn.Dense(2))), sample(2, 3)
    expected = net(x).asnumpy()
    assert_array_equal(copy.deepcopy(net)(x).asnumpy(), expected)
    gc.disable()
    try:
        weight = weakref.ref(net.child.weight.data())
        del net
        assert weight() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("active", [False, True])
@pytest.mark.parametrize("kind", [Old, New])
def test_a_training_step_leaves_no_array_to_the_collector(kind, active):
    net, criterion = hybridized(kind(nn.Dense(2))), gluon.loss.L2Loss()
    net.hybridize(active)
    criterion.hybridize(active)  # it has several arguments, which take another path than one
    trainer = gluon.Trainer(net.collect_params(), "adam")

    def step():
        x = sample(2, 3)
        with autograd.record():
            y = net(x)
            label = mx.nd.zeros_like(y).detach()
            loss = criterion(y, label)
        loss.backward()
        trainer.step(2)
        return [weakref.ref(array) for array in (x, y, label, loss)]

    step()
    gc.disable()
    try:
        assert [array() for array in step()] == [None] * 4
    finally:
        gc.enable()


def test_pickles_name_the_public_modules():
    net, x = hybridized(nn.Dense(2)), sample(2, 3)
    expected, stored = net(x).asnumpy(), pickle.dumps(net)
    assert not any(private in stored for private in (b"gluon.parameter._", b"gluon.block._", b"gluon._"))
    assert_array_equal(pickle.loads(stored)(x).asnumpy(), expected)


@pytest.mark.parametrize("kind", [Old, New])
def test_the_graph_is_at_hand_without_hybridizing(kind):
    net, x = kind(nn.Dense(2)), sample(2, 3)
    net.initialize()
    graph, arrays = net._compiled_for(x)
    assert not net._active
    assert graph.stable == [1, 2, 3]
    assert_allclose(graph(arrays, mx.nd.NDArray)[0].asnumpy(), net(x).asnumpy(), rtol=1e-5)


def test_an_operator_hook_sees_every_value():
    net, seen = hybridized(nn.Dense(2, use_bias=False, prefix="d_")), []
    net.register_op_hook(lambda name, operator, array: seen.append((name, operator, array.shape)), monitor_all=True)
    net(sample(1, 3))
    assert seen == [
        (b"d_fwd_data", b"FullyConnected", (1, 3)),
        (b"d_fwd_weight", b"FullyConnected", (2, 3)),
        (b"d_fwd_output", b"FullyConnected", (1, 2)),
    ]


def test_infer_type_follows_the_inputs():
    net = nn.Dense(2)
    net.infer_type(mx.nd.ones((1, 3), dtype="float64"))
    assert net.weight.dtype is net.bias.dtype is np.float64


def test_a_backend_that_does_not_exist_is_refused():
    with pytest.raises(mx.MXNetError, match="nonesuch"):
        nn.Dense(2).hybridize(backend="nonesuch")


@pytest.mark.parametrize("reads_values", [False, True])
def test_backward_takes_all_results_of_a_call_though_one_has_no_gradient(reads_values):
    class Pair(gluon.HybridBlock):
        def forward(self, x, fixed):
            return fixed * (fixed.asscalar() if reads_values else 2), x * 3

    net, x = Pair(), mx.nd.ones(2)
    net.hybridize()
    x.attach_grad()
    with autograd.record(), warnings.catch_warnings(action="ignore"):
        results = net(x, mx.nd.ones(1))
        outside = mx.nd.ones(1) * 2
    with pytest.raises(mx.MXNetError, match="not in a computational graph"):
        autograd.backward([outside, results[1]])
    autograd.backward(results)
    assert_array_equal(x.grad.asnumpy(), [3, 3])
