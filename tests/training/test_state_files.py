import pickle
import struct
import tracemalloc

import pytest

import mxnet as mx
from mxnet.optimizer import state_files


@pytest.mark.parametrize(
    "data",
    [
        b"\x80\x04}r" + struct.pack("<I", 1 << 24) + b".",
        b"\x80\x04}\x8e" + struct.pack("<Q", 1 << 28) + b".",
        b"\x80\x05}\x96" + struct.pack("<Q", 1 << 28) + b".",
    ],
    ids=["memo", "bytes", "bytearray"],
)
def test_a_damaged_length_takes_no_memory(data):
    tracemalloc.start()
    try:
        with pytest.raises(mx.MXNetError, match="at byte 3: they are cut short or damaged"):
            state_files.loads(data)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_parameters_and_sparse_arrays_are_admitted():
    weight = mx.gluon.Parameter("weight", shape=(2,), init=mx.init.Constant(3))
    weight.initialize()
    states, _ = state_files.loads(state_files.dumps({0: weight, 1: mx.nd.eye(2).tostype("csr")}))
    assert states[0].data().asnumpy().tolist() == [3, 3]
    assert (states[1].stype, states[1].asnumpy().tolist()) == ("csr", [[1, 0], [0, 1]])


def test_of_the_initializers_module_only_initializers_are_admitted():
    with pytest.raises(mx.MXNetError, match=r"they name mxnet\.initializer\.create"):
        state_files.loads(pickle.GLOBAL + b"mxnet.initializer\ncreate\n.")
