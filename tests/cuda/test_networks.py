"""Whole programs on a GPU: training, loops, graphs that replay, threads, and several devices."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import glueball
import mxnet as mx
from mxnet import gluon, nd
from mxnet.gluon import nn
from support.blocks import Formula
from support.cuda.comparing import check, check_block, normal

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import workloads
from catalogue import USUAL

GPU = mx.gpu()
SMALL = {
    "mlp_training": {"widths": (20, 12, 12, 12, 12, 5), "batch": 6},
    "lstm_training": {"width": 7, "batch": 3, "tokens": 5},
    "transformer_training": {"layers": 1, "width": 16, "heads": 2, "batch": 2, "tokens": 6},
}


def small_network(dtype="float32", contexts=None):
    net = workloads.sequence([
        nn.Conv2D(8, 3, padding=1, use_bias=False), nn.BatchNorm(), nn.Activation("tanh"), nn.AvgPool2D(),
        nn.Conv2D(8, 1), nn.Dropout(0.2), nn.Dense(4),
    ])  # fmt: skip
    net.cast(dtype)
    net.initialize(ctx=contexts)
    return net


@pytest.mark.parametrize("name", SMALL)
def test_training_steps(name):
    def compute():
        step = workloads.build(name, **SMALL[name])
        return [step().asnumpy() for _ in range(6)]

    check(compute)


@pytest.mark.parametrize(("hybrid", "dtype"), [(False, "float32"), (True, "float32"), (True, "float16")])
def test_training_then_inference_sees_every_update(hybrid, dtype):
    def compute():
        net, x = small_network(dtype), nd.array(normal(4, 3, 8, 8), dtype=dtype)
        net.hybridize(hybrid)
        trainer = gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9, "multi_precision": True})
        found = []
        for step in range(5):
            trainer.set_learning_rate(0.05 / (1 + step))
            with mx.autograd.record():
                loss = (net(x) - 1) ** 2
            loss.backward()
            trainer.step(4)
            found += [loss.asnumpy(), net(x).asnumpy()]
        return found

    check(compute, dtype)


def test_a_module_fits():
    def compute():
        net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3), name="softmax")
        data = mx.io.NDArrayIter(normal(12, 5), np.arange(12) % 3, 4)
        module = mx.mod.Module(net, context=mx.current_context())
        module.fit(data, num_epoch=2, optimizer="adam")
        return [module.predict(data)]

    check(compute)


@pytest.mark.parametrize("layer", [gluon.rnn.GRU, gluon.rnn.LSTM, gluon.rnn.RNN])
def test_bidirectional_layers(layer):
    def compute():
        net, x = layer(5, 2, bidirectional=True), nd.array(normal(4, 3, 6))
        net.initialize()
        x.attach_grad()
        with mx.autograd.record():
            y = net(x)
        y.backward()
        return [y, x.grad, *[parameter.grad() for parameter in net.collect_params().values()]]

    check(compute)


def test_control_flow():
    def function(F, x):
        rows, total = F.contrib.foreach(lambda row, total: (row * total, total + row), x, F.sum(x, axis=0))
        _, [grown] = F.contrib.while_loop(lambda y: F.sum(F.abs(y)) < 50, lambda y: (y, [y * 2]), [total], 20)
        return rows, F.contrib.cond(F.sum(x) > 0, lambda: grown + 1, lambda: F.exp(grown / 99))

    check_block(function, normal(5, 3))


def test_a_custom_operator_gets_arrays_of_its_context():
    seen = []

    class Double(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            seen.append(in_data[0].context)
            self.assign(out_data[0], req[0], in_data[0] * nd.array([2]))

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], out_grad[0] * 2)

    @mx.operator.register("doubled_anywhere")
    class Definition(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            seen.append(ctx)
            return Double()

    check_block(lambda F, x: F.tanh(F.Custom(x + 1, op_type="doubled_anywhere")), normal(3, 4))
    assert seen == [GPU, GPU, mx.cpu(), mx.cpu()]


def test_replays_draw_new_random_numbers_and_leave_earlier_results_alone():
    block, x = Formula(lambda F, x: F.dot(F.softmax(F.random.uniform_like(x)), x) + 1), nd.array(normal(8, 8), GPU)
    block.hybridize()
    kept = block(x)
    before = kept.asnumpy()
    assert len({block(x).asnumpy().tobytes() for _ in range(8)}) == 8
    np.testing.assert_array_equal(kept.asnumpy(), before)


def test_threads_share_a_block():
    net, batches = small_network(contexts=GPU), [nd.array(normal(2, 3, 8, 8) * n, GPU) for n in range(4)]
    expected = [net(x).asnumpy() for x in batches]
    net.hybridize()
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda x: net(x * 1).asnumpy(), batches * 10))
    np.testing.assert_allclose(found, expected * 10, atol=1e-5)


def test_explain_and_the_profiler_see_the_steps(tmp_path):
    net, x = small_network(contexts=GPU), nd.ones((2, 3, 8, 8), GPU)
    net.hybridize()
    assert {step.kind for step in glueball.explain(net, x).steps} == {"fused", "library"}
    expected = net(x).asnumpy()
    mx.profiler.set_config(filename=str(tmp_path / "trace.json"), profile_all=True, aggregate_stats=True)
    mx.profiler.set_state("run")
    found = net(x).asnumpy()
    mx.profiler.set_state("stop")
    np.testing.assert_array_equal(found, expected)
    assert "Convolution" in mx.profiler.dumps(reset=True)


def test_graphs_are_captured_anew_after_the_cache_is_emptied():
    block, x = Formula(lambda F, x: F.dot(F.softmax(F.dot(x, x)), x) + 1), nd.array(normal(8, 8), GPU)
    block.hybridize()
    expected = block(x).asnumpy()
    for _ in range(2):
        for _ in range(4):
            np.testing.assert_array_equal(block(x).asnumpy(), expected)
        GPU.empty_cache()


@pytest.mark.simulated
def test_a_steady_training_step_is_replayed_and_updates_in_few_launches(simulator):
    with GPU:
        step = workloads.build("mlp_training", **SMALL["mlp_training"])
    for _ in range(8):
        step()
    launches, replays = simulator.launches, simulator.replays
    step()
    assert simulator.replays - replays >= 2 and simulator.launches - launches <= 8

    parameters = [gluon.Parameter(f"p{index}", shape=(4 * index + 4, 8)) for index in range(20)]
    for parameter in parameters:
        parameter.initialize(ctx=GPU)
    trainer, launches = gluon.Trainer(parameters, "adam"), simulator.launches
    with mx.autograd.record():
        total = nd.add_n(*[parameter.data().sum() for parameter in parameters])
    total.backward()
    launches = simulator.launches
    trainer.step(1)
    assert simulator.launches - launches <= 2


def test_two_gpus_train_as_one():
    if mx.context.num_gpus() < 2:
        pytest.skip("needs two GPUs")

    def trained(contexts):
        net = nn.Dense(3, in_units=5, weight_initializer=mx.init.Constant(normal(3, 5)))
        net.initialize(ctx=contexts)
        net.hybridize()
        trainer = gluon.Trainer(net.collect_params(), "adam")
        for _ in range(3):
            with mx.autograd.record():
                losses = [net(part) ** 2 for part in gluon.utils.split_and_load(normal(8, 5), contexts)]
            mx.autograd.backward(losses)
            trainer.step(8)
        return net.weight.data(contexts[-1]).asnumpy()

    np.testing.assert_allclose(trained([mx.gpu(0), mx.gpu(1)]), trained([mx.cpu()]), atol=1e-6)
    with pytest.raises(mx.MXNetError, match="same context"):
        nd.ones(2, mx.gpu(0)) + nd.ones(2, mx.gpu(1))


@pytest.mark.simulated
@pytest.mark.parametrize("name", USUAL)
def test_the_benchmarks_kernels_compile(name, simulator, monkeypatch):
    """At full size. Nothing runs."""
    monkeypatch.setattr(simulator, "is_dry", True)
    with GPU:
        step = workloads.build(name)
        launches = simulator.launches
        step()
    assert simulator.launches > launches


@pytest.mark.parametrize("rows", [50, 100_000])
def test_a_sparse_embedding_trains(rows):
    def compute():
        table = nn.Embedding(rows, 8, sparse_grad=True)
        table.initialize()
        trainer = gluon.Trainer(table.collect_params(), "adam")
        for tokens in ([3, 7, 3], [7, 49, 0]):
            with mx.autograd.record():
                loss = table(nd.array(tokens)) ** 2
            loss.backward()
            trainer.step(1)
        return [table.weight.data(), nd.dot(nd.array([[0, 2], [1, 0]]).tostype("csr"), loss[:2])]

    check(compute)


def test_networks_in_mixed_precision_and_in_int8():
    def compute():
        net, x = small_network(), nd.array(normal(4, 3, 8, 8))
        net.hybridize()
        net(x)
        batches = gluon.data.DataLoader(gluon.data.ArrayDataset(normal(4, 3, 8, 8)), 4)
        options = {"calib_data": batches, "calib_mode": "naive", "ctx": mx.current_context()}
        quantized = mx.contrib.quantization.quantize_net(net, **options)
        return [quantized(x), mx.contrib.amp.convert_hybrid_block(net)(x)]

    check(compute, "float16")
