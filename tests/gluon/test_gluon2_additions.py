"""What MXNet 2 added, as it works beside 1.9.1's behaviour."""

import numpy as onp
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import _deferred_compute as deferred
from mxnet import gluon, nd, np, npx
from mxnet.gluon import nn, rnn
from mxnet.gluon.data import batchify
from mxnet.gluon.data.vision import transforms


def test_what_left_contrib_is_found_in_both_places():
    assert nn.PixelShuffle2D is gluon.contrib.nn.PixelShuffle2D and rnn.LSTMPCell is gluon.contrib.rnn.LSTMPCell
    assert gluon.data.IntervalSampler is gluon.contrib.data.IntervalSampler
    assert not hasattr(nn, "Concurrent")


def test_a_stack_of_cells_is_sized_before_its_first_call():
    stack = rnn.HybridSequentialRNNCell()
    both = rnn.BidirectionalCell(rnn.GRUCell(2), rnn.LSTMPCell(8, 3))
    for cell in (both, rnn.DropoutCell(0.5), rnn.ResidualCell(rnn.RNNCell(5))):
        stack.add(cell)
    stack.infer_shape(0, np.zeros((1, 4, 7)), False)
    assert [one.shape for one in stack.collect_params(".*i2h_weight").values()] == [(6, 7), (32, 7), (5, 5)]


def test_a_packed_vector_is_initialized_and_split_part_by_part():
    layout = {"mode": "lstm", "num_layers": 2, "bidirectional": True, "projection_size": 2}
    packed = gluon.Parameter(shape=(384,), init=mx.init.RNNFused(state_size=3, h2h_bias_initializer="ones", **layout))
    packed.initialize(default_init=mx.init.Constant(7))
    parts = gluon.utils.split_rnn_params(packed.data(), input_size=3, hidden_size=3, **layout)
    assert parts["r1_i2h_weight"].shape == (12, 4) and parts["l0_h2r_weight"].shape == (2, 3)
    assert all((part.asnumpy() == (1 if "h2h_bias" in name else 7)).all() for name, part in parts.items())


def test_parameters_load_from_a_dictionary_and_export_to_one():
    net = nn.Dense(1)
    net.load_dict({"weight": nd.array([[1, 2]]), "bias": nd.array([3])})
    net.hybridize()
    assert net(nd.ones((1, 2))).asscalar() == 6
    graph, arrays = net.export(None)
    assert [f"arg:{name}" for name in graph.list_arguments()[1:]] == list(arrays)


def test_numpys_default_dtypes_hold_in_their_scope():
    def dtypes():
        whole = np.array([1, 2], dtype="int32")
        made = np.ones(1), np.array([1]), np.random.normal(), np.eye(1), whole / 2, whole.mean(), np.arange(2)
        return [one.dtype.name for one in made]

    with mx.np_default_dtype():
        assert dtypes() == ["float64"] * 6 + ["int64"]
    assert dtypes() == ["float32"] * 7


def test_float16_numpy_weights_keep_a_float32_copy():
    weight, update = np.ones(1, "float16"), mx.optimizer.get_updater(mx.optimizer.SGD(multi_precision=True))
    for _ in range(100):
        update(0, np.full(1, 0.01, "float16"), weight)
    assert weight.item() == pytest.approx(0.99, abs=1e-3)


def test_an_optimizer_may_define_step():
    class Descent(mx.optimizer.Optimizer):
        def step(self, indices, weights, grads, states):
            for weight, grad in zip(weights, grads):
                weight -= grad

    weight = nd.ones(1)
    mx.optimizer.get_updater(Descent())(0, nd.array([3]), weight)
    assert weight.asscalar() == -2


def test_a_row_that_is_all_masked_has_zeros_for_softmax_and_gradient():
    x = np.array([[1, 2], [3, 4]])
    x.attach_grad()
    with mx.autograd.record():
        y = npx.masked_softmax(x, np.array([[1, 0], [0, 0]], dtype="bool"))
    y.backward()
    assert y.tolist() == [[1, 0], [0, 0]] and x.grad.tolist() == [[0, 0], [0, 0]]


def test_savez_writes_what_numpy_reads(tmp_path):
    npx.savez(tmp_path / "a.npz", np.arange(2), named=np.array(5))
    assert {name: one.tolist() for name, one in onp.load(tmp_path / "a.npz").items()} == {"arr_0": [0, 1], "named": 5}


def test_deferred_compute_gives_the_values_and_their_graph():
    x = nd.array([1, 2, 3])
    deferred.set_variable(x, mx.sym.var("x"))
    with deferred.context():
        y = x[1:] * 2
        with pytest.raises(mx.MXNetError, match="in place"):
            y += 1
    assert_array_equal(y.asnumpy(), [4, 6])
    assert_array_equal(deferred.get_symbol(y).eval(x=-x)[0].asnumpy(), [-4, -6])


def test_batchify_by_field():
    make = batchify.Group(batchify.Pad(-1), batchify.Stack(), batchify.Append(), batchify.AsList())
    padded, stacked, appended, words = make([([1, 2], 0, [7], "a"), ([], 1, [8, 9], "b")])
    assert (padded.asnumpy().tolist(), padded.dtype) == ([[1, 2], [-1, -1]], onp.int64)
    assert (stacked.shape, [one.shape for one in appended], words) == ((2,), [(1, 1), (1, 2)], ["a", "b"])
    with pytest.raises(ValueError, match="4 functions, but a sample has 1 fields"):
        make([(1,)])
    with pytest.raises(ValueError, match="uint8 cannot hold the padding -1"):
        batchify.Pad(-1, dtype="uint8")([[1], []])


@pytest.mark.parametrize("as_file", [False, True])
def test_a_list_of_images(as_file, tmp_path):
    (tmp_path / "a.png").write_bytes(
        mx.recordio.unpack(mx.recordio.pack_img((0, 0, 0, 0), onp.zeros((2, 3, 3), "uint8"), 1, ".png"))[1]
    )
    (tmp_path / "all.lst").write_text("0\t4\t5\ta.png\n")
    [(image, labels)] = gluon.data.vision.ImageListDataset(tmp_path, "all.lst" if as_file else [[4, 5, "a.png"]])
    assert (image.shape, labels.asnumpy().tolist()) == ((2, 3, 3), [4, 5])


class Wrapping(gluon.HybridBlock):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x)


@pytest.mark.parametrize("array", [nd.array, np.array])
@pytest.mark.parametrize("around", [lambda one: one, lambda one: transforms.HybridCompose([one]), Wrapping])
def test_random_gray_chooses_anew_in_each_call(around, array):
    transform, red = around(transforms.RandomGray()), array([[[100, 0, 0]]], dtype="uint8")
    transform.hybridize(type(transform) is Wrapping or transform._active)
    results = [transform(red) for _ in range(20)]
    assert {type(one) for one in results} == {type(red)}
    assert_allclose(sorted({one.asnumpy()[0, 0, 1] for one in results}), [0, 29.89], rtol=1e-6)


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize(("kind", "corner"), [(transforms.RandomFlipLeftRight, 1), (transforms.RandomFlipTopBottom, 2)])
def test_flips_take_a_probability(kind, corner, hybridize):
    mx.random.seed(0)
    image = nd.arange(4).reshape(2, 2, 1).astype("uint8")
    for p, fewest, most in [(0, 0, 0), (0.9, 40, 49), (1, 50, 50)]:
        flip = kind(p=p)
        flip.hybridize(hybridize)
        assert fewest <= [flip(image).asnumpy()[0, 0, 0] for _ in range(50)].count(corner) <= most


def test_random_crops_reach_into_the_border():
    crop = transforms.RandomCrop(2, pad=(1, 0, 0, 0), pad_value=9)
    assert {crop(nd.ones((2, 2, 3), dtype="uint8")).asnumpy().sum() for _ in range(30)} == {12, 60}


def test_a_batch_norm_that_is_used_twice_moves_its_statistics_in_the_order_of_backward():
    class Twice(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm(momentum=0.5)

        def hybrid_forward(self, F, a, b):
            return self.norm(a) + self.norm(b)

    for active in (False, True):
        net = Twice()
        net.initialize()
        net.hybridize(active)
        with mx.autograd.record():
            y = net(nd.array([[1], [3]]), nd.array([[10], [30]]))
        y.backward()
        assert net.norm.running_mean.data().asscalar() == (20 / 2 + 2) / 2


def test_load_dict_takes_numpy_arrays_before_and_after_initialization():
    net = mx.gluon.nn.Dense(1, use_bias=False)
    for weight in ([[1, 2]], [[3, 4]]):
        net.load_dict({"weight": onp.array(weight, "float32")})
        assert net.weight.data().asnumpy().tolist() == weight


@pytest.mark.parametrize("first", [[[1, -1], [-1, 2]], [[-1, -1], [-1, -1]]])
def test_an_export_keeps_shapes_that_depend_on_values(tmp_path, first):
    class Positives(gluon.HybridBlock):
        def forward(self, x):
            doubled = x * 2
            return doubled[doubled > 0] + 1, x[x[:, 0] > 0], np.flatnonzero(x - 3)

    net, other = Positives(), np.array([[3, 4], [5, -6]])
    net.hybridize()
    with mx.np_shape(), pytest.warns(UserWarning, match="depends on values"):
        net(np.array(first))
        graph_file, _ = net.export(tmp_path / "net")
        found = gluon.SymbolBlock.imports(graph_file, "data")(other)
    assert [one.tolist() for one in found] == [[7, 9, 11], [[3, 4], [5, -6]], [1, 2, 3]]


@pytest.mark.parametrize("remove", [True, False])
def test_an_export_to_memory_removes_casts_as_one_to_files_does(remove):
    net = gluon.nn.HybridLambda(lambda F, x: F.amp_cast(x, dtype="float16") + 1)
    net.hybridize()
    net(nd.ones(2))
    graph, _ = net.export(None, remove_amp_cast=remove)
    assert graph.eval(data=nd.ones(2))[0].asnumpy().dtype == ("float32" if remove else "float16")
