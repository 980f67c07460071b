import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from glueball.ops import OPERATORS
from glueball.ops.mixed_precision import process
from glueball.runtime.dispatch import clear_programs
from mxnet import autograd, gluon, nd, sym
from mxnet.contrib import amp
from mxnet.gluon import nn
from support.routes import forced_route

TARGETS = ("float16", "bfloat16")


@pytest.fixture(autouse=True)
def turned_off_again():
    mx.random.seed(0)
    yield
    process.policy, amp.amp._amp_initialized = None, False
    clear_programs()


def bfloat16(x):
    bits = np.float32(x).view(np.uint32).astype(np.uint64)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).astype(np.uint32).view(np.float32)


def rounded(x, target):
    return bfloat16(x) if target == "bfloat16" else np.float32(np.float16(x))


class Residual(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.dense = nn.Conv2D(2, 3, padding=1), nn.BatchNorm(), nn.Dense(3)

    def hybrid_forward(self, F, x):
        scores = self.dense(F.relu(self.norm(self.conv(x))) + x)
        return scores, F.softmax(scores)


def residual(hybrid=True):
    net = Residual()
    net.initialize(mx.init.Xavier())
    net.hybridize(hybrid)
    return net, nd.random.normal(shape=(8, 2, 4, 4))


@pytest.mark.parametrize("route", ["never", "always"])
def test_bfloat16_rounds_to_even_in_every_binade(route):
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    values = (upper[:, None] | np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF])).view(np.float32)
    with forced_route(route):
        got = nd.amp_cast(nd.array(values), dtype="bfloat16").asnumpy()
    is_nan = np.isnan(values)
    assert np.isnan(got[is_nan]).all()
    assert_array_equal(got[~is_nan].view(np.uint32), bfloat16(values[~is_nan]).view(np.uint32))


@pytest.mark.parametrize("target", TARGETS)
def test_a_product_rounds_its_factors_and_its_result(target):
    a, b = nd.random.normal(shape=(4, 2)), nd.random.normal(shape=(2, 5))
    nd.dot(a, b)  # what was traced before is forgotten
    mx.amp.init(target)
    expected = rounded(rounded(a.asnumpy(), target) @ rounded(b.asnumpy(), target), target)
    assert_array_equal(nd.dot(a, b).asnumpy(), expected)
    assert amp.amp._amp_initialized


def test_each_class_of_operator():
    amp.init(conditional_fp32_ops=[("Activation", "act_type", ["tanh"])], fp32_ops=["batch_dot"])
    single, half = nd.ones((1, 2, 2)), nd.full((1, 2, 2), 12, dtype="float16")
    halves = [nd.dot(single[0], single[0]), nd.relu(half), half + half, nd.Activation(half, act_type="relu")]
    singles = [nd.exp(half), half**5, half + single, nd.concat(half, single), half.sum(), nd.batch_dot(half, half)]
    singles += [nd.Activation(half, act_type=kind) for kind in ("softrelu", "tanh")]
    assert [x.dtype for x in halves + singles] == [np.float16] * len(halves) + [np.float32] * len(singles)
    assert np.isfinite(singles[0].asnumpy()).all()
    for dtype in ("float64", "int32"):
        assert nd.dot(single[0].astype(dtype), single[0].astype(dtype)).sum().dtype == np.dtype(dtype)


def test_a_destination_keeps_its_dtype():
    amp.init()
    x, single = nd.full((1, 1), 3), nd.zeros((1, 1))
    half = nd.dot(x, x)
    half += x
    nd.dot(half, x, out=single)
    assert (half.dtype, single.dtype, single.asscalar()) == (np.float16, np.float32, 36)


def test_the_lists_hold_each_operator_once():
    lists = [amp.list_lp16_ops, amp.list_fp32_ops, amp.list_lp16_fp32_ops, amp.list_widest_type_cast]
    names = [name for one in lists for name in one("float16")]
    assert sorted(names + [entry[0] for entry in amp.list_conditional_fp32_ops("float16")]) == sorted(OPERATORS)
    assert "SoftmaxOutput" in amp.list_loss_output_functions("bfloat16")
    assert amp.list_lp16_use_fp32_params("bfloat16")["RNN"] == ["sequence_length"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("hybrid", [False, True])
def test_training_follows_float32(target, hybrid):
    def losses(mixed):
        mx.random.seed(1)
        (net, x), labels, found = residual(hybrid), nd.array([0, 1, 2, 0, 1, 2, 0, 1]), []
        trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1})
        if mixed:
            amp.init_trainer(trainer)
            trainer._amp_loss_scaler._loss_scale = 256
        for _ in range(5):
            with autograd.record():
                loss = gluon.loss.SoftmaxCELoss()(net(x)[0], labels)
            if mixed:
                with amp.scale_loss([loss], trainer) as scaled:
                    autograd.backward(scaled)
            else:
                loss.backward()
            trainer.step(8)
            found.append(loss.mean().asscalar())
        assert {one.data().dtype for one in net.collect_params().values()} == {np.float32}
        return found

    exact = losses(False)
    amp.init(target)
    mixed = losses(True)
    assert mixed != exact and exact[-1] < exact[0] / 2
    assert_allclose(mixed, exact, rtol=0.03)


def test_an_overflow_skips_the_step_and_halves_the_scale(monkeypatch):
    monkeypatch.setattr(amp.loss_scaler, "STEPS_BEFORE_DOUBLING", 2)
    amp.init()
    net = nn.Dense(1, in_units=1, use_bias=False)
    net.initialize(mx.init.One())
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.25})
    amp.init_trainer(trainer)
    history = []
    for step in range(3):
        with autograd.record(), amp.scale_loss(net(nd.ones((1, 1))), trainer) as scaled:
            scaled.backward()
        if step == 2:
            amp.unscale(trainer)
            assert net.weight.grad().asscalar() == 1
        trainer.step(1)
        history.append((net.weight.data().asscalar(), trainer._amp_loss_scaler.loss_scale))
    assert history == [(1, 2**15), (0.75, 2**15), (0.5, 2**16)]


@pytest.mark.parametrize("hybrid", [False, True])
def test_a_loss_head_gets_the_scale_too(hybrid):
    amp.init()
    dense = nn.Dense(1, in_units=1, use_bias=False)
    net = nn.HybridSequential()
    net.add(dense, nn.HybridLambda(lambda F, x: F.MakeLoss(x, grad_scale=0.25)))
    net.initialize(mx.init.One())
    net.hybridize(hybrid)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1})
    amp.init_trainer(trainer)
    for scale in (64, 8):
        trainer._amp_loss_scaler._loss_scale = scale
        with autograd.record(), amp.scale_loss(net(nd.ones((1, 1))), trainer) as scaled:
            scaled.backward()
        trainer.step(1)
    assert dense.weight.data().asscalar() == 0.5


def test_export_writes_the_casts_only_if_asked_to():
    amp.init()
    net, x = residual()
    net(x)
    plain, cast = (net.export(None, remove_amp_cast=remove)[0].tojson(False) for remove in (True, False))
    assert "amp_cast" in cast and "amp_cast" not in plain


def test_recurrent_layers_loops_and_executors():
    lstm, x = gluon.rnn.LSTM(3), nd.random.normal(shape=(4, 2, 3))
    lstm.initialize()
    exact = lstm(x).asnumpy()
    amp.init()
    assert lstm(x).dtype == np.float16
    assert_allclose(lstm(x).asnumpy(), exact, atol=1e-3)
    data = sym.var("data")
    _, total = sym.contrib.foreach(
        lambda row, total: (row, sym.dot(total, row.reshape((1, 1)))), sym.dot(data, data), data
    )
    [result] = total.bind(mx.cpu(), {"data": nd.full((1, 1), 2)}).forward()
    assert result.asscalar() == 8


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("narrow", [False, True])
def test_a_converted_block_equals_the_switch_and_survives_export(target, narrow, tmp_path):
    net, x = residual()
    exact = net(x)[1].asnumpy()
    converted = amp.convert_hybrid_block(net, target, cast_optional_params=narrow)
    scores, chances = converted(x)
    assert (scores.dtype, chances.dtype) == (np.float16 if target == "float16" else np.float32, np.float32)
    halves = {name for name, one in converted.collect_params().items() if one.data().dtype == np.float16}
    assert halves == ({*net.conv.params, *net.dense.params} if narrow and target == "float16" else set())
    assert 0 < abs(chances.asnumpy() - exact).max() < 0.02
    graph, params = converted.export(tmp_path / "net", remove_amp_cast=False)
    assert_array_equal(gluon.SymbolBlock.imports(graph, "data", params)(x)[1].asnumpy(), chances.asnumpy())
    amp.init(target)
    net.hybridize()
    assert_allclose(net(x)[1].asnumpy(), chances.asnumpy(), atol=1e-3)


def test_a_converted_symbol():
    first = sym.FullyConnected(sym.var("data"), num_hidden=2, name="first")
    graph = sym.FullyConnected(first, num_hidden=2, name="second") + sym.sum(sym.cast(first, "int32")).astype("float32")
    before = graph.tojson()
    converted = amp.convert_symbol(graph, excluded_sym_names=["second"], data_names=["data"], cast_optional_params=True)
    dtypes = dict(zip(converted.list_arguments(), converted.infer_type()[0]))
    assert [name for name, dtype in dtypes.items() if dtype == np.float16] == ["first_weight", "first_bias"]
    assert graph.tojson() == before


def test_a_converted_bucketing_module():
    def generate(length):
        return sym.FullyConnected(sym.var("data"), num_hidden=2, flatten=False, name="fc"), ["data"], []

    module = mx.mod.BucketingModule(generate, 4)
    module.bind([("data", (1, 4, 3))], for_training=False)
    module.init_params()
    converted = amp.convert_bucketing_module(module)
    converted.bind([("data", (1, 4, 3))], for_training=False)
    for one in (module, converted):
        one.forward(mx.io.DataBatch([nd.ones((1, 2, 3))], bucket_key=2, provide_data=[("data", (1, 2, 3))]))
    assert converted.get_outputs()[0].dtype == np.float16
    assert_allclose(converted.get_outputs()[0].asnumpy(), module.get_outputs()[0].asnumpy(), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_dtype": "int8"}, "'float16' or 'bfloat16'"),
        ({"fp32_ops": ["nothing"]}, "no operator named 'nothing'"),
        ({"fp32_ops": "dot"}, "list of names"),
        ({"fp32_ops": ["dot"], "target_dtype_ops": ["dot"]}, "dot cannot run both"),
        ({"conditional_fp32_ops": [("Activation", "kind", ["relu"])]}, "no attribute 'kind'"),
        ({"excluded_sym_names": ["ghost"]}, "no node named ghost"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((mx.MXNetError, TypeError), match=message):
        amp.convert_symbol(sym.relu(sym.var("x")), **options)


def test_calls_out_of_order():
    trainer = gluon.Trainer([], "sgd")
    with pytest.raises(AssertionError, match=r"amp\.init\(\)"):
        amp.init_trainer(trainer)
    with pytest.raises(AssertionError, match="init_trainer"):
        amp.unscale(trainer)
    amp.init()
    amp.init()
    with pytest.raises(mx.MXNetError, match="other settings"):
        amp.init("bfloat16")


def test_edits_of_the_lists_count(monkeypatch):
    lists = amp.lists.symbol_fp16
    monkeypatch.setattr(lists, "FP16_FUNCS", [name for name in lists.FP16_FUNCS if name != "batch_dot"] + ["exp"])
    monkeypatch.setattr(lists, "FP32_FUNCS", [name for name in lists.FP32_FUNCS if name != "softmax"] + ["relu"])
    amp.init(fp32_ops=["exp"])
    x, half = nd.ones((1, 2, 2)), nd.ones((2, 2), dtype="float16")
    results = [nd.batch_dot(x, x), nd.softmax(half), nd.relu(half), nd.exp(half), nd.dot(x[0], x[0])]
    assert [one.dtype for one in results] == [np.float32, np.float16, np.float32, np.float32, np.float16]


def test_what_would_overflow_or_miscount_in_float16_is_raised():
    amp.init()
    small, large = nd.full(1, 2**-20, dtype="float16"), mx.np.full(1, 300, dtype="float16")
    assert (1 / small).asscalar() == (1 / small.as_np_ndarray()).item() == 2**20
    assert (large**2).item() == 90000
    assert nd.contrib.arange_like(nd.zeros(3002, dtype="float16"))[-1].asscalar() == 3001


def test_a_loss_head_keeps_its_scale_in_fp32_ops(monkeypatch):
    with pytest.raises(ValueError, match="MakeLoss can only compute in float32"):
        amp.init(target_precision_ops=["MakeLoss"])
    amp.init(fp32_ops=["MakeLoss"])
    monkeypatch.setattr(process, "loss_scale", 8)
    x = nd.ones(1)
    x.attach_grad()
    with autograd.record():
        loss = nd.MakeLoss(x)
    loss.backward()
    assert x.grad.asscalar() == 8
