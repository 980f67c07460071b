"""After Ctrl-C in an epoch, the next one is whole."""

import multiprocessing
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from support.interrupting import survives_interrupts

RECORDS = Path(__file__).parents[1] / "data" / "fixtures" / "images.rec"
ROWS = np.arange(12, dtype="float32").reshape(6, 2)


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "thread_pool": True}], ids=str)
def test_a_data_loader(options):
    if options == {"num_workers": 2} and multiprocessing.get_start_method() != "fork":
        pytest.skip("starting that many interpreters takes too long")
    loader = gluon.data.DataLoader(ROWS, 2, timeout=60, **options)

    def check(_):
        np.testing.assert_array_equal(np.concatenate([batch.asnumpy() for batch in loader]), ROWS)

    survives_interrupts(lambda: (None, lambda: list(loader)), check)


ITERATORS = {
    "NDArrayIter": lambda: mx.io.NDArrayIter(ROWS, batch_size=2),
    "PrefetchingIter": lambda: mx.io.PrefetchingIter(mx.io.NDArrayIter(ROWS, batch_size=2)),
    "ImageRecordIter": lambda: mx.io.ImageRecordIter(
        path_imgrec=str(RECORDS), data_shape=(3, 8, 8), batch_size=4, round_batch=False
    ),
}


@pytest.mark.parametrize("name", ITERATORS)
def test_an_iterator(name):
    def epoch():
        batches.reset()
        return [batch.data[0].asnumpy() for batch in batches]

    batches = ITERATORS[name]()
    expected = epoch()
    survives_interrupts(lambda: (None, epoch), lambda _: np.testing.assert_array_equal(epoch(), expected))
