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
