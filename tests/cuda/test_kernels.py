"""Kernels at the sizes that choose each schema, and the library calls in each layout."""

import numpy as np
import pytest

import mxnet as mx
from glueball.backends.cuda.kernels import job, windows
from glueball.backends.cuda.libraries import cudnn
from support.cuda.comparing import check, check_block, normal


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(1,), (7, 9), (64, 48), (131_075,)])
def test_a_chain_with_and_without_whole_vectors(shape, dtype):
    check_block(lambda F, x: F.tanh(x) * x + 1, normal(*shape, dtype=dtype))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((300, 3), 1), ((9, 768), 1), ((2, 5001), 1),  # a row for part of a warp, for one, and for several
        ((3, 40_000), 1), ((70_001,), 0), ((9, 5, 2052), (0, 2)), ((2, 3, 20_000), (0, 2)),  # rows in pieces
        ((6, 40, 50), (0, 2)), ((3000, 64), 0), ((2500, 3), 0), ((7, 130, 33), 1), ((20, 3, 30, 8), (0, 2)),
    ],
)  # fmt: skip
def test_reductions(shape, axis):
    def spread(F, x):
        centred = F.broadcast_sub(x, F.mean(x, axis=axis, keepdims=True))
        return centred, F.sum(centred * centred, axis=axis), F.max(x, axis=axis)

    check_block(spread, normal(*shape) + 3)


@pytest.mark.parametrize("axes", [(0, 2, 1), (2, 1, 0), (1, 0, 2)])
def test_transposes_in_strips(axes):
    check_block(lambda F, x: F.transpose(x, axes=axes) + 1, normal(36, 45, 68))


def test_nan_and_infinity_propagate():
    x = np.array([[np.nan, 1, 2, 3], [np.inf, -np.inf, 0, -0.0], [-1, -2, -3, -4]], "float32")
    check_block(lambda F, x: (F.relu(x), F.max(x, axis=1), F.min(x, axis=0), F.softmax(x), 1 / x), x, gradients=False)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integers_wrap_and_scatter(dtype):
    limits = np.iinfo(dtype)
    x = np.array([limits.min, limits.max, 5, 7, limits.max, 3], dtype)

    def compute():
        a, places = mx.nd.array(x, dtype=dtype), mx.nd.array([[0, 1, 1, 0, 1, 2]])
        a.attach_grad()
        with mx.autograd.record():
            taken = mx.nd.gather_nd(a, places)
        taken.backward(a)
        return [a + a, a * a, -a, abs(a), a / (a % 3 + 1), a.sum(), a.grad]

    check(compute)


def test_offsets_of_64_bits(monkeypatch):
    for module in (job, windows):
        monkeypatch.setattr(module, "LARGEST_SMALL_INDEX", 0)

    def function(F, x):
        pooled = F.Pooling(x, kernel=(2, 2), pool_type="max")
        return F.softmax(pooled.transpose((0, 3, 1, 2))), F.sum(x, axis=(0, 2))

    check_block(function, normal(3, 5, 7, 11))


@pytest.mark.parametrize("value", [1, 2, 3, 7, 641, 2**16, 2**31 - 1])
def test_a_divisor_divides_exactly(value):
    _, multiplier, shift = job.divisor(value)
    n = np.concatenate([np.random.default_rng(0).integers(0, 2**31, 1000), [0, value - 1, value, 2**31 - 1]])
    np.testing.assert_array_equal(((n * (multiplier % 2**32) >> 32) + n) >> shift, n // value)


@pytest.mark.hardware
def test_more_elements_than_32_bits_count():
    x = mx.nd.ones((5, 2**30), mx.gpu(), "int8")
    x[4, -1] = 7
    assert (x + x)[4, -2:].asnumpy().tolist() == [2, 14]
    assert x.max(axis=1).asnumpy().tolist() == [1, 1, 1, 1, 7]
    assert x.T.max(axis=1)[-2:].asnumpy().tolist() == [1, 7]


@pytest.mark.parametrize("with_cudnn", ["1", "0"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((2, 3, 17, 15), {"kernel": (7, 7), "stride": (2, 2), "pad": (3, 3), "num_filter": 16}),
        ((4, 64, 12, 12), {"kernel": (3, 3), "pad": (1, 1), "num_filter": 64}),
        ((2, 16, 6, 6), {"kernel": (1, 1), "num_filter": 24}),
        ((2, 16, 7, 7), {"kernel": (1, 1), "stride": (2, 2), "num_filter": 8}),
        ((2, 12, 9, 8), {"kernel": (3, 2), "dilate": (2, 1), "num_filter": 6, "num_group": 3}),
        ((2, 8, 9, 9), {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "num_filter": 8, "num_group": 8}),
        ((3, 5, 20), {"kernel": (4,), "stride": (3,), "pad": (4,), "num_filter": 7}),
        ((1, 4, 5, 6, 7), {"kernel": (2, 3, 2), "pad": (1, 0, 1), "num_filter": 4}),
    ],
)
def test_convolutions(data, options, dtype, with_cudnn, monkeypatch):
    monkeypatch.setenv("GLUEBALL_CUDNN", with_cudnn)
    runs, run = [], cudnn._Engine.run
    monkeypatch.setattr(cudnn._Engine, "run", lambda *arguments: runs.append(run(*arguments)))
    weight = (options["num_filter"], data[1] // options.get("num_group", 1), *options["kernel"])
    values = normal(*data, dtype=dtype), normal(*weight, dtype=dtype) / 8
    check_block(lambda F, x, w: F.Convolution(x, w, no_bias=True, **options), *values)
    if options["kernel"] == (7, 7):  # cuBLAS would take over without a word, were cuDNN to refuse
        assert bool(runs) == (with_cudnn == "1")


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("shape", [(2, 8, 9, 11), (3, 5, 14), (1, 4, 5, 6, 7)])
def test_pooling_after_a_convolution(shape, kind):
    rank = len(shape) - 2
    window = {"kernel": (3,) * rank, "stride": (2,) * rank, "pad": (1,) * rank, "pooling_convention": "full"}

    def function(F, x, w):
        mixed = F.Convolution(x, w, no_bias=True, kernel=(1,) * rank, num_filter=8)
        return F.Pooling(mixed, pool_type=kind, **window), F.Pooling(F.relu(x), pool_type=kind, **window)

    check_block(function, normal(*shape), normal(8, shape[1], *[1] * rank))


@pytest.mark.parametrize(
    ("left", "right"),
    [((5, 7), (7, 3)), ((1, 7), (7, 1)), ((4, 5, 7), (7, 3)), ((5, 7), (4, 7, 3)), ((2, 1, 5, 7), (3, 7, 2)),
     ((3, 1), (1, 4))],
)  # fmt: skip
def test_products_of_any_strides(left, right):
    def compute():
        a, b = mx.np.array(normal(*left)), mx.np.array(normal(*right))
        block = Products()
        block.hybridize()
        return block(a, b, a.swapaxes(-1, -2), b.swapaxes(-1, -2))

    class Products(mx.gluon.HybridBlock):
        def forward(self, a, b, at, bt):
            return a @ b, at.swapaxes(-1, -2) @ bt.swapaxes(-1, -2), a[..., ::-1, ::2] @ b[..., ::2, :]

    mx.npx.set_np()
    check(compute)


@pytest.mark.hardware
def test_float32_is_true_float32_unless_tf32_is_allowed(monkeypatch):
    x, w = normal(8, 64, 32, 32), normal(64, 64, 3, 3)

    def errors():
        def results(context, dtype):
            block = Both()
            block.hybridize()
            return [one.asnumpy() for one in block(mx.nd.array(x, context, dtype), mx.nd.array(w, context, dtype))]

        pairs = zip(results(mx.gpu(), "float32"), results(mx.cpu(), "float64"))
        return [np.abs(got - want).max() / np.abs(want).max() for got, want in pairs]

    class Both(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, x, w):
            rows = x.reshape((-1, 1024))
            return F.Convolution(x, w, no_bias=True, kernel=(3, 3), num_filter=64), F.dot(rows, rows, transpose_a=True)

    assert max(errors()) < 1e-5
    monkeypatch.setenv("GLUEBALL_TF32", "1")
    assert all(2e-5 < error < 2e-3 for error in errors())


def test_what_cupy_evaluates(monkeypatch):
    from glueball.backends.cuda import plain

    declined, evaluate = [], plain.evaluate
    monkeypatch.setattr(plain, "evaluate", lambda node, arrays: evaluate(node, arrays) or declined.append(node))
    values = normal(2, 32, 32, dtype="float64")

    def compute():
        x = mx.np.array(values, dtype="float64")
        definite, linalg, ties = x @ x.swapaxes(1, 2) + 30 * mx.np.eye(32, dtype="float64"), mx.np.linalg, x.round()
        table = mx.np.zeros((64, 32), dtype="float64")
        table[[3, 5, 3]] = x[0, :3]
        triangular = mx.nd.linalg.trsm(linalg.cholesky(definite).as_nd_ndarray(), x.as_nd_ndarray())
        return [
            mx.np.argsort(ties, axis=1), mx.nd.topk(ties.as_nd_ndarray(), k=3), mx.np.cumsum(x, axis=1), table,
            linalg.inv(x), linalg.solve(x, x[::-1]), linalg.det(x), *linalg.slogdet(x), triangular,
            *linalg.eigh(definite), linalg.eigvalsh(definite), *linalg.svd(x),
        ]  # fmt: skip

    mx.npx.set_np()
    check(compute)
    assert declined == []
    with pytest.raises(mx.MXNetError, match="not positive definite"):
        mx.np.linalg.cholesky(-mx.np.eye(40, ctx=mx.gpu()))
