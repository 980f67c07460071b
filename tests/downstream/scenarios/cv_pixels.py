"""GluonCV's networks that label every pixel: segmentation and pose."""

import gluoncv as gcv
import numpy as np
from gluoncv.data.transforms import pose, presets

import mxnet as mx
from downstream.harness import exported_and_imported, scenario, train_steps
from downstream.pictures import noise, photo
from downstream.vision import on_cpu, prepared, sgd


@scenario(hybridize=[False, True])
def pspnet(hybridize):
    images, labels = noise(4, 3, 48, 48), mx.nd.array(np.random.randint(-1, 4, (4, 48, 48)))
    net = gcv.model_zoo.PSPNet(4, backbone="resnet50", aux=True, pretrained_base=False, crop_size=48)
    for head in (net.head, net.auxlayer):  # no two engines draw the same masks
        head.apply(lambda block: isinstance(block, mx.gluon.nn.Dropout) and setattr(block, "_rate", 0))
    results = {"scores": prepared(net, images, hybridize=hybridize)(images)}
    if hybridize:
        results["imported"] = exported_and_imported(net, images)
    metric = gcv.utils.metrics.SegmentationMetric(4)
    metric.update(labels, results["scores"][0])
    loss = gcv.loss.MixSoftmaxCrossEntropyLoss(aux=True, aux_weight=0.5)
    losses = train_steps(sgd(net.collect_params(), 1e-5), lambda: loss(*net(images), labels))
    return results | {"metric": metric.get(), "losses": losses}


@scenario(hybridize=[False, True])
def simple_pose(hybridize):
    transform = presets.simple_pose.SimplePoseDefaultTrainTransform(17, [[1, 2], [3, 4]], (96, 64), (24, 16), sigma=1)
    samples = []
    for _ in range(2):
        joints = np.ones((17, 3, 2), "float32")  # position and visibility
        joints[:, :2, 0] = np.random.uniform(30, 100, (17, 2))
        samples.append(transform(photo(), {"bbox": (20, 10, 120, 110), "joints_3d": joints}, "")[:3])
    images = noise(2, 3, 96, 64)  # warped ones would differ with the version of OpenCV
    _, heatmaps, weights = on_cpu(gcv.data.batchify.Tuple([gcv.data.batchify.Stack()] * 3)(samples))
    net = prepared(gcv.model_zoo.get_model("simple_pose_resnet18_v1b", pretrained_base=False), images)
    net.hybridize(hybridize, static_alloc=True, static_shape=True)
    results = {"targets": heatmaps, "heatmaps": net(images)}
    results["joints"] = pose.heatmap_to_coord(heatmaps, np.array([[20, 10, 120, 110]] * 2))
    if hybridize:
        results["imported"] = exported_and_imported(net, images)
    loss = mx.gluon.loss.L2Loss()
    trainer = mx.gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 1e-5})
    return results | {"losses": train_steps(trainer, lambda: loss(net(images), heatmaps, weights))}
