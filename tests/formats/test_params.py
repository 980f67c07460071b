import errno
import io
import os
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mxnet as mx
from glueball.core.dtypes import BY_CODE
from glueball.formats import numpy_files, params
from mxnet import nd

FIXTURES = Path(__file__).parent / "fixtures"  # the real MXNet wrote these
TABLE = [[0, 0, 0], [1, 0, 2], [0, 0, 0], [0, 3, 0]]


def listed(*arrays):
    return struct.pack("<3Q", 0x112, 0, len(arrays)) + b"".join(arrays) + struct.pack("<Q", 0)


def test_every_dtype_that_mxnet_wrote():
    loaded = nd.load(FIXTURES / "dtypes.params")
    assert len(loaded) == 7
    for name, array in loaded.items():
        assert_array_equal(array.asnumpy(), np.arange(6, dtype=name).reshape(2, 3), strict=True)


@pytest.mark.parametrize("name", ["dtypes", "rows", "np-shape"])
def test_we_write_the_bytes_that_mxnet_wrote(name, tmp_path):
    with mx.np_shape(name == "np-shape"):
        nd.save(tmp_path / "copy", nd.load(FIXTURES / f"{name}.params"))
    assert (tmp_path / "copy").read_bytes() == (FIXTURES / f"{name}.params").read_bytes()


def test_numpy_shapes_and_bfloat16():
    scalar, empty, flags = nd.load(FIXTURES / "np-shape.params")
    assert (scalar.shape, scalar.asnumpy().item(), empty.shape) == ((), 2.5, (0, 3))
    assert_array_equal(flags.asnumpy(), np.array([True, False]), strict=True)
    assert_array_equal(nd.load(FIXTURES / "bfloat16.params")[0].asnumpy(), np.float32([1.5, -256]), strict=True)


def test_the_two_oldest_versions():
    tail = struct.pack("<3i2f", 2, 3, 0, 1.0, 2.0)  # saved from gpu(3)
    oldest, first = struct.pack("<3I", 2, 1, 2) + tail, struct.pack("<Ii2q", 0xF993FAC8, 2, 2, 1) + tail
    loaded = nd.load_frombuffer(listed(oldest, struct.pack("<I", 0), first))
    assert [array.asnumpy().tolist() for array in loaded] == [[[1, 2]], [], [[1], [2]]]
    assert loaded[0].context == mx.cpu()


def test_sparse_arrays():
    rows, no_rows = nd.load(FIXTURES / "rows.params")
    assert (rows.stype, rows.asnumpy().tolist(), no_rows.indices.size) == ("row_sparse", TABLE, 0)
    with open(FIXTURES / "csr.params", "rb") as file:
        (matrix, zeros), _ = params.read(file, "csr")
    with open(FIXTURES / "2.0-sparse.params", "rb") as file:
        arrays, names = numpy_files.read(file, "2.0")
    assert arrays[names.index("rows")].indices[0].tolist() == [1, 3]
    for one in (matrix, arrays[names.index("matrix")]):
        assert [part.tolist() for part in (one.values, *one.indices)] == [[1, 2, 3], [0, 0, 2, 2, 3], [0, 2, 1]]
    assert (zeros.shape, zeros.indices[0].tolist()) == ((4, 3), [0] * 5)


def test_mxnet_2_files():
    loaded = nd.load(FIXTURES / "2.0.params")
    assert loaded["weight"].asnumpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert_array_equal(loaded["steps"].asnumpy(), np.int64(7), strict=True)


def test_numpy_files_of_any_layout_but_no_pickles(tmp_path):
    values = np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3))
    np.save(tmp_path / "one.npy", values)
    np.savez_compressed(tmp_path / "many.npz", w=values)
    assert nd.load(tmp_path / "one.npy")[0].asnumpy().tolist() == values.tolist()
    assert (nd.load(tmp_path / "many.npz")["w"] + 1).asnumpy().tolist() == (values + 1).tolist()
    np.savez(tmp_path / "objects.npz", w=np.array([print], object))
    with pytest.raises(mx.MXNetError, match=r"objects\.npz: in 'w\.npy'"):
        nd.load(tmp_path / "objects.npz")


def test_round_trip_under_unusual_names(tmp_path):
    arrays = {f"größe/{dtype}": nd.array(np.array([[0, 1]], dtype), dtype=dtype) for dtype in BY_CODE}
    path = tmp_path / "模型 1.params"
    nd.save(path, arrays)
    for loaded in (nd.load(path), nd.load(str(path)), nd.load_frombuffer(path.read_bytes())):
        assert list(loaded) == list(arrays)
        for name, array in arrays.items():
            assert_array_equal(loaded[name].asnumpy(), array.asnumpy(), strict=True)
    nd.save(path, nd.ones(2))
    assert [array.shape for array in nd.load(path)] == [(2,)]


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path = tmp_path / "model.params"
    nd.save(path, [nd.ones(2)])
    with pytest.raises(TypeError, match="not ndarray"):
        nd.save(path, [np.ones(2)])
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(mx.MXNetError, match=r"model\.params: cannot be written"):
        nd.save(path, [nd.zeros(5)])
    assert nd.load(path)[0].asnumpy().tolist() == [1, 1]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_saving_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    nd.save(link, [nd.ones(1)])
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o600 and len(nd.load(target)) == 1


def test_errors_give_the_path_and_the_place(tmp_path):
    path = tmp_path / "cut.params"
    with pytest.raises(mx.MXNetError, match=r"cut\.params: cannot be read"):
        nd.load(path)
    path.write_bytes((FIXTURES / "dtypes.params").read_bytes()[:150])
    with pytest.raises(mx.MXNetError, match=r"cut\.params: in array 1, at byte 128: the file is cut short"):
        nd.load(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.params")), ids=lambda path: path.stem)
def test_damage_is_an_error_and_never_a_large_allocation(path):
    whole, generator = path.read_bytes(), np.random.default_rng(0)
    read = numpy_files.read if whole.startswith(b"PK") else params.read
    for length in range(0, len(whole), 7):
        with pytest.raises(mx.MXNetError):
            read(io.BytesIO(whole[:length]), "cut")
    refused = 0
    tracemalloc.start()
    try:
        for _ in range(80):
            damaged = np.frombuffer(whole, np.uint8).copy()
            damaged[generator.integers(len(whole), size=2)] = generator.choice([0, 1, 64, 127, 255], 2)
            try:
                read(io.BytesIO(damaged.tobytes()), "damaged")
            except mx.MXNetError:
                refused += 1
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()
    assert refused > 8
