"""GluonCV's detectors, trained on the targets that its own transforms make.

The images are noise: resized ones would differ with the version of OpenCV.
"""

from unittest import mock

import gluoncv as gcv
import numpy as np
from gluoncv.data import batchify
from gluoncv.data.transforms import presets
from gluoncv.model_zoo.rcnn.faster_rcnn.data_parallel import ForwardBackwardTask

import mxnet as mx
from downstream.harness import exported_and_imported, scenario, train_steps
from downstream.pictures import BOXES, noise, photo
from downstream.vision import on_cpu, prepared, sgd

CLASSES = ["cat", "dog", "bird"]


def best(detections, count=8):
    """Further down the list, scores are so close that rounding decides their order."""
    ids, scores, boxes = (array.asnumpy()[0] for array in detections)
    order = np.argsort(-scores[:, 0], kind="stable")[:count]
    return {"ids": ids[order], "scores": scores[order], "boxes": boxes[order]}


def detected(net, image, hybridize):
    results = {"detections": best(net(image))}
    if hybridize:
        results["imported"] = best(exported_and_imported(net, image))
    return results


@scenario(hybridize=[False, True])
def ssd(hybridize):
    image = noise(1, 3, 160, 160)
    net = gcv.model_zoo.get_model("ssd_512_resnet18_v1_voc", pretrained_base=False)
    results = detected(prepared(net, image, hybridize=hybridize), image, hybridize)
    net.hybridize(hybridize)  # traces it again, for training
    images = noise(4, 3, 160, 160)
    with mx.autograd.train_mode():
        *_, anchors = net(images)
    transform = presets.ssd.SSDDefaultTrainTransform(160, 160, anchors)
    stack = batchify.Tuple([batchify.Stack()] * 3)
    _, *targets = on_cpu(stack([transform(photo(), BOXES.copy()) for _ in range(4)]))
    loss = gcv.loss.SSDMultiBoxLoss()
    losses = train_steps(sgd(net.collect_params(), 1e-4), lambda: loss(*net(images)[:2], *targets)[0][0])
    return results | {"anchors": anchors, "targets": targets, "losses": losses}


@scenario(hybridize=[False, True])
def yolo3(hybridize):
    image = noise(1, 3, 128, 128)
    net = gcv.model_zoo.get_model("yolo3_mobilenet0.25_voc", pretrained_base=False)
    results = detected(prepared(net, image, hybridize=hybridize, gain=1.4), image, hybridize)
    net = prepared(gcv.model_zoo.get_model("yolo3_mobilenet0.25_voc", pretrained_base=False), image)
    # With half of all ReLUs shut, this depth of BatchNorms leaves 5% of rounding noise in MXNet's own gradients.
    for shift in net.collect_params(".*beta").values():
        shift.set_data(shift.data() + 2)
    transform = presets.yolo.YOLO3DefaultTrainTransform(128, 128, net)
    stack = batchify.Tuple([batchify.Stack()] * 6 + [batchify.Pad(pad_val=-1)])
    images = noise(2, 3, 128, 128)
    _, *targets, boxes = on_cpu(stack([transform(photo(), BOXES.copy()) for _ in range(2)]))
    net.hybridize(hybridize, static_alloc=True)
    losses = train_steps(sgd(net.collect_params(), 1e-6), lambda: sum(net(images, boxes, *targets)))
    return results | {"targets": targets, "losses": losses}


def small_rcnn(kind, **settings):
    """On a ResNet-18, without a feature pyramid: MXNet's ROIAlign reads stale memory for the regions that one masks."""
    proposals = 16 - len(BOXES)  # the sampler sorts both, and MXNet's argsort keeps ties in order only up to 16
    base = gcv.model_zoo.resnet18_v1b(use_global_stats=True)
    features = mx.gluon.nn.HybridSequential()
    features.add(base.conv1, base.bn1, base.relu, base.maxpool, base.layer1, base.layer2, base.layer3)
    settings |= {"rpn_channel": 32, "rpn_min_size": 4, "scales": (2, 4, 8), "roi_size": (6, 6), "clip": 4.14}
    settings |= {"rpn_train_post_nms": proposals, "rpn_test_post_nms": proposals, "train_patterns": ".*dense|.*conv"}
    return kind(features, base.layer4, CLASSES, num_sample=12, **settings)


def fixed_draws(front):
    """R-CNN's sampler shuffles by random keys, and no two engines draw the same ones."""
    return mock.patch.object(
        front.random, "uniform", lambda low, high, shape: front.abs(front.sin(front.arange(*shape)))
    )


@scenario(hybridize=[False, True])
@fixed_draws(mx.nd)
@fixed_draws(mx.sym)
def faster_rcnn(hybridize):
    net = small_rcnn(gcv.model_zoo.FasterRCNN)
    image = noise(1, 3, 128, 160)
    results = detected(prepared(net, image, gain=0.8), image, False)
    transform = presets.rcnn.FasterRCNNDefaultTrainTransform(128, 192, net)
    batch = batchify.FasterRCNNTrainBatchify(net)([transform(photo(), BOXES.copy())])
    batch = on_cpu([noise(*batch[0].shape), batch[1], *(shards[0] for shards in batch[2:])])
    trainer = sgd(net.collect_train_params(), 1e-4)
    losses = mx.gluon.loss
    parts = losses.SigmoidBCELoss(), losses.HuberLoss(rho=1 / 9), losses.SoftmaxCELoss(), losses.HuberLoss()
    task = ForwardBackwardTask(net, trainer, *parts, mix_ratio=1.0, amp_enabled=False)
    if hybridize:
        net.hybridize(static_alloc=True)
    results["losses"] = []
    for _ in range(3):
        results["losses"].append(task.forward_backward(batch)[:4])
        trainer.step(1)
    net.hybridize(hybridize)  # traces it again, for prediction
    return results | {"batch": batch, "trained": detected(net, image, hybridize)}


@scenario()
def mask_rcnn():
    net = small_rcnn(gcv.model_zoo.MaskRCNN, mask_channels=16, rcnn_max_dets=6)
    image = noise(1, 3, 128, 160)
    prepared(net, image, hybridize=True, gain=0.8)
    return {"outputs": net(image), "imported": exported_and_imported(net, image)}
