"""Linear algebra at its edges: degenerate matrices, higher derivatives of symmetric ones, and `mx.np.linalg`."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd

MATRIX = np.random.default_rng(0).normal(size=(3, 4))


def gradient(function, values, order=1):
    x = nd.array(values, dtype="float64")
    x.attach_grad()
    with mx.autograd.record():
        result = function(x)
        for _ in range(order - 1):
            result = mx.autograd.grad(result, [x], create_graph=True)[0].sin()
    result.backward()
    return x.grad.asnumpy()


@pytest.mark.parametrize("factor", [nd.linalg.potrf, lambda a: nd.linalg.syevd(a)[0], lambda a: nd.linalg.syevd(a)[1]])
def test_second_derivatives_of_symmetric_factorizations(factor):
    def function(x):
        return factor(nd.linalg.syrk(x)).sin()

    step = np.random.default_rng(1).normal(size=MATRIX.shape) * 1e-6
    ahead, behind = (np.sin(gradient(function, MATRIX + move)).sum() for move in (step, -step))
    assert (gradient(function, MATRIX, 2) * step).sum() == pytest.approx((ahead - behind) / 2, rel=1e-6)


def test_repeated_eigenvalues_have_a_gradient():
    np.testing.assert_allclose(gradient(lambda a: nd.linalg.syevd(a)[1], np.eye(3)), np.eye(3))


def test_the_pseudo_inverse_of_the_identity_has_the_gradient_of_the_inverse():
    found = gradient(lambda a: mx.np.linalg.pinv(a.as_np_ndarray()), np.eye(3))
    np.testing.assert_allclose(found, -np.ones((3, 3)))


def test_a_singular_matrix_does_not_spoil_the_gradients_of_its_batch():
    found = gradient(nd.linalg.det, [np.ones((2, 2)), [[1, 2], [3, 4]]])
    np.testing.assert_allclose(found, [np.zeros((2, 2)), [[4, -3], [-2, 1]]])


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("shape", [(2, 40, 40), (5, 8, 4, 4)])
def test_few_large_and_many_small_triangles(lower, shape):
    a = np.random.default_rng(2).uniform(size=shape) + 5 * np.eye(shape[-1])
    x = nd.linalg.trsm(nd.array(a), nd.ones((*shape[:-1], 3)), lower=lower).asnumpy()
    np.testing.assert_allclose((np.tril(a) if lower else np.triu(a)) @ x, 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nd.linalg.inverse(nd.ones((2, 2))), "inverse: a matrix is singular"),
        (lambda: nd.linalg.trsm(nd.zeros((2, 2)), nd.ones((2, 1))), "singular"),
        (lambda: nd.linalg.potri(nd.zeros((3, 2, 2))), "singular"),
        (lambda: nd.linalg.potrf(-nd.eye(2)), "potrf: a matrix is not positive definite"),
        (lambda: nd.linalg.det(nd.ones((2, 3))), "must be square"),
        (lambda: nd.linalg.gelqf(nd.ones((3, 2))), "more rows than columns"),
        (lambda: nd.linalg.maketrian(nd.ones(4)), "do not fill a triangle"),
        (lambda: nd.linalg.gemm2(nd.ones((2, 2, 2)), nd.ones((1, 2, 2))), "same batch axes"),
        (lambda: mx.np.linalg.solve(mx.np.ones((2, 2)), mx.np.ones(2)), "singular"),
        (lambda: mx.np.linalg.eigvals(mx.np.array([[0, -1], [1, 0]])), "complex eigenvalues"),
        (lambda: mx.np.linalg.norm(mx.np.ones((2, 2)), 3), "no norm of order 3"),
        (lambda: mx.np.linalg.norm(mx.np.ones(2), "nuc"), "no nuclear norm"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


@pytest.mark.parametrize("order", [None, "fro", "nuc", 1, -1, 2, -2, np.inf, "inf", "-inf"])
def test_matrix_norms_are_numpys(order):
    want = np.linalg.norm(MATRIX, float(order) if order in ("inf", "-inf") else order)
    assert mx.np.linalg.norm(mx.np.array(MATRIX), order).item() == pytest.approx(want, rel=1e-5)


def test_a_norm_survives_large_elements_and_zeros():
    assert mx.np.linalg.norm(mx.np.array([3e30, 4e30])).item() == pytest.approx(5e30)
    assert gradient(lambda x: mx.np.linalg.norm(x.as_np_ndarray()), np.zeros(2)).tolist() == [0, 0]


@pytest.mark.parametrize(
    "name",
    ["cholesky", "cond", "det", "eigvals", "eigvalsh", "inv", "matrix_rank", "pinv", "slogdet", "qr"],
)
def test_functions_of_one_matrix_are_numpys(name):
    a = MATRIX @ MATRIX.T
    got, want = getattr(mx.np.linalg, name)(mx.np.array(a, dtype="float64")), getattr(np.linalg, name)(a)
    for mine, theirs in zip(got, want, strict=True) if isinstance(want, tuple) else [(got, want)]:
        np.testing.assert_allclose(np.asarray(mine), theirs, rtol=1e-6, atol=1e-12)


def test_empty_batches_and_matrices():
    assert [x.shape for x in mx.np.linalg.svd(mx.np.ones((0, 2, 3)))] == [(0, 2, 2), (0, 2), (0, 2, 3)]
    assert mx.np.linalg.det(mx.np.ones((0, 0))).item() == 1
