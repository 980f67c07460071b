"""The training loops and helpers of the other chapters of "Dive into Deep Learning"."""

import functools
import random
from pathlib import Path

import numpy as np
from d2l import mxnet as d2l

import mxnet as mx
from downstream.harness import draw_weights, scenario, train_steps
from downstream.pictures import photo
from mxnet.gluon import nn


def chapter(function):
    """The book works in NumPy mode throughout."""

    @functools.wraps(function)
    def in_numpy_mode():
        mx.npx.set_np()
        return function()

    return scenario()(in_numpy_mode)


def floats(*shape):
    return mx.np.array(np.random.randn(*shape), dtype="float32")


def tokens(vocabulary, *shape):
    return mx.np.array(np.random.randint(vocabulary, size=shape), dtype="float32")


def stack_of(*layers):
    net = nn.Sequential()
    net.add(*layers)
    return net


def ready(net, *inputs):
    net.initialize(force_reinit=True)
    net(*inputs)
    draw_weights(net)
    return net


class InOrder(d2l.DataModule):
    def __init__(self, *tensors):
        super().__init__()
        self.tensors, self.batch_size = tensors, 4

    def get_dataloader(self, train):
        return self.get_tensorloader(self.tensors, False)


def fitted(model, data, **settings):
    """The curves that the book would plot."""
    if not isinstance(parameters := model.parameters(), list):
        model(data.tensors[0])
        draw_weights(model)
    else:
        for parameter in parameters:
            parameter[:] = 0.3 * floats(*parameter.shape)
    d2l.Trainer(max_epochs=1, **settings).fit(model, data)
    return {label: [float(point.y) for point in points] for label, points in model.board.data.items()}


@chapter
def linear_regression():
    data = InOrder(floats(8, 3), floats(8, 1))
    return {
        "scratch": fitted(d2l.LinearRegressionScratch(3, 0.1), data),
        "gluon": fitted(d2l.LinearRegression(0.1), data),
    }


@chapter
def language_models():
    vocabulary = d2l.Vocab(list("abcdef"))
    data = InOrder(tokens(7, 8, 5), tokens(7, 8, 5))
    models = d2l.RNNLMScratch(d2l.RNNScratch(7, 8), 7, 1), d2l.RNNLM(d2l.RNN(8), 7, 1), d2l.RNNLM(d2l.GRU(8, 2), 7, 1)
    return {
        str(index): (fitted(model, data, gradient_clip_val=0.1), model.predict("abc", 5, vocabulary))
        for index, model in enumerate(models)
    }


@chapter
def residual_networks_on_two_devices():
    devices, images, labels = [mx.cpu(0), mx.cpu(1)], floats(8, 3, 8, 8), tokens(3, 8)
    blocks = d2l.Residual(8, use_1x1conv=True), d2l.ResNeXtBlock(16, 4, 1, use_1x1conv=True, strides=2)
    net = ready(stack_of(*blocks, nn.GlobalAvgPool2D(), nn.Dense(3)), images)
    net.collect_params().reset_ctx(devices)
    trainer, loss = mx.gluon.Trainer(net.collect_params(), "sgd"), mx.gluon.loss.SoftmaxCELoss()
    steps = [d2l.train_batch_ch13(net, images, labels, loss, trainer, devices) for _ in range(3)]
    return {"steps": steps, "accuracy": d2l.evaluate_accuracy_gpus(net, [(images, labels)])}


@chapter
def anchor_boxes():
    anchors = d2l.multibox_prior(floats(1, 3, 3, 4), sizes=[0.7, 0.35], ratios=[1, 2])
    truth = mx.np.array([[[0, 0.1, 0.08, 0.52, 0.92], [1, 0.55, 0.2, 0.9, 0.88]]])
    count = anchors.shape[1]
    found = d2l.multibox_detection(mx.npx.softmax(floats(1, 3, count), axis=1), floats(1, 4 * count), anchors)
    return {"anchors": anchors, "targets": d2l.multibox_target(anchors, truth), "found": found}


@chapter
def segmentation_labels():
    mask = mx.np.array(d2l.VOC_COLORMAP, dtype="uint8")[tokens(21, 12, 16).astype("int32")]
    random.seed(1)
    image, mask = d2l.voc_rand_crop(photo(12, 16).as_np_ndarray(), mask, 6, 8)
    return {"image": image, "labels": d2l.voc_label_indices(mask, d2l.voc_colormap2label())}


@chapter
def bert_pretraining():
    words = [f"w{index}" for index in range(12)]
    paragraphs = [[" ".join(random.choices(words, k=6)) for _ in range(4)] for _ in range(3)]
    dataset = d2l._WikiTextDataset(paragraphs, 16)
    batch = next(iter(mx.gluon.data.DataLoader(dataset, 4)))
    size = len(dataset.vocab)
    net = ready(d2l.BERTModel(size, 16, 32, 2, 2, 0, max_len=16), *batch[:2], batch[2].reshape(-1), batch[3])
    trainer, loss = mx.gluon.Trainer(net.collect_params(), "adam"), mx.gluon.loss.SoftmaxCELoss()
    shards = [[array] for array in batch]
    return {
        "batch": batch,
        "losses": train_steps(trainer, lambda: d2l._get_batch_loss_bert(net, loss, size, *shards)[2][0]),
    }


@chapter
def transformer_encoder():
    words, lengths = tokens(10, 2, 5), mx.np.array([3, 5])
    encoder = ready(d2l.TransformerEncoder(10, 8, 16, 2, 2, 0), words, lengths)
    masked = d2l.MaskedSoftmaxCELoss()(encoder(words, lengths), tokens(8, 2, 5), lengths)
    return {"encoded": encoder(words, lengths), "weights": encoder.attention_weights, "loss": masked}


@chapter
def adversarial_training():
    real, seeds = floats(4, 3, 8, 8), floats(4, 5, 1, 1)
    up = nn.Conv2DTranspose(6, 4), nn.BatchNorm(), nn.Activation("relu"), nn.Conv2DTranspose(3, 4, 2, 1)
    generator = ready(stack_of(*up), seeds)
    judge = ready(stack_of(nn.Conv2D(6, 4, 2, 1), nn.BatchNorm(), nn.LeakyReLU(0.2), nn.Conv2D(1, 4)), real)
    trainers = [mx.gluon.Trainer(net.collect_params(), "sgd") for net in (judge, generator)]
    common = judge, generator, mx.gluon.loss.SigmoidBCELoss()
    steps = [
        (d2l.update_D(real, seeds, *common, trainers[0]), d2l.update_G(seeds, *common, trainers[1])) for _ in range(3)
    ]
    return {"steps": steps}


@chapter
def recommenders():
    Path("clicks.csv").write_text("1\ta\tx\n0\ta\ty\n1\tb\tx\n")
    clicks = d2l.CTRDataset("clicks.csv", min_threshold=2, num_feat=2)
    liked, other = floats(4, 1), floats(4, 1)
    return {
        "clicks": [clicks[index][0] for index in range(3)],
        "batch": next(iter(mx.gluon.data.DataLoader(clicks, 3))),
        "ranking": d2l.BPRLoss()(liked, other),
        "hinge": d2l.HingeLossbRec()(liked, other),
    }


@chapter
def word_vectors():
    batch = d2l.batchify([(1, [2, 2], [3, 3, 3]), (1, [2], [3])])
    embed = ready(nn.Embedding(5, 4), batch[0])
    scores = mx.npx.batch_dot(embed(batch[0]), embed(batch[1]).swapaxes(1, 2))
    loss = mx.gluon.loss.SigmoidBCELoss()(scores.reshape(batch[3].shape), batch[3], batch[2])
    return {"batch": batch, "loss": loss, "correlation": d2l.corr2d(floats(4, 4), floats(2, 2))}
