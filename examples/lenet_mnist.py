"""Train LeNet on 8,000 images of MNIST's test set, and score it on the other 2,000.

This is an ordinary MXNet script: it runs unchanged on MXNet 1.9.1.
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn

BATCH_SIZE = 64
HELD_OUT_SHARE = 0.2


def read_idx(path, header_bytes):
    with gzip.open(path) as file:
        return np.frombuffer(file.read(), np.uint8, offset=header_bytes)


def load_loaders(folder):
    """One loader for training, and one for the images that are held out, which are picked at random."""
    images = read_idx(folder / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28).astype(np.float32) / 255
    labels = read_idx(folder / "t10k-labels-idx1-ubyte.gz", 8).astype(np.float32)
    held_out, training = np.split(np.random.permutation(len(labels)), [round(len(labels) * HELD_OUT_SHARE)])
    return [
        gluon.data.DataLoader(gluon.data.ArrayDataset(images[part], labels[part]), BATCH_SIZE, shuffle=True)
        for part in (training, held_out)
    ]


def make_lenet():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(6, kernel_size=5, padding=2, activation="relu"), nn.MaxPool2D())
    net.add(nn.Conv2D(16, kernel_size=5, activation="relu"), nn.MaxPool2D())
    net.add(nn.Dense(120, activation="relu"), nn.Dense(84, activation="relu"), nn.Dense(10))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    return net


def train(net, batches, epochs):
    criterion = gluon.loss.SoftmaxCrossEntropyLoss()
    schedule = mx.lr_scheduler.CosineScheduler(epochs * len(batches), base_lr=0.004)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.004, "lr_scheduler": schedule})
    for epoch in range(epochs):
        start, mean_loss = time.perf_counter(), mx.metric.Loss()
        for images, labels in batches:
            with autograd.record():
                losses = criterion(net(images), labels)
            losses.backward()
            trainer.step(len(images))
            mean_loss.update(None, losses)
        print(f"epoch {epoch + 1}: loss {mean_loss.get()[1]:.4f}, {time.perf_counter() - start:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds t10k-images-idx3-ubyte.gz and t10k-labels-idx1-ubyte.gz")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    np.random.seed(arguments.seed)
    mx.random.seed(arguments.seed)
    try:
        training, held_out = load_loaders(arguments.folder)
    except (OSError, EOFError, ValueError) as error:
        parser.error(f"MNIST cannot be read: {error}")

    net, accuracy = make_lenet(), mx.metric.Accuracy()
    train(net, training, arguments.epochs)
    for images, labels in held_out:
        accuracy.update(labels, net(images))
    print(f"accuracy on {accuracy.num_inst} held-out images: {100 * accuracy.get()[1]:.2f}%")


if __name__ == "__main__":
    main()
