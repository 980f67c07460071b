"""The benchmark's workloads, as ordinary MXNet programs. The same file runs on Glueball and on the real MXNet.

As a worker (`python workloads.py NAME RESULT.npy`), it builds one workload, saves a result, prints "ready", and then
prints the seconds for one step each time it reads a line.
"""

import math
import sys
import time
import zlib

import numpy as np

import mxnet as mx

ROUND_SECONDS = 0.5


def drawn(name, shape, low=-1.0, high=1.0):
    """Values that depend on the name alone, so that both sides get the same."""
    return mx.nd.array(np.random.RandomState(zlib.crc32(name.encode())).uniform(low, high, shape))


def zoo_network(name, example):
    net = mx.gluon.model_zoo.vision.get_model(name)
    net.initialize()
    net(example)
    for key, parameter in net.collect_params().items():
        bound = math.sqrt(4 / np.prod(parameter.shape[1:])) if len(parameter.shape) > 1 else 0.1
        limits = (0.5, 1) if key.endswith(("gamma", "var")) else (-bound, bound)
        parameter.set_data(drawn(key, parameter.shape, *limits))
    net.hybridize(static_alloc=True, static_shape=True)
    return net


class Gelu(mx.gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        """Ten operators."""
        return 0.5 * x * (1 + F.tanh((x + 0.044715 * x * x * x) * math.sqrt(2) / math.sqrt(math.pi)))


def gelu():
    net, x = Gelu(), drawn("x", (2048, 2048), -4, 4)
    net.hybridize(static_alloc=True, static_shape=True)
    return lambda: net(x)


def resnet50_inference():
    x = drawn("x", (1, 3, 224, 224))
    net = zoo_network("resnet50_v1", x)
    return lambda: net(x)


def resnet18_training():
    x, labels = drawn("x", (16, 3, 112, 112)), drawn("labels", 16, 0, 1000).floor()
    net, criterion = zoo_network("resnet18_v1", x), mx.gluon.loss.SoftmaxCrossEntropyLoss()
    criterion.hybridize(static_alloc=True, static_shape=True)
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001, "momentum": 0.9})

    def step():
        with mx.autograd.record():
            loss = criterion(net(x), labels)
        loss.backward()
        trainer.step(len(x))
        return loss

    return step


def thousand_additions():
    a = drawn("a", 16)

    def step():
        for _ in range(1000):
            total = a + a
        return total

    return step


def seconds_per_step(step):
    durations, start = [], time.perf_counter()
    while len(durations) < 3 or time.perf_counter() - start < ROUND_SECONDS:
        before = time.perf_counter()
        step()
        mx.nd.waitall()  # MXNet runs asynchronously
        durations.append(time.perf_counter() - before)
    return float(np.median(durations))


def serve(step):
    step()
    np.save(sys.argv[2], step().asnumpy())  # the second result, so that a training step has shown its update
    mx.nd.waitall()
    print("ready", flush=True)
    for _ in sys.stdin:
        print(seconds_per_step(step), flush=True)


if __name__ == "__main__":
    serve(globals()[sys.argv[1]]())
