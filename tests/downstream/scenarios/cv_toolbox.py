"""GluonCV's losses, metrics, samplers and utilities."""

import gluoncv as gcv
import numpy as np
from gluoncv.utils import metrics, parallel, viz
from gluoncv.utils.metrics import accuracy, rcnn

import mxnet as mx
from downstream.harness import scenario
from downstream.pictures import BOXES, noise, photo
from downstream.vision import prepared


def classes(low, high, *shape):
    return mx.nd.array(np.random.randint(low, high, shape))


def loss_and_gradient(loss, prediction, *others):
    prediction.attach_grad()
    with mx.autograd.record():
        value = loss(prediction, *others)
    value.backward()
    return value, prediction.grad


@scenario(hybridize=[False, True])
def losses(hybridize):
    scores, pixels = (2, 4, 6, 6), classes(-1, 4, 2, 6, 6)
    cases = {
        gcv.loss.FocalLoss(num_class=4): (noise(2, 5, 4), classes(0, 4, 2, 5)),
        gcv.loss.SoftmaxCrossEntropyLoss(): (noise(*scores), pixels),
        gcv.loss.DistillationSoftmaxCrossEntropyLoss(2): (noise(3, 4), classes(0, 4, 3), noise(3, 4).softmax()),
        gcv.loss.HeatmapFocalLoss(): (noise(*scores), classes(0, 3, *scores) / 2),
        gcv.loss.MaskedL1Loss(): (noise(*scores), noise(*scores), classes(0, 2, *scores)),
    }
    for loss in cases:
        loss.hybridize(hybridize and not isinstance(loss, gcv.loss.SoftmaxCrossEntropyLoss))  # it reads a dtype
    return {type(loss).__name__: loss_and_gradient(loss, *inputs) for loss, inputs in cases.items()}


@scenario()
def metric_values():
    truth = mx.nd.array(BOXES[None])
    found = truth[:, [0, 0, 1], :4] + 8 * noise(1, 3, 4), mx.nd.array([[[0], [0], [2]]]), noise(1, 3, 1).sigmoid()
    rpn_labels, mask = classes(0, 2, 1, 20), classes(0, 2, 1, 20)
    updates = {
        metrics.VOC07MApMetric(class_names=["cat", "dog", "bird"]): (*found, truth[:, :, :4], truth[:, :, 4:]),
        metrics.VOCMApMetric(): (*found, truth[:, :, :4], truth[:, :, 4:]),
        metrics.SegmentationMetric(4): ([classes(-1, 4, 2, 6, 6)] * 2, [noise(2, 4, 6, 6)] * 2),
        metrics.HeatmapAccuracy(): ([noise(2, 3, 8, 8)], [noise(2, 3, 8, 8)]),
        accuracy.Accuracy(ignore_labels=[0]): ([classes(0, 3, 20)], [noise(20, 3)]),
        rcnn.RPNAccMetric(): ([rpn_labels, mask], [noise(1, 20)]),
        rcnn.RPNL1LossMetric(): ([noise(1, 20), mask], [noise(1, 20)]),
        rcnn.RCNNAccMetric(): ([classes(0, 3, 1, 20)], [noise(1, 20, 3)]),
    }
    results = {}
    for metric, arguments in updates.items():
        metric.update(*arguments)
        results[type(metric).__name__] = metric.get()
    return {name: (np.array(names), np.array(values, "float64")) for name, (names, values) in results.items()}


@scenario()
def matchers_and_samplers():
    overlaps = noise(1, 12, 3).sigmoid() ** 2
    matcher = gcv.nn.matcher.CompositeMatcher([gcv.nn.matcher.BipartiteMatcher(), gcv.nn.matcher.MaximumMatcher(0.5)])
    matches = matcher(overlaps)
    quota = {"num_sample": 6, "pos_thresh": 0.5, "neg_thresh_high": 0.5}
    return {
        "matches": matches,
        "hard": gcv.nn.sampler.OHEMSampler(1, thresh=0.5)(matches, noise(1, 12, 4), overlaps),
        "quota": gcv.nn.sampler.QuotaSampler(**quota)(matches, overlaps),
    }


@scenario()
def fine_tuning_and_deploying():
    image = noise(1, 3, 128, 128)
    net = prepared(gcv.model_zoo.get_model("ssd_300_mobilenet0.25_voc", pretrained_base=False), image, gain=1.4)
    net.save_parameters("voc.params")
    net.reset_class(["person", "cat"], reuse_weights=["person", "cat"])
    net.set_nms(0.3, nms_topk=50, post_nms=10)
    gcv.utils.freeze_bn(net)
    gcv.utils.set_lr_mult(net, ".*convpredictor", 10)
    gcv.utils.export_block("deployed", net, data_shape=(120, 160, 3), preprocess=True, layout="HWC")
    deployed = mx.gluon.SymbolBlock.imports("deployed-symbol.json", ["data"], "deployed-0000.params")
    ids, scores, boxes = deployed(photo().astype("float32").expand_dims(0))
    axes = viz.plot_bbox(photo(), boxes[0], scores[0], ids[0], thresh=0, class_names=net.classes)
    return {
        "scores": scores,
        "drawn": len(axes.patches),
        "multipliers": [parameter.lr_mult for parameter in net.collect_params().values()],
        "saved": sorted(mx.nd.load("voc.params")),
        "exported": sorted(mx.nd.load("deployed-0000.params")),
    }


@scenario()
def data_parallel_training():
    """Two devices, a thread for each, and GluonCV's schedule, as in its segmentation script."""
    devices = [mx.cpu(0), mx.cpu(1)]
    images, labels = noise(4, 3, 32, 32), classes(0, 10, 4)
    net = prepared(gcv.model_zoo.get_model("cifar_resnet20_v2"), images)
    model = parallel.DataParallelModel(net, devices, sync=True)
    criterion = parallel.DataParallelCriterion(mx.gluon.loss.SoftmaxCELoss(), devices, sync=True)
    schedule = gcv.utils.LRScheduler("poly", base_lr=0.01, niters=5)
    trainer = mx.gluon.Trainer(net.collect_params(), "nag", {"lr_scheduler": schedule, "momentum": 0.9})
    results = []
    for _ in range(3):
        with mx.autograd.record():
            results.append(criterion(model(images), labels))
        mx.autograd.backward(results[-1])
        trainer.step(4)
    return {"loss": results}


@scenario()
def multi_scale_segmentation():
    net = gcv.model_zoo.FastSCNN(3, aux=True, height=32, width=32, base_size=40, crop_size=32)
    prepared(net, noise(1, 3, 32, 32), gain=1.4)
    evaluator = gcv.model_zoo.segbase.MultiEvalModel(net, 3, [mx.cpu()], scales=[0.75, 1.25])
    return {"scores": evaluator(noise(3, 36, 48))}


@scenario()
def siamese_tracker():
    template, search = noise(1, 3, 127, 127), noise(1, 3, 255, 255)
    net = gcv.model_zoo.get_model("siamrpn_alexnet_v2_otb15", bz=1, is_train=True, ctx=[mx.cpu()])
    return {"outputs": prepared(net, template, search)(template, search)}
