"""Which steps a graph becomes, as `glueball.explain` tells them, and that they give the right values."""

import numpy as np
import pytest

import glueball
import mxnet as mx
from mxnet.gluon import nn
from support.blocks import Formula, run_on
from support.routes import forced_route


def kinds_of(function, *shapes):
    """The kinds of the steps, after checking that they compute what the interpreter does."""
    values = [np.random.normal(size=shape).astype("float32") for shape in shapes]
    for want, got in zip(run_on("never", function, *values), run_on("always", function, *values), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
    return [step.kind for step in glueball.explain(Formula(function), *map(mx.nd.array, values)).steps]


def gelu(F, x):
    return 0.5 * x * (1 + F.tanh((x + 0.044715 * x * x * x) * 2**0.5 / np.pi**0.5))


def normalized_softmax(F, x):
    centered = F.broadcast_sub(x, x.mean(axis=1, keepdims=True))
    unit = F.broadcast_div(centered, F.sqrt(F.square(centered).mean(axis=1, keepdims=True) + 1e-5))
    powers = F.exp(F.broadcast_sub(unit, unit.max(axis=1, keepdims=True)))
    return F.broadcast_div(powers, powers.sum(axis=1, keepdims=True))


def shifted_slices(F, x):
    square = x * x
    return (square.slice_axis(axis=1, begin=2, end=None) + square.slice_axis(axis=1, begin=0, end=-2)) * 0.25


def gates(F, x, h):
    forget, remember, candidate, show = F.split(x + h, num_outputs=4)
    return F.sigmoid(show) * F.tanh(F.sigmoid(forget) + F.sigmoid(remember) * F.tanh(candidate))


ONE_KERNEL = {
    "gelu": (gelu, (9, 37)),
    "broadcasts": (lambda F, x, a, b: F.relu(F.broadcast_add(F.broadcast_mul(x, a), b)), (9, 37), (9, 1), (37,)),
    "shifted slices": (shifted_slices, (9, 37)),
    "gates": (gates, (9, 40), (9, 40)),
    "transpose": (lambda F, x, y: F.exp(x).transpose() + y, (9, 37), (37, 9)),
    "reshape": (lambda F, x, y: F.tanh(x).reshape((-1,)) * y, (9, 37), (333,)),
    "casts": (lambda F, x: F.cast(F.cast(x * 5, "int32") * 2, "float16"), (9, 37)),
    "rows": (normalized_softmax, (9, 37)),
    "row sum": (lambda F, x, y: F.sqrt(F.square(x - y).sum(axis=1)), (9, 37), (9, 37)),
    "column sum": (lambda F, x: (x * x).sum(axis=0) * 2, (300, 37)),
    "total": (lambda F, x: F.exp(x).mean() - 1, (300, 37)),
    "two sums of one array": (lambda F, x: [x.sum(axis=0), (x * x).sum(axis=0)], (300, 37)),
    "softmax": (lambda F, x: F.softmax(x * 0.5), (9, 37)),
    "layer norm": (lambda F, x, g, b: F.relu(F.LayerNorm(x, g, b)), (3, 9, 37), (37,), (37,)),
    "dropout": (lambda F, x: F.Dropout(F.relu(x), mode="always") + x, (9, 37)),
    "two outputs": (lambda F, x: [F.exp(x), F.exp(x) + 1], (9, 37)),
}


@pytest.mark.parametrize("name", ONE_KERNEL)
def test_fuses_into_one_step(name):
    assert kinds_of(*ONE_KERNEL[name]) == ["fused"]


def test_a_column_reduction_finishes_before_its_result_is_broadcast():
    def centered(F, x):
        return F.broadcast_sub(x, x.mean(axis=0, keepdims=True))

    assert kinds_of(centered, (300, 37)) == ["fused", "fused"]
    assert "must finish first" in str(glueball.explain(Formula(centered), mx.nd.ones((300, 37))))


@pytest.mark.parametrize(("first", "second"), [(0, 1), (1, 0), (1, 2), ((0, 2), (1, 2)), (0, (0, 1))])
def test_reductions_of_one_value_over_different_axes_stay_apart(first, second):
    def two_sums(F, x):
        powers = F.exp(x)
        return F.concat(powers.sum(axis=first).reshape(-1), powers.sum(axis=second).reshape(-1), dim=0)

    assert kinds_of(two_sums, (12, 12, 12)).count("fused") >= 2


def test_fusion_does_not_close_a_cycle_through_a_host_step():
    def around(F, x):
        early = F.tanh(x)
        return early * F.cumsum(early, axis=1)

    assert kinds_of(around, (9, 37)) == ["fused", "host", "fused"]
    assert "needs the first and feeds the second" in str(glueball.explain(Formula(around), mx.nd.ones((9, 37))))


def test_two_fusions_that_are_legal_alone_and_cyclic_together():
    def crossed(F, x, y):
        a, b = F.tanh(x), F.sigmoid(y)
        return [a * F.cumsum(b, axis=1), b * F.cumsum(a, axis=1)]

    assert sorted(kinds_of(crossed, (9, 37), (9, 37))) == ["fused"] * 3 + ["host"] * 2


def test_a_long_chain_is_cut_into_kernels_without_recursion():
    def chain(F, x):
        for _ in range(1500):
            x = F.tanh(x) + 0.1
        return x

    kinds = kinds_of(chain, (4, 5))
    assert set(kinds) == {"fused"} and len(kinds) <= 3000 // 90


def test_backward_of_a_chain_is_one_kernel():
    x = mx.nd.ones((64, 64))
    x.attach_grad()
    with mx.autograd.record():
        report = glueball.explain(Formula(gelu), x)
    assert [step.kind for step in report.steps] == [step.kind for step in report.backward_steps] == ["fused"]


class Residual(mx.gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Conv2D(8, 3, padding=1), nn.BatchNorm()
        self.second = nn.Conv2D(8, 3, padding=1)

    def hybrid_forward(self, F, x):
        hidden = F.relu(self.norm(self.first(x)))
        return F.relu(self.second(hidden) + hidden)


def test_bias_norm_activation_and_residual_ride_on_convolutions():
    net = Residual()
    net.initialize()
    steps = glueball.explain(net, mx.nd.ones((2, 8, 9, 9))).steps
    assert [step.operators for step in steps if step.kind == "library"] == [
        ["Convolution", "BatchNorm", "relu"],
        ["Convolution", "elemwise_add", "relu"],
    ]
    assert [step.kind for step in steps] == ["fused", "library"] * 2 + ["fused"]  # padding; back to planes


def test_resnet_is_library_calls_and_padding(monkeypatch):
    monkeypatch.setattr("glueball.backends.cpu.routines.winograd.WORTHWHILE", 0)
    net = mx.gluon.model_zoo.vision.resnet18_v1()
    net.initialize()
    kinds = [step.kind for step in glueball.explain(net, mx.nd.ones((1, 3, 64, 64))).steps]
    assert (kinds.count("library"), kinds.count("fused"), kinds.count("host")) == (22, 18, 0)


def test_a_residual_that_is_read_later_is_not_overwritten():
    def block(F, x, w):
        hidden = F.Convolution(x, w, kernel=(1, 1), num_filter=8, no_bias=True)
        total = F.Convolution(F.tanh(hidden), w, kernel=(1, 1), num_filter=8, no_bias=True) + hidden
        return total * hidden

    assert kinds_of(block, (2, 8, 5, 5), (8, 8, 1, 1)).count("library") >= 2


def test_the_report_is_a_table_and_says_when_a_call_is_interpreted():
    with forced_route("auto"):
        small, large = (glueball.explain(Formula(gelu), mx.nd.ones(size)) for size in (4, 100_000))
    assert (small.interpreted, large.interpreted) == (True, False)
    assert len(large.steps[0].operators) == 10 and "tanh" in large.steps[0].operators
    assert str(large).splitlines()[0].split() == ["step", "kind", "operators", "not", "fused", "with"]
    assert "interpreted" in str(small)


def test_explain_refuses_what_is_no_hybrid_block():
    with pytest.raises(TypeError, match="HybridBlock"):
        glueball.explain(nn.Sequential(), mx.nd.ones(3))


def test_a_view_of_a_value_that_is_computed_from_scalars_alone():
    def picked(F, x, index):
        return F.np.take((x.as_np_ndarray().sum() * 2).reshape(1), index.as_np_ndarray() * 0).as_nd_ndarray()

    with mx.np_shape():
        assert set(kinds_of(picked, (4, 5), (3,))) == {"fused"}


def test_in_training_a_product_still_takes_its_bias_and_relu():
    net = nn.HybridSequential()
    net.add(nn.Dense(40, activation="relu"), nn.Dense(8))
    net.initialize()
    with mx.autograd.record():
        report = glueball.explain(net, mx.nd.ones((16, 24)))
    assert [step.kind for step in report.steps] == ["library", "library"]


@pytest.mark.parametrize(("begin", "end", "step", "steps"), [(9, 14, 2, 1), (13, 8, -1, 1), (7, 11, 1, 2)])
def test_a_slice_within_one_part_of_a_concatenation_reads_that_part(begin, end, step, steps):
    def function(F, a, b):
        return F.exp(F.concat(a, b, dim=1).slice(begin=(None, begin), end=(None, end), step=(None, step)))

    assert len(kinds_of(function, (3, 9), (3, 6))) == steps
