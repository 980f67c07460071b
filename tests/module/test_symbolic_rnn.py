import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym
from support.module_scenarios import stack, values_for


def bound(cell, layout="NTC", merged=True):
    outputs, _ = cell.unroll(3, sym.var("data"), layout=layout, merge_outputs=merged)
    graph = outputs if merged else sym.stack(*outputs, axis=layout.index("T"))
    module = mx.mod.Module(graph, label_names=None)
    module.bind([("data", (3, 3, 2))], for_training=False)
    return module


@pytest.mark.parametrize(
    ("mode", "bidirectional", "layout", "merged"),
    [("lstm", True, "NTC", True), ("gru", True, "TNC", False), ("rnn_relu", False, "TNC", True)],
)
def test_a_fused_checkpoint_loads_into_plain_cells_and_back(mode, bidirectional, layout, merged, tmp_path):
    fused = mx.rnn.FusedRNNCell(4, 2, mode, bidirectional, dropout=0.3)
    plain, data = fused.unfuse(), values_for("data", (3, 3, 2))
    first, second = bound(fused, layout, merged), bound(plain, layout, merged)
    first.init_params(mx.init.Uniform(1))
    mx.rnn.do_rnn_checkpoint(fused, tmp_path / "rnn")(0, first.symbol, *first.get_params())
    second.set_params(*mx.rnn.load_rnn_checkpoint([plain], tmp_path / "rnn", 1)[1:])
    assert second.predict(data).asnumpy() == pytest.approx(first.predict(data).asnumpy(), abs=1e-5)
    (name, repacked), *_ = fused.pack_weights(plain.unpack_weights(second.get_params()[0])).items()
    assert np.array_equal(repacked.asnumpy(), first.get_params()[0][name].asnumpy())


def test_the_forget_bias_survives_unfusing():
    plain = mx.rnn.FusedRNNCell(1, forget_bias=3).unfuse()
    module = bound(plain)
    module.init_params()
    assert module.get_params()[0]["lstm_l0_i2h_bias"].asnumpy().tolist() == [0, 3, 0, 0]


def test_cells_that_share_weights_unpack_them_once():
    first = mx.rnn.GRUCell(2, prefix="a_")
    cells = stack(first, mx.rnn.ResidualCell(mx.rnn.GRUCell(2, prefix="b_", params=first.params)))
    module = bound(cells)
    module.init_params()
    gates = cells.unpack_weights(module.get_params()[0])
    assert len(gates) == 12 and cells.pack_weights(gates).keys() == module.get_params()[0].keys()


def test_zoneout_keeps_old_values_in_training_only():
    cell = mx.rnn.ZoneoutCell(mx.rnn.RNNCell(500), zoneout_outputs=0.25)
    module = bound(cell)
    module.init_params(mx.init.One())
    for is_train, share in ((True, 0.25), (False, 0)):
        module.forward(mx.io.DataBatch([nd.ones((3, 3, 2))]), is_train)
        assert (module.get_outputs()[0].asnumpy()[:, 0] == 0).mean() == pytest.approx(share, abs=0.04)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mx.rnn.ZoneoutCell(mx.rnn.FusedRNNCell(2)), "needs single steps"),
        (lambda: mx.rnn.FusedRNNCell(2, mode="elman"), "mode must be one of"),
        (lambda: mx.rnn.GRUCell(2).unroll(3, [sym.var("x")]), "needs 3 inputs"),
        (lambda: mx.rnn.ConvGRUCell((1, 1, 4, 4), 2, h2h_kernel=(2, 2)), "must be odd"),
        (lambda: mx.rnn.encode_sentences([["b"]], {"a": 0}), "'b' is not in the vocabulary"),
        (lambda: mx.rnn.BucketSentenceIter([[1, 2, 3]], 1, [2]), "none of the 1 sentences fits"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_words_get_labels_of_their_own():
    encoded, vocabulary = mx.rnn.encode_sentences(["aba", "c"], invalid_label=1)
    assert (encoded, vocabulary) == ([[0, 2, 0], [3]], {"\n": 1, "a": 0, "b": 2, "c": 3})
    assert mx.rnn.encode_sentences(["xay"], vocabulary, unknown_token="?")[0] == [[4, 0, 4]]


@pytest.mark.parametrize("layout", ["NT", "TN"])
def test_sentences_are_padded_to_their_buckets_and_labelled_with_the_next_word(layout):
    with pytest.warns(UserWarning, match="1 sentences are dropped"):
        batches = mx.rnn.BucketSentenceIter(
            [[1], [2, 3], [4, 5, 6], [7, 8, 9, 1], [1] * 9], 2, [4, 2, 6], 0, layout=layout
        )
    found = {}
    for batch in batches:
        assert batch.provide_data[0].shape == batch.data[0].shape
        words, following = (np.moveaxis(x[0].asnumpy(), layout.index("N"), 0) for x in (batch.data, batch.label))
        found[batch.bucket_key] = sorted(zip(words.tolist(), following.tolist()))
    assert batches.default_bucket_key == 4
    assert found == {
        2: [([1, 0], [0, 0]), ([2, 3], [3, 0])],
        4: [([4, 5, 6, 0], [5, 6, 0, 0]), ([7, 8, 9, 1], [8, 9, 1, 0])],
    }
