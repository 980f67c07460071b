import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet.gluon import utils


def test_an_uneven_split_must_be_asked_for():
    data = mx.nd.array(np.arange(14).reshape(2, 7))
    with pytest.raises(ValueError, match="even_split"):
        utils.split_data(data, 3, batch_axis=1)
    parts = utils.split_and_load(data.asnumpy(), [mx.cpu(0), mx.cpu(1), mx.cpu(2)], -1, even_split=False)
    assert [part.asnumpy()[0].tolist() for part in parts] == [[0, 1, 2], [3, 4], [5, 6]]
    assert [part.context.device_id for part in parts] == [0, 1, 2]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_clipping_scales_all_arrays_alike(dtype):
    arrays = [mx.nd.full(1, 300, dtype=dtype), mx.nd.full(1, 400, dtype=dtype)]
    assert utils.clip_global_norm(arrays, 1000) == 500
    assert utils.clip_global_norm(arrays, 5, check_isfinite=False).asscalar() == 500
    assert_allclose([array.asscalar() for array in arrays], [3, 4], rtol=1e-3)


def test_clipping_warns_of_a_norm_that_is_not_finite():
    with pytest.warns(UserWarning, match="nan"):
        utils.clip_global_norm([mx.nd.array([np.nan])], 1)


def test_what_counts_as_a_known_shape():
    assert [utils.shape_is_known(shape) for shape in (None, (), (2, 0), (2, 1))] == [False, False, False, True]
    with mx.np_shape():
        assert [utils.shape_is_known(shape) for shape in ((), (2, 0), (2, -1))] == [True, True, False]


@pytest.fixture
def served(tmp_path_factory, monkeypatch):
    """The address of a file on a server of our own."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path_factory.mktemp("served")
    (folder / "file.txt").write_text("new")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/file.txt"
        server.shutdown()


def test_a_file_is_replaced_only_by_a_whole_and_right_download(served, tmp_path):
    target = tmp_path / "file.txt"
    target.write_text("old")
    assert utils.download(served, tmp_path) == str(target)
    with pytest.raises(RuntimeError, match="SHA-1"):
        utils.download(served, target, sha1_hash="0" * 40, retries=1)
    with pytest.raises(RuntimeError, match="404"):
        utils.download(served + "x", target, overwrite=True, retries=0)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    utils.download(served, target, sha1_hash=hashlib.sha1(b"new").hexdigest())
    assert target.read_text() == "new"
