import pickle

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym
from mxnet.io import DataBatch, DataDesc
from support.module_scenarios import FIXTURES, MOMENTUM, classifier, contexts, examples, fill, flat, train


def ready(graph=None, grad_req="write", **options):
    module = mx.mod.Module(classifier() if graph is None else graph, **options)
    module.bind([("data", (10, 4))], [("softmax_label", (10,))], grad_req=grad_req)
    module.init_params(fill)
    module.init_optimizer(optimizer_params=MOMENTUM)
    return module


def step(module, batch):
    module.forward_backward(batch)
    module.update()
    return flat(module)


@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_splitting_a_batch_does_not_change_training(grad_req):
    whole, split = ready(grad_req=grad_req), ready(grad_req=grad_req, context=contexts(3), work_load_list=[1, 2, 2])
    for size in (10, 7, 12, 7):
        batch = next(examples(size, size))
        assert step(split, batch) == pytest.approx(step(whole, batch), abs=1e-5)
        assert split.output_shapes == [("softmax_output", (size, 2))]
        assert split.get_outputs()[0].asnumpy() == pytest.approx(whole.get_outputs()[0].asnumpy(), abs=1e-5)


def test_a_batch_may_come_already_split():
    whole, split, metric = ready(), ready(context=contexts(2)), mx.metric.create("acc")
    batch = next(examples(8, 8))
    halves = [DataBatch([batch.data[0][part]], [batch.label[0][part]]) for part in (slice(4), slice(4, 8))]
    assert step(split, halves) == pytest.approx(step(whole, batch), abs=1e-6)
    split.update_metric(metric, [half.label for half in halves], pre_sliced=True)
    assert metric.num_inst == 8


def test_time_major_data_and_outputs_with_several_rows_an_example_are_split_rightly():
    rows = sym.swapaxes(sym.var("data"), 0, 1).reshape((-1, 1)) * 2
    module = mx.mod.Module(rows, label_names=None, context=contexts(2))
    module.bind([DataDesc("data", (2, 3), layout="TN")], inputs_need_grad=True)
    module.init_params()
    module.forward(DataBatch([nd.arange(6).reshape((2, 3))]))
    module.backward(nd.arange(6).reshape((6, 1)))
    assert module.get_outputs()[0].asnumpy().ravel().tolist() == [0, 6, 2, 8, 4, 10]
    assert module.get_input_grads()[0].asnumpy().tolist() == [[0, 4, 8], [2, 6, 10]]


def test_an_update_is_one_call_of_the_optimizer(monkeypatch):
    module, calls = ready(context=contexts(2), fixed_param_names=["hidden_bias"]), []
    monkeypatch.setattr(mx.optimizer.Updater, "__call__", lambda self, indices, *_: calls.append(indices))
    step(module, next(examples()))
    assert calls == [[0, 2, 3]]


def test_predictions_leave_out_padding_and_scores_agree_with_them():
    module, data = ready(), examples(13, 5)
    predicted = module.predict(data).asnumpy()
    whole = next(examples(13, 13))
    assert predicted == pytest.approx(module.predict(whole.data[0].asnumpy()).asnumpy(), abs=1e-6)
    assert [outputs[0].shape for outputs in module.predict(data, merge_batches=False)] == [(5, 2), (5, 2), (3, 2)]
    right = predicted.argmax(1) == whole.label[0].asnumpy()
    assert module.score(data, "acc", num_batch=2) == [("accuracy", right[:10].mean())]


def test_labels_are_used_after_batches_without_them_and_when_bound_without_them():
    expected, batch = step(ready(), next(examples())), next(examples())
    interrupted = ready()
    interrupted.predict(nd.ones((3, 4)))
    unlabelled = mx.mod.Module(classifier())
    unlabelled.bind([("data", (10, 4))])
    unlabelled.init_params(fill)
    unlabelled.init_optimizer(optimizer_params=MOMENTUM)
    assert step(interrupted, batch) == step(unlabelled, batch) == expected


def test_a_deployed_checkpoint_takes_any_batch_although_its_label_is_undeclared(tmp_path):
    trained = ready()
    trained.save_checkpoint(tmp_path / "réseau", 3)
    module = mx.mod.Module.load(tmp_path / "réseau", 3, label_names=None)
    module.bind([("data", (1, 4))], for_training=False)
    assert module.predict(nd.ones((6, 4))).asnumpy().tolist() == trained.predict(nd.ones((6, 4))).asnumpy().tolist()


def test_binding_again_and_sharing_keep_what_was_learnt():
    module, twin, batch = ready(), ready(), next(examples())
    sharer = mx.mod.Module(classifier())
    sharer.bind([("data", (2, 4))], shared_module=module)
    for learner in (module, sharer):
        learner.forward_backward(batch)
        learner.update()
        step(twin, batch)
    module.bind([("data", (5, 4))], [("softmax_label", (5,))], force_rebind=True)
    assert step(module, batch) == step(twin, batch)


def test_states_persist_between_batches():
    module = mx.mod.Module(sym.var("data") + sym.var("total"), "data", None, context=contexts(2), state_names=["total"])
    module.bind([("data", (4, 1))], for_training=False)
    module.init_params()
    module.set_states(value=1)
    for merged in (True, False):
        module.forward(DataBatch([nd.arange(4).reshape((4, 1))]))
        module.set_states(module.get_outputs(merged))
    assert module.get_states()[0].asnumpy().ravel().tolist() == [1, 3, 5, 7]


def test_fit_calls_back_in_order():
    events = []

    def note(kind):
        return lambda param: events.append((kind, param.epoch, param.nbatch, param.locals["self"]))

    module = mx.mod.Module(classifier())
    callbacks = {
        "batch_end_callback": [note("batch")],
        "epoch_end_callback": lambda epoch, graph, args, aux: events.append((epoch, len(args))),
        "eval_batch_end_callback": note("scored"),
        "eval_end_callback": note("end"),
    }
    train(module, "local", 4, 5, eval_data=examples(10), **callbacks)
    assert events == [
        ("batch", 4, 0, module),
        ("batch", 4, 1, module),
        (4, 4),
        ("scored", 4, 0, module),
        ("end", 4, 1, module),
    ]


def with_wrong_bias(module):
    return {name: array * 0 for name, array in module.get_params()[0].items()} | {"scores_bias": nd.ones(9)}


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.set_params({}, {}), RuntimeError, "no value is given for hidden_weight"),
        (lambda m: m.set_params({"typo": nd.ones(1)}, {}, allow_missing=True), ValueError, "typo"),
        (lambda m: m.set_params(with_wrong_bias(m), {}), mx.MXNetError, r"scores_bias has shape \(2,\)"),
        (lambda m: m.forward(DataBatch([nd.ones((10, 5))])), mx.MXNetError, r"need hidden_weight to be \(3, 5\)"),
        (lambda m: m.forward(DataBatch([nd.ones((1, 4))])), ValueError, "leaves a context without work"),
        (lambda m: m.forward(nd.ones((10, 4))), TypeError, "takes a DataBatch"),
        (lambda m: m.bind([("image", (2, 4))], force_rebind=True), ValueError, "image"),
        (lambda m: m.init_optimizer("far", force_init=True), mx.MXNetError, "no kvstore named 'far'"),
        (lambda m: m.get_input_grads(), mx.MXNetError, "inputs_need_grad"),
        (lambda m: m.load_optimizer_states(FIXTURES / "summed-0002.states"), mx.MXNetError, "do not belong"),
        (lambda m: m.load_optimizer_states(FIXTURES / "single-0002.states"), mx.MXNetError, "optimizer state has"),
        (lambda m: m.load_params(FIXTURES / "absent.params"), mx.MXNetError, "absent.params"),
    ],
)
def test_a_refused_call_names_its_cause_and_changes_nothing(call, error, message):
    module, twin, batch = ready(context=contexts(2)), ready(context=contexts(2)), next(examples())
    assert step(module, batch) == step(twin, batch)
    with pytest.raises(error, match=message):
        call(module)
    assert step(module, batch) == step(twin, batch)


def test_calls_out_of_order_say_what_is_missing():
    module = mx.mod.Module(classifier())
    with pytest.raises(AssertionError, match="call bind first"):
        module.init_params()
    module.bind([("data", (10, 4))])
    with pytest.raises(mx.MXNetError, match="call init_params"):
        module.forward(next(examples()))
    module.init_params()
    with pytest.raises(mx.MXNetError, match="call init_optimizer"):
        module.update()


def test_a_part_of_a_network_takes_the_whole_checkpoint_with_a_warning():
    whole = ready()
    part = mx.mod.Module(classifier().get_internals()["hidden_output"], label_names=None)
    part.bind([("data", (1, 4))], for_training=False)
    with pytest.warns(UserWarning, match="does not use scores_weight, scores_bias"):
        part.set_params(*whole.get_params())
    assert flat(part) == flat(whole)[:15]


def test_loading_states_executes_nothing(tmp_path):
    class Creating:
        def __reduce__(self):
            return open, (str(tmp_path / "created"), "w")

    (tmp_path / "states").write_bytes(pickle.dumps({0: Creating()}))
    with pytest.raises(mx.MXNetError, match="states: the optimizer states cannot be loaded"):
        ready().load_optimizer_states(tmp_path / "states")
    assert not (tmp_path / "created").exists()


@pytest.mark.filterwarnings("ignore:FeedForward is deprecated")
def test_feedforward_trains_as_a_module_does_and_survives_saving(tmp_path):
    model = mx.model.FeedForward.create(classifier(), examples(), num_epoch=2, initializer=fill, **MOMENTUM)
    module = mx.mod.Module(classifier())
    train(module, "local", 0, 2)
    data = next(examples(7, 7)).data[0].asnumpy()
    expected = module.predict(data).asnumpy()
    model.save(tmp_path / "model")
    for copy in (model, pickle.loads(pickle.dumps(model)), mx.model.FeedForward.load(tmp_path / "model", 2)):
        copy.numpy_batch_size = 4
        assert copy.predict(data) == pytest.approx(expected, abs=1e-6)
    assert model.score(examples()) == module.score(examples(), "acc")[0][1]
    assert model.predict(data, return_data=True)[1].tolist() == data.tolist()


@pytest.mark.filterwarnings("ignore:FeedForward is deprecated")
def test_feedforward_learns_from_arrays_in_epochs_of_a_set_size():
    data, batches = np.random.uniform(-1, 1, (64, 4)), []
    labels = data[:, :1] > 0
    model = mx.model.FeedForward(classifier(), None, 3, 10, numpy_batch_size=16, initializer=fill, learning_rate=1)
    model.fit(data, labels, eval_data=(data, labels), batch_end_callback=batches.append)
    assert len(batches) == 30
    assert (model.predict(data).argmax(1) == labels.ravel()).mean() > 0.9
