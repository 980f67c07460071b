import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym
from support import module_scenarios as scenarios
from support.module_scenarios import MOMENTUM, classifier, flat, language_model, sentences, train


def test_a_chain_with_a_python_loss_trains_as_the_whole_graph_does():
    def cross_entropy_gradient(scores, labels):
        return nd.softmax(scores).asnumpy() - np.eye(2)[labels.asnumpy().astype(int)]

    hidden = sym.tanh(sym.FullyConnected(sym.var("data"), num_hidden=3, name="hidden", lr_mult=0.5))
    scores = sym.FullyConnected(sym.var("features"), num_hidden=2, name="scores")
    chain = mx.mod.SequentialModule().add(mx.mod.Module(hidden, label_names=None))
    chain.add(mx.mod.Module(scores, ["features"], None, context=scenarios.contexts(2)), auto_wiring=True)
    chain.add(mx.mod.PythonLossModule(grad_func=cross_entropy_gradient), take_labels=True, auto_wiring=True)
    whole = mx.mod.Module(classifier())
    assert train(chain, "local", 0, 2) == pytest.approx(train(whole, "local", 0, 2), abs=1e-5)
    assert chain.score(scenarios.examples(12, 6), "acc") == whole.score(scenarios.examples(12, 6), "acc")


def test_a_chain_refuses_repeated_parameter_names():
    chain = mx.mod.SequentialModule()
    for _ in range(2):
        layer = sym.FullyConnected(sym.var("data"), num_hidden=2, name="layer")
        chain.add(mx.mod.Module(layer, label_names=None), auto_wiring=True)
    chain.bind([("data", (1, 2))])
    with pytest.raises(ValueError, match="parameters named layer_bias, layer_weight"):
        chain.init_params()


def test_buckets_resume_exactly_from_a_checkpoint(tmp_path):
    module = scenarios.train_buckets()
    module.save_checkpoint(tmp_path / "words", 1, save_optimizer_states=True)
    resumed = mx.mod.BucketingModule.load(tmp_path / "words", 1, language_model, 3, load_optimizer_states=True)
    resumed.bind(sentences(3).provide_data, sentences(3).provide_label)
    resumed.init_optimizer(optimizer_params=MOMENTUM)
    module.bind(sentences(3).provide_data, sentences(3).provide_label, force_rebind=True)
    for learner in (module, resumed):
        for length in (2, 4):
            learner.forward_backward(sentences(length))
            learner.update()
    assert flat(resumed) == flat(module) != flat(scenarios.train_buckets())


def products(names):
    total = sym.var("data")
    for name in names:
        total = sym.broadcast_mul(total, sym.var(name, shape=(1,), init=mx.init.One(), lr_mult=1 + (name == "b")))
    return sym.make_loss(total), ["data"], None


def test_a_bucket_with_fewer_parameters_updates_each_by_its_own_rules():
    module = mx.mod.BucketingModule(products, "ab")
    module.bind([("data", (1,))])
    module.init_params()
    module.init_optimizer(optimizer_params={"learning_rate": 0.25})
    module.forward_backward(mx.io.DataBatch([nd.ones(1)], bucket_key="b"))
    module.update()
    assert flat(module) == [1, 0.5]
    with pytest.raises(mx.MXNetError, match="lacks c"):
        module.forward(mx.io.DataBatch([nd.ones(1)], bucket_key="c"))


def test_only_the_current_bucket_keeps_its_activations():
    module = scenarios.train_buckets()
    held = {key: bucket._exec_group.execs[0]._recorded is not None for key, bucket in module._buckets.items()}
    assert held == {2: True, 3: False}
