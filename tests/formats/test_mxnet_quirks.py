"""Odd forms that MXNet 1.9.1 writes."""

import struct

import numpy as np
import pytest

import mxnet as mx
from glueball.formats import params

MATRIX = [[0, 1, 2], [0, 0, 0], [3, 0, 4]]


@pytest.mark.parametrize(("stype", "stored"), [("csr", 4), ("row_sparse", 2)])
def test_a_sparse_array_saved_while_it_was_computed(tmp_path, stype, stored):
    """MXNet writes the values' shape before it waits for them, so that shape may count no values."""
    mx.nd.save(tmp_path / "a", [mx.nd.array(MATRIX).tostype(stype), mx.nd.ones(2)])
    data = bytearray((tmp_path / "a").read_bytes())
    assert struct.unpack_from("<q", data, 36) == (stored,)
    struct.pack_into("<q", data, 36, 0)
    sparse, after = mx.nd.load_frombuffer(data)
    assert (sparse.stype, sparse.asnumpy().tolist(), after.asnumpy().tolist()) == (stype, MATRIX, [1, 1])


def test_a_scalar_pickled_with_numpy_shapes_off():
    shapeless = struct.pack("<Iii", 0xF993FAC9, 0, 0)
    assert params.read_one(shapeless, "the pickle").shape == (0,)
    scalar = params.read_one(shapeless + struct.pack("<3if", 1, 0, 0, 2.5), "the pickle")
    np.testing.assert_array_equal(scalar, np.float32(2.5), strict=True)
