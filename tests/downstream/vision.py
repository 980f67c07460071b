"""What the GluonCV scenarios do to every network."""

import warnings

import mxnet as mx
from downstream.harness import draw_weights


def prepared(net, *inputs, hybridize=False, gain=1.0):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some parts come initialized
        net.initialize(mx.init.Zero())
    if hybridize:
        net.hybridize()
    net(*inputs)
    draw_weights(net, gain)
    return net


def sgd(parameters, learning_rate):
    return mx.gluon.Trainer(parameters, "sgd", {"learning_rate": learning_rate, "momentum": 0.9, "wd": 5e-4})


def on_cpu(batch):
    """Batchify leaves its arrays in shared memory."""
    return [array.as_in_context(mx.cpu()) for array in batch]
