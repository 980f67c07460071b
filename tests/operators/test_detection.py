"""Detection and region operators on inputs too large, or too odd, for their records."""

import numpy as np
import pytest

import mxnet as mx
from glueball.ops.contrib import greedy
from mxnet import nd
from support.detection import pair_off, random_boxes, suppress


@pytest.mark.parametrize("classes", [None, 2, 40])
def test_suppression_across_blocks_equals_one_box_at_a_time(classes):
    boxes = random_boxes(0, 300)
    groups = classes and np.random.default_rng(1).integers(0, classes, len(boxes))
    assert greedy.survivors(boxes, 0.5, groups).tolist() == suppress(boxes, 0.5, groups)


def test_a_suppressed_box_suppresses_no_other():
    chain = np.arange(300.0)[:, None] * [1, 0, 1, 0] + [0, 0, 4, 1]  # each clashes only with its neighbours
    assert greedy.survivors(chain, 0.5).tolist() == list(range(0, 300, 2))
    assert greedy.survivors(chain, 0.5, enough=70).tolist() == list(range(0, 140, 2))


@pytest.mark.parametrize("seed", range(20))
def test_ties_go_to_the_earlier_position(seed):
    generator = np.random.default_rng(seed)
    scores = generator.integers(0, 4, generator.integers(1, 9, 2)).astype("float32")
    for limit in (None, 2):
        np.testing.assert_equal(list(greedy.match_greedily(scores, 0.5, limit)), pair_off(scores, 0.5, limit))
    assert greedy.ranked(scores.ravel(), 3).tolist() == sorted(range(scores.size), key=lambda i: -scores.item(i))[:3]


def test_nms_without_a_valid_box_gives_padding():
    rows = nd.array([[0, np.nan, 0, 0, 1, 1], [0, 0, 0, 0, 1, 1], [7, 0.9, 0, 0, 1, 1]])
    assert (nd.contrib.box_nms(rows, id_index=0, background_id=7).asnumpy() == -1).all()


def test_nms_converts_boxes_that_begin_left_of_the_image():
    kept = nd.contrib.box_nms(nd.array([[0, 1, -2, 0, 4, 2]]), out_format="center")
    assert kept.asnumpy().tolist() == [[0, 1, 1, 1, 6, 2]]


def test_the_operators_are_also_in_mx_contrib():
    anchors = mx.contrib.sym.MultiBoxPrior(mx.sym.var("x")).eval(x=nd.ones((1, 1, 1, 1)))[0]
    assert mx.contrib.nd.box_iou(anchors[0], nd.array([[0, 0, 1, 2]])).asscalar() == 0.5


def test_small_proposals_come_last():
    scores, deltas = nd.array([0, 0, 0.9, 0.1]).reshape(1, 2, 1, 2), nd.zeros((1, 4, 1, 2))
    deltas[0, 2, 0, 0] = -3
    options = {"scales": (1,), "ratios": (1,), "rpn_post_nms_top_n": 2, "output_score": True}
    rois, found = nd.contrib.Proposal(scores, deltas, nd.array([[16, 32, 1]]), **options)
    assert rois[0].asnumpy().tolist() == [0, 16, 0, 31, 15]
    np.testing.assert_allclose(found.asnumpy(), [[0.1], [-1]])


def test_roi_pooling_sends_the_gradient_to_the_first_of_equal_maxima():
    data = nd.zeros((1, 1, 6, 7))
    data[0, 0, 2, 6] = data[0, 0, 3, 0] = 1
    data.attach_grad()
    with mx.autograd.record():
        pooled = nd.ROIPooling(data, nd.array([[0, 0, 0, 6, 5], [5, 0, 0, 6, 5]]), (1, 1), 1)
    pooled.backward()
    assert pooled.asnumpy().ravel().tolist() == [1, 0]
    assert np.argwhere(data.grad.asnumpy()).tolist() == [[0, 0, 2, 6]]


@pytest.mark.parametrize("pool", [nd.ROIPooling, nd.contrib.ROIAlign])
def test_no_regions_give_an_empty_result(pool):
    with mx.np_shape():
        assert pool(nd.ones((1, 3, 4, 4)), nd.zeros((0, 5)), (2, 2), 1).asnumpy().shape == (0, 3, 2, 2)


def align(*roi):
    return nd.contrib.ROIAlign(nd.ones((1, 1, 4, 4)), nd.array([roi]), (2, 2), 1)


def deform(offset_channels):
    inputs = nd.ones((1, 1, 3, 3)), nd.ones((1, offset_channels, 2, 2)), nd.ones((1, 1, 2, 2))
    return nd.contrib.DeformableConvolution(*inputs, kernel=(2, 2), num_filter=1, no_bias=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: align(1, 0, 0, 2, 2), "ROIAlign: a roi names image 1 in a batch of 1"),
        (lambda: align(0, 0, 0, np.nan, 2), "must be finite"),
        (lambda: align(0, 0, 0, 1e9, 1e9), "too large"),
        (lambda: align(0, 0, 2, 2), "an image index and 4 numbers"),
        (lambda: deform(4), "the offset must have shape"),
        (lambda: nd.contrib.box_nms(nd.ones((2, 5))), "must lie in 5 columns"),
        (lambda: nd.contrib.box_nms(nd.ones((2, 6)), score_index=3), "different columns"),
        (lambda: nd.contrib.box_iou(nd.ones((2, 4)), nd.ones((2, 5))), "4 coordinates"),
        (lambda: nd.contrib.index_copy(nd.ones((2, 1)), nd.array([2]), nd.ones((1, 1))), "index 2 is out of range"),
        (lambda: nd.contrib.BilinearResize2D(nd.ones((1, 1, 2, 2)), mode="odd_scale"), "needs scale_height"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()
