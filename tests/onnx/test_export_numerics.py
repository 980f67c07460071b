"""Operators that become algorithms in ONNX: factorizations, samplers and OpenCV's image functions."""

import numpy as np
import pytest
from scipy import stats

import mxnet as mx
from glueball.core.extents import Dim
from glueball.core.tensor import Type
from glueball.formats.onnx import export
from glueball.graph.node import Entry, Node
from glueball.ops import OPERATORS
from mxnet._frontend.imperative import apply
from support.onnx_runs import run, session_of, uniform


def exported(name, *values, free=(), **attrs):
    """The operator's outputs in ONNX Runtime. The axes `free` of the first input are left open."""
    inputs = {f"x{at}": Type(x.shape, x.dtype) for at, x in enumerate(values)}
    if free:
        shape = tuple(Dim.named(f"axis{at}") if at in free else n for at, n in enumerate(values[0].shape))
        inputs["x0"] = Type(shape, values[0].dtype)
    sources = [Entry(Node(None, one)) for one in inputs]
    node = Node(OPERATORS[name], "tested", {key: str(x) for key, x in attrs.items()}, sources)
    return run(session_of(export.to_model(node.outputs(), inputs, {}, name.startswith("_np"))), *values)


def in_engine(name, *values, **attrs):
    return apply(name, mx.nd.NDArray, *(mx.nd.array(x, dtype=x.dtype) for x in values), **attrs).asnumpy()


def hard_matrices(order):
    """Zero, of low rank, with repeated and opposite eigenvalues, and with values over twelve powers of ten."""
    turn = np.linalg.qr(uniform(order, order).astype("float64"))[0]
    spectra = [np.zeros(order), np.arange(order) < 2, np.arange(order) % 3 - 1, np.logspace(0, -12, order)]
    return np.stack([np.eye(order), *((turn * values) @ turn.T for values in spectra)])


@pytest.mark.parametrize("order", [1, 2, 7, 24])
def test_eigenvalues_and_singular_values_of_hard_matrices(order):
    a, eye = hard_matrices(order), np.broadcast_to(np.eye(order), (5, order, order))
    rows, values = exported("_linalg_syevd", a, free=(0,))
    left, singular, right = exported("_npi_svd", a, free=(0,))
    for got, wanted in [
        (values, np.linalg.eigvalsh(a)),
        (singular, np.linalg.svd(a, compute_uv=False)),
        (rows.swapaxes(1, 2) * values[:, None] @ rows, a),
        (left * singular[:, None] @ right, a),
        *((x @ x.swapaxes(1, 2), eye) for x in (rows, left, right)),
    ]:
        np.testing.assert_allclose(got, wanted, atol=1e-12)


@pytest.fixture
def fixed_key(monkeypatch):
    monkeypatch.setattr(export.sampling, "fresh_key", lambda: export.sampling.p.constant(2024, np.dtype("int64")))
    monkeypatch.setattr(export.emitter, "_SMALL_BYTES", 0)  # so that the runtime draws, not the folding of constants


def assert_frequencies(draws, chances):
    """Of the outcomes 0, 1 … The last takes all that lie beyond."""
    counts = np.bincount(np.minimum(draws.ravel().astype(int), len(chances) - 1), minlength=len(chances))
    chances = np.append(chances[:-1], 1 - np.sum(chances[:-1]))
    expected = stats.binom(draws.size, chances.clip(0, 1))
    assert np.minimum(expected.cdf(counts), expected.sf(counts - 1)).min() > 1e-5


@pytest.mark.usefixtures("fixed_key")
class TestSamplers:
    def test_gamma(self):
        alphas = np.array([0.1, 1, 2.5, 400])
        [draws] = exported("_sample_gamma", alphas, np.full(4, 3.0), shape=(5000,), dtype="float64")
        for alpha, row in zip(alphas, draws):
            assert stats.kstest(row, stats.gamma(alpha, scale=3).cdf).pvalue > 1e-3

    def test_poisson(self):
        rates = np.array([0, 0.3, 9.9, 10, 55, 1e6])
        [draws] = exported("_sample_poisson", rates, shape=(10_000,))
        for rate, row in zip(rates[:-1], draws):
            assert_frequencies(row, stats.poisson(rate).pmf(np.arange(100)))
        assert stats.kstest(draws[-1], stats.norm(1e6, 1e3).cdf).pvalue > 1e-3

    def test_negative_binomial(self):
        [draws] = exported("_random_negative_binomial", k=3, p=0.2, shape=(10_000,))
        assert_frequencies(draws, stats.nbinom(3, 0.2).pmf(np.arange(60)))

    def test_choices_and_counts(self):
        chances = np.array([0.5, 0, 0.2, 0.3])
        assert_frequencies(exported("_npi_choice", chances, a=4, size=(4000,), weighted=True)[0], chances)
        assert_frequencies(exported("_npi_choice", a=4, size=(4000,))[0], np.full(4, 0.25))
        [distinct] = exported("_npi_choice", chances, a=4, size=(3,), weighted=True, replace=False)
        assert sorted(distinct) == [0, 2, 3]
        [counts] = exported("_npi_multinomial", chances, n=6, size=(2000,))
        assert (counts.sum(1) == 6).all()
        assert_frequencies(counts[:, 3], stats.binom(6, 0.3).pmf(np.arange(7)))

    def test_unique_zipfian(self):
        classes, tries = exported("_sample_unique_zipfian", range_max=12, shape=(4000, 5))
        assert (np.diff(np.sort(classes)) > 0).all()
        assert_frequencies(classes[:, 0], np.log1p(1 / np.arange(1, 13)) / np.log(13))
        mx.random.seed(0)
        theirs = mx.nd._internal._sample_unique_zipfian(range_max=12, shape=(4000, 5))[1].asnumpy()
        assert stats.ks_2samp(tries, theirs).pvalue > 1e-3


@pytest.mark.parametrize("interp", range(5))
@pytest.mark.parametrize("size", [(5, 4), (6, 5), (17, 13), (7, 16), (12, 10)])
def test_resizing_follows_opencv(interp, size):
    image = uniform(10, 12, 3) * 127 + 128
    for values, allowed in (image, 1e-3), (image.astype("uint8"), 1):  # OpenCV rounds bytes in fixed point
        [got] = exported("_image_resize", values, size=size, interp=interp, free=(0, 1) if interp < 3 else ())
        wanted = in_engine("_image_resize", values, size=size, interp=interp)
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got.astype(float), wanted, rtol=0, atol=allowed)


@pytest.mark.parametrize("kind", range(5))
@pytest.mark.parametrize("shape", [(3, 4, 3), (1, 2, 3)])
def test_borders_wider_than_the_image(kind, shape):
    image = (uniform(*shape) * 127 + 128).astype("uint8")
    attrs = {"top": 7, "bot": 1, "left": 0, "right": 9, "type": kind, "values": (1, 2, 300)}
    [got] = exported("_cvcopyMakeBorder", image, free=(0, 1), **attrs)
    np.testing.assert_array_equal(got, in_engine("_cvcopyMakeBorder", image, **attrs))


@pytest.mark.parametrize("ratio", [-1, 2])
def test_rotated_regions(ratio):
    rois = np.float32([[1, 8, 9, 13, 7, 30], [0, 1, 2, 0.5, 20, -100], [-1, 5, 5, 3, 3, 0], [0, 30, 3, 9, 9, 5]])
    values, attrs = (uniform(2, 3, 9, 8), rois), {"pooled_size": (2, 3), "spatial_scale": 0.5, "sampling_ratio": ratio}
    [got] = exported("_contrib_RROIAlign", *values, free=(0, 2, 3), **attrs)
    np.testing.assert_allclose(got, in_engine("_contrib_RROIAlign", *values, **attrs), atol=1e-5)
