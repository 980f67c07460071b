"""Sparse values in executors, blocks and optimizers, and what they may cost."""

import tracemalloc

import numpy as np
import pytest

import mxnet as mx
from glueball.runtime import program, rows
from mxnet import gluon
from mxnet.ndarray import sparse


def batch(generator, width, count):
    places = generator.integers(0, 8, count), generator.integers(0, width, count)
    return sparse.csr_matrix((generator.random(count).astype("float32"), places), (8, width))


def factorization_machine(width, data_stype="csr", weight_stype="row_sparse"):
    data, factors = mx.sym.var("data", stype=data_stype), mx.sym.var("factors", shape=(width, 3), stype=weight_stype)
    own = mx.sym.dot(mx.sym.square(data), mx.sym._internal._square_sum(factors, axis=1, keepdims=True))
    pairs = mx.sym.sum(mx.sym.square(mx.sym.dot(data, 2 * factors)), axis=1, keepdims=True)
    return mx.sym.FullyConnected(pairs - own, num_hidden=2, name="last")


def test_an_executor_infers_storage_and_agrees_with_a_dense_one(route):
    generator = np.random.default_rng(0)
    ours = factorization_machine(50).simple_bind(mx.cpu(), data=(8, 50))
    dense = factorization_machine(50, "default", "default").simple_bind(mx.cpu(), data=(8, 50))
    assert [array.stype for array in ours.arg_arrays] == ["csr", "row_sparse", "default", "default"]
    assert [array.stype for array in ours.grad_arrays] == ["default", "row_sparse", "default", "default"]
    for count in (9, 0, 30):
        values = {name: mx.nd.array(generator.random(array.shape)) for name, array in ours.arg_dict.items()}
        values["data"] = batch(generator, 50, count)
        for executor in (ours, dense):
            executor.forward(True, **values)
            executor.backward()
        for one, other in zip([*ours.outputs, *ours.grad_arrays], [*dense.outputs, *dense.grad_arrays]):
            np.testing.assert_allclose(one.asnumpy(), other.asnumpy(), rtol=1e-4, atol=1e-5)
        assert set(ours.grad_dict["factors"].indices.asnumpy()) == set(values["data"].indices.asnumpy())


def test_an_executor_keeps_sparse_outputs_and_completes_open_shapes():
    data = mx.sym.var("data", stype="csr")
    graph = mx.sym.Group([data * 2, mx.sym.elemwise_add(data, mx.sym.ones((0, 2))), data])
    executor = graph.simple_bind(mx.cpu(), "null", data=(1, 2))
    kept = list(executor.outputs)
    executor.forward(data=np.array([[0, 3]]))
    assert [(x.stype, x.asnumpy().tolist()) for x in kept] == [
        ("csr", [[0, 6]]),
        ("default", [[1, 4]]),
        ("csr", [[0, 3]]),
    ]
    assert executor.reshape(allow_up_sizing=True, data=(4, 2)).arg_dict["data"].stype == "csr"


class Linear(gluon.HybridBlock):
    def __init__(self, width):
        super().__init__()
        self.weight = self.params.get("weight", shape=(width, 4), grad_stype="row_sparse")

    def hybrid_forward(self, F, x, weight):
        return F.tanh(F.sparse.dot(F.sqrt(x) * 2, weight)) + 1


def trainer_step(width, hybridized):
    block = Linear(width)
    block.initialize("ones")
    block.hybridize(hybridized)
    trainer = gluon.Trainer(block.collect_params(), "adam")

    def step(data):
        with mx.autograd.record():
            loss = block(data)
        loss.backward()
        trainer.step(8)

    return step


@pytest.mark.parametrize("hybridized", [False, True])
def test_other_counts_of_values_are_not_traced_again(hybridized, monkeypatch):
    generator, step, traced = np.random.default_rng(1), trainer_step(5000, hybridized), []
    original = program.Program.__init__
    step(batch(generator, 5000, 200))
    monkeypatch.setattr(program.Program, "__init__", lambda *a, **k: traced.append(original(*a, **k)))
    for count in range(201, 251):
        step(batch(generator, 5000, count))
    assert len(traced) <= 6


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_step_allocates_nothing_as_tall_as_the_weight(hybridized):
    generator, step = np.random.default_rng(2), trainer_step(500_000, hybridized)
    first, second = (batch(generator, 500_000, 20) for _ in range(2))
    step(first)
    mx.cpu().empty_cache()  # or a pooled block would hide an allocation
    tracemalloc.start()
    step(second)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


def test_arrays_too_large_to_be_dense_work():
    table = sparse.row_sparse_array(([[1, 2], [3, 4]], [5, 10**12]), shape=(10**13, 2))
    total = sparse.retain(mx.nd.sqrt(table * table) + table / 1, mx.nd.array([10**12], dtype="int64"))
    assert (total.indices.asnumpy().tolist(), total.data.asnumpy().tolist()) == ([10**12], [[6, 8]])
    assert total.norm().asscalar() == 10
    matrix = sparse.csr_matrix(([2, 3], [5, 10**12], [0, 1, 2]), shape=(2, 10**13))
    assert mx.nd.dot(matrix, table).asnumpy().tolist() == [[2, 4], [9, 12]]
    assert mx.nd.dot(matrix, mx.nd.ones((2, 1)), transpose_a=True).data.asnumpy().tolist() == [[2], [3]]


def test_backward_sees_the_matrix_as_it_was_in_forward():
    matrix, weight = mx.nd.array([[0, 2]]).tostype("csr"), mx.nd.ones((2, 1))
    weight.attach_grad(stype="csr")
    with mx.autograd.record():
        product = mx.nd.dot(matrix, weight)
    matrix[:] = mx.nd.array([[5, 0]])
    product.backward()
    assert (weight.grad.stype, weight.grad.asnumpy().tolist()) == ("csr", [[0], [2]])


@pytest.mark.parametrize("values", [[[0, 0], [1, 2]], [[3, 4], [1, 2]]])
def test_aliases_and_views_share_every_write(values):
    array, expected = mx.nd.array(values).tostype("row_sparse"), np.array(values)
    alias = array.detach()
    alias.data[:] *= 2
    array[1, 0] = 7
    alias += sparse.row_sparse_array(([[1, 1]], [0]), shape=(2, 2))
    expected = 2 * expected + [[1, 1], [0, 0]]
    expected[1, 0] = 7
    assert alias.stype == "row_sparse"
    assert array.asnumpy().tolist() == alias.asnumpy().tolist() == expected.tolist()
    mx.nd.array([[0, 0], [0, 1]]).copyto(array)
    assert alias.indices.asnumpy().tolist() == [1]


def test_a_dense_array_takes_rows_in_place():
    table = mx.nd.ones((3, 2))
    view = table[1]
    table -= sparse.row_sparse_array(([[1, 3]], [1]), shape=(3, 2))
    assert (view.asnumpy().tolist(), table.sum().asscalar()) == ([0, -2], 2)


def test_columns_may_be_out_of_order_and_repeats_are_summed():
    shuffled = sparse.csr_matrix(([1, 2], [2, 0], [0, 2]))
    repeated = sparse.csr_matrix(([1, 2, 4], [2, 0, 2], [0, 3]))
    assert (shuffled * repeated + shuffled).asnumpy().tolist() == [[6, 0, 6]]
    shuffled.check_format(full_check=False)
    with pytest.raises(mx.MXNetError, match="do not ascend"):
        shuffled.check_format()


def test_a_symbol_takes_out_only_as_a_request_to_work_in_place():
    data = mx.sym.var("data")
    with pytest.warns(UserWarning, match="go on with the result"):
        assert mx.sym.relu(data, out=data).eval(data=mx.nd.array([-1, 2]))[0].asnumpy().tolist() == [0, 2]
    with pytest.raises(TypeError, match="no memory"):
        mx.sym.relu(data, out=mx.sym.var("other"))


@pytest.mark.parametrize("count", [5, 3000])
@pytest.mark.parametrize("spread", [1, 10**4, 10**15])
def test_row_helpers_agree_with_numpy(count, spread):
    generator = np.random.default_rng(count)
    picked, values = generator.integers(0, 4000, count), generator.random((count, 3))
    distinct, places = np.unique(picked * spread, return_inverse=True)
    summed = np.zeros((len(distinct), 3))
    np.add.at(summed, places, values)
    np.testing.assert_equal(rows.compacted(picked * spread), (distinct, places))
    np.testing.assert_equal(rows.coalesce(picked * spread, values), (distinct, summed))
    table = mx.nd.zeros((4000, 3), dtype="float64")
    rows.put_rows(table, distinct // spread, summed)
    np.testing.assert_equal(rows.take_rows(table, picked), summed[places])
    with pytest.raises(IndexError):
        rows.take_rows(table, picked + 4000)


def test_a_conversion_outside_recording_is_off_the_tape():
    weight = mx.nd.ones((2, 2))
    weight.attach_grad()
    assert [weight.tostype(stype).grad for stype in ("default", "csr", "row_sparse")] == [None] * 3


def test_a_product_waits_for_a_factor_that_waits_for_other_devices():
    contexts, norm = [mx.cpu(0), mx.cpu(1)], gluon.contrib.nn.SyncBatchNorm(in_channels=1, num_devices=2, epsilon=0)
    norm.initialize(ctx=contexts)
    with mx.autograd.record():
        products = [
            mx.nd.dot(sparse.csr_matrix([[0, 3]], ctx=ctx), norm(mx.nd.full((2, 1), value, ctx)))
            for ctx, value in zip(contexts, (1, 5))
        ]
    np.testing.assert_allclose([product.asscalar() for product in products], [-3, 3], rtol=1e-4)


def test_rows_fetched_before_recording_still_lead_to_their_parameter():
    weight = gluon.Parameter("weight", shape=(3, 1), stype="row_sparse", grad_stype="row_sparse")
    weight.initialize("ones")
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1})
    fetched = weight.row_sparse_data(mx.nd.array([2]))
    with mx.autograd.record():
        product = mx.nd.dot(sparse.csr_matrix([[0, 0, 4]]), fetched)
    product.backward()
    trainer.step(1)
    assert weight.row_sparse_data(mx.nd.arange(3)).asnumpy().tolist() == [[1], [1], [-3]]


def test_a_random_csr_matrix_costs_only_what_it_stores():
    matrix = mx.test_utils.rand_ndarray((1000, 10**9), "csr", density=1e-9)
    matrix.check_format()
    assert matrix.data.shape == (1000,)
