"""The CPU's routines where their blocks, panels and threads' parts end, also with other processors' registers."""

import random

import numpy as np
import pytest

import glueball
import mxnet as mx
from glueball.backends.cpu.routines import product, sliding, winograd, writer
from glueball.backends.cpu.routines.writer import Registers
from glueball.backends.cpu.threads import threads
from mxnet.gluon import nn
from support.blocks import run_on
from support.guarded_memory import guard_plans
from support.routes import forced_route

REGISTERS = {"avx2": Registers(8, 16), "avx512": Registers(16, 32), "neon": Registers(4, 32), "sse": Registers(4, 16)}


@pytest.fixture(params=REGISTERS)
def registers(request, monkeypatch):
    """LLVM splits or joins the vectors, so this processor runs what is written for any other."""
    monkeypatch.setattr(writer, "_registers_of", lambda _: REGISTERS[request.param])


@pytest.fixture
def small_blocks(monkeypatch):
    """Every kind of edge, in arrays that are quick to check."""
    guard_plans(monkeypatch)
    for name, value in {"DEEPEST_BLOCK": 32, "BLOCK": 1024, "LONGEST_CHUNK": 24, "WORK_PER_THREAD": 1}.items():
        monkeypatch.setattr(product, name, value)
    monkeypatch.setattr(sliding, "LONGEST_RUN", 4)
    monkeypatch.setattr(sliding, "BAND", 16)
    for name in ("BLOCK", "FEWEST_TILES", "FEWEST_FILTERS"):
        monkeypatch.setattr(winograd, name, 8)
    monkeypatch.setattr("glueball.backends.cpu.routines.routine.WORK_PER_THREAD", 1)
    monkeypatch.setattr(threads, "count", 3)


class Finished(mx.gluon.HybridBlock):
    """A layer with all that can ride on it."""

    def __init__(self, layer, axis):
        super().__init__()
        self.layer, self.norm = layer, nn.BatchNorm(axis=axis, use_global_stats=True)

    def hybrid_forward(self, F, x, residual):
        y = self.norm(self.layer(x))
        return F.clip(y + residual, 0, 1.5)


def assert_layer_agrees(layer, shape, axis=1):
    """Inference, which packs the weights beforehand, and training, which does not."""
    x = mx.nd.random.normal(shape=shape)
    layer.initialize(mx.init.Xavier())
    with forced_route("never"):
        residual = mx.nd.random.normal(shape=layer(x).shape)
    net = Finished(layer, axis)
    net.norm.initialize()
    x.attach_grad()
    found = []
    for route in ("never", "always"):
        with forced_route(route):
            net.hybridize()
            layer.hybridize()
            net(x, residual)
            for parameter in (net.norm.gamma, net.norm.beta, layer.bias):
                parameter.set_data(mx.nd.arange(parameter.shape[0]).sin())
            inferred = net(x, residual)
            with mx.autograd.record():
                trained = layer(x)
            trained.backward(residual)
            found.append([y.asnumpy() for y in (inferred, trained, x.grad, layer.weight.grad())])
    for want, got in zip(*found):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=2e-5 * np.abs(want).max())


LAYERS = {
    "dense": lambda: (nn.Dense(141, flatten=False), (2, 47, 75), 2),
    "one_row": lambda: (nn.Dense(72), (1, 64)),
    "one_column": lambda: (nn.Dense(1), (50, 33)),
    "strided": lambda: (nn.Conv2D(40, 3, 2, 1), (2, 32, 11, 10)),
    "pointwise_with_gaps": lambda: (nn.Conv2D(24, 1, 2), (3, 20, 7, 8)),
    "grouped": lambda: (nn.Conv2D(12, 3, padding=2, dilation=2, groups=3), (2, 15, 6, 5)),
    "transposed": lambda: (nn.Conv2DTranspose(19, 4, 2, 1), (2, 16, 5, 6)),
    "transposed_with_gaps": lambda: (nn.Conv1DTranspose(8, 2, 3), (2, 5, 9)),
    "depthwise": lambda: (nn.Conv2D(37, 5, (1, 2), 2, groups=37), (2, 37, 9, 21)),
    "groups_of_four": lambda: (nn.Conv2D(28, 3, (2, 1), 1, groups=7), (2, 28, 9, 8)),
    "groups_of_two": lambda: (nn.Conv1D(6, 2, groups=3), (2, 6, 9)),
    "depthwise_twice": lambda: (nn.Conv1D(10, 3, 2, 1, groups=5), (2, 5, 40)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, small_blocks):
    assert_layer_agrees(*LAYERS[name]())


@pytest.mark.parametrize("space", [(17, 10), (3, 5)], ids=["blocks_of_tiles", "blocks_of_filters"])
@pytest.mark.parametrize(("tile", "filters"), [(2, 48), (4, 35)])
def test_winograd_layers(tile, filters, space, small_blocks, monkeypatch):
    monkeypatch.setattr(winograd, "tile_for", lambda node, has_fixed_weight: tile)
    assert_layer_agrees(nn.Conv2D(filters, 3, padding=1), (2, 41, *space))


def test_the_registers_of_other_processors(registers, small_blocks, monkeypatch):
    monkeypatch.setattr(winograd, "tile_for", lambda node, _: 4 if node.params["window"].stride == (1, 1) else None)
    assert_layer_agrees(*LAYERS["strided"]())
    assert_layer_agrees(nn.Conv2D(75, 3), (1, 33, 7, 6))


@pytest.mark.parametrize("seed", range(6))
def test_products_have_the_same_bits_on_any_number_of_threads(seed, small_blocks, monkeypatch):
    draw = random.Random(seed)
    batch, rows, depth, columns = draw.randint(1, 3), *(draw.randint(1, 90) for _ in range(3))
    values = [np.random.normal(size=(batch, depth, extent)).astype("float32") for extent in (rows, columns)]
    results = []
    for count in (1, 4):
        monkeypatch.setattr(threads, "count", count)
        results += run_on("always", lambda F, a, b: F.batch_dot(a, b, transpose_a=True), *values)
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], values[0].swapaxes(1, 2) @ values[1], atol=1e-4)


@pytest.mark.parametrize("groups", [1, 16])
def test_a_clip_rides_on_a_convolution_and_keeps_nan(groups):
    def layer(F, x, w):
        return F.clip(F.Convolution(x, w, kernel=(1, 1), num_filter=16, num_group=groups, no_bias=True), 0, 6)

    x = np.tile(np.float32([np.nan, np.inf, -np.inf, -1, 0.25, 7]), (1, 16, 1, 1))
    values = x, np.full((16, 16 // groups, 1, 1), groups / 16, "float32")
    np.testing.assert_array_equal(run_on("always", layer, *values)[0][0, 3, 0], [np.nan, 6, 0, 0, 0.25, 6])
    net = nn.HybridSequential()
    net.add(nn.Conv2D(16, 1, groups=groups), nn.HybridLambda(lambda F, y: F.clip(y, 0, 6)))
    net.initialize()
    assert ["Convolution", "clip"] in [step.operators for step in glueball.explain(net, mx.nd.array(x)).steps]


def test_max_pooling_passes_over_nan_and_gives_its_gradient_to_the_first_largest():
    x = np.float32([[[np.nan, 2, 2, -np.inf, np.nan, np.nan, 1, np.inf]]])

    def pool(F, x):
        return F.Pooling(x, kernel=(3,), stride=(1,), pad=(1,), pool_type="max")

    for want, got in zip(*(run_on(route, pool, x, gradients=True) for route in ("never", "always"))):
        np.testing.assert_allclose(got, want, rtol=1e-6)
