"""Imported models against ONNX Runtime."""

import re

import numpy as np
import onnxruntime
import pytest

import glueball
import mxnet as mx
import onnx
from onnx import numpy_helper, parser
from support import onnx_node_tests as node_tests

GENERATOR = np.random.default_rng(0)


def normal(*shape):
    return GENERATOR.normal(size=shape).astype("float32")


def save(folder, text, opset=17, **weights):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "local": 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def assert_matches(path, block, *inputs):
    session = onnxruntime.InferenceSession(path)
    expected = session.run(None, {one.name: x for one, x in zip(session.get_inputs(), inputs, strict=True)})
    results = block(*(mx.nd.array(x, dtype=x.dtype) for x in inputs))
    for result, want in zip(results if len(expected) > 1 else [results], expected, strict=True):
        assert (result.shape, result.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(result.asnumpy(), want, rtol=1e-4, atol=1e-5)


@pytest.fixture
def classifier(tmp_path):
    text = """g (float[N,3,8,8] image) => (float[N,5] scores) {
        c = Conv<pads=[1,1,1,1]>(image, w) n = BatchNormalization(c, gamma, beta, mean, var) r = Relu(n)
        m = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r) f = Flatten(m) scores = Gemm<transB=1>(f, dense, bias) }"""
    norm = {"gamma": normal(4), "beta": normal(4), "mean": normal(4), "var": 1 + normal(4) ** 2}
    return save(tmp_path, text, w=normal(4, 3, 3, 3), dense=normal(5, 64) / 8, bias=normal(5), **norm)


@pytest.fixture
def attention(tmp_path):
    text = """g (float[N,T,8] x) => (float[N,2,T,T] y) {
        shape = Shape<end=2>(x) heads = Constant<value_ints=[2,4]>() split = Concat<axis=0>(shape, heads)
        q = MatMul(x, w) r = Reshape(q, split) a = Transpose<perm=[0,2,1,3]>(r) b = Transpose<perm=[0,2,3,1]>(r)
        s = MatMul(a, b) y = Softmax(s) }"""
    return save(tmp_path, text, w=normal(8, 8) / 3)


def test_layers_become_mxnets_own_and_run_in_a_module(classifier):
    symbol, arguments, states = mx.contrib.onnx.import_model(classifier)
    assert sorted(states) == ["mean", "var"] and "_onnx" not in symbol.tojson()
    module = mx.mod.Module(symbol, ["image"], None)
    module.bind([("image", (2, 3, 8, 8))], for_training=False)
    module.set_params(arguments, states)
    assert_matches(classifier, module.predict, normal(2, 3, 8, 8))


def test_metadata(classifier):
    expected = {"input_tensor_data": [("image", (0, 3, 8, 8))], "output_tensor_data": [("scores", (0, 5))]}
    assert mx.onnx.get_model_metadata(classifier) == expected


def test_shape_arithmetic_follows_the_input_and_is_compiled_whole(attention):
    block = mx.onnx.import_to_gluon(attention)
    for shape in (1, 3, 8), (4, 7, 8):
        assert_matches(attention, block, normal(*shape))
    assert glueball.explain(block, mx.nd.ones((2, 3, 8))).steps
    assert mx.onnx.import_model(attention)[0].infer_shape(x=(5, 6, 8))[1] == [(5, 2, 6, 6)]


def test_an_imported_model_is_saved_loaded_and_exported_again(attention, tmp_path):
    symbol, arguments, states = mx.onnx.import_model(attention)
    mx.model.save_checkpoint(str(tmp_path / "m"), 0, symbol, arguments, states)
    block = mx.gluon.SymbolBlock.imports(tmp_path / "m-symbol.json", "x", str(tmp_path / "m-0000.params"))
    assert_matches(attention, block, normal(2, 5, 8))
    assert_matches(
        mx.onnx.export_model(symbol, arguments, [(2, 5, 8)], "float32", tmp_path / "again.onnx"), block, normal(2, 5, 8)
    )


def test_a_shape_that_depends_on_data_is_not_exported_again(tmp_path):
    path = save(tmp_path, "g (float[4] x) => (int64[1,?] y) { y = NonZero(x) }")
    with pytest.raises(mx.MXNetError, match=r"_onnx_on_host \(node 'y'\) cannot be exported"):
        mx.onnx.export_model(mx.onnx.import_model(path)[0], {}, [(4,)], "float32", tmp_path / "again.onnx")


def test_a_program_as_the_first_release_stored_it():
    program = (
        '{"inputs":["x"],"steps":[["Constant",1,[],["s"],{"value":{"dtype":"int64","shape":[1],"data":"//////////8="}}],'
        '["Reshape",17,["x","s"],["y"],{}]],"outputs":["y"]}'
    )
    assert mx.nd._internal._onnx(mx.nd.ones((2, 3)), program=program).shape == (6,)


def test_weights_are_trained_and_constants_are_not(tmp_path):
    text = "g (float[N,3] x) => (float[N,100] y) { h = MatMul(x, w) y = Gather<axis=1>(h, order) }"
    block, x = mx.onnx.import_to_gluon(save(tmp_path, text, w=normal(3, 2), order=np.arange(100) % 2)), normal(4, 3)
    with mx.autograd.record():
        y = block(mx.nd.array(x))
    y.backward()
    np.testing.assert_allclose(block.params["w"].grad().asnumpy(), 50 * x.T @ np.ones((4, 2)), rtol=1e-5)
    assert block.params["order"].grad_req == "null"


MODELS = {
    "a shape that is an input": (
        "(float[2,6] x, int64[2] s) => (float[?,?] y) { y = Reshape(x, s) }",
        np.array([4, 3]),
    ),
    "a scalar input": ("(float[2,6] x, int64 i) => (float[6] y) { y = Gather(x, i) }", np.array(-1)),
    "a shape that depends on data": (
        "(float[2,6] x) => (int64[?,2] y) { r = Relu(x) n = NonZero(r) y = Transpose(n) }",
    ),
    "a log-softmax": ("(float[2,6] x) => (float[2,6] y) { r = Relu(x) y = LogSoftmax<axis=0>(r) }",),
    "a spectrum": (
        """(float[2,6] x) => (float[2,4,2] y) {
        last = Constant<value_ints=[2]>() real = Unsqueeze(x, last) y = DFT<onesided=1>(real) }""",
    ),
    "a function of ONNX's": ("(float[2,6] x) => (float[2,6] y) { y = Selu<alpha=2.0>(x) }",),
    "a function of the model's": (
        """(float[2,6] x) => (float[2,6] y) { h = local.Leak<by=0.5>(x) y = local.Leak<by=0.1>(h) }
        <domain: "local", opset_import: ["": 17]>
        Leak<by>(a) => (b) { t = LeakyRelu<alpha: float = @by>(a) b = Neg(t) }""",
    ),
    "a branch on data": (
        """(float[2,6] x, bool c) => (float[2,6] y) {
        y = If(c) <then_branch = a () => (float[2,6] t) { t = Neg(x) },
                   else_branch = b () => (float[2,6] e) { e = Abs(x) }> }""",
        np.array(False),
    ),
    "a sequence that is cut, edited and joined": (
        """(float[2,6] x) => (float[2,?] y, int64[1] n) {
        four = Constant<value_int=4>() first = Constant<value_int=-2>()
        parts = SplitToSequence<axis=1>(x, four) head = SequenceAt(parts, first) r = Relu(head)
        more = SequenceInsert(parts, r, first) fewer = SequenceErase(more) y = ConcatFromSequence<axis=1>(fewer)
        count = SequenceLength(more) one = Constant<value_ints=[1]>() n = Reshape(count, one) }""",
    ),
    "a loop over one sequence that fills another, as PyTorch writes it": (
        """(float[2,6] x) => (float[2,6] y, float[2] last) {
        one = Constant<value_int=1>() go = Constant<value=bool {1}>()
        columns = SplitToSequence<axis=1, keepdims=0>(x, one) n = SequenceLength(columns) none = SequenceEmpty()
        start = SequenceAt(columns, one)
        last, all = Loop(n, go, start, none) <body = b (int64 i, bool c, float[2] h, seq(float[2]) s)
            => (bool d, g, t) {
            d = Identity(c) item = SequenceAt(columns, i) sum = Add(h, item) g = Tanh(sum) t = SequenceInsert(s, g) }>
        y = ConcatFromSequence<axis=1, new_axis=1>(all) }""",
    ),
    "a sequence from a branch, read at a place that is an input": (
        """(float[2,6] x, bool c, int64 i) => (float[2,6] y) { n = Neg(x)
        s = If(c) <then_branch = a () => (seq(float[2,6]) t) { t = SequenceConstruct(x, n) },
                   else_branch = b () => (seq(float[2,6]) e) { e = SequenceConstruct(n, x, x) }>
        y = SequenceAt(s, i) }""",
        np.array(False),
        np.array(-3),
    ),
    "a loop that ends on data": (
        """(float[2,6] x) => (float[2,6] y, float[?,2,6] ys) { go = Constant<value = bool {1}>()
        y, ys = Loop("", go, x) <body = b (int64 i, bool c, float[2,6] v) => (bool more, float[2,6] w, float[2,6] z) {
            w = Add(v, v) z = Identity(v) top = ReduceMax<keepdims=0>(w) end = Constant<value_float=50.0>()
            more = Less(top, end) }> }""",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_models_with(name, tmp_path):
    text, *others = MODELS[name]
    path = save(tmp_path, f"g {text}")
    block = mx.onnx.import_to_gluon(path)
    for _ in range(2):
        assert_matches(path, block, normal(2, 6), *others)


@pytest.mark.parametrize(
    ("node", "weights"),
    [
        ('y = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, w)', {"w": normal(3, 2, 2, 4)}),
        (
            "y = ConvTranspose<strides=[2,3], pads=[1,0,0,2], output_padding=[1,1], group=2>(x, w)",
            {"w": normal(2, 2, 3, 3)},
        ),
        ("y = MaxPool<kernel_shape=[2,3], strides=[2,2], pads=[0,1,1,0], ceil_mode=1>(x)", {}),
        ("y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, count_include_pad=1>(x)", {}),
        ('y = Resize<mode="linear">(x, "", s)', {"s": np.float32([1, 1, 1.5, 0.6])}),
        (
            'y = Resize<mode="cubic", coordinate_transformation_mode="align_corners">(x, "", "", s)',
            {"s": np.array([1, 2, 9, 4])},
        ),
        ('y = Pad<mode="reflect">(x, s)', {"s": np.array([0, 0, 2, 0, 0, 0, 1, 3])}),
        (
            "y = Slice(x, a, b, axes, by)",
            {k: np.array([v]) for k, v in {"a": -2, "b": -99, "axes": 3, "by": -2}.items()},
        ),
    ],
)
def test_windows_and_resampling(node, weights, tmp_path):
    path = save(tmp_path, f"g (float[1,2,7,6] x) => (float[?,?,?,?] y) {{ {node} }}", **weights)
    assert_matches(path, mx.onnx.import_to_gluon(path), normal(1, 2, 7, 6))


@pytest.mark.parametrize(
    ("op", "gates", "more"), [("RNN", 1, ""), ("GRU", 3, ""), ("GRU", 3, ", linear_before_reset=1"), ("LSTM", 4, "")]
)
def test_recurrent_layers_both_ways_on_ragged_batches(op, gates, more, tmp_path):
    text = f"""g (float[4,2,3] x, int32[2] n) => (float[4,2,2,5] y, float[2,2,5] h) {{
        y, h = {op}<hidden_size=5, direction="bidirectional"{more}>(x, w, r, b, n) }}"""
    path = save(tmp_path, text, w=normal(2, 5 * gates, 3), r=normal(2, 5 * gates, 5), b=normal(2, 10 * gates))
    assert_matches(path, mx.onnx.import_to_gluon(path), normal(4, 2, 3), np.int32([4, 2]))


@pytest.mark.parametrize("kind", ["BFLOAT16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ"])
def test_narrow_floats_are_rounded_and_held_in_float32(kind, tmp_path):
    narrow = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    text = "g (float[N] x) => (float[N] y) { a = CastLike<saturate=0>(x, w) y = Cast<to=1>(a) }"
    block = mx.onnx.import_to_gluon(save(tmp_path, text, 19, w=np.ones(2, narrow)))
    ties = np.arange(-600, 600) * 2.0 ** GENERATOR.integers(-24, 12, 1200)
    x = np.float32([*ties, *normal(500), np.inf, np.nan, 1e-40, 3.4e38])
    (array := mx.nd.array(x)).attach_grad()
    with mx.autograd.record():
        y = block(array)
    y.backward()
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(y.asnumpy(), x.astype(narrow).astype("float32"))
    assert (array.grad.asnumpy() == 1).all()


def test_weights_and_activations_of_four_bits(tmp_path):
    int4 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    text = """g (float[N,16] x) => (float[N,6] y) {
        q = QuantizeLinear(x, step, zero) d = DequantizeLinear(q, step, zero)
        v = DequantizeLinear<axis=0>(w, steps) s = Sin(v) y = MatMul(d, s) }"""
    weights = {"w": GENERATOR.integers(-8, 8, (16, 6)).astype(int4), "steps": normal(16)}
    path = save(tmp_path, text, 21, step=np.array(0.1, "float32"), zero=np.array(2, int4), **weights)
    assert_matches(path, mx.onnx.import_to_gluon(path), normal(3, 16))


def test_a_deformable_convolution(tmp_path):
    text = """g (float[1,4,5,6] x, float[1,16,5,3] moves) => (float[1,2,5,3] y) {
        y = DeformConv<pads=[1,0,0,1], strides=[1,2], group=2, offset_group=2>(x, w, moves, b) }"""
    path = save(tmp_path, text, 19, w=normal(2, 2, 2, 2), b=normal(2))
    assert_matches(path, mx.onnx.import_to_gluon(path), normal(1, 4, 5, 6), 2 * normal(1, 16, 5, 3))


def test_weights_in_another_file(classifier):
    onnx.save(onnx.load(classifier), classifier, save_as_external_data=True, location="weights", size_threshold=200)
    assert_matches(classifier, mx.onnx.import_to_gluon(classifier), normal(1, 3, 8, 8))
    (classifier.parent / "weights").unlink()
    with pytest.raises(mx.MXNetError, match="the tensor 'w' cannot be read"):
        mx.onnx.import_model(classifier)


def test_all_that_cannot_be_converted_is_named_with_its_node(tmp_path):
    text = (
        "g (float[2] x) => (float[2] y) { [first] a = local.Magic(x) [second] b = Relu<depth=2>(a) y = Cast<to=14>(b) }"
    )
    with pytest.raises(mx.MXNetError) as caught:
        mx.onnx.import_model(save(tmp_path, text))
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == [
        "local.Magic (node 'first'): this operator is not supported",
        "Relu (node 'second'): its attribute 'depth' is not supported",
        "Cast (node 'y'): ONNX's element type 14 is not supported",
    ]


@pytest.mark.parametrize("length", [0, 5, 300])
def test_a_file_that_is_cut_short(classifier, length):
    classifier.write_bytes(classifier.read_bytes()[:length])
    with pytest.raises(mx.MXNetError, match="model.onnx: this is not an ONNX model"):
        mx.onnx.import_model(classifier)


def test_a_file_with_a_damaged_name(classifier):
    classifier.write_bytes(classifier.read_bytes().replace(b"Relu", b"Re\xffu"))
    with pytest.raises(mx.MXNetError, match="model.onnx: this model is damaged"):
        mx.onnx.import_model(classifier)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_onnxs_node_tests():
    """Those that may fail expect particular random numbers or roundings, or results that ONNX leaves undefined."""
    verdicts = {case.name: node_tests.outcome(case)[0] for case in node_tests.collect()}
    excused = "bernoulli|training_dropout|randomuniform|causal_fp16|dft_inverse|small_log_probability.*expanded"
    excused += "|FLOAT(16)?_to_U?INT[24]|dilations_large_count_include_pad_is_1_ceil_mode_is_True|test_constant$"
    assert not [name for name, verdict in verdicts.items() if verdict == "failed" and not re.search(excused, name)]
    assert list(verdicts.values()).count("passed") > 0.9 * len(verdicts)


@pytest.mark.slow
def test_minilm_at_two_batch_sizes_and_lengths():
    hub = pytest.importorskip("huggingface_hub")
    path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    block, session = mx.onnx.import_to_gluon(path), onnxruntime.InferenceSession(path)
    for shape in (1, 9), (3, 40):
        mask = np.arange(shape[1]) < GENERATOR.integers(4, shape[1], (shape[0], 1))
        values = GENERATOR.integers(1000, 30000, shape), mask.astype("int64"), GENERATOR.integers(0, 2, shape)
        [want] = session.run(None, {one.name: x for one, x in zip(session.get_inputs(), values)})
        error = np.abs(block(*(mx.nd.array(x, dtype="int64") for x in values)).asnumpy() - want).max()
        print(f"{shape}: off by at most {error:.1e}, in values up to {np.abs(want).max():.1f}")
        assert error < 1e-4
