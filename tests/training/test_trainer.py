import os
import pickle

import numpy as np
import pytest

import mxnet as mx
from glueball.runtime import fused_update
from mxnet import gluon

TWO = [mx.cpu(0), mx.cpu(1)]


def parameter(name="w", shape=(3,), ctx=None, **options):
    made = gluon.Parameter(name, shape=shape, **options)
    made.initialize("ones", ctx=ctx)
    return made


def backward(*parameters, factors=(1, 1)):
    """Each copy's gradient is its context's factor times its value."""
    with mx.autograd.record():
        losses = [w * w * (factor / 2) for one in parameters for w, factor in zip(one.list_data(), factors)]
    mx.autograd.backward(losses)


def value(one, ctx=None):
    return one.data(ctx).asnumpy().ravel()[0]


def test_a_step_divides_by_the_batch_and_honours_multipliers(route):
    plain, slow, undecayed = parameter("a"), parameter("b", lr_mult=0.5), parameter("c", wd_mult=0)
    frozen = parameter("d", grad_req="null")
    trainer = gluon.Trainer([plain, slow, undecayed, frozen], "sgd", {"learning_rate": 0.1, "wd": 1})
    backward(plain, slow, undecayed)
    trainer.step(4)
    assert [value(one) for one in (plain, slow, undecayed, frozen)] == pytest.approx([0.875, 0.9375, 0.975, 1])


@pytest.mark.parametrize("name", ["sgd", "adam", "lamb"])
def test_all_parameters_share_one_program_that_no_schedule_traces_again(name, monkeypatch, route):
    traced, trace = [], fused_update._trace
    monkeypatch.setattr(fused_update, "_trace", lambda *arguments: traced.append(trace(*arguments)) or traced[-1])
    parameters = [parameter(f"w{size}", (size,)) for size in range(1, 8)]
    trainer = gluon.Trainer(parameters, name)
    for step in range(1, 5):
        trainer.set_learning_rate(0.1 / step)
        trainer.optimizer.wd, parameters[0].lr_mult = step * 1e-3, step
        backward(*parameters)
        trainer.step(step)
    assert len(traced) == 1


def test_a_stale_gradient_is_refused_before_anything_changes():
    used, unused = parameter("used"), parameter("unused")
    trainer = gluon.Trainer([used, unused], "sgd", {"learning_rate": 0.5})
    backward(used)
    with pytest.raises(UserWarning, match="'unused' on cpu.0. is stale"):
        trainer.step(1)
    assert value(used) == 1
    for _ in range(2):  # the second step has no fresh gradient at all
        trainer.step(1, ignore_stale_grad=True)
        assert (value(used), value(unused)) == (0.5, 1)


def test_a_parameter_listed_twice_is_updated_once():
    shared = parameter()
    backward(shared)
    gluon.Trainer({"a": shared, "b": shared}, "sgd", {"learning_rate": 0.25}).step(1)
    assert value(shared) == 0.75


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [0.6, 0.6]), ({"update_on_kvstore": False}, [0.6, 0.6]), ({"kvstore": None}, [0.9, 0.7])],
)
def test_contexts_sum_their_gradients_unless_there_is_no_kvstore(options, expected):
    weight = parameter(ctx=TWO)
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 0.1, "momentum": 0.9}, **options)
    backward(weight, factors=(1, 3))
    trainer.step(1)
    assert [value(weight, ctx) for ctx in TWO] == pytest.approx(expected)
    assert trainer.optimizer.num_update == 1


def test_gradients_can_be_changed_between_the_sum_and_the_update():
    weight = parameter(ctx=TWO)
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 0.1}, update_on_kvstore=False)
    backward(weight, factors=(1, 3))
    trainer.allreduce_grads()
    for gradient in weight.list_grad():
        gradient *= 0.5
    trainer.update(1)
    assert [value(weight, ctx) for ctx in TWO] == pytest.approx([0.8, 0.8])


def test_a_context_that_backward_skipped_adds_nothing():
    weight = parameter(ctx=TWO)
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 0.25})
    backward(weight)
    trainer.step(1)
    backward(weight, factors=[1])
    trainer.step(1, ignore_stale_grad=True)
    assert [value(weight, ctx) for ctx in TWO] == [0.375, 0.375]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kvstore": "far"}, "no kvstore named 'far'"),
        ({"compression_params": {"type": "3bit"}}, "compress"),
    ],
)
def test_what_is_not_offered_is_refused(options, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        gluon.Trainer([parameter(ctx=TWO)], "sgd", **options)


@pytest.mark.parametrize("base", [mx.optimizer.SGD, mx.optimizer.Adam])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_overridden_update_is_called_for_each_parameter(base, dtype):
    seen = []

    class Watched(base):
        def update(self, index, weight, grad, state):
            seen.append((index, weight.dtype))
            super().update(index, weight, grad, state)

    results = []
    for kind in (base, Watched):
        parameters = [parameter(name, dtype=dtype) for name in "ab"]
        backward(*parameters)
        gluon.Trainer(parameters, kind(learning_rate=0.1, multi_precision=True)).step(1)
        results.append([value(one) for one in parameters])
    assert seen == [(0, np.float32), (1, np.float32)]
    assert results[0] == results[1] == pytest.approx([0.9, 0.9], abs=1e-3)


def train(trainer, weight, steps):
    for _ in range(steps):
        backward(weight)
        trainer.step(1)


def test_training_resumes_exactly_from_saved_states(tmp_path):
    schedule = mx.lr_scheduler.FactorScheduler(2, np.float64(0.5), base_lr=0.1)
    schedule.table = np.arange(3.0)
    first = parameter()
    trainer = gluon.Trainer([first], "adam", {"learning_rate": 0.1, "lr_scheduler": schedule})
    train(trainer, first, 3)
    trainer.save_states(tmp_path / "states")
    second = parameter(ctx=mx.cpu(1))
    second.set_data(first.data())
    resumed = gluon.Trainer([second], "sgd")
    for _ in range(2):
        resumed.load_states(tmp_path / "states")
        resumed.save_states(tmp_path / "states")
    train(trainer, first, 3)
    train(resumed, second, 3)
    assert value(second) == value(first)
    assert resumed.optimizer.lr_scheduler.table.tolist() == [0, 1, 2]


def test_loading_states_executes_nothing_and_keeps_the_trainer_whole(tmp_path):
    class Command:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    weight = parameter()
    trainer = gluon.Trainer([weight], "sgd", {"momentum": 0.9})
    train(trainer, weight, 1)
    whole = trainer._updaters[0].get_states(True)
    contents = [pickle.dumps(one, 4) for one in ({0: Command()}, {0: np.array([None])}, [1, 2, 3])]
    for content in [*contents, *(whole[:cut] for cut in range(0, len(whole), 37))]:
        (tmp_path / "states").write_bytes(content)
        with pytest.raises(mx.MXNetError, match="states: the optimizer states cannot be loaded"):
            trainer.load_states(tmp_path / "states")
    assert not (tmp_path / "made").exists()
    assert trainer._updaters[0].get_states(True) == whole


@pytest.mark.parametrize("contexts", [[mx.cpu(1)], TWO])
def test_states_and_counts_follow_parameters_to_other_contexts(contexts):
    stays, moves = parameter(), parameter()
    trainers = [gluon.Trainer([one], "adam", {"learning_rate": 0.1}) for one in (stays, moves)]
    train(trainers[0], stays, 4)
    train(trainers[1], moves, 2)
    moves.reset_ctx(contexts)
    for _ in range(2):
        backward(moves, factors=[1 / len(contexts)] * 2)
        trainers[1].step(1)
    assert [value(moves, ctx) for ctx in contexts] == [value(stays)] * len(contexts)
