"""Models of "Dive into Deep Learning", from the book's own package."""

import numpy as np
from d2l import mxnet as d2l

import mxnet as mx
from downstream.harness import draw_weights, exported_and_imported, scenario, train_steps


@scenario(hybridize=[False, True])
def lenet(hybridize):
    mx.npx.set_np()
    images = mx.np.array(np.random.rand(8, 1, 28, 28), dtype="float32")
    labels = mx.np.array(np.random.randint(10, size=8))
    model = d2l.LeNet(lr=0.1)
    model(images)
    draw_weights(model, gain=3)
    results = {"scores": model(images)}
    if hybridize:  # the book's layers are plain Sequentials, which cannot be exported
        whole = mx.gluon.nn.HybridSequential()
        whole.add(*model.net)
        whole.hybridize()
        results["imported"] = exported_and_imported(whole, images)
    results["losses"] = train_steps(model.configure_optimizers(), lambda: model.loss(model(images), labels))
    results["accuracy"] = model.accuracy(model(images), labels)
    return results
