"""Each check of `mx.test_utils` passes what is right, and fails what is wrong."""

import os
import subprocess
import sys

import numpy as np
import pytest

import mxnet as mx
from mxnet import test_utils as checks

X = mx.sym.var("x")
VALUES = np.float32([[0.5, -1, 2]])


def test_tolerances_follow_the_coarser_dtype_and_failures_name_the_worst():
    assert checks.almost_equal(mx.nd.ones(2, dtype="float16"), np.float64([1, 1.05]))
    assert not checks.almost_equal(np.int64([2**60]), np.int64([2**60 + 1]))
    with pytest.raises(AssertionError, match=r"2 of 3 elements\n  at \(0, 2\)"):
        checks.assert_almost_equal(mx.nd.array(VALUES), VALUES + [0, 0.1, 0.2])
    with pytest.raises(AssertionError, match=r"at \(\)"):
        checks.assert_almost_equal(1.0, 2.0)
    with pytest.raises(AssertionError, match="shapes"):
        checks.assert_almost_equal(VALUES, VALUES[0], use_broadcast=False)
    checks.assert_almost_equal_with_err(VALUES, VALUES + [0, 0, 1], etol=0.4)
    checks.assert_almost_equal_ignore_nan(VALUES, VALUES + [0, 0, np.nan])
    array = mx.nd.array(VALUES)
    assert checks.same_array(array, array.detach()) and not checks.same_array(array, array.copy())
    assert checks.same(array, VALUES)


@pytest.mark.parametrize("request_", ["write", "add"])
def test_gradient_checks(request_):
    checks.check_numeric_gradient(X * X, [VALUES], grad_nodes={"x": request_}, rtol=1e-2)
    checks.check_symbolic_backward(X * X, [VALUES], [VALUES], [2 * VALUES**2], grad_req=request_)
    half_blocked = X * mx.sym.stop_gradient(X)
    with pytest.raises(AssertionError, match="differences for x"):
        checks.check_numeric_gradient(half_blocked, [VALUES], grad_nodes={"x": request_}, rtol=1e-2)
    with pytest.raises(AssertionError, match="gradient of x"):
        checks.check_symbolic_backward(half_blocked, [VALUES], [VALUES], [2 * VALUES**2], grad_req=request_)


def test_checks_of_outputs():
    checks.check_symbolic_forward(X + 1, {"x": VALUES}, [checks.simple_forward(X, x=VALUES + 1)])
    with pytest.raises(AssertionError):
        checks.check_symbolic_forward(X + 1, [VALUES], [VALUES])
    setups = [{"ctx": mx.cpu(), "x": (2, 3), "type_dict": {"x": dtype}} for dtype in (np.float16, np.float64)]
    assert checks.check_consistency(X.tanh(), setups)["x"].dtype == np.float64
    with pytest.raises(AssertionError, match="of run 0"):
        checks.check_consistency([X.tanh(), X.cos()], setups)
    assert checks.check_speed(X.tanh(), N=1, x=(2,)) > 0
    assert checks.same_symbol_structure(X + 1, X + 2) and not checks.same_symbol_structure(X + 1, X * 2)


def test_checks_of_optimizers_and_blocks():
    slow, fast = (mx.optimizer.SGD(learning_rate=rate, momentum=0.9) for rate in (0.1, 0.2))
    checks.compare_optimizer(slow, slow, [(2, 3), (4,)], np.float32)
    with pytest.raises(AssertionError, match="weight"):
        checks.compare_optimizer(slow, fast, (2, 3), np.float32)
    inputs = [mx.nd.array(VALUES)]
    checks.check_gluon_hybridize_consistency(lambda: mx.gluon.nn.Activation("tanh"), inputs, np.tanh)
    with pytest.raises(AssertionError):
        checks.check_gluon_hybridize_consistency(lambda: mx.gluon.nn.Activation("tanh"), inputs, np.sin)


def test_random_sparse_arrays():
    matrix = checks.rand_ndarray((5, 8), "csr", 0.25)
    assert (matrix.stype, np.count_nonzero(matrix.asnumpy())) == ("csr", 10)
    skewed = checks.rand_ndarray((4, 8), "csr", 0.375, distribution="powerlaw")
    assert np.diff(skewed.indptr.asnumpy()).tolist() == [1, 2, 4, 5]
    rows = checks.create_sparse_array((3, 1), "row_sparse", 2, [2, 0], modifier_func=lambda value: -value)
    assert rows.asnumpy().tolist() == [[-2], [0], [-2]]


def test_numpy_references():
    cube = checks.random_arrays((2, 3, 4))
    assert checks.same(checks.np_reduce(cube, (0, -1), False, np.max), cube.max((0, 2)))
    assert checks.same(checks.collapse_sum_like(np.ones((2, 3, 4)), (3, 1)), np.full((3, 1), 8))


def test_checks_of_samplers():
    buckets, probs = checks.gen_buckets_probs_with_ppf(lambda share: share, 4)
    checks.verify_generator(np.random.random, buckets, probs, 1000)
    with pytest.raises(AssertionError, match="p-values"):
        checks.verify_generator(lambda count: np.random.random(count) ** 2, buckets, probs, 1000)
    assert checks.mean_check(np.random.randn, 0, 1, 1000) and not checks.mean_check(np.random.randn, 0.5, 1, 1000)
    assert checks.var_check(np.random.randn, 1, 1000) and not checks.var_check(np.random.randn, 2, 1000)


def test_environment_is_restored(monkeypatch):
    monkeypatch.setenv("KEPT", "1")
    with checks.environment({"KEPT": None, "ADDED": "2"}):
        assert "KEPT" not in os.environ and os.environ["ADDED"] == "2"
    assert os.environ["KEPT"] == "1" and "ADDED" not in os.environ


def test_retry_gives_up_after_its_attempts():
    attempts = []

    @checks.retry(3)
    def never_passes():
        attempts.append(None)
        assert not attempts

    checks.assert_exception(never_passes, AssertionError)
    assert len(attempts) == 3


def test_discarded_errors_stay_unseen(capfd):
    with checks.discard_stderr():
        os.write(2, b"hidden")
    os.write(2, b"shown")
    assert capfd.readouterr().err == "shown"


def test_a_dummy_iterator_repeats_the_first_batch():
    batches = checks.DummyIter(mx.io.NDArrayIter(np.arange(4), batch_size=2))
    assert [next(batches).data[0].asnumpy().tolist() for _ in range(3)] == [[0, 1]] * 3


def test_matrices_with_real_eigenvalues():
    general, symmetric = (
        checks.new_matrix_with_real_eigvals_nd((2, 5, 5)),
        checks.new_sym_matrix_with_real_eigvals_2d(5),
    )
    values = np.linalg.eigvals([*general, symmetric])
    assert np.isrealobj(values) and np.diff(np.sort(abs(values))).min() > 0.5
    assert (symmetric == symmetric.T).all() and not np.allclose(general[0], general[0].T)


def test_the_messages_about_shapes_and_places():
    with pytest.raises(AssertionError, match=r"\(1,\) and \(2,\)"):
        checks.checkShapes(np.ones(1), np.ones(2))
    assert checks.locationError(np.eye(2), np.ones((2, 2)), (0, 1), "ab") == "at [0, 1], a is 0 and b is 1"


def test_the_path_of_im2rec_is_a_script():
    assert "--list" in subprocess.check_output([sys.executable, checks.get_im2rec_path(), "--help"], text=True)


def test_the_small_helpers_of_util():
    util = mx.util
    assert [util.dtype_from_number(one) for one in (1, 2**31, 1.0)] == [np.int32, np.int64, np.float32]
    options = [("casting", "safe"), ("dtype", np.int8), ("subok", 1), ("axis", 0)]
    assert [util.np_ufunc_legal_option(*option) for option in options] == [True, True, False, False]
    assert util.wrap_ctx_to_device_func(lambda device: device)(ctx=mx.cpu(1)) == mx.cpu(1)
    with pytest.raises(mx.MXNetError, match="denormal"):
        util.set_flush_denorms(True)


@pytest.mark.parametrize("broadcast", [False, True])
def test_large_arrays_are_compared_to_the_last_element(broadcast):
    found = np.tile(np.arange(300, dtype="float32"), (500, 1))
    expected = np.arange(300) if broadcast else np.asfortranarray(found, "float64")
    checks.assert_almost_equal(found, expected)
    found[499, 298] += 1
    with pytest.raises(AssertionError, match=r"in 1 of 150000 elements\n  at \(499, 298\)"):
        checks.assert_almost_equal(found, expected)


def test_random_shapes_and_samples_keep_to_their_limits():
    np.random.seed(0)
    assert {checks.rand_shape_2d(1, 2) for _ in range(30)} == {(1, 1), (1, 2)}
    assert {checks.rand_shape_3d(1, 1, 1, allow_zero_size=True)[2] for _ in range(30)} == {0, 1}
    assert (checks.rand_shape_nd(3, 1), checks.rand_coord_2d(2, 3, 5, 6)) == ((1, 1, 1), (2, 5))
    [values] = checks.random_uniform_arrays((50,), low=2, high=3, dtype="float64")
    assert values.dtype == np.float64 and 2 <= values.min() < values.max() < 3
    assert checks.create_sparse_array_zd((3, 2), "row_sparse", 0).data.size == 0


def test_ready_made_arrays():
    assert checks.create_2d_np_tensor(2, 3).tolist() == [[0, 0, 0], [1, 1, 1]]
    assert checks.same(checks.get_identity_mat_batch(2)[1], checks.get_identity_mat(2))
    assert checks.same(checks.get_identity_mat(2), np.eye(2))
    assert checks.assign_each2([1, 5], [4, 2], max).tolist() == [4, 5]
    matrices = checks.new_sym_matrix_with_real_eigvals_nd((2, 3, 3))
    assert checks.same(matrices, matrices.swapaxes(1, 2))


def test_finite_differences_of_an_executor():
    executor = (X * X).simple_bind(mx.cpu(), x=VALUES.shape, type_dict={"x": "float64"})
    np.testing.assert_allclose(checks.numeric_grad(executor, {"x": VALUES})["x"], 2 * VALUES, rtol=1e-6)
