"""The underscored names that GluonCV, GluonNLP, GluonTS and d2l reach for, each used the way that they use it."""

import io
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn, rnn
from mxnet.gluon.data import dataloader


def ready(block):
    block.initialize(mx.init.One())
    return block


def test_amp_says_that_it_is_off():
    from mxnet.contrib.amp import amp

    assert amp._amp_initialized is False


def test_a_block_shows_its_prefix_children_and_parameters():
    class Head(nn.HybridSequential):
        def _alias(self):
            return "tip"

    net = Head()
    with net.name_scope():
        net.add(layer := nn.Dense(2, in_units=3))
    assert (net._prefix, layer._prefix) == ("tip0_", "tip0_dense0_")
    assert dict(net._children) == {"0": layer}
    assert layer._params is layer.params
    assert layer._reg_params == {"weight": layer.weight, "bias": layer.bias}
    assert net._collect_params_with_prefix() == {"0.weight": layer.weight, "0.bias": layer.bias}
    assert set(layer._collect_params_with_prefix("head")) == {"head.weight", "head.bias"}


def test_an_edited_child_runs_once_the_graph_is_cleared():
    net = nn.HybridSequential()
    net.add(nn.Activation("relu"))
    assert net._active is False
    net.hybridize()
    assert net._active is True
    x = mx.nd.array([-1, 1])
    assert_array_equal(net(x).asnumpy(), [0, 1])
    net._children["0"] = nn.Activation("tanh")
    net._clear_cached_op()
    assert_allclose(net(x).asnumpy(), np.tanh([-1, 1]), rtol=1e-6)


def test_saved_formats_give_an_imported_block_its_nesting_back(tmp_path):
    class Nested(gluon.HybridBlock):
        def hybrid_forward(self, F, x, pair):
            return [x + pair[0], x * pair[1]], -x

    net, (x, y, z) = Nested(), (mx.nd.array([value]) for value in (2, 3, 4))
    net.hybridize()
    net(x, [y, z])
    net.export(str(tmp_path / "net"))
    flat, nesting = gluon.block._flatten([x, [y, z]], "input")
    assert (len(flat), nesting) == (3, net._in_format)
    loaded = gluon.SymbolBlock.imports(str(tmp_path / "net-symbol.json"), ["data0", "data1", "data2"])
    loaded._in_format, loaded._out_format = json.loads(json.dumps([net._in_format, net._out_format]))
    (total, product), negated = loaded(x, [y, z])
    assert [one.asscalar() for one in (total, product, negated)] == [5, 8, -2]


class Doubled(gluon.Parameter):
    """Takes over another parameter's arrays, and computes its value from them."""

    def __init__(self, source):
        super().__init__(
            source.name,
            shape=source._shape,
            allow_deferred_init=source._allow_deferred_init,
            differentiable=source._differentiable,
        )
        for field in ("_deferred_init", "_var", "_data", "_grad", "_ctx_list", "_ctx_map", "_trainer"):
            setattr(self, field, getattr(source, field))

    def data(self, ctx=None):
        return 2 * self._check_and_get(self._data, ctx)


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("in_units", [0, 3], ids=["deferred", "initialized"])
def test_a_parameter_subclass_takes_over_the_fields(hybridize, in_units):
    layer = ready(nn.Dense(1, in_units=in_units, use_bias=False))
    doubled = layer._reg_params["weight"] = layer._params._params[layer.weight.name] = Doubled(layer.weight)
    layer.hybridize(hybridize)
    trainer = gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 0.25})
    x = mx.nd.ones((1, 3))
    with autograd.record():
        y = layer(x)
    y.backward()
    trainer.step(1)
    assert doubled._trainer is trainer
    assert_array_equal(doubled._grad[0].asnumpy(), [[2, 2, 2]])
    assert (y.asscalar(), layer(x).asscalar()) == (6, 3)


def test_load_init_fills_a_parameter_that_was_never_initialized():
    parameter = gluon.Parameter("weight", shape=(0, 2))
    parameter._load_init(mx.nd.ones((3, 2)), mx.cpu(1))
    assert (parameter._shape, parameter._ctx_list) == ((3, 2), [mx.cpu(1)])
    assert_array_equal(parameter.data().asnumpy(), np.ones((3, 2)))


def test_a_dictionary_shows_what_it_shares():
    first = nn.Dense(2)
    second = nn.Dense(2, params=first.params)
    assert first.params._shared is None
    assert second.params._shared is first.params
    assert second.params._params[first.weight.name] is first.weight


def test_layers_keep_their_settings():
    dense, cell = nn.Dense(4, in_units=3), gluon.contrib.rnn.LSTMPCell(5, 2)
    assert (dense._units, dense._in_units, nn.Dropout(0.25)._rate) == (4, 3, 0.25)
    assert (cell._hidden_size, cell._projection_size) == (5, 2)
    conv = nn.Conv2D(6, 3, use_bias=False, activation="relu")
    assert isinstance(conv, nn.conv_layers._Conv)
    assert (conv._channels, conv.bias, conv.weight.shape[0], type(conv.act)) == (6, None, 6, nn.Activation)


@pytest.mark.parametrize("hybridize", [False, True])
def test_edited_kwargs_reach_the_operator(hybridize):
    conv, pool, norm = ready(nn.Conv2D(1, 3, strides=2)), nn.MaxPool2D(2), ready(nn.BatchNorm(epsilon=0))
    assert isinstance(pool, nn.conv_layers._Pooling) and isinstance(norm, nn.basic_layers._BatchNorm)
    conv._kwargs.update(stride=(1, 1), dilate=(2, 2), pad=(2, 2))
    pool._kwargs["stride"] = (1, 1)
    norm._kwargs["use_global_stats"] = True
    for layer in (conv, pool, norm):
        layer.hybridize(hybridize)
    x = mx.nd.ones((1, 1, 6, 6))
    assert (conv(x).shape, pool(x).shape) == ((1, 1, 6, 6), (1, 1, 5, 5))
    with autograd.record():
        assert_allclose(norm(x).asnumpy(), 1, rtol=1e-4)


def test_recurrent_blocks_count_steps_and_describe_their_states():
    cell = ready(rnn.GRUCell(2))
    assert isinstance(cell, rnn.RecurrentCell) and cell._counter == -1
    cell.unroll(3, mx.nd.ones((1, 3, 4)))
    assert cell._counter == 2
    layer = rnn.LSTM(5, num_layers=2)
    assert isinstance(layer, rnn.rnn_layer._RNNLayer)
    assert [info["shape"] for info in layer.state_info(3)] == [(2, 3, 5)] * 2
    assert [state.shape for state in layer.begin_state(batch_size=3)] == [(2, 3, 5)] * 2


def test_data_sets_and_loaders_show_what_they_hold():
    items = [1, 2, 3]
    assert gluon.data.SimpleDataset(items)._data is items
    dataset = gluon.data.ArrayDataset(items, items[::-1])
    assert dataset._data == [items, items[::-1]]
    loader = gluon.data.DataLoader(dataset, 2, batchify_fn=list, pin_memory=True, pin_device_id=1)
    assert (loader._dataset, loader._batchify_fn, list(loader._batch_sampler)) == (dataset, list, [[0, 1], [2]])
    assert (loader._pin_memory, loader._pin_device_id) == (True, 1)
    assert (loader._num_workers, loader._prefetch, loader._worker_pool) == (0, 0, None)


def test_an_iterator_subclass_chooses_what_the_workers_run():
    class Counting(dataloader._MultiWorkerIter):
        def _push_next(self):
            if (indices := next(self._iter, None)) is not None:
                arguments = (indices, lambda samples, turn=self._sent_idx: (turn, self._batchify_fn(samples)), "abc")
                self._data_buffer[self._sent_idx] = self._worker_pool.apply_async(self._worker_fn, arguments)
                self._sent_idx += 1

    loader = gluon.data.DataLoader("abc", 2, num_workers=1, thread_pool=True)
    batches = Counting(
        loader._worker_pool,
        "".join,
        loader._batch_sampler,
        pin_device_id=2,
        worker_fn=lambda indices, batchify, text: batchify([text[index] for index in indices]),
        prefetch=loader._prefetch,
        dataset="abc",
    )
    assert (batches._pin_device_id, list(batches)) == (2, [(0, "ab"), (1, "c")])


def test_other_loaders_pickle_and_move_batches():
    stream = io.BytesIO()
    dataloader.ForkingPickler(stream, pickle.HIGHEST_PROTOCOL).dump([mx.nd.array([1, 2], mx.Context("cpu_shared")), 3])
    array, number = dataloader._as_in_context(pickle.loads(stream.getvalue()), mx.cpu(1))
    assert (array.asnumpy().tolist(), array.context, number) == ([1, 2], mx.cpu(1), 3)


def test_loss_helpers():
    loss = gluon.loss.SoftmaxCrossEntropyLoss(sparse_label=False, weight=2, batch_axis=1)
    assert (loss._sparse_label, loss._weight, loss._batch_axis) == (False, 2, 1)
    values = gluon.loss._reshape_like(mx.nd, mx.nd.arange(4), mx.nd.zeros((2, 2)))
    weighted = gluon.loss._apply_weighting(mx.nd, values, 2, mx.nd.array([[1], [10]]))
    assert_array_equal(weighted.asnumpy(), [[0, 2], [40, 60]])


def test_a_library_adds_its_models_to_the_store(monkeypatch):
    store = gluon.model_zoo.model_store
    monkeypatch.setitem(store._model_sha1, "mine", "0123456789" * 4)
    assert store.short_hash("mine") == "01234567"
    monkeypatch.setenv("MXNET_GLUON_REPO", "http://localhost/repo")
    assert gluon.utils._get_repo_url() == "http://localhost/repo/"
    assert gluon.utils._get_repo_file_url("gluon/vocab", "a.zip") == "http://localhost/repo/gluon/vocab/a.zip"


def test_the_automatic_interpolation_follows_the_direction():
    choose = mx.image.image._get_interp_method
    assert [choose(9, sizes) for sizes in [(2, 2, 4, 4), (4, 4, 2, 2), (2, 4, 4, 2)]] == [2, 3, 1]


def test_an_initializer_subclass_serves_any_name():
    class Sevens(mx.init.Initializer):
        def _init_weight(self, name, array):
            array[:] = 7

    array = mx.nd.zeros(2)
    mx.init.One()._init_weight("", array)
    parameter = gluon.Parameter("weight", shape=2)
    parameter.initialize(Sevens())
    assert_array_equal((array + parameter.data()).asnumpy(), [8, 8])


def test_internal_arithmetic():
    x, variable = mx.nd.array([3]), mx.sym.var("x")
    assert (mx.nd._internal._plus(x, x).asscalar(), mx.nd._internal._mul(x, x).asscalar()) == (6, 9)
    graph = mx.sym._internal._mul(mx.sym._internal._plus(variable, variable), variable)
    assert graph.eval(x=x)[0].asscalar() == 18
    assert mx.metric.ndarray is mx.nd


def test_an_optimizer_subclass_reads_rates_and_counts():
    slow = gluon.Parameter("slow", lr_mult=0.5, wd_mult=0)
    optimizer = mx.optimizer.Optimizer(learning_rate=2, wd=3, param_dict={0: slow, 1: gluon.Parameter("plain")})
    optimizer._update_count([0, 1])
    optimizer._update_count(1)
    assert (optimizer._get_lrs([0, 1]), optimizer._get_wds([0, 1])) == ([1, 2], [0, 3])
    assert (optimizer._index_update_count, optimizer.num_update) == ({0: 1, 1: 2}, 2)


def test_functions_are_found_in_the_modules_that_mxnet_defined_them_in():
    from mxnet.io.io import NDArrayIter
    from mxnet.ndarray.utils import zeros

    assert (NDArrayIter, zeros) == (mx.io.NDArrayIter, mx.nd.zeros)
    assert (mx.nd.ndarray.maximum, mx.sym.symbol.load) == (mx.nd.maximum, mx.sym.load)
    assert not hasattr(mx.nd.ndarray, "nothing")
