import pickle
import tracemalloc

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from mxnet.ndarray import sparse


def table():
    return sparse.row_sparse_array(([[1, 2], [3, 4], [5, 6]], [3, 0, 3]), shape=(5, 2))


DENSE = np.array([[3, 4], [0, 0], [0, 0], [6, 8], [0, 0]], "float32")


def assert_holds(array, dense, rows):
    assert (array.stype, array.indices.asnumpy().tolist()) == ("row_sparse", rows)
    np.testing.assert_array_equal(array.asnumpy(), dense)
    np.testing.assert_array_equal(array.data.asnumpy(), dense[rows])


def test_rows_are_sorted_and_summed_and_survive_copies():
    array = table()
    copies = [array.copy(), array.astype("float64"), array.as_in_context(mx.cpu(1)), pickle.loads(pickle.dumps(array))]
    for one in (array, *copies, mx.nd.array(DENSE).tostype("row_sparse")):
        assert_holds(one, DENSE, [0, 3])
    assert_holds(array * 2 + array / 1, DENSE * 3, [0, 3])


def test_dense_operators_read_the_dense_value():
    for result, expected in [(table() + 1, DENSE + 1), (mx.nd.exp(table()), np.exp(DENSE)), (table() * np.nan, np.nan)]:
        assert result.stype == "default"
        np.testing.assert_allclose(result.asnumpy(), expected, rtol=1e-6)


def test_every_way_of_writing_reaches_the_rows():
    array, expected = table(), DENSE.copy()
    array[1] = expected[1] = 7
    assert_holds(array, expected, [0, 1, 3])
    array.data[:] *= 2
    assert_holds(array, expected * 2, [0, 1, 3])
    array *= 0.5
    assert_holds(array, expected, [0, 1, 3])
    mx.nd.relu(mx.nd.array(DENSE) - 4, out=array)
    assert_holds(array, np.maximum(DENSE - 4, 0), [3])
    array[:] = 0
    assert_holds(array, 0 * DENSE, [])


@pytest.mark.parametrize("parts", [([[1, 2]], [5]), ([[1, 2]], [-1]), ([[1, 2, 3]], [0]), ([[1, 2]], [0, 1])])
def test_parts_that_do_not_fit_are_refused(parts):
    with pytest.raises(mx.MXNetError, match="row_sparse array"):
        sparse.row_sparse_array(parts, shape=(5, 2))


def test_retain_keeps_chosen_rows_and_passes_their_gradient():
    array = table()
    array.attach_grad(stype="row_sparse")
    with mx.autograd.record():
        kept = sparse.retain(array, mx.nd.array([3, 4]))
        loss = kept * 2
    loss.backward()
    assert_holds(kept, DENSE * (np.arange(5) == 3)[:, None], [3, 4])
    assert array.grad.indices.asnumpy().tolist() == [3, 4]
    assert_holds(sparse.retain(sparse.zeros("row_sparse", DENSE.shape), mx.nd.array([3])), DENSE * 0, [])


def embedding(height, sparse_grad=True, ctx=None):
    layer = gluon.nn.Embedding(height, 4, sparse_grad=sparse_grad)
    layer.initialize("ones", ctx)
    return layer


def look_up(layer, *batches):
    with mx.autograd.record():
        losses = [layer(mx.nd.array(rows, ctx)) for rows, ctx in zip(batches, layer.weight.list_ctx())]
    mx.autograd.backward(losses)


@pytest.mark.parametrize("hybridized", [False, True])
def test_an_embeddings_gradient_is_written_or_added_as_rows(hybridized, route):
    layer = embedding(6)
    layer.hybridize(hybridized)
    for request, counts in [("write", [0, 1, 0, 0, 1, 0]), ("add", [0, 1, 0, 0, 3, 1])]:
        layer.weight.grad_req = request
        layer.weight.zero_grad()
        look_up(layer, [5, 4, 4])
        look_up(layer, [4, 1])
        assert_holds(layer.weight.grad(), np.outer(counts, np.ones(4)), np.flatnonzero(counts).tolist())


@pytest.mark.parametrize(("name", "options"), [("sgd", {}), ("sgd", {"momentum": 0.9}), ("adam", {})])
@pytest.mark.parametrize("lazy", [True, False])
def test_lazy_updates_leave_unused_rows_alone(name, options, lazy, route):
    results = []
    for layer in (embedding(40), embedding(40, sparse_grad=False)):
        trainer = gluon.Trainer(layer.collect_params(), name, {"wd": 0.1, "lazy_update": lazy, **options})
        for _ in range(3):
            look_up(layer, [*range(0, 22, 2), 4])
            trainer.step(1)
        results.append(layer.weight.data().asnumpy())
    used = np.isin(np.arange(40), range(0, 22, 2))[:, None]
    np.testing.assert_allclose(results[0], np.where(used | (not lazy), results[1], 1), rtol=1e-6)


def test_rows_from_several_contexts_are_summed():
    layer = embedding(4, ctx=[mx.cpu(0), mx.cpu(1)])
    look_up(layer, [0, 1], [1, 3])
    gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 1}).step(1)
    assert [copy.asnumpy()[:, 0].tolist() for copy in layer.weight.list_data()] == [[0, -1, 1, 0]] * 2


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_step_allocates_nothing_as_tall_as_the_table(hybridized):
    layer = embedding(500_000)
    layer.hybridize(hybridized)
    trainer = gluon.Trainer(layer.collect_params(), "adam")
    look_up(layer, [1, 2, 2])
    trainer.step(1)
    mx.cpu().empty_cache()  # or a pooled block would hide an allocation
    tracemalloc.start()
    look_up(layer, [7, 499_999, 7])
    trainer.step(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000
    assert layer.weight.data()[499_999].asnumpy()[0] < 1


@pytest.mark.parametrize("in_place", [False, True])
def test_update_operators_honour_lazy_update(in_place):
    for lazy in (True, False):
        weight, momentum = mx.nd.ones((5, 2)), mx.nd.ones((5, 2))
        result = mx.nd.sgd_mom_update(
            weight, table(), momentum, lr=1, momentum=0.5, lazy_update=lazy, out=weight if in_place else None
        )
        changed = (DENSE != 0) | (not lazy)
        np.testing.assert_array_equal(momentum.asnumpy(), np.where(changed, 0.5 - DENSE, 1))
        np.testing.assert_array_equal(result.asnumpy(), np.where(changed, 1.5 - DENSE, 1))
        np.testing.assert_array_equal(weight.asnumpy(), result.asnumpy() if in_place else 1)


def test_a_gradient_without_rows_changes_nothing():
    weight = mx.nd.ones((5, 2))
    mx.optimizer.get_updater(mx.optimizer.Adam(wd=1))(0, sparse.zeros("row_sparse", (5, 2)), weight)
    assert (weight.asnumpy() == 1).all()


def test_a_row_sparse_parameter_trains_through_the_rows_that_it_hands_out():
    weight = gluon.Parameter("weight", shape=(4, 3), stype="row_sparse", grad_stype="row_sparse")
    weight.initialize("ones")
    trainer, words = gluon.Trainer([weight], "sgd", {"learning_rate": 1, "wd": 0.5}), mx.nd.array([0, 2, 2])
    with mx.autograd.record():
        vectors = mx.nd.Embedding(words, weight.row_sparse_data(words), input_dim=4, output_dim=3, sparse_grad=True)
    vectors.backward()
    trainer.step(1)
    assert weight.row_sparse_data(mx.nd.arange(4)).asnumpy()[:, 0].tolist() == [-0.5, 1, -1.5, 1]
