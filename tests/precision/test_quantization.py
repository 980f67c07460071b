import ctypes
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import glueball
import mxnet as mx
from mxnet import gluon, nd, sym
from mxnet.contrib import quantization
from mxnet.gluon import nn
from support.routes import forced_route


@pytest.fixture
def images():
    mx.random.seed(0)
    return nd.random.normal(shape=(32, 3, 8, 8))


@pytest.fixture
def net(images):
    net = nn.HybridSequential(prefix="")
    net.add(nn.Conv2D(8, 3, prefix="first_"), nn.BatchNorm(), nn.Activation("relu"))
    net.add(
        nn.Conv2D(8, 3, groups=8, activation="relu", prefix="depthwise_"), nn.MaxPool2D(), nn.Dense(5, prefix="last_")
    )
    net.initialize(mx.init.Xavier())
    net.hybridize()
    net(images)
    for bias in net.collect_params(".*bias").values():
        bias.set_data(nd.random.normal(scale=0.1, shape=bias.shape))
    return net


@pytest.fixture
def model(net, tmp_path):
    net.export(tmp_path / "float")
    graph, args, auxs = mx.model.load_checkpoint(tmp_path / "float", 0)
    return sym.SoftmaxOutput(graph, name="softmax"), args, auxs


def error(got, wanted):
    return ((got - wanted).norm() / wanted.norm()).asscalar()


def quantized_layers(params):
    return {name.split("_")[0] for name in params if name.endswith("_quantize")}


def predict(graph, args, auxs, images):
    module = mx.mod.Module(graph)
    module.bind([("data", images.shape)], [("softmax_label", images.shape[:1])], for_training=False)
    module.set_params(args, auxs)
    return module.predict(mx.io.NDArrayIter(images, batch_size=len(images)))


@pytest.mark.parametrize("dtype", ["auto", "int8"])
@pytest.mark.parametrize("mode", ["none", "naive", "entropy"])
def test_a_quantized_net_is_close_and_survives_export(net, images, mode, dtype, tmp_path):
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(images, nd.zeros(32)), 16)
    quantized = quantization.quantize_net(net, dtype, calib_data=loader, calib_mode=mode)
    assert quantized_layers(quantized.collect_params()) == {"first", "depthwise", "last"}
    assert "first_weight" not in quantized.collect_params()
    assert 0 < error(quantized(images), net(images)) < 0.04
    graph, params = quantized.export(tmp_path / "int8")
    assert_array_equal(gluon.SymbolBlock.imports(graph, "data", params)(images).asnumpy(), quantized(images).asnumpy())


def test_the_compiled_net_multiplies_bytes_and_equals_the_interpreted(net, images):
    results = []
    for route in ("never", "always"):
        with forced_route(route):
            quantized = quantization.quantize_net(net, calib_data=[images], calib_mode="naive")
            results.append(quantized(images).asnumpy())
            report = str(glueball.explain(quantized, images))
    assert "int8_convolution" in report and "host" not in report
    assert_allclose(*results, atol=1e-6)


def test_channel_wise_scales_keep_small_filters(images):
    layer = nn.Conv2D(2, 3, in_channels=3, use_bias=False)
    layer.initialize()
    layer.weight.data()[0] *= 1e-3
    options = {"data_shapes": [mx.io.DataDesc("data", (1, 3, 8, 8))]}
    whole, each = (
        error(
            quantization.quantize_net_v2(layer, quantize_granularity=kind, **options)(images)[:, 0], layer(images)[:, 0]
        )
        for kind in ("tensor-wise", "channel-wise")
    )
    assert each < 0.03 < whole


def test_exclusions(net, images):
    def layers(**options):
        return quantized_layers(quantization.quantize_net(net, calib_data=[images], **options).collect_params())

    assert layers(quantize_mode="smart") == {"first", "last"}
    assert layers(exclude_layers=["first_fwd"], exclude_layers_match=["^dep"]) == {"last"}
    assert layers(exclude_layers_match=["first_", "last("]) == {"depthwise", "last"}
    assert layers(exclude_operators=["Convolution", "FullyConnected"], calib_mode="naive") == set()


def test_a_gluon_2_block_with_two_inputs_and_nested_results(images):
    class Pair(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.dense = nn.Dense(4, flatten=False)

        def forward(self, a, b):
            return self.dense(a), [self.dense(b), a + b]

    with mx.util.np_shape(), mx.util.np_array():
        block, inputs = Pair(), [images.as_np_ndarray(), abs(images).as_np_ndarray()]
        block.initialize()
        shapes = [mx.io.DataDesc(name, images.shape) for name in "ab"]
        quantized = quantization.quantize_net(block, calib_data=[inputs], data_shapes=shapes, calib_mode="naive")
        first, (second, _) = quantized(*inputs)
        assert isinstance(first, mx.np.ndarray)
        assert_allclose(second.asnumpy(), block(*inputs)[1][0].asnumpy(), atol=0.01)


def test_a_model_runs_in_a_module_and_calibrates_on_as_many_examples_as_asked(model, images):
    seen = nd.concat(images, images * 100, dim=0)
    options = {"calib_data": mx.io.NDArrayIter(seen, batch_size=16), "num_calib_examples": 32}
    quantized = quantization.quantize_model(*model, calib_mode="naive", **options)
    assert quantized[0].list_outputs() == model[0].list_outputs()
    assert float(quantized[0].attr_dict()["data_quantize"]["max_calib_range"]) == images.max().asscalar()
    assert 0 < error(predict(*quantized, images), predict(*model, images)) < 0.02


def test_calibrating_by_hand_gives_the_same_graph(model, images):
    graph, args, auxs = model
    qsym, _, _, collector = quantization.quantize_graph(*model, quantize_mode="smart")
    executor = graph.bind(mx.cpu(), args | {"data": images, "softmax_label": nd.zeros(32)}, aux_states=auxs)
    executor.set_monitor_callback(collector.collect, monitor_all=True)
    executor.forward()
    by_hand = quantization.calib_graph(qsym, args, auxs, collector)
    whole = quantization.quantize_model(*model, calib_data=mx.io.NDArrayIter(images, batch_size=32))
    assert by_hand[1].keys() == whole[1].keys()
    assert error(predict(*by_hand, images), predict(*whole, images)) < 1e-3


def test_a_collector_of_ones_own(net, images):
    class Fixed:
        min_max_dict = {}  # noqa: RUF012

        def collect(self, name, array):
            self.min_max_dict[name] = (-7, 7)

    block = quantization.quantize_net_v2(net, calib_data=[images], calib_mode="customize", LayerOutputCollector=Fixed())
    assert block(sym.var("data")).attr_dict()["data_quantize"]["max_calib_range"] == "7.0"


def test_a_collector_written_for_mxnet_gets_handles(net, images):
    class Extremes:
        min_max_dict = {}  # noqa: RUF012

        def collect(self, name, handle):
            array = nd.NDArray(ctypes.cast(handle, mx.base.NDArrayHandle), writable=False)
            self.min_max_dict[mx.base.py_str(name)] = array.min().asscalar(), array.max().asscalar()

    quantization.quantize_net_v2(net, calib_data=[images], calib_mode="customize", LayerOutputCollector=Extremes())
    assert Extremes.min_max_dict["data"] == (images.min().asscalar(), images.max().asscalar())


def test_the_first_half_settles_the_dtype(model, images):
    qsym, args, auxs, collector = quantization.quantize_graph(*model, calib_mode="naive", quantized_dtype="auto")
    collector.min_max_dict.update(dict.fromkeys(collector.include_layer, (0, 1)))
    graph = quantization.calib_graph(qsym, args, auxs, collector, "naive")[0]
    assert graph.get_internals()["data_quantize_output0"].infer_type(data="float32")[1] == [np.uint8]


class Scaled(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.dense, self.shift = nn.Dense(4), self.params.get("shift", shape=(1,), init="ones")

    def hybrid_forward(self, F, x, y, scale=None, shift=None):
        return F.broadcast_add(self.dense(x + y if scale is None else (x + y) * scale), shift)


@pytest.mark.parametrize("count", [2, 3])
def test_a_loader_of_several_inputs(images, count):
    net, inputs = Scaled(), [images, images.abs(), images.sign()][:count]
    net.initialize()
    labels = [nd.zeros(32)] * (count == 3)
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(*inputs, *labels), 16)
    quantized = quantization.quantize_net(net, calib_data=loader, calib_mode="naive")
    assert 0 < error(quantized(*inputs), net(*inputs)) < 0.01


def test_batches_of_numpy_arrays(net, images):
    quantized = quantization.quantize_net(net, calib_data=[images.asnumpy().astype("float64")], calib_mode="naive")
    assert 0 < error(quantized(images), net(images)) < 0.04


def test_a_graph_can_be_timed_without_its_weights(model, images):
    graph = quantization.quantize_model(*model, calib_mode="none", quantize_granularity="channel-wise")[0]
    module = mx.mod.Module(graph)
    module.bind([("data", images.shape)], [("softmax_label", (32,))], for_training=False)
    module.init_params(mx.init.Xavier())
    assert module.get_params()[0]["last_weight_quantize_scale"].asnumpy().tolist() == [1] * 5


def test_layers_that_cannot_be_quantized_are_named(model):
    graph, args, auxs = model
    with pytest.warns(UserWarning, match="^last_fwd cannot be quantized"):
        quantization.quantize_graph(graph, args | {"last_weight": args["last_weight"].astype("float16")}, auxs)


def test_a_graph_that_mxnet_fused():
    prefix = Path(__file__).parents[1] / "partition" / "fixtures" / "convolutions"
    graph, arrays = sym.load(f"{prefix}-symbol.json"), nd.load(f"{prefix}.params")
    data = arrays.pop("data")

    def quantized(**options):
        return quantization.quantize_model(
            graph, arrays, {}, calib_data=[data], calib_mode="naive", quantize_mode="full", **options
        )[:2]

    qsym, args = quantized()
    assert '"_sg_mkldnn' not in qsym.tojson() and qsym.list_outputs() == graph.list_outputs()
    assert 0 < error(qsym.eval(data=data, **arrays | args)[0], arrays["output0"]) < 0.04
    fused = next(one.name for one in graph.get_internals() if one.name.startswith("sg_mkldnn"))
    assert quantized(excluded_sym_names=[fused])[0].tojson().count('"_sg_mkldnn') == 1
    assert "quantized_conv" not in quantized(excluded_op_names=["Convolution"])[0].tojson()


def test_a_quantized_lstm_follows_the_float_one():
    mx.random.seed(0)
    x, states = nd.random.normal(shape=(5, 2, 4)), [nd.random.normal(shape=(4, 2, 3)) for _ in range(2)]
    weights = nd.random.normal(scale=0.3, shape=(2 * 12 * (9 + 11),))
    options = {"mode": "lstm", "state_size": 3, "num_layers": 2, "bidirectional": True, "state_outputs": True}
    codes, scale, shift = nd.contrib.quantize_asym(x)
    results = nd.contrib.quantized_rnn(codes, weights, *states, scale, shift, quantized="true", **options)
    for got, wanted in zip(results, nd.RNN(x, weights, *states, **options), strict=True):
        assert 0 < error(got, wanted) < 0.01


def test_the_entropy_operator():
    values = np.append(np.random.default_rng(0).normal(size=10**5), 50)
    counts, edges = map(nd.array, np.histogram(values, 8001, (-50, 50)))
    (fine, fine_loss), (coarse, coarse_loss) = (
        [x.asscalar() for x in nd.contrib.calibrate_entropy(counts, edges, num_quantized_bins=n)] for n in (255, 15)
    )
    assert 2 < coarse <= fine < 8 and 0 < fine_loss < coarse_loss < 1
    for bad, message in [((counts, edges[1:]), "one more edge"), ((counts[1:], edges[1:]), "odd number")]:
        with pytest.raises(mx.MXNetError, match=message):
            nd.contrib.calibrate_entropy(*bad)


def test_entropy_clips_an_outlier_and_keeps_a_flat_distribution():
    def threshold(values):
        collector = quantization._calibration.Collector(["x"], keeps_histograms=True)
        for part in (values * 0, values * 1e-9, values[:100], values):
            collector.collect("x", nd.array(part))
        assert collector.hist_dict["x"].counts.sum() == 3 * len(values) + 100
        return quantization._calibration.entropy_ranges(collector.hist_dict, "int8")["x"][1]

    generator = np.random.default_rng(0)
    assert 3 < threshold(np.append(generator.normal(size=10**5), 50)) < 8
    assert 0.98 < threshold(generator.uniform(-1, 1, 10**5)) <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calib_mode": "best"}, "calib_mode must be one of"),
        ({"calib_mode": "customize"}, "LayerOutputCollector"),
        ({"calib_data": None}, "needs a DataIter or a DataLoader"),
        ({"calib_data": []}, "no examples"),
        ({"calib_data": [nd.full((1, 3, 8, 8), np.nan)]}, "data cannot be calibrated"),
        ({"quantized_dtype": "uint8"}, "data goes down to .* use quantized_dtype='auto'"),
        ({"excluded_sym_names": ["ghost"]}, "no node named ghost"),
        ({"data_names": ["picture"]}, "calibration needs data"),
    ],
)
def test_bad_arguments(model, images, options, message):
    with pytest.raises((ValueError, mx.MXNetError), match=message):
        quantization.quantize_model(*model, **{"calib_data": [images]} | options)
