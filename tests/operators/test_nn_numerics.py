"""The layers at the edges of their range, and their effects on state."""

import math

import numpy as np
import pytest

import mxnet as mx

pytestmark = pytest.mark.usefixtures("route")


def evaluate(function, *values, dtype="float32"):
    """The output in training, and the gradients of its sum."""
    inputs = [mx.nd.array(value, dtype=dtype) for value in values]
    for x in inputs:
        x.attach_grad()
    with mx.autograd.record():
        output = function(*inputs)
    output.backward()
    return output.asnumpy(), [x.grad.asnumpy() for x in inputs]


def test_the_softmax_family_is_sound_for_huge_logits():
    logits = mx.nd.array([[1e4, 0, -np.inf]])
    np.testing.assert_array_equal(mx.nd.softmax(logits).asnumpy(), [[1, 0, 0]])
    np.testing.assert_array_equal(mx.nd.log_softmax(logits).asnumpy(), [[0, -1e4, -np.inf]])
    loss, [gradient, _] = evaluate(mx.nd.softmax_cross_entropy, logits.asnumpy(), [1])
    assert (loss.tolist(), gradient.tolist()) == ([1e4], [[1, -1, 0]])


@pytest.mark.parametrize(
    ("name", "kind", "low"), [("Activation", "softrelu", 0), ("LeakyReLU", "elu", -0.25), ("LeakyReLU", "gelu", 0)]
)
def test_smooth_rectifiers_do_not_overflow(name, kind, low):
    output, [gradient] = evaluate(lambda x: getattr(mx.nd, name)(x, act_type=kind), [-1000, 1000])
    np.testing.assert_allclose([output, gradient], [[low, 1000], [0, 1]], atol=1e-30)


@pytest.mark.parametrize("name", ["BatchNorm", "LayerNorm", "InstanceNorm", "GroupNorm"])
def test_data_far_from_zero_is_standardized(name):
    signs = np.resize([-1, 1], (1, 1, 64))
    size = 64 if name == "LayerNorm" else 1
    parameters = [np.ones(size), np.zeros(size)] * (2 if name == "BatchNorm" else 1)
    output, _ = evaluate(lambda *inputs: getattr(mx.nd, name)(*inputs, eps=0), 1e5 + signs, *parameters)
    np.testing.assert_allclose(output, signs, rtol=1e-5)


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (mx.nd.L2Normalization, 1 / 16),
        (lambda x: mx.nd.Pooling(x, kernel=(16, 16), pool_type="avg"), 1000),
        (lambda x: mx.nd.Pooling(x, global_pool=True, pool_type="lp", p_value=2), 16000),
        (lambda x: mx.nd.LRN(x, nsize=1, alpha=1, beta=0.5), 1),
    ],
)
def test_half_precision_sums_do_not_overflow(layer, expected):
    output, _ = evaluate(layer, np.full((1, 1, 16, 16), 1000), dtype="float16")
    np.testing.assert_allclose(output, expected, rtol=1e-3)


def test_batch_norm_moves_its_statistics_in_the_backward_pass():
    x, mean, variance = mx.nd.array([[1.0], [5.0]]), mx.nd.array([1.0]), mx.nd.array([2.0])
    x.attach_grad()
    with mx.autograd.record():
        output = mx.nd.BatchNorm(x, mx.nd.ones(1), mx.nd.zeros(1), mean, variance, momentum=0.75)
    assert (mean.asscalar(), variance.asscalar()) == (1, 2)
    output.backward()
    assert (mean.asscalar(), variance.asscalar()) == (1.5, 2.5)


def test_the_sparseness_penalty_moves_its_mean_in_the_backward_pass():
    x, mean = mx.nd.array([[0.25], [0.75]]), mx.nd.array([0.25])
    x.attach_grad()
    with mx.autograd.record():
        output = mx.nd.IdentityAttachKLSparseReg(x, mean, momentum=0.5)
    output.backward()
    assert mean.asscalar() == 0.375


def test_a_window_of_zeros_has_a_norm_with_gradient_zero():
    output, [gradient] = evaluate(
        lambda x: mx.nd.Pooling(x, kernel=2, stride=2, pool_type="lp", p_value=2), [[[0, 0, 3, 4]]]
    )
    np.testing.assert_allclose(output, [[[0, 5]]])
    np.testing.assert_allclose(gradient, [[[0, 0, 0.6, 0.8]]], rtol=1e-6)


def test_a_mean_over_a_cut_window_divides_by_what_is_left_in_both_passes():
    output, [gradient] = evaluate(
        lambda x: mx.nd.Pooling(x, kernel=2, stride=2, pool_type="avg", pooling_convention="full"), [[[1, 3, 5]]]
    )
    assert (output.tolist(), gradient.tolist()) == ([[[2, 5]]], [[[0.5, 0.5, 1]]])


def test_the_correlation_of_equal_images_has_a_slope():
    image = np.ones((1, 1, 1, 1))
    _, gradients = evaluate(lambda a, b: mx.nd.Correlation(a, b, max_displacement=0, is_multiply=False), image, image)
    assert [gradient.item() for gradient in gradients] == [1, -1]


def test_sampling_far_outside_the_image_gives_zero():
    grid = np.array([[1e30, -1e30, 0], [0, 1e10, 0]]).reshape(1, 2, 1, 3)
    output, _ = evaluate(mx.nd.BilinearSampler, np.ones((1, 1, 3, 3)), grid)
    assert output.ravel().tolist() == [0, 0, 1]


def test_probabilities_as_labels_warn_of_the_attributes_that_need_indices():
    with pytest.warns(UserWarning, match="do not apply to probabilities"):
        _, [gradient, _] = evaluate(
            lambda *inputs: mx.nd.SoftmaxOutput(*inputs, normalization="batch"), np.zeros((2, 2)), np.eye(2)
        )
    np.testing.assert_allclose(gradient, 0.5 - np.eye(2))


def test_the_ctc_loss_of_a_long_sequence_is_exact():
    frames, classes, labels = 600, 30, 20
    loss, [gradient, _] = evaluate(mx.nd.CTCLoss, np.zeros((frames, 1, classes)), [range(1, labels + 1)])
    # All paths are equally likely, and distinct labels have this many.
    paths = math.comb(frames + labels, 2 * labels)
    np.testing.assert_allclose(loss, frames * math.log(classes) - math.log(paths), rtol=1e-6)
    np.testing.assert_allclose(gradient.sum(2), 0, atol=1e-6)


def test_the_ctc_loss_accepts_classes_that_are_ruled_out():
    loss, [gradient, _] = evaluate(mx.nd.CTCLoss, [[[0, -np.inf]], [[0, 0]]], [[1]])
    np.testing.assert_allclose(loss, math.log(2), rtol=1e-6)
    np.testing.assert_allclose(gradient, [[[0, 0]], [[0.5, -0.5]]], atol=1e-6)


def test_nan_in_the_padding_reaches_no_output_and_no_gradient():
    x = np.array([1, 2, np.nan]).reshape(3, 1, 1)
    attrs = {"mode": "gru", "state_size": 1, "num_layers": 1, "bidirectional": True}
    others = [np.random.randn(24), np.zeros((2, 1, 1))]
    padded = evaluate(lambda *inputs: mx.nd.RNN(*inputs, use_sequence_length=True, **attrs), x, *others, [2])
    plain = evaluate(lambda *inputs: mx.nd.RNN(*inputs, **attrs), x[:2], *others)
    np.testing.assert_allclose(padded[0], [*plain[0], [[0, 0]]], rtol=1e-5)
    np.testing.assert_allclose(padded[1][1], plain[1][1], rtol=1e-5, atol=1e-7)

    loss, [gradient, *_] = evaluate(lambda *a: mx.nd.CTCLoss(*a, use_data_lengths=True), x.repeat(2, 2), [[1]], [2])
    np.testing.assert_allclose(loss, -math.log(0.75), rtol=1e-6)
    assert gradient[2].tolist() == [[0, 0]]


def test_dropout_acts_between_recurrent_layers():
    # Each layer passes its input on, so the output shows the one mask.
    parameters = np.concatenate([np.eye(8), np.zeros((8, 8))] * 2 + [np.zeros((4, 8))]).ravel()
    output, [gradient, *_] = evaluate(
        lambda *inputs: mx.nd.RNN(*inputs, mode="rnn_relu", state_size=8, num_layers=2, p=0.5),
        *(np.ones((10, 5, 8)), parameters, np.zeros((2, 5, 8))),
    )
    assert set(output.ravel()) == {0, 2} and 0.8 < output.mean() < 1.2
    np.testing.assert_array_equal(gradient, output)


@pytest.mark.parametrize(("clip_nan", "expected"), [(True, -0.5), (False, np.nan)])
def test_clipping_the_cell_state_can_stop_nan(clip_nan, expected):
    inputs = map(mx.nd.array, (np.ones((1, 1, 1)), np.ones(16), np.ones((1, 1, 1)), np.full((1, 1, 1), np.nan)))
    clipping = {"lstm_state_clip_min": -0.5, "lstm_state_clip_max": 0.5, "lstm_state_clip_nan": clip_nan}
    _, _, cell = mx.nd.RNN(*inputs, mode="lstm", state_size=1, num_layers=1, state_outputs=True, **clipping)
    np.testing.assert_array_equal(cell.asnumpy(), [[[expected]]])
