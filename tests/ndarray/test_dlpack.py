"""Memory shared with NumPy and PyTorch."""

import gc

import numpy as np
import pytest

import mxnet as mx
from glueball.core.dtypes import BY_CODE

every_dtype = pytest.mark.parametrize("dtype", [dtype.name for dtype in BY_CODE])


def sample(dtype):
    return np.array([[0, 1, 3], [5, 0, 2]]).astype(dtype)


@every_dtype
def test_export_shares_memory(dtype):
    x = mx.nd.array(sample(dtype), dtype=dtype)
    others = [np.from_dlpack(x), *map(mx.nd.from_dlpack, (x, x.to_dlpack_for_read(), mx.nd.to_dlpack_for_write(x)))]
    x[0] = 1
    for other in others:
        np.testing.assert_array_equal(np.asarray(other), x.asnumpy(), strict=True)


@every_dtype
@pytest.mark.parametrize("adopt", [mx.nd.from_dlpack, lambda x: mx.nd.from_dlpack(x.__dlpack__()), mx.nd.from_numpy])
def test_import_shares_memory(dtype, adopt):
    values = sample(dtype)
    x = adopt(values)
    x[0] = 1
    assert values[0].all()
    np.testing.assert_array_equal(x.asnumpy(), values, strict=True)


def test_shared_memory_outlives_its_maker_and_is_never_assumed_unchanged():
    x = mx.nd.ones((200, 200))
    imported = mx.nd.from_dlpack(x[1].to_dlpack_for_read())
    assert x._stamp() != x._stamp()
    assert imported._stamp() != imported._stamp()
    del x
    gc.collect()
    mx.nd.zeros((200, 200))  # would take over the block if it had gone back to the pool
    assert (imported.asnumpy() == 1).all()


def test_from_numpy_takes_over_or_copies():
    values = sample("float32")
    mx.nd.from_numpy(values, zero_copy=False)[:] = 9
    assert values.flags.writeable
    assert values.max() == 5
    mx.nd.from_numpy(values)
    mx.nd.from_numpy(values)[:] = 9
    assert not values.flags.writeable
    assert values.min() == 9


def test_what_cannot_be_shared_is_refused():
    capsule = sample("float32").__dlpack__()
    mx.nd.from_dlpack(capsule)
    for call, cause in (
        (lambda: mx.nd.from_dlpack(capsule), "already used"),
        (lambda: mx.nd.from_dlpack(sample("float32").T), "contiguous"),
        (lambda: mx.nd.from_numpy(sample("float32").T), "contiguous"),
        (lambda: mx.nd.from_numpy(sample("complex64")), "not supported"),
        (lambda: mx.nd.from_numpy(np.frombuffer(b"1234", "uint8")), "read-only"),
    ):
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(TypeError, match="capsule"):
        mx.nd.from_dlpack([1])


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="older NumPy exports nothing read-only")
def test_read_only_memory_is_copied():
    values = np.frombuffer(bytes(4), "uint8")
    mx.nd.from_dlpack(values)[:] = 1
    assert not values.any()


@every_dtype
def test_with_pytorch(dtype):
    torch = pytest.importorskip("torch")
    x, theirs = mx.nd.array(sample(dtype), dtype=dtype), torch.from_numpy(sample(dtype))
    exported = [torch.from_dlpack(x), torch.from_dlpack(x.to_dlpack_for_write())]
    imported = [mx.nd.from_dlpack(theirs), mx.nd.from_dlpack(torch.utils.dlpack.to_dlpack(theirs))]
    x[0] = imported[0][0] = 1
    for other in (*exported, *imported, theirs):
        np.testing.assert_array_equal(np.asarray(other), x.asnumpy(), strict=True)
