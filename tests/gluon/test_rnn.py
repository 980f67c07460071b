import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import nn, rnn
from support.gluon_facts import Unrolled, stack, wave


def ready(block):
    block.initialize(mx.init.Uniform(0.5))
    return block


def assert_close(found, expected):
    np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), atol=1e-5)


@pytest.mark.parametrize("kind", [rnn.RNN, rnn.LSTM, rnn.GRU])
def test_a_layer_equals_its_cells_also_with_lengths(kind):
    layer = ready(kind(3, 2, layout="NTC", bidirectional=True, use_sequence_length=True))
    x, lengths = mx.nd.array(wave(3, 4, 5)), mx.nd.array([2, 4, 1], dtype="int32")
    found = layer(x, sequence_length=lengths)
    assert_close(found, layer._unfuse().unroll(4, x, merge_outputs=True, valid_length=lengths)[0])
    with pytest.raises(ValueError, match="use_sequence_length"):
        layer(x)


def test_a_hybridized_layer_serves_calls_with_and_without_states():
    layer, x = ready(rnn.LSTM(4, projection_size=2)), mx.nd.array(wave(6, 3, 5))
    layer.hybridize()
    whole = layer(x)
    start, states = layer(x[:2], layer.begin_state(3))
    assert [state.shape for state in states] == [(1, 3, 2), (1, 3, 4)]
    assert_close(mx.nd.concat(start, layer(x[2:], states=states)[0], dim=0), whole)
    assert layer(x[:, :1]).shape == (6, 1, 2)


def test_recurrent_blocks_are_exported_and_cast(tmp_path):
    net, x = nn.HybridSequential(), mx.nd.array(wave(4, 3, 5))
    net.add(rnn.GRU(3, bidirectional=True), Unrolled(rnn.LSTMCell(2), 4, layout="TNC", merge_outputs=True))
    ready(net).hybridize()
    expected = net(x)[0]
    graph, arrays = net.export(tmp_path / "net")
    assert_close(nn.SymbolBlock.imports(graph, ["data"], arrays)(x)[0], expected)
    net.cast("float64")
    assert_close(net(x.astype("float64"))[0], expected)


@pytest.mark.parametrize("kind", [rnn.SequentialRNNCell, rnn.HybridSequentialRNNCell])
def test_stepping_a_stack_equals_unrolling_it(kind):
    cell, x = ready(stack(rnn.LSTMCell(3), rnn.ResidualCell(rnn.GRUCell(3)), kind=kind)), mx.nd.array(wave(2, 4, 5))
    outputs, last = cell.unroll(2, x, layout="TNC")
    states = cell.begin_state(4)
    for step, expected in zip(x, outputs):
        output, states = cell(step, states)
        assert_close(output, expected)
    assert_close(states[1], last[1])
    with pytest.raises(ValueError, match="has 3 states, but was given 2"):
        cell(x[0], states[:2])
    with pytest.raises(ValueError, match="5 steps of a sequence that has 2"):
        cell.unroll(5, x, layout="TNC")


@pytest.mark.parametrize("hybridize", [False, True])
def test_zoneout_keeps_the_last_output(hybridize):
    cell = ready(rnn.ZoneoutCell(rnn.RNNCell(50), zoneout_outputs=0.25))
    cell.hybridize(hybridize)
    with mx.autograd.train_mode():
        first, second = (step.asnumpy() for step in cell.unroll(2, mx.nd.array(wave(40, 2, 3)))[0])
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.04)
    assert (second == first).mean() == pytest.approx(0.25, abs=0.04)


def test_a_wrapped_cell_leaves_its_states_to_the_wrapper():
    inner = rnn.GRUCell(3)
    outer = rnn.ResidualCell(inner)
    assert outer.begin_state(batch_size=2)[0].shape == outer.begin_state(2)[0].shape == (2, 3)
    with pytest.raises(ValueError, match="wrapped in a modifier"):
        inner.begin_state(2)
    with pytest.raises(NotImplementedError, match="use unroll"):
        rnn.BidirectionalCell(outer, rnn.GRUCell(3))(mx.nd.ones((2, 3)), [])
