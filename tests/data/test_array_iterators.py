import pickle

import numpy as np
import pytest
import scipy.sparse

import mxnet as mx
from support.data_cases import FIXTURES

TABLE = np.array([[0, 1, 0], [0, 0, 0], [2, 0, 3], [0, 4, 0]], np.float32)


def values(iterator):
    return [batch.data[0].asnumpy().tolist() for batch in iterator]


def counting(count=5, batch_size=2, **options):
    return mx.io.NDArrayIter(np.arange(count), -np.arange(count), batch_size, **options)


def test_names_shapes_and_dtypes():
    iterator = mx.io.NDArrayIter({"b": np.ones((4, 2)), "a": mx.nd.ones(4, dtype="int32")}, [np.ones(4)] * 2, 3)
    described = [(entry.name, entry.shape, entry.dtype) for entry in iterator.provide_data]
    assert described == [("a", (3,), np.int32), ("b", (3, 2), np.float32)]
    assert [name for name, _ in iterator.provide_label] == ["_0_softmax_label", "_1_softmax_label"]
    assert [array.dtype for array in iterator.next().data] == [np.int32, np.float32]


def test_the_batch_axis_follows_the_layout():
    iterator = mx.io.NDArrayIter(TABLE, np.arange(3), 2, layout="TN")
    assert (iterator.provide_data[0].shape, iterator.provide_label[0].shape) == ((4, 2), (2,))
    assert values(iterator) == [TABLE[:, :2].tolist(), TABLE[:, [2, 0]].tolist()]


def test_data_smaller_than_a_batch():
    assert values(counting(2, 5)) == [[0, 1, 0, 1, 0]]
    iterator, seen = counting(2, 5, last_batch_handle="roll_over"), []
    for _ in range(3):
        seen.append(values(iterator))
        iterator.reset()
    assert seen == [[], [], [[0, 1, 0, 1, 0]]]
    iterator.hard_reset()
    assert iterator.cursor == -5


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.ones(4), np.ones(3)), "softmax_label has 3 examples, but data has 4"),
        ((np.ones(4), None, 0), "batch_size must be a positive"),
        ((np.ones(4), None, 1, False, "keep"), "last_batch_handle must be one of"),
        (("text",), "must be an array"),
        ((scipy.sparse.csr_matrix(TABLE),), "needs last_batch_handle='discard'"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=cause):
        mx.io.NDArrayIter(*arguments)


def test_sparse_rows_stay_sparse_and_with_their_labels():
    for batch in mx.io.NDArrayIter(scipy.sparse.csr_matrix(TABLE), np.arange(4), 2, True, "discard"):
        assert batch.data[0].stype == "csr"
        np.testing.assert_array_equal(batch.data[0].asnumpy(), TABLE[batch.label[0].asnumpy().astype(int)])


def test_resizing_an_epoch():
    assert values(mx.io.ResizeIter(counting(4), 3)) == [[0, 1], [2, 3], [0, 1]]
    iterator = mx.io.ResizeIter(counting(4), 1, reset_internal=False)
    values(iterator)
    iterator.reset()
    assert values(iterator) == [[2, 3]]
    with pytest.raises(mx.MXNetError, match="no batches"):
        mx.io.ResizeIter(counting(1, last_batch_handle="discard"), 1).next()


def test_prefetching_joins_and_renames():
    iterator = mx.io.PrefetchingIter([counting(), counting()], rename_data=[{"data": "x"}, {"data": "y"}])
    assert [name for name, _ in iterator.provide_data] == ["x", "y"]
    assert len(iterator.next().label) == 2
    iterator.reset()
    assert values(iterator) == [[0, 1], [2, 3], [4, 0]]
    with pytest.raises(mx.MXNetError, match="different numbers of examples"):
        values(mx.io.PrefetchingIter([counting(4), counting(6)]))


def test_an_error_in_a_prefetching_thread_reaches_the_caller():
    broken = counting()
    broken.getdata = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        mx.io.PrefetchingIter(broken).next()


def test_a_gluon_loader_as_an_iterator():
    loader = mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(np.arange(1, 4), np.arange(3)), 2)
    iterator = mx.contrib.io.DataLoaderIter(loader)
    assert values(iterator) == [[1, 2], [3, 0]]
    iterator.reset()
    assert [(batch.pad, batch.label[0].dtype) for batch in iterator] == [(0, np.float32), (1, np.float32)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: mx.nd.array(TABLE).tostype("csr"),
        lambda: mx.nd.sparse.csr_matrix(([1, 2, 3, 4], [1, 0, 2, 1], [0, 1, 1, 3, 4])),
        lambda: mx.nd.sparse.csr_matrix(([4, 1, 2, 3], ([3, 0, 2, 2], [1, 1, 0, 2]))),
        lambda: mx.nd.sparse.array(scipy.sparse.coo_matrix(TABLE)),
        lambda: mx.nd.array(scipy.sparse.csr_matrix(TABLE)),
        lambda: pickle.loads(pickle.dumps(mx.nd.sparse.csr_matrix(TABLE).astype("int32").copy())),
        lambda: mx.nd.array(TABLE).copyto(mx.nd.zeros((4, 3), stype="csr")),
    ],
)
def test_making_a_csr_matrix(make):
    matrix = make()
    parts = [part.asnumpy().tolist() for part in (matrix.data, matrix.indices, matrix.indptr)]
    assert (matrix.stype, parts) == ("csr", [[1, 2, 3, 4], [1, 0, 2, 1], [0, 1, 1, 3, 4]])
    assert matrix.asscipy().toarray().tolist() == matrix.tostype("default").asnumpy().tolist() == TABLE.tolist()


def test_using_a_csr_matrix():
    matrix = mx.nd.sparse.csr_matrix(TABLE)
    assert (matrix[1:3].stype, matrix[1:3].asnumpy().tolist()) == ("csr", TABLE[1:3].tolist())
    assert matrix[-1].asnumpy().tolist() == [[0, 4, 0]]
    assert mx.nd.dot(matrix, mx.nd.ones(3)).asnumpy().tolist() == [1, 0, 5, 4]
    matrix.data[:] = 7
    matrix *= 2
    matrix[0] = 0
    assert (matrix.data.asnumpy().tolist(), matrix.indptr.asnumpy().tolist()) == ([14] * 3, [0, 0, 0, 2, 3])
    with pytest.raises(mx.MXNetError, match="outside its shape"):
        mx.nd.sparse.csr_matrix(([1], [3], [0, 1]), shape=(1, 3))


def test_csr_files_go_both_ways(tmp_path):
    theirs = FIXTURES.parents[1] / "formats" / "fixtures" / "csr.params"
    matrix, zeros = mx.nd.load(theirs)
    assert (matrix.stype, zeros.stype, zeros.asnumpy().tolist()) == ("csr", "csr", [[0] * 3] * 4)
    mx.nd.save(tmp_path / "ours", [matrix])
    assert (tmp_path / "ours").read_bytes()[24:-8] in theirs.read_bytes()
