"""What the comparison with MXNet's recorded numbers leaves open about `gluon.contrib`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import contrib
from support.gluon_facts import Waves, wave


@pytest.mark.parametrize("drop_states", [0, 0.5])
def test_variational_dropout_keeps_its_masks_for_one_sequence(drop_states):
    cell = contrib.rnn.VariationalDropoutCell(gluon.rnn.RNNCell(32, "sigmoid"), 0.5, drop_states, 0.5)
    cell.initialize()
    cell.hybridize()
    x = mx.nd.ones((2, 3, 4))
    with mx.autograd.train_mode():
        first, second = (cell.unroll(3, x, merge_outputs=True)[0].asnumpy() == 0 for _ in range(2))
    assert first.any() and (first == first[:, :1]).all() and (first != second).any()
    assert cell.unroll(3, x, merge_outputs=True)[0].asnumpy().all()


def test_channels_last_is_channels_first_transposed():
    first = contrib.rnn.Conv1DLSTMCell((2, 5), 3, 2, 3)
    last = contrib.rnn.Conv1DLSTMCell((5, 2), 3, 2, 3, conv_layout="NWC")
    first.initialize(mx.init.Normal(1))
    last.initialize()
    for source, target in zip(first.params.values(), last.params.values()):
        target.set_data(source.data().swapaxes(1, 2) if len(source.shape) == 3 else source.data())
    x = mx.nd.random.normal(shape=(1, 2, 2, 5))
    expected = first.unroll(2, x, merge_outputs=True)[0].swapaxes(2, 3)
    assert_allclose(last.unroll(2, x.swapaxes(2, 3), merge_outputs=True)[0].asnumpy(), expected.asnumpy(), atol=1e-5)
    with pytest.raises(ValueError, match="odd"):
        contrib.rnn.Conv2DGRUCell((1, 4, 4), 2, 3, (3, 2))


@pytest.mark.parametrize("lengths", [None, [1, 3]])
def test_a_loop_gives_what_unrolling_gives(lengths):
    cell, x = gluon.rnn.LSTMCell(2, input_size=4), mx.nd.random.normal(shape=(2, 3, 4))
    cell.initialize(mx.init.Normal(1))
    options = {"layout": "NTC", "valid_length": lengths and mx.nd.array(lengths)}
    outputs, states = contrib.rnn.rnn_cell.dynamic_unroll(cell, x, cell.begin_state(2), **options)
    expected, last = cell.unroll(3, x, merge_outputs=True, **options)
    for found, wanted in zip([outputs, *states], [expected, *last], strict=True):
        assert_allclose(found.asnumpy(), wanted.asnumpy(), atol=1e-6)


def test_modulated_deformable_convolution():
    """The numbers are MXNet 1.9.1's. It has no gradient on the CPU, so the layer is not among the recorded facts."""
    layer = contrib.cnn.ModulatedDeformableConvolution(2, 2, padding=1, num_deformable_group=2)
    layer.setattr("init", Waves())
    layer.initialize()
    found = layer(mx.nd.array(wave(1, 2, 2, 2))).asnumpy().ravel()
    assert_allclose(found[:6], [-0.398558, -0.681809, -0.385363, -0.259573, -0.529416, -0.468301], atol=1e-5)


def test_interval_sampler():
    assert_array_equal(list(contrib.data.IntervalSampler(7, 3)), np.r_[0:7:3, 1:7:3, 2:7:3])
    once = contrib.data.IntervalSampler(7, 3, rollover=False)
    assert (list(once), len(once)) == ([0, 3, 6], 3)
