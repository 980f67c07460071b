"""Several contexts with SyncBatchNorm give what one gives with BatchNorm on the whole batch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd

THREE = [mx.cpu(at) for at in range(3)]
PARTS = [slice(0, 1), slice(1, 5), slice(5, 7)]


class Network(gluon.HybridBlock):
    """It has views between its layers, and uses one of them twice."""

    def __init__(self, norm):
        super().__init__(prefix="net_")
        with self.name_scope():
            self.conv, self.dense = gluon.nn.Conv2D(2, 1, use_bias=False), gluon.nn.Dense(3)
            self.first, self.second = norm(prefix="first_"), norm(prefix="second_")

    def hybrid_forward(self, F, x):
        x = self.first(self.conv(x))
        x = x + self.second(F.tanh(x)) * self.second(F.sin(x))
        return self.dense(x.reshape((0, -1)))


def made(contexts, hybrid=False):
    def shared(**options):
        return gluon.contrib.nn.SyncBatchNorm(num_devices=len(contexts), **options)

    mx.random.seed(1)
    net = Network(shared if len(contexts) > 1 else gluon.nn.BatchNorm)
    net.initialize(mx.init.Normal(0.5), ctx=contexts)
    net(nd.zeros((1, 2, 2, 2)))
    net.hybridize(hybrid)
    return net


def loss_of(net, x):
    with autograd.record():
        return (net(x)[:, 1:] ** 2).sum()


def together(net, parts):
    losses = [loss_of(net, x) for x in parts]
    autograd.backward(losses)
    return losses


def one_backward_each(net, parts):
    losses = [loss_of(net, x) for x in parts]
    for loss in losses:
        loss.backward()
    return losses


def device_by_device(net, parts, each=map):
    def run(x):
        loss = loss_of(net, x)
        loss.backward()
        return loss.detach() * 1

    return list(each(run, parts))


def in_threads(net, parts):
    with ThreadPoolExecutor(len(parts)) as pool:
        return device_by_device(net, parts, pool.map)


def trained(net, contexts, parts, schedule):
    trainer, found = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01}), []
    for step in range(2):
        batch = np.random.default_rng(step).normal(3, 2, (7, 2, 2, 2))
        inputs = [nd.array(batch[part], ctx) for part, ctx in zip(parts, contexts)]
        for x in inputs:
            x.attach_grad()
        found.append(sum(loss.asscalar() for loss in schedule(net, inputs)))
        found.append(np.concatenate([x.grad.asnumpy() for x in inputs]))
        trainer.step(7)
    return found + [parameter.data(contexts[-1]).asnumpy() for parameter in net.collect_params().values()]


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("schedule", [together, one_backward_each, device_by_device, in_threads])
def test_uneven_parts_train_like_the_whole_batch(schedule, hybrid):
    expected = trained(made(THREE[:1]), THREE[:1], [slice(None)], together)
    for found, wanted in zip(trained(made(THREE, hybrid), THREE, PARTS, schedule), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_a_gluon_2_block_shares_statistics_of_data_far_from_zero(dtype):
    class Recorded(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.norm = gluon.contrib.nn.SyncBatchNorm(in_channels=1, num_devices=2, epsilon=0)

        def forward(self, x):
            return self.norm(x) * 2

    net, offset = Recorded(), 1000 if dtype == "float16" else 1e12
    net.initialize(ctx=THREE[:2])
    net.cast(dtype)
    net.hybridize()
    with autograd.record():
        outputs = [net(nd.full((3, 1), offset + 2 * at, ctx, dtype)) for at, ctx in enumerate(THREE[:2])]
    assert [output.asnumpy().ravel().tolist() for output in outputs] == [[-2] * 3, [2] * 3]


def test_a_module_shares_statistics_among_its_contexts():
    def fitted(contexts):
        mx.random.seed(1)
        hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc")
        normalized = mx.sym.contrib.SyncBatchNorm(hidden, ndev=len(contexts), key="bn", fix_gamma=False, name="bn")
        module = mx.mod.Module(mx.sym.SoftmaxOutput(normalized, name="softmax"), context=contexts)
        batches = mx.io.NDArrayIter(np.random.default_rng(0).normal(size=(12, 4)), np.arange(12) % 3, 6)
        module.fit(batches, initializer=mx.init.Normal(1), optimizer_params={"learning_rate": 0.5}, num_epoch=1)
        return {"output": module.get_outputs()[0], **module.get_params()[0], **module.get_params()[1]}

    expected = fitted(THREE[:1])
    for name, found in fitted(THREE).items():
        np.testing.assert_allclose(found.asnumpy(), expected[name].asnumpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("read", [lambda y: y.asnumpy(), lambda y: y[0, 0].asscalar(), lambda y: y[:, 1].asnumpy()])
def test_reading_before_all_devices_have_run_is_an_error_that_leaves_nothing_behind(read):
    net, x = made(THREE), nd.random.normal(shape=(2, 2, 2, 2))
    with autograd.record():
        early = net(x)
    with pytest.raises(mx.MXNetError, match="'net_first_' still waits for 2 of its devices"):
        read(early)
    with autograd.train_mode():
        outputs = [net(x.as_in_context(ctx)) for ctx in THREE]
    assert np.isfinite(outputs[0].asnumpy()).all()
    np.testing.assert_array_equal(outputs[0].asnumpy(), outputs[2].asnumpy())


def test_a_step_with_a_device_missing_names_it():
    net = made(THREE)
    device_by_device(net, [nd.ones((2, 2, 2, 2), ctx) for ctx in THREE[:2]])
    with pytest.raises(mx.MXNetError, match="still waits for 1 of its devices"):
        gluon.Trainer(net.collect_params(), "sgd").step(4, ignore_stale_grad=True)
