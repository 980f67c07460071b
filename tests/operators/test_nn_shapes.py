"""Inference of the layers' weights and labels, and the errors for what cannot fit."""

import numpy as np
import pytest

import mxnet as mx
from mxnet.base import MXNetError

IMAGES = (2, 6, 5, 7)
BATCH_PARAMETERS = dict.fromkeys(("gamma", "beta", "moving_mean", "moving_var"), (6,))
FOUR_FILTERS = {"kernel": (3, 2), "num_filter": 4}
LSTM = {"mode": "lstm", "state_size": 4, "num_layers": 1}

SIZED = [
    ("Convolution", IMAGES, FOUR_FILTERS | {"num_group": 2}, {"weight": (4, 3, 3, 2), "bias": (4,)}),
    ("Convolution", IMAGES, FOUR_FILTERS | {"layout": "NHWC"}, {"weight": (4, 3, 2, 7), "bias": (4,)}),
    ("Deconvolution", IMAGES, FOUR_FILTERS | {"num_group": 2}, {"weight": (6, 2, 3, 2)}),
    ("FullyConnected", IMAGES, {"num_hidden": 3}, {"weight": (3, 210), "bias": (3,)}),
    ("FullyConnected", IMAGES, {"num_hidden": 3, "flatten": False, "no_bias": True}, {"weight": (3, 7)}),
    ("BatchNorm", IMAGES, {}, BATCH_PARAMETERS),
    ("BatchNorm_v1", IMAGES, {}, BATCH_PARAMETERS),
    ("LayerNorm", IMAGES, {}, {"gamma": (7,), "beta": (7,)}),
    ("InstanceNorm", IMAGES, {}, {"gamma": (6,), "beta": (6,)}),
    ("GroupNorm", IMAGES, {"num_groups": 3}, {"gamma": (3,), "beta": (3,)}),
    ("LeakyReLU", IMAGES, {"act_type": "prelu"}, {"gamma": (6,)}),
    ("softmax", IMAGES, {"axis": 1, "use_length": True}, {"length": (2, 5, 7)}),
    ("SoftmaxOutput", (4, 3), {}, {"label": (4,)}),
    ("SoftmaxOutput", IMAGES, {"multi_output": True}, {"label": (2, 35)}),
    ("SoftmaxOutput", IMAGES, {"preserve_shape": True}, {"label": (2, 6, 5)}),
    ("LinearRegressionOutput", (4, 1), {}, {"label": (4,)}),
    ("LogisticRegressionOutput", (4, 3), {}, {"label": (4, 3)}),
    ("SVMOutput", (4, 3), {}, {"label": (4,)}),
    ("IdentityAttachKLSparseReg", (4, 3), {}, {"moving_avg": (3,)}),
    ("SequenceLast", IMAGES, {"use_sequence_length": True}, {"sequence_length": (6,)}),
    ("SequenceMask", IMAGES, {"use_sequence_length": True, "axis": 1}, {"sequence_length": (2,)}),
    ("UpSampling", IMAGES, {"scale": 3, "sample_type": "bilinear", "num_filter": 6}, {"weight": (6, 1, 5, 5)}),
    ("RNN", (5, 2, 3), LSTM, {"parameters": (144,), "state": (1, 2, 4), "state_cell": (1, 2, 4)}),
    ("RNN", (5, 2, 3), LSTM | {"projection_size": 2},
     {"parameters": (120,), "state": (1, 2, 2), "state_cell": (1, 2, 4)}),
    ("RNN", (5, 2, 3), LSTM | {"mode": "gru", "bidirectional": True}, {"parameters": (216,), "state": (2, 2, 4)}),
]  # fmt: skip


@pytest.mark.parametrize(("name", "shape", "attrs", "expected"), SIZED, ids=[case[0] for case in SIZED])
def test_the_data_sizes_the_other_inputs(name, shape, attrs, expected):
    layer = getattr(mx.sym, name)(mx.sym.var("x"), name="layer", **attrs)
    arguments, _, states = layer.infer_shape(x=shape)
    names = layer.list_arguments() + layer.list_auxiliary_states()
    assert dict(zip(names, arguments + states)) == {"x": shape} | {f"layer_{key}": one for key, one in expected.items()}


@pytest.mark.parametrize("directions", [1, 2])
def test_the_input_width_reaches_recurrent_weights_through_their_concatenation(directions):
    matrices = [mx.sym.var(f"w{index}", shape=(4, 4 * (index % 2))) for index in range(2 * directions)]
    parts = [matrix.reshape(-1) for matrix in matrices] + [mx.sym.var("biases", shape=(8 * directions,))]
    parameters = mx.sym._internal._rnn_param_concat(*parts, dim=0)
    layer = mx.sym.RNN(
        mx.sym.var("x"), parameters, mode="rnn_tanh", state_size=4, num_layers=1, bidirectional=directions == 2
    )
    assert layer.infer_shape(x=(5, 2, 9))[0][1 : 1 + 2 * directions] == [(4, 9), (4, 4)] * directions


def test_a_recurrent_layer_infers_with_an_unknown_length():
    layer = mx.sym.RNN(mx.sym.var("x"), state_outputs=True, **LSTM)
    assert layer.infer_shape_partial(x=(0, 2, 3))[1] == [(0, 2, 4), (1, 2, 4), (1, 2, 4)]


def test_batch_norm_keeps_full_precision_parameters_for_half_precision_data():
    arguments, outputs, states = mx.sym.BatchNorm(mx.sym.var("x")).infer_type(x="float16")
    assert (arguments, outputs, states) == ([np.float16, np.float32, np.float32], [np.float16], [np.float32] * 2)


def test_nearest_upsampling_takes_its_input_as_data():
    image = np.arange(6, dtype="float32").reshape(1, 1, 2, 3)
    attrs = {"scale": 3, "sample_type": "nearest"}
    [symbolic] = mx.sym.UpSampling(data=mx.sym.var("x"), **attrs).eval(x=mx.nd.array(image))
    for result in (symbolic, mx.nd.UpSampling(data=mx.nd.array(image), **attrs)):
        np.testing.assert_array_equal(result.asnumpy(), image.repeat(3, 2).repeat(3, 3))


FILTERS = {"kernel": (3, 3), "num_filter": 4, "no_bias": True}
RECURRENT = [(5, 2, 3), (144,), (1, 2, 4), (1, 2, 4)]
REFUSED = [
    ("Convolution", [IMAGES, (4, 5, 3, 3)], FILTERS, "input channels"),
    ("Convolution", [IMAGES, (4, 6, 3, 3)], FILTERS | {"dilate": (3, 3)}, "larger than the padded input"),
    ("Convolution", [IMAGES, (4, 6, 3, 3)], FILTERS | {"stride": (0, 1)}, "must be positive"),
    ("Convolution", [IMAGES, (4, 6, 3, 3)], FILTERS | {"pad": (1,)}, "one value for each"),
    ("Deconvolution", [IMAGES, (6, 4, 3, 3)], FILTERS | {"adj": (1, 1)}, "less than the stride"),
    ("Deconvolution", [IMAGES, (6, 4, 3, 3)], FILTERS | {"target_shape": (9, 9)}, "target_shape"),
    ("Deconvolution", [IMAGES, (6, 4, 3, 3)], FILTERS | {"pad": (4, 4)}, "leaves no output"),
    ("Deconvolution", [IMAGES, (6, 2, 3, 3)], FILTERS, "num_filter"),
    ("Pooling", [IMAGES], {"kernel": (2, 2), "pool_type": "lp"}, "p_value"),
    ("Pooling", [IMAGES], {"kernel": (2, 2), "pad": (1, 1), "pooling_convention": "same"}, "takes no pad"),
    ("Pooling", [IMAGES], {"kernel": (2, 2), "stride": (0, 0), "pooling_convention": "full"}, "must be positive"),
    ("GroupNorm", [IMAGES, (4,), (4,)], {"num_groups": 4}, "must divide the 6 channels"),
    ("LRN", [IMAGES], {"nsize": 0}, "must be positive"),
    ("Dropout", [IMAGES], {"p": 1.5}, "between 0 and 1"),
    ("log_softmax", [IMAGES], {"use_length": True}, "only softmax"),
    ("SoftmaxOutput", [(4, 3), (3,)], {}, r"must have shape \(4,\)"),
    ("MAERegressionOutput", [(4, 3), (4, 2)], {}, "one label for each output"),
    ("SequenceMask", [IMAGES, (2,)], {"use_sequence_length": True}, "one length for each sequence"),
    ("SequenceLast", [IMAGES, (6,)], {"use_sequence_length": True}, "out of range"),
    ("RNN", [(5, 2, 4), *RECURRENT[1:]], LSTM, "shape of parameters"),
    ("RNN", RECURRENT, LSTM | {"lstm_state_clip_min": 0}, "lstm_state_clip_max"),
    ("RNN", RECURRENT[:3], LSTM | {"mode": "gru", "projection_size": 2}, "only an LSTM"),
    ("CTCLoss", [(5, 2, 3), (3, 2)], {}, "one row of labels"),
    ("UpSampling", [IMAGES, (2, 6, 3, 7)], {"scale": 2, "sample_type": "nearest"}, "must divide the output"),
    ("UpSampling", [IMAGES], {"scale": 0, "sample_type": "nearest"}, "positive integers"),
    ("Crop", [IMAGES], {"h_w": (3, 3), "offset": (3, 0)}, "do not fit"),
    ("BilinearSampler", [IMAGES, (2, 3, 4, 4)], {}, "2 coordinates"),
    ("GridGenerator", [(2, 6)], {"transform_type": "affine"}, "target_shape"),
    ("col2im", [(2, 8, 5)], {"kernel": (2, 2), "output_size": (3, 3)}, "each place"),
    ("Correlation", [IMAGES, IMAGES], {"max_displacement": 3}, "must fit the padded data"),
]


@pytest.mark.parametrize(("name", "shapes", "attrs", "cause"), REFUSED, ids=[case[0] for case in REFUSED])
def test_bad_input_is_refused_by_name(name, shapes, attrs, cause):
    with pytest.raises(MXNetError, match=f"{name}: .*{cause}"):
        getattr(mx.nd, name)(*map(mx.nd.zeros, shapes), **attrs)


def test_training_with_statistics_from_no_device_is_refused():
    with mx.autograd.train_mode(), pytest.raises(MXNetError, match="at least 1"):
        mx.nd.contrib.SyncBatchNorm(mx.nd.ones(IMAGES), *[mx.nd.ones(6)] * 4, ndev=0, key="layer")


EMPTY = [
    ("Convolution", [(0, 6, 5, 7), (4, 6, 3, 3)], FILTERS, (0, 4, 3, 5)),
    ("Deconvolution", [(0, 6, 5, 7), (6, 4, 3, 3)], FILTERS, (0, 4, 7, 9)),
    ("Pooling", [(0, 6, 5, 7)], {"kernel": (2, 2)}, (0, 6, 4, 6)),
    ("LayerNorm", [(0, 6), (6,), (6,)], {}, (0, 6)),
    ("softmax", [(3, 0)], {}, (3, 0)),
    ("RNN", [(0, 2, 3), *RECURRENT[1:]], LSTM, (0, 2, 4)),
    ("RNN", [(5, 0, 3), (144,), (1, 0, 4), (1, 0, 4)], LSTM, (5, 0, 4)),
    ("CTCLoss", [(5, 2, 3), (2, 0)], {}, (2,)),
    ("UpSampling", [(0, 6, 5, 7)], {"scale": 2, "sample_type": "nearest"}, (0, 6, 10, 14)),
    ("BilinearSampler", [(0, 6, 5, 7), (0, 2, 3, 3)], {}, (0, 6, 3, 3)),
]


@pytest.mark.parametrize(("name", "shapes", "attrs", "expected"), EMPTY, ids=[case[0] for case in EMPTY])
def test_empty_inputs_pass_forwards_and_backwards(route, name, shapes, attrs, expected):
    with mx.np_shape():
        inputs = [mx.nd.zeros(shape) for shape in shapes]
        for x in inputs:
            x.attach_grad()
        with mx.autograd.record():
            output = getattr(mx.nd, name)(*inputs, **attrs)
        output.backward()
        assert output.shape == expected
        assert all(np.isfinite(x.grad.asnumpy()).all() for x in inputs)


def test_pooling_takes_an_equal_pad_for_each_side_and_refuses_unequal_ones():
    x = mx.nd.arange(16).reshape(1, 1, 4, 4)
    pooled = mx.nd.Pooling(x, kernel=(3, 3), pad=(1, 1, 1, 1), pool_type="max")
    assert pooled.asnumpy()[0, 0].tolist() == [[5, 6, 7, 7], [9, 10, 11, 11], [13, 14, 15, 15], [13, 14, 15, 15]]
    with pytest.raises(mx.MXNetError, match="one value for each"):
        mx.nd.Pooling(x, kernel=(3, 3), pad=(1, 1, 0, 0), pool_type="max")
