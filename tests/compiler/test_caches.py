"""What is kept between calls and between processes, and that none of it goes stale."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxnet as mx
from glueball.backends import compiled
from glueball.backends.cpu.llvm import jit
from mxnet.gluon import nn
from support.blocks import Formula
from support.routes import forced_route


@pytest.fixture(autouse=True)
def always_compiled():
    with forced_route("always"):
        yield


def small_network():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(8, 3, in_channels=3), nn.BatchNorm(in_channels=8), nn.Activation("relu"), nn.GlobalAvgPool2D())
    net.initialize()
    net.hybridize()
    return net


def imperatively(net, x):
    for layer in net:
        layer.hybridize(False)
        x = layer(x)
    return x.asnumpy()


def train_once(net, x):
    with mx.autograd.record():
        loss = net(x).sum()
    loss.backward()
    mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1.0}).step(1)


def update_only(net, x):
    """Without a training pass, whose moved statistics would have the weights prepared anew anyway."""
    net[0].weight.grad()[:] = -1
    updater = mx.optimizer.get_updater(mx.optimizer.Adam(learning_rate=0.1))
    updater(0, net[0].weight.grad(), net[0].weight.data())


def scale_in_place(array):
    array *= 3


WRITES = {
    "set_data": lambda net, x: net[0].weight.set_data(mx.nd.ones((8, 3, 3, 3))),
    "assignment": lambda net, x: net[0].weight.data().__setitem__(2, 5),
    "in place": lambda net, x: scale_in_place(net[0].weight.data()),
    "through a view": lambda net, x: net[0].weight.data().reshape(-1)[:50].__setitem__(slice(None), 2),
    "out=": lambda net, x: mx.nd.random.uniform(1, 2, out=net[1].running_var.data()),
    "copyto": lambda net, x: mx.nd.ones(8).copyto(net[1].beta.data()),
    "an optimizer": update_only,
    "training": train_once,
}


@pytest.mark.parametrize("write", WRITES)
def test_folded_and_packed_weights_follow_every_write(write):
    net, x = small_network(), mx.nd.random.normal(shape=(2, 3, 8, 8))
    before = net(x).asnumpy()
    WRITES[write](net, x)
    after = net(x).asnumpy()
    assert not np.allclose(before, after)
    np.testing.assert_allclose(after, imperatively(net, x), rtol=1e-4, atol=1e-5)


class Interrupted(np.ndarray):
    """Python raises for Ctrl-C once the copy that was under way is complete."""

    def __setitem__(self, key, values):
        super().__setitem__(key, values)
        raise KeyboardInterrupt


@pytest.mark.parametrize("write", ["set_data", "assignment"])
def test_packed_weights_follow_a_write_that_is_interrupted(write):
    net, x = small_network(), mx.nd.random.normal(shape=(2, 3, 8, 8))
    before, weight = net(x).asnumpy(), net[0].weight.data()
    weight._data = weight._data.view(Interrupted)
    with pytest.raises(KeyboardInterrupt):
        WRITES[write](net, x)
    after = net(x).asnumpy()
    assert not np.allclose(before, after)
    np.testing.assert_allclose(after, imperatively(net, x), rtol=1e-4, atol=1e-5)


def test_a_result_may_go_to_memory_that_came_from_outside_twice():
    values = np.random.uniform(size=(40, 40)).astype("float32")
    expected = values @ values
    factor, out = mx.nd.from_dlpack(values), mx.nd.from_dlpack(values)
    mx.nd.dot(factor, factor, out=out)
    np.testing.assert_allclose(values, expected, rtol=1e-5)


def test_weights_shared_with_numpy_are_never_assumed_unchanged():
    net, x = small_network(), mx.nd.random.normal(shape=(2, 3, 8, 8))
    outside = np.from_dlpack(net[0].weight.data())
    net(x)
    np.ctypeslib.as_array(np.ctypeslib.ctypes.c_float.from_address(outside.ctypes.data))[...] = 9
    np.testing.assert_allclose(net(x).asnumpy(), imperatively(net, x), rtol=1e-4, atol=1e-5)


class Wrapper(mx.gluon.HybridBlock):
    """A Gluon 2 block, which is traced again for each shape."""

    def __init__(self):
        super().__init__()
        self.inner = small_network()
        self.hybridize()

    def forward(self, x):
        return self.inner(x)


@pytest.mark.parametrize("make", [small_network, Wrapper])
def test_weights_are_prepared_once_for_all_calls_and_batch_sizes(monkeypatch, make):
    net, runs = make(), []
    prepare = compiled._Prepared.get
    monkeypatch.setattr(
        compiled._Prepared, "get", lambda self, inputs, stamp: prepare(self, lambda: runs.append(1) or inputs(), stamp)
    )
    for batch in (2, 2, 3, 2):
        net(mx.nd.ones((batch, 3, 8, 8)))
    assert len(runs) == 1


def test_a_new_shape_compiles_no_new_kernel(monkeypatch):
    net, kernels = Formula(lambda F, x, b: F.softmax(F.broadcast_add(x, b)).mean(axis=0)), []
    net.hybridize()
    load = jit.load_kernel
    monkeypatch.setattr(jit, "load_kernel", lambda kernel: kernels.append(kernel) or load(kernel))
    counts = []
    for rows, columns in ((8, 10), (1000, 10), (3, 777)):
        net(mx.nd.ones((rows, columns)), mx.nd.ones(columns))
        counts.append(len(set(kernels)))
    assert counts[0] == counts[-1] > 0


def test_outputs_and_saved_values_belong_to_the_call():
    net, inputs = Formula(lambda F, x: F.exp(F.tanh(x) * 2).sum(axis=1)), [mx.nd.full((3, 9), v) for v in (0.1, 0.7)]
    net.hybridize()
    for x in inputs:
        x.attach_grad()
    with mx.autograd.record():
        outputs = [net(x) for x in inputs]
    mx.autograd.backward(outputs)
    for x, output, value in zip(inputs, outputs, (0.1, 0.7)):
        grown = np.exp(2 * np.tanh(value))
        np.testing.assert_allclose(output.asnumpy(), 9 * grown, rtol=1e-5)
        np.testing.assert_allclose(x.grad.asnumpy(), grown * 2 / np.cosh(value) ** 2, rtol=1e-5)


def test_threads_share_a_plan():
    net, inputs = small_network(), [mx.nd.random.normal(shape=(4, 3, 24, 24)) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: net(x).asnumpy(), inputs * 20))
    for got, x in zip(results, inputs * 20):
        np.testing.assert_array_equal(got, net(x).asnumpy())


SCRIPT = """
import hashlib
import mxnet as mx

mx.random.seed(0)
x = mx.nd.random.normal(shape=(1500, 1100))
sums = [mx.nd.tanh(x).sum(axis=axis).asnumpy() for axis in (None, 0, 1)]
print(hashlib.sha256(b"".join(one.tobytes() for one in sums)).hexdigest())
"""


def run_script(script, **settings):
    environment = os.environ | {"GLUEBALL_COMPILE": "always"} | {name: str(value) for name, value in settings.items()}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def test_results_have_the_same_bits_on_any_number_of_threads():
    settings = [{"OMP_NUM_THREADS": 1}, {"OMP_NUM_THREADS": 3}]
    assert len({run_script(SCRIPT, **one).stdout.split()[0] for one in settings}) == 1
