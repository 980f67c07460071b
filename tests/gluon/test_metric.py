import json
import math

import numpy as np
import pytest

import mxnet as mx
from support import gluon_facts as facts


@pytest.mark.parametrize("expression", [each for each in facts.METRICS if "lambda" not in each])
def test_values_are_floats_and_configurations_round_trip(expression):
    metric = facts.build(expression)
    again = mx.metric.create(json.dumps(metric.get_config()))
    assert math.isnan(metric.get()[1])
    for phase in (1, 2):
        for each in (metric, again):
            each.update(*facts.arguments(facts.METRICS[expression], mx.nd.array, phase=phase))
    assert type(metric.get()[1]) is float and again.get() == metric.get()
    metric.reset()
    assert math.isnan(metric.get_global()[1])


def test_micro_correlation_is_that_of_all_batches_far_from_zero():
    labels, preds = 1e7 + np.random.randn(2, 30)
    metric = mx.metric.PearsonCorrelation(average="micro")
    metric.update(labels[:10], preds[:10])
    metric.reset_local()
    for part in (slice(10, 13), slice(13, 30)):
        metric.update(labels[part], preds[part])
    assert metric.get()[1] == pytest.approx(np.corrcoef(labels[10:], preds[10:])[0, 1])
    assert metric.get_global()[1] == pytest.approx(np.corrcoef(labels, preds)[0, 1])
    count, mean, squares = metric.update_variance(np.array([4.0, 6.0]), 1, 2.0, 0.0)
    assert (count, mean, squares) == pytest.approx((3, 4, 8))


def test_names_pick_the_arrays():
    metric = mx.metric.create([mx.metric.MAE(output_names=[name], label_names=["y"], name=name) for name in "ab"])
    metric.update_dict({"z": mx.nd.ones(2), "y": mx.nd.zeros(2)}, {"a": mx.nd.ones(2), "b": mx.nd.full(2, 3)})
    assert metric.get() == (["a", "b"], [1, 3])


def test_a_subclass_needs_only_update():
    class Largest(mx.metric.EvalMetric):
        def update(self, labels, preds):
            self.sum_metric += preds.max().asscalar()
            self.num_inst += 1

    metric = Largest("largest")
    metric.update(None, mx.nd.array([1, 5]))
    assert json.dumps(metric.get_global_name_value()) == '[["largest", 5.0]]'


@pytest.mark.parametrize(
    ("metric", "labels", "message"),
    [
        ("acc", [0, 1], "labels have length 2, but the predictions 3"),
        ("f1", [0, 1, 2], "is for two classes"),
        ("ce", [0, 1, -1], "outside the 2 classes"),
        ("pcc", [0, 1, -1], "cannot be negative"),
    ],
)
def test_bad_labels_are_refused(metric, labels, message):
    with pytest.raises(ValueError, match=message):
        mx.metric.create(metric).update(mx.nd.array(labels), mx.nd.ones((3, 2)))


def test_perplexity_clips_labels_with_a_warning():
    metric = mx.metric.Perplexity(ignore_label=-1)
    with pytest.warns(UserWarning, match="outside the 2 classes"):
        metric.update([mx.nd.array([2, -1])], [mx.nd.array([[0.75, 0.25], [0.5, 0.5]])])
    assert metric.get()[1] == pytest.approx(4)
