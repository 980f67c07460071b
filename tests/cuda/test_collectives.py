"""Stores with GPU arrays."""

import numpy as np
import pytest

import mxnet as mx
from glueball.backends import Device, collectives
from mxnet import nd
from support.ranks import needs_mpi, run_ranks

GPU = Device("gpu")
DTYPES = ["float16", "float32", "float64", "int32", "int64"]


@pytest.fixture
def nccl():
    from glueball.backends.cuda.collectives import _library

    if _library() is None:
        pytest.skip("needs NCCL")


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_ring_of_one_device_copies_every_element(nccl, dtype):
    part, total = nd.array(np.arange(1001), mx.gpu(), dtype) * 2, nd.zeros(1001, mx.gpu(), dtype)
    collectives.among_devices((GPU,)).sum_into([part._data], total._data)
    assert total.asnumpy().tolist() == list(range(0, 2002, 2))


def test_a_ring_of_one_process_keeps_the_values(nccl):
    ring, values = collectives.among_processes([GPU], 0, lambda mine: [mine]), nd.arange(1001, ctx=mx.gpu())
    ring.sum_in_place(values._data)
    assert values.asnumpy().tolist() == list(range(1001))


def test_ranks_that_share_a_gpu_get_no_ring(nccl):
    with pytest.warns(UserWarning, match="share a GPU"):
        assert collectives.among_processes([GPU, GPU], 0, lambda mine: [mine, mine]) is None


@pytest.mark.parametrize("kind", ["local", "device", "nccl"])
def test_a_store_sums_over_the_gpu_and_the_cpu(kind):
    store, contexts = mx.kv.create(kind), [mx.gpu(), mx.cpu(), mx.gpu()]
    store.init("w", nd.ones(5, mx.gpu()))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5))
    arrays = [nd.full(5, at + 1, ctx) for at, ctx in enumerate(contexts)]
    store.pushpull("w", arrays)
    assert [array.asnumpy().tolist() for array in arrays] == [[-2] * 5] * 3


@pytest.mark.parametrize("kind", ["device", "nccl"])
def test_a_store_sums_over_two_gpus(nccl, kind, recwarn):
    if mx.context.num_gpus() < 2:
        pytest.skip("needs two GPUs")
    store, arrays = mx.kv.create(kind), [nd.arange(70_000, ctx=mx.gpu(at)) * (at + 1) for at in (1, 0)]
    store.init("w", nd.zeros(70_000, mx.gpu(1)))
    store.pushpull("w", arrays)
    for array in arrays:
        np.testing.assert_array_equal(array.asnumpy(), 3 * np.arange(70_000))
    assert not recwarn.list


@pytest.mark.hardware
@needs_mpi
@pytest.mark.parametrize("ranks", [1, 2])  # one goes through NCCL if it is there; two share the GPU, and use the host
def test_ranks_train_on_the_gpu(ranks, tmp_path):
    from support.distributed_programs import train_gluon

    job = run_ranks(ranks, "on_gpu", tmp_path)
    assert job.returncode == 0, job.stdout
    for rank in range(ranks):
        found = np.load(tmp_path / f"gpu-{rank}.npz")
        for name, weight in train_gluon("local", 0, 1).items():
            np.testing.assert_allclose(found[name], weight, rtol=1e-4, atol=1e-5)


def test_groups_of_a_symbol_run_on_the_gpu_and_the_cpu():
    with mx.AttrScope(ctx_group="near"):
        hidden = mx.sym.var("x") * mx.sym.var("a")
    with mx.AttrScope(ctx_group="far"):
        output = mx.sym.square(hidden) + mx.sym.var("b")
    executor = output.simple_bind(mx.cpu(), group2ctx={"near": mx.cpu(), "far": mx.gpu()}, x=(2,))
    [result] = executor.forward(True, x=nd.array([1, 2]), a=nd.array([3, 3]), b=nd.ones(2))
    executor.backward(nd.ones(2))
    assert (result.context, result.asnumpy().tolist()) == (mx.gpu(), [10, 37])
    assert [executor.grad_dict[name].asnumpy().tolist() for name in "ab"] == [[6, 24], [1, 1]]


def test_batch_statistics_span_the_gpu_and_the_cpu():
    contexts, batch = [mx.gpu(), mx.cpu()], np.array([[0.0], [2], [4], [6]])
    layer = mx.gluon.contrib.nn.SyncBatchNorm(in_channels=1, num_devices=2)
    layer.initialize(ctx=contexts)
    with mx.autograd.record():
        outputs = [layer(x) for x in mx.gluon.utils.split_and_load(nd.array(batch), contexts)]
    mx.autograd.backward(outputs)
    np.testing.assert_allclose(np.concatenate([y.asnumpy() for y in outputs]), (batch - 3) / 5**0.5, rtol=1e-5)
    assert [mean.asscalar() for mean in layer.running_mean.list_data()] == pytest.approx([0.3, 0.3])
