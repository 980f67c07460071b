"""Long runs that print how many megabytes the process holds along the way. Each needs a process of its own."""

import gc
import itertools
import os
import random
import sys

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn


def megabytes():
    with open("/proc/self/statm") as file:
        return round(int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20, 1)


class Recorded(gluon.HybridBlock):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x) * 2


def make_step(kind):
    net = nn.HybridSequential()
    net.add(nn.Conv2D(8, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.GlobalAvgPool2D())
    net.add(nn.Dropout(0.1), nn.Dense(4))
    net = Recorded(net) if kind == "recorded" else net
    net.initialize()
    net.hybridize(kind != "imperative")
    criterion, metric = gluon.loss.SoftmaxCrossEntropyLoss(), mx.metric.Accuracy()
    schedule = mx.lr_scheduler.CosineScheduler(10_000, base_lr=0.001)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"lr_scheduler": schedule})

    def step(*shape):
        x, labels = nd.array(np.random.normal(size=shape)), nd.array(np.random.randint(4, size=shape[0]))
        with autograd.record():
            scores = net(x)
            loss = criterion(scores, labels)
        loss.backward()
        trainer.step(shape[0])
        metric.update(labels, scores)

    return step


def steps(kind, count):
    step = make_step(kind)
    for done in range(1, count + 1):
        step(8, 3, 16, 16)
        if done % (count // 10) == 0:
            yield megabytes()


def shapes(kind, count):
    step = make_step(kind)
    every = random.Random(0).sample(list(itertools.product(range(2, 12), range(8, 18), range(8, 18))), count)
    for done, (batch, height, width) in enumerate(every, 1):
        step(batch, 3, height, width)
        if done % (count // 10) == 0:
            yield megabytes()


def blocks(kind, count):
    """Each block has 16 MB of weights, and as much again in gradients, momenta and packed weights."""
    gc.disable()
    for _ in range(count):
        net = Recorded(nn.Dense(2048)) if kind == "recorded" else nn.Dense(2048)
        net.initialize()
        net.hybridize(kind != "imperative")
        trainer, x = gluon.Trainer(net.collect_params(), "sgd", {"momentum": 0.9}), nd.ones((8, 2048))
        with autograd.record():
            loss = net(x).sum()
        loss.backward()
        trainer.step(8)
        net(x)
        yield megabytes()
        del net, trainer, loss
    mx.cpu().empty_cache()  # what was freed waits in a bounded pool until then
    yield megabytes()


if __name__ == "__main__":
    scenario, kind, count = sys.argv[1:]
    for held in globals()[scenario](kind, int(count)):
        print(held, flush=True)
