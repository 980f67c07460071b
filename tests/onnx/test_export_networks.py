"""Layers, detection, control flow and randomness, each exported once and run at several sizes."""

import itertools

import numpy as np
import pytest

import mxnet as mx
from glueball.core.extents import Dim
from glueball.core.tensor import Type
from glueball.formats.onnx import export
from support.onnx_runs import predict, run, session_of, uniform, worst_error

sym = mx.sym
X, Y, Z = map(sym.var, "xyz")


def check(net, *cases, tolerance=1e-5):
    """Export with the axes free on which the cases differ, match each case, and give the ONNX operators used.

    A case has a shape or an array for each of x, y and z. The other variables are random parameters.
    """
    cases = [
        {name: uniform(*one, seed=ord(name)) if isinstance(one, tuple) else one for name, one in zip("xyz", case)}
        for case in cases
    ]
    types = {}
    for name, first in cases[0].items():
        extents = zip(*(case[name].shape for case in cases))
        types[name] = Type(tuple(Dim.named() if len(set(all_)) > 1 else all_[0] for all_ in extents), first.dtype)
    arguments, _, states = net.infer_shape(**{name: x.shape for name, x in cases[0].items()})
    shapes = zip(net.list_arguments() + net.list_auxiliary_states(), arguments + states)
    parameters = {
        name: uniform(*shape, seed=seed) + 2 * name.endswith("_var")
        for seed, (name, shape) in enumerate(shapes)
        if name not in types
    }
    model = export.to_model(net._heads, types, parameters)
    session = session_of(model)
    for case in cases:
        assert worst_error(run(session, *case.values()), predict(net, parameters | case)) <= tolerance
    return list(op_types(model.graph))


def op_types(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from op_types(attribute.g)


IMAGES = [(2, 4, 7, 8)], [(1, 4, 10, 5)], [(3, 4, 9, 9)]


@pytest.mark.parametrize(
    ("net", "wanted"),
    [
        (
            sym.Convolution(X, kernel=(3, 2), num_filter=6, num_group=2, stride=(2, 1), dilate=(1, 2), pad=(1, 0)),
            "Conv",
        ),
        (sym.Deconvolution(X, kernel=(3, 3), num_filter=2, stride=(2, 3), adj=(1, 2), pad=(0, 1)), "ConvTranspose"),
        (sym.BatchNorm(X, fix_gamma=True), "BatchNormalization"),
        (sym.BatchNorm(X, fix_gamma=False, eps=0.5), "BatchNormalization"),
        (sym.LeakyReLU(X, act_type="prelu"), "PRelu"),
        (sym.InstanceNorm(X), "InstanceNormalization"),
        (sym.LRN(X, nsize=3, alpha=0.5), "LRN"),
        (sym.Pooling(X, kernel=(2, 2), pooling_convention="full", stride=(2, 2)), "MaxPool"),
        (sym.Pooling(X, global_pool=True, pool_type="avg"), "GlobalAveragePool"),
        (sym.softmax(X, axis=1), "Softmax"),
        (sym.UpSampling(X, scale=3, sample_type="nearest"), "Resize"),
    ],
)
def test_layers_become_one_node(net, wanted):
    assert check(net, *IMAGES) == [wanted]


def test_prelu_slopes_follow_the_channels_when_the_width_is_the_same():
    check(sym.LeakyReLU(X, act_type="prelu"), [(2, 4, 4, 4)])


@pytest.mark.parametrize("convention", ["valid", "full"])
@pytest.mark.parametrize("kind", ["max", "avg", "avg without padding", "sum"])
def test_pooling_at_every_remainder(convention, kind):
    """A last window may lie in the padding alone, which ONNX's `ceil_mode` would drop."""
    options = {"pool_type": kind.split()[0], "count_include_pad": " " not in kind, "pooling_convention": convention}
    for kernel, stride, pad in [(3, 2, 0), (3, 2, 1), (2, 2, 1), (2, 3, 1), (1, 3, 0)]:
        net = sym.Pooling(X, kernel=(kernel, kernel), stride=(stride, stride), pad=(pad, pad), **options).clip(-9, 9)
        cases = [(1, 2, 5, 6)], [(1, 2, 7, 4)]
        for some in (cases, cases[:1], cases[1:]):
            check(net, *some)


def test_padding_with_zeros_is_not_merged_into_max_pooling():
    check(sym.Pooling_v1(X - 2, kernel=(3, 3), pad=(1, 1)), [(1, 2, 5, 5)])
    check(sym.Pooling(sym.pad(X - 2, mode="constant", pad_width=(0,) * 4 + (1,) * 4), kernel=(2, 2)), [(1, 2, 5, 5)])


@pytest.mark.parametrize(
    "net",
    [
        sym.contrib.BilinearResize2D(X, height=11, width=1),
        sym.contrib.BilinearResize2D(X, scale_height=1.5, scale_width=2, align_corners=False),
        sym.contrib.BilinearResize2D(X, scale_height=2, scale_width=2, mode="odd_scale"),
        sym.contrib.AdaptiveAvgPooling2D(X, output_size=(3, 6)),
        sym.contrib.MultiBoxPrior(X, sizes=(0.2, 0.4), ratios=(1, 2)),
        sym.pad(X, mode="reflect", pad_width=(0, 0, 0, 0, 1, 2, 3, 1)),
        sym.Pooling(X, kernel=(3, 3), stride=(2, 2), pooling_convention="same", pad=(0, 0, 0)),
        sym.split_v2(X, (3, 6), axis=2),
        sym.shape_array(X),
        sym.reshape(X, (-3, 0, -1)).mean(axis=(0, 2)),
    ],
)
def test_free_height_and_width(net):
    check(net, *IMAGES)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_clamp_to_a_free_extent(step):
    bounds = itertools.product([None, 0, 2, 6, -1, -3, -7], repeat=2)
    net = sym.concat(*(sym.slice(X, begin=(begin,), end=(end,), step=(step,)) for begin, end in bounds), dim=0)
    session = session_of(export.to_model(net._heads, {"x": Type((Dim.named(),), np.dtype("float32"))}, {}, True))
    for x in map(uniform, (1, 2, 5, 9)):
        wanted = [x[begin:end:step] for begin, end in itertools.product([None, 0, 2, 6, -1, -3, -7], repeat=2)]
        assert worst_error(run(session, x), [np.concatenate(wanted)]) == 0


def test_formulas_of_extents_stay_small_in_a_deep_network():
    net = X
    for _ in range(40):
        net = sym.slice(net, begin=(1,), end=(-1,))
    check(net, [(83,)], [(90,)])


def test_either_of_two_free_extents_may_broadcast():
    net = sym.broadcast_add(X, Y)
    check(sym.Group([net.mean(axis=0), sym.ones_like(net)]), [(1, 2), (3, 2)], [(4, 2), (1, 2)])


@pytest.mark.parametrize(
    ("mode", "wanted"), [("lstm", "LSTM"), ("gru", "GRU"), ("rnn_relu", "RNN"), ("rnn_tanh", "RNN")]
)
@pytest.mark.parametrize("directions", [1, 2])
def test_recurrent_layers_with_free_time_and_batch(mode, wanted, directions):
    states = [sym.zeros((2 * directions, 0, 3)) + index + 0.25 for index in range(1 + (mode == "lstm"))]
    options = {"state_size": 3, "num_layers": 2, "bidirectional": directions == 2, "mode": mode, "state_outputs": True}
    used = check(sym.RNN(X, sym.var("weights"), *states, **options), [(4, 2, 5)], [(1, 3, 5)])
    assert used.count(wanted) == 2


def test_a_recurrent_layer_with_lengths_and_a_projection():
    options = {"projection_size": 2, "bidirectional": True, "use_sequence_length": True, "state_outputs": True}
    inputs = {"state": sym.ones((2, 0, 2)), "state_cell": sym.zeros((2, 0, 3)), "sequence_length": Y}
    net = sym.RNN(X, **inputs, state_size=3, num_layers=1, mode="lstm", **options)
    check(net, [(4, 2, 5), np.array([4, 1], "float32")], [(2, 3, 5), np.array([0, 2, 1], "float32")])


def test_an_unrolled_cell_stores_each_weight_once():
    outputs, _ = mx.rnn.LSTMCell(4).unroll(3, X, merge_outputs=True)
    check(outputs, [(2, 3, 5)], [(4, 3, 5)])
    net = sym.FullyConnected(
        sym.FullyConnected(X, Y, num_hidden=4, no_bias=True, flatten=False),
        Y,
        num_hidden=4,
        no_bias=True,
        flatten=False,
    )
    model = export.to_model(net._heads, {"x": Type((1, 2, 4), np.dtype("float32"))}, {"y": uniform(4, 4)})
    assert len(model.graph.initializer) == 1


def test_foreach_over_a_free_length_keeps_its_layers():
    def step(row, state):
        state = sym.softmax(sym.FullyConnected(row, num_hidden=3) + state)
        return state * 2, state

    used = check(sym.Group(sym.contrib.foreach(step, X, Y)), [(4, 2, 5), (2, 3)], [(1, 3, 5), (3, 3)])
    assert {"Loop", "Gemm", "Softmax"} <= set(used)


def test_while_loop_and_cond():
    def step(total, x):
        following = sym.contrib.cond(total.sum() < 2, lambda: total + 1, lambda: total * 2)
        return x * 3, [following, x + 1]

    outputs, finals = sym.contrib.while_loop(lambda total, x: total.sum() < 40, step, [X, Y], max_iterations=70)
    starts = [np.array([start], "float32") for start in (-100, 0, 50)]
    used = check(sym.Group([outputs, *finals]), *([start, (size, 2)] for start, size in zip(starts, (1, 2, 3))))
    assert {"Loop", "If"} <= set(used)


def test_a_shape_that_depends_on_values():
    picked = sym.contrib.boolean_mask(X, X.sum(axis=1) > 0)
    net = sym.Group([picked.mean(axis=0), sym.ones_like(picked).reshape((-1,))])
    session = session_of(export.to_model(net._heads, {"x": Type((9, 2), np.dtype("float32"))}, {}))
    for x in (uniform(9, 2, seed=seed) for seed in range(3)):
        rows = x[x.sum(1) > 0]
        assert worst_error(run(session, x), [rows.mean(0), np.ones(rows.size, "float32")]) < 1e-6


def crowded_boxes(batch, count):
    """Rows of class, score and corners on a coarse grid, so that scores and overlaps tie. Some boxes are empty."""
    generator = np.random.default_rng(count)
    starts = generator.integers(0, 6, (batch, count, 2))
    parts = [generator.integers(-1, 3, (batch, count, 1)), generator.integers(-2, 8, (batch, count, 1)) / 8]
    return np.concatenate([*parts, starts, starts + generator.integers(-1, 6, starts.shape)], 2).astype("float32")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"id_index": 0, "topk": 30, "valid_thresh": 0.2},
        {"id_index": 0, "force_suppress": True, "background_id": 1, "overlap_thresh": 0},
        {"in_format": "center", "out_format": "corner", "overlap_thresh": 0.25},
        {"valid_thresh": 5, "id_index": 0},
    ],
)
def test_box_nms(options):
    net = sym.contrib.box_nms(X, **options)
    assert "NonMaxSuppression" in check(net, [crowded_boxes(2, 90)], [crowded_boxes(3, 12)], tolerance=0)


@pytest.mark.parametrize("options", [{}, {"nms_topk": 20, "force_suppress": True}, {"nms_threshold": -1}])
def test_multibox_detection(options):
    anchors = sym.contrib.MultiBoxPrior(X, sizes=(0.5, 0.7), ratios=(1, 2))
    scores = sym.Convolution(X, kernel=(1, 1), num_filter=12).transpose((0, 2, 3, 1)).reshape((0, -1, 4))
    offsets = sym.Convolution(X, kernel=(1, 1), num_filter=12).transpose((0, 2, 3, 1)).flatten()
    net = sym.contrib.MultiBoxDetection(
        scores.softmax().transpose((0, 2, 1)), offsets, anchors, threshold=0.4, **options
    )
    check(net, *IMAGES)


@pytest.mark.parametrize(
    "net",
    [
        sym.ROIPooling(X, Y, pooled_size=(2, 3), spatial_scale=0.5),
        sym.contrib.ROIAlign(X, Y, pooled_size=(2, 3), spatial_scale=0.5),
        sym.contrib.ROIAlign(X, Y, pooled_size=(2, 2), spatial_scale=0.5, aligned=True, position_sensitive=True),
        sym.contrib.PSROIPooling(X, Y, pooled_size=3, group_size=2, output_dim=1, spatial_scale=0.5),
    ],
)
def test_regions_that_are_empty_outside_or_padding(net):
    rois = np.array(
        [[0, 1, 2, 9, 11], [1, 4, 4, 4, 4], [-1, 0, 0, 5, 5], [0, -7, 3, 30, 9], [1, 40, 40, 50, 50]], "float32"
    )
    check(net, [(2, 4, 7, 8), rois], [(3, 4, 9, 9), rois[:2]])


def draws(net, *values):
    types = {name: Type(x.shape, x.dtype) for name, x in zip("xyz", values)}
    session = session_of(export.to_model(net._heads, types, {}))
    return [run(session, *values)[0] for _ in range(2)]


@pytest.mark.parametrize(
    ("net", "mean", "deviation"),
    [
        (sym.random.uniform(1, 3, 20000), 2, 3**-0.5),
        (sym.random.normal(1, 2, 20000), 1, 2),
        (sym.random.normal(shape=20000) - sym.random.normal(shape=20000), 0, 2**0.5),
        (sym.random.randint(-2, 2, 20000), -0.5, 1.25**0.5),
        (sym.random.multinomial(sym.arange(3) / 3, 20000), 5 / 3, 2**0.5 / 3),
        (sym.shuffle(sym.arange(20000)).slice_axis(0, 0, 10000) / 20000, 0.5, 12**-0.5),
        (sym.Dropout(sym.ones(20000), p=0.2, mode="always"), 1, 0.5),
    ],
)
def test_random_numbers_are_fresh_in_each_run(net, mean, deviation):
    first, second = draws(net)
    assert not np.array_equal(first, second)
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.07 * deviation)  # 7 standard errors


def test_a_check_of_values_stays_in_the_model():
    with pytest.raises(Exception, match="the_inverse"):
        draws(sym.linalg.inverse(X, name="the_inverse"), np.ones((2, 2), "float32"))


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("erfinv", [-1, -0.9999999, 0, 1e-20, 0.3, 1, 2]),
        ("gammaln", [-3.5, -2, 0, 1e-20, 0.3, 11.9, 12, 1e30]),
        ("gamma", [-3.5, -2.5, 1e-20, 5, 30, 40]),
        ("log1p", [-2, -1, -1e-20, 1e-7, 3, np.inf]),
        ("expm1", [-np.inf, -1e-20, 1e-5, 0.4, 3, np.inf]),
        ("arctan", [-np.inf, -1, 0, 1e-20, 3, np.nan]),
    ],
)
def test_composed_functions_keep_their_relative_accuracy(name, points):
    x = np.array(points, "float32")
    np.testing.assert_allclose(draws(getattr(sym, name)(X), x)[0], getattr(mx.nd, name)(mx.nd.array(x)).asnumpy(), 2e-6)
