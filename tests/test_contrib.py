"""`mx.contrib.text`, `mx.contrib.autograd`, `mx.engine` and `mx.runtime`."""

import pytest

import mxnet as mx
from mxnet.contrib import autograd, text


def test_tokens_are_numbered_by_count_and_then_by_name():
    counts = text.utils.count_tokens_from_str("Z z y\nx  y w <pad>", to_lower=True)
    vocabulary = text.vocab.Vocabulary(counts, most_freq_count=3, reserved_tokens=["<pad>"])
    assert vocabulary.idx_to_token == ["<unk>", "<pad>", "y", "z", "w"]
    assert vocabulary.to_tokens(vocabulary.to_indices(["z", "x"])) == ["z", "<unk>"]
    with pytest.raises(ValueError, match="no index -1"):
        vocabulary.to_tokens(-1)


def test_embeddings_are_read_joined_and_updated(tmp_path):
    path = tmp_path / "vectors"
    path.write_text("sun 1 2\nmoon 3 4\n")
    own = text.embedding.CustomEmbedding(path, init_unknown_vec=mx.nd.ones, reserved_tokens=["<pad>"])
    assert own.get_vecs_by_tokens(["Moon", "<pad>"], lower_case_backup=True).asnumpy().tolist() == [[3, 4], [1, 1]]
    joined = text.embedding.CompositeEmbedding(text.vocab.Vocabulary({"sun": 2, "star": 1}), [own, own])
    joined.update_token_vectors("star", mx.nd.arange(4))
    assert joined.idx_to_vec.asnumpy().tolist() == [[1, 1, 1, 1], [1, 2, 1, 2], [0, 1, 2, 3]]
    path.write_text("sun 1 2\nmoon 3\n")
    with pytest.raises(AssertionError, match="line 2"):
        text.embedding.CustomEmbedding(path)


def test_the_first_autograd():
    gradients, value = autograd.grad_and_loss(lambda power, x: x**power, argnum=1)(3, mx.nd.array([2]))
    assert [gradients[0].asscalar(), value.asscalar()] == [12, 8]
    with autograd.train_section():
        with autograd.test_section():
            assert not mx.autograd.is_recording() and not mx.autograd.is_training()
        assert mx.autograd.is_recording() and mx.autograd.is_training()


def test_the_bulk_size_is_restored():
    with mx.engine.bulk(8):
        assert mx.engine.set_bulk_size(4) == 8
    assert mx.engine.set_bulk_size(0) == 0


def test_features_are_one_object_that_stays_up_to_date(monkeypatch):
    features = mx.runtime.Features()
    assert features.is_enabled("lapack") and not features.is_enabled("TVM_OP")
    for count in (1, 0):
        monkeypatch.setattr(mx.runtime, "device_count", lambda kind, count=count: count)
        assert mx.runtime.Features() is features
        assert features.is_enabled("CUDA") == bool(count)
