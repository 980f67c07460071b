"""Train a small residual network on scikit-learn's 8×8 digits, export it, and load it again.

This is an ordinary MXNet script: it runs unchanged on MXNet 1.9.1.
"""

import argparse
import statistics
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

BATCH_SIZE = 32
CHANNELS = 32


def convolution_with_norm():
    layers = nn.HybridSequential()
    layers.add(nn.Conv2D(CHANNELS, kernel_size=3, padding=1, use_bias=False), nn.BatchNorm())
    return layers


class Residual(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.first, self.second = convolution_with_norm(), convolution_with_norm()

    def hybrid_forward(self, F, x):
        return F.relu(x + self.second(F.relu(self.first(x))))


def make_network():
    net = nn.HybridSequential()
    net.add(convolution_with_norm(), nn.Activation("relu"), Residual(), nn.MaxPool2D(), Residual())
    net.add(nn.GlobalAvgPool2D(), nn.Dense(10))
    net.initialize(mx.init.Xavier())
    return net


def make_step(net, hybridized, schedule=None):
    """A function that trains `net` on one batch and returns the losses."""
    criterion = gluon.loss.SoftmaxCrossEntropyLoss()
    net.hybridize(hybridized)
    criterion.hybridize(hybridized)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01, "lr_scheduler": schedule})

    def step(images, labels):
        with autograd.record():
            losses = criterion(net(images), labels)
        losses.backward()
        trainer.step(len(images))
        return losses

    return step


def milliseconds_per_step(batch, hybridized):
    step, durations = make_step(make_network(), hybridized), []
    for _ in range(40):
        start = time.perf_counter()
        step(*batch)
        nd.waitall()
        durations.append(time.perf_counter() - start)
    return 1000 * statistics.median(durations)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--output", type=Path, default=Path("build/digits"), help="the prefix of the exported files")
    arguments = parser.parse_args()
    mx.random.seed(0)
    np.random.seed(0)

    digits = load_digits()
    images = (digits.images[:, None] / 16).astype("float32")
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, digits.target.astype("float32"), test_size=0.2, stratify=digits.target, random_state=0
    )
    dataset = gluon.data.ArrayDataset(train_images, train_labels)
    loader = gluon.data.DataLoader(dataset, BATCH_SIZE, shuffle=True, last_batch="discard")

    net, steps = make_network(), arguments.epochs * len(loader)
    step = make_step(net, hybridized=True, schedule=mx.lr_scheduler.CosineScheduler(steps))
    with tqdm(total=steps, desc="Training", unit="step") as progress:
        for _ in range(arguments.epochs):
            for batch in loader:
                progress.set_postfix_str(f"loss {step(*batch).mean().asscalar():.3f}", refresh=False)
                progress.update()
    scores = net(nd.array(test_images)).asnumpy()
    print(f"Accuracy on {len(scores)} held-out images: {(scores.argmax(axis=1) == test_labels).mean():.1%}")

    batch = next(iter(loader))
    imperative, hybridized = (milliseconds_per_step(batch, hybridized) for hybridized in (False, True))
    print(f"One training step: {imperative:.1f} ms imperative, {hybridized:.1f} ms hybridized")

    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    net.export(str(arguments.output))
    files = f"{arguments.output}-symbol.json", f"{arguments.output}-0000.params"
    loaded = gluon.SymbolBlock.imports(files[0], ["data"], files[1])
    again = loaded(nd.array(test_images)).asnumpy()
    agreeing = (again.argmax(axis=1) == scores.argmax(axis=1)).sum()
    print(f"Exported {files[0]} and {files[1]}")
    print(
        f"Loaded again, {agreeing} of {len(scores)} predictions agree; scores differ by {abs(again - scores).max():.1g}"
    )


if __name__ == "__main__":
    main()
