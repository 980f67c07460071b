import pickle

import pytest

import mxnet as mx


class Countdown(mx.io.DataIter):
    left = 2

    def iter_next(self):
        self.left -= 1
        return self.left >= 0

    def getdata(self):
        return [mx.nd.array([self.left])]


def test_the_getters_make_batches():
    assert [(batch.data[0].asscalar(), batch.label) for batch in Countdown()] == [(1, None), (0, None)]
    with pytest.raises(TypeError, match="list of arrays"):
        mx.io.DataBatch(mx.nd.ones(1))


def test_a_description_is_a_pair_with_a_dtype_and_a_layout():
    description = pickle.loads(pickle.dumps(mx.io.DataDesc("x", (5, 2), "int32", "TN")))
    assert (tuple(description), description.dtype) == (("x", (5, 2)), "int32")
    assert [mx.io.DataDesc.get_batch_axis(layout) for layout in (description.layout, None, "C")] == [1, 0, -1]


def test_a_renamed_description_keeps_its_dtype_and_layout():
    renamed = mx.io.DataDesc("a", (2, 1), "int32", "TN")._replace(name="b")
    assert (*renamed, renamed.dtype, renamed.layout) == ("b", (2, 1), "int32", "TN")
