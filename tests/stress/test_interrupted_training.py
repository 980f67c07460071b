"""After Ctrl-C in a scope, a first call or a training step, the same objects go on to give the right results."""

import contextlib
import ctypes

import numpy as np
import pytest

import mxnet as mx
from glueball.backends.cpu.llvm import jit
from glueball.core.interrupts import undisturbed
from glueball.runtime.dispatch import clear_programs
from mxnet import autograd, gluon
from mxnet.gluon import nn
from support.interrupting import places_in, survives_interrupts
from support.routes import forced_route

DATA = np.linspace(-1, 1, 24, dtype="float32").reshape(4, 6)
SCOPES = {
    "record": autograd.record,
    "train_mode": autograd.train_mode,
    "np_shape": mx.util.np_shape,
    "np_array": mx.util.np_array,
    "np_default_dtype": mx.util.np_default_dtype,
    "context": lambda: mx.cpu(1),
    "names": lambda: mx.name.Prefix("inner_"),
    "attributes": lambda: mx.AttrScope(group="a"),
    "name_scope": lambda: nn.Dense(1).name_scope(),
}


@pytest.mark.parametrize("name", SCOPES)
def test_a_scope_closes_wherever_it_is_interrupted(name):
    def enter_and_leave(scope):
        with scope:
            len(name)

    def prepare():
        scope = SCOPES[name]()
        return scope, lambda: enter_and_leave(scope)

    survives_interrupts(prepare, enter_and_leave, tries=100)


class Ramp(mx.init.Initializer):
    def _init_weight(self, _, array):
        array[:] = np.cos(np.arange(array.size)).reshape(array.shape)


class Gluon2(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(3)

    def forward(self, x):
        return self.dense(x).tanh() * 2


def gluon1():
    net = nn.HybridSequential()
    net.add(nn.Dense(3, activation="tanh"), nn.BatchNorm())
    return net


def fresh(make, hybridize=True):
    net = make()
    net.initialize(Ramp())
    net.hybridize(hybridize)
    return net


def gradients(net):
    x = mx.nd.array(DATA)
    with autograd.record():
        loss = (net(x) * x[:, :3]).sum()
    loss.backward()
    return [one.grad().asnumpy() for one in net.collect_params().values() if one.grad_req != "null"]


def assert_close(got, expected):
    for one, other in zip(got, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("make", "hybridize"), [(gluon1, False), (gluon1, True), (Gluon2, True)])
def test_a_first_call_and_its_backward_can_be_made_again(make, hybridize):
    def prepare():
        if not hybridize:
            clear_programs()
        net = fresh(make, hybridize)
        return net, lambda: gradients(net)

    expected = gradients(fresh(make, False))
    with forced_route("always") if hybridize else contextlib.nullcontext():
        survives_interrupts(prepare, lambda net: assert_close(gradients(net), expected))


def test_a_first_prediction_leaves_no_half_prepared_weights():
    def prepare():
        net = fresh(gluon1)
        return net, lambda: net(x)

    x = mx.nd.array(DATA)
    expected = fresh(gluon1, False)(x).asnumpy()
    with forced_route("always"):
        survives_interrupts(prepare, lambda net: assert_close(net(x).asnumpy(), expected))


def test_making_machine_code_leaves_llvm_and_the_cache_usable(tmp_path, monkeypatch):
    source = "define i64 @kernel() {\n ret i64 7\n}"
    serials = iter(range(1 << 30))
    monkeypatch.setenv("GLUEBALL_CACHE", str(tmp_path))

    def prepare():
        name = ("interrupted", next(serials))
        return name, lambda: jit.load(name, lambda: source, ["kernel"])

    def check(name):
        assert not jit.llvm.ffi.lib._lock._lock._is_owned()
        assert ctypes.CFUNCTYPE(ctypes.c_int64)(jit.load(name, lambda: source, ["kernel"]).addresses["kernel"])() == 7
        assert {path.suffix for path in tmp_path.iterdir()} == {".kernel"}

    survives_interrupts(prepare, check)


@pytest.mark.parametrize("contexts", [1, 2])
def test_a_trainer_goes_on_and_predictions_follow_the_weights(contexts):
    devices = [mx.cpu(index) for index in range(contexts)]

    def step(net, trainer):
        with autograd.record():
            losses = [net(mx.nd.array(DATA, device)).sum() for device in devices]
        autograd.backward(losses)
        trainer.step(4)

    def prepare():
        net = nn.Dense(3, in_units=6)
        net.initialize(Ramp(), devices)
        net.hybridize()
        net(mx.nd.array(DATA))
        trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1}, update_on_kvstore=False)
        return (net, trainer), lambda: step(net, trainer)

    def check(subject):
        net, _ = subject
        weight, bias = net.weight.data(devices[0]).asnumpy(), net.bias.data(devices[0]).asnumpy()
        assert_close(net(mx.nd.array(DATA)).asnumpy(), DATA @ weight.T + bias)
        assert_close(net.bias.data(devices[-1]).asnumpy(), bias)
        step(*subject)
        for copy in net.bias.list_data():  # Adam moves by its rate while the gradient stays the same
            np.testing.assert_allclose(copy.asnumpy(), bias - 0.1, atol=0.03)

    with forced_route("always"):
        survives_interrupts(prepare, check, always=["touch_all", "_run_updaters"])


def test_an_undisturbed_function_may_have_closures():
    def outer(value):
        return lambda: value

    assert places_in(lambda: outer(1))[-1][0] is outer.__code__
    undisturbed(outer)
    assert outer.__code__ not in [place[0] for place in places_in(lambda: outer(1))]


def test_a_module_can_be_fitted_again():
    symbol = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")

    def fit(module, batches, **options):
        module.fit(batches, num_epoch=1, initializer=Ramp(), optimizer_params={"learning_rate": 0.5}, **options)
        return [array.asnumpy() for _, array in sorted(module.get_params()[0].items())]

    def prepare():
        subject = mx.mod.Module(symbol), mx.io.NDArrayIter(DATA, np.array([0, 1, 1, 0]), 2)
        return subject, lambda: fit(*subject)

    def check(subject):
        subject[1].reset()
        assert_close(fit(*subject, force_init=True), expected)

    expected = prepare()[1]()
    survives_interrupts(prepare, check)
