import pickle

import pytest

import mxnet as mx


def test_a_pickled_csr_matrix_names_mxnets_module():
    pickled = pickle.dumps(mx.nd.eye(2).tostype("csr"), 2)
    assert b"mxnet.ndarray.sparse\nCSRNDArray" in pickled
    assert pickle.loads(pickled).asnumpy().tolist() == [[1, 0], [0, 1]]


def test_a_blocks_layout_with_a_bom_or_cut_short(tmp_path):
    block, layout = mx.gluon.nn.Dense(2, in_units=3), tmp_path / "a-model.json"
    block.initialize()
    block.save(tmp_path / "a")
    layout.write_bytes(b"\xef\xbb\xbf" + layout.read_bytes())
    block.load(tmp_path / "a")
    layout.write_bytes(layout.read_bytes()[:20])
    with pytest.raises(mx.MXNetError, match=r"a-model\.json: not JSON.*line 1"):
        block.load(tmp_path / "a")
