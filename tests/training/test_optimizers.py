import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mxnet as mx

FIXTURES = Path(__file__).parent / "fixtures"
scenarios = SimpleNamespace(**runpy.run_path(str(FIXTURES / "scenarios.py")))
RESULTS = json.loads((FIXTURES / "mxnet_results.json").read_text())


@pytest.mark.filterwarnings("ignore:learning_rate")
@pytest.mark.parametrize(("case", "expected"), list(zip(scenarios.OPTIMIZERS, RESULTS)), ids=lambda one: str(one[0]))
def test_training_follows_mxnet(case, expected, route):
    assert scenarios.train(*scenarios.start(*case), range(6)) == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(("case", "expected"), list(zip(scenarios.SCHEDULES, RESULTS[len(scenarios.OPTIMIZERS) :])))
def test_schedules_follow_mxnet(case, expected):
    assert scenarios.rates(*case) == pytest.approx(expected, abs=1e-7)


def test_a_curve_ends_at_its_final_rate_even_if_that_update_is_never_asked_for():
    assert mx.lr_scheduler.CosineScheduler(10, 1.0, final_lr=0.25)(50) == 0.25
    assert mx.lr_scheduler.PolyScheduler(5, 1.0, final_lr=0.25, warmup_steps=5)(5) == 0.25


def test_states_that_mxnet_saved_continue_its_run():
    case = ("adam", {"beta1": 0.7})
    parameters, trainer = scenarios.start(*case)
    scenarios.train(parameters, trainer, range(3))
    resumed = mx.gluon.Trainer(parameters, "sgd")
    resumed.load_states(FIXTURES / "mxnet_adam.states")
    expected = RESULTS[scenarios.OPTIMIZERS.index(case)]
    assert scenarios.train(parameters, resumed, range(3, 6)) == pytest.approx(expected, abs=2e-5)


def run(optimizer, weight, gradients):
    updater = mx.optimizer.get_updater(optimizer)
    for gradient in gradients:
        updater(0, mx.nd.array(np.full(weight.shape, gradient), dtype=weight.dtype), weight)
    return weight.asnumpy()


@pytest.mark.parametrize("name", ["sgd", "nag", "adam", "lamb", "rmsprop", "lars", "lbsgd"])
def test_multi_precision_keeps_steps_that_float16_would_lose(name, route):
    options = {"learning_rate": 0.1 if name == "lars" else 1e-4, "multi_precision": True}
    full, half = (
        run(mx.optimizer.create(name, **options), mx.nd.ones((2, 2), dtype=dtype), [1] * 20)
        for dtype in ("float32", "float16")
    )
    assert (half < 0.999).all()
    np.testing.assert_array_equal(half, full.astype("float16"))


def test_float16_without_multi_precision_warns():
    with pytest.warns(UserWarning, match="multi_precision=True"):
        run(mx.optimizer.SGD(), mx.nd.ones(2, dtype="float16"), [1])


def test_sgld_adds_fresh_noise_with_the_variance_of_its_rate(route):
    moved = run(mx.optimizer.SGLD(learning_rate=0.04), mx.nd.zeros(20000), [5, 5])
    assert (moved.mean(), moved.var()) == pytest.approx((-0.2, 0.08), abs=0.01)


def test_dcasgd_compensates_from_the_previous_weight(route):
    optimizer = mx.optimizer.DCASGD(learning_rate=0.5, momentum=0.5, lamda=1)
    # The momentum is -1, and then -0.5 - 0.5 * (2 + 4 * -1).
    np.testing.assert_allclose(run(optimizer, mx.nd.zeros(3), [2, 2]), -0.5)


def test_lbsgd_steps_by_the_mean_of_each_group_of_gradients():
    optimizer = mx.optimizer.LBSGD(learning_rate=1, batch_scale=2, warmup_epochs=1, updates_per_epoch=4)
    np.testing.assert_allclose(run(optimizer, mx.nd.zeros(3), [1, 3, 5, 7, 100]), -(1.5 * 2 + 2 * 6))


@pytest.mark.parametrize("name", ["adamax", "lamb", "lars", "adam", "ftrl"])
def test_a_zero_gradient_on_a_zero_weight_gives_no_nan(name):
    assert not run(mx.optimizer.create(name), mx.nd.zeros(3), [0]).any()


def test_multipliers_come_from_names_and_annotations():
    net = mx.sym.FullyConnected(mx.sym.var("x"), mx.sym.var("fc_weight", lr_mult=3), num_hidden=1, name="fc")
    optimizer = mx.optimizer.SGD(learning_rate=1, wd=0.5, sym=net, param_idx2name={0: "fc_weight", 1: "fc_bias"})
    assert (optimizer._get_lrs([0, 1, 2]), optimizer._get_wds([0, 1, 2])) == ([3, 1, 1], [0.5, 0, 0.5])


def test_a_subclass_may_override_the_rate_of_one_weight():
    class Halved(mx.optimizer.SGD):
        def _get_lr(self, index):
            return super()._get_lr(index) / 2

    np.testing.assert_allclose(run(Halved(learning_rate=1), mx.nd.zeros(3), [1]), -0.5)


def test_an_optimizer_with_an_aggregate_num_gets_lists_of_one_dtype():
    class Grouping(mx.optimizer.Optimizer):
        def update_multi_precision(self, index, weight, grad, state):
            calls.append(index)

    calls, optimizer = [], Grouping()
    optimizer.aggregate_num = 2
    weights = [mx.nd.zeros(1, dtype=dtype) for dtype in ("float32", "float64", "float32", "float32")]
    mx.optimizer.get_updater(optimizer)([0, 1, 2, 3], weights, weights)
    assert calls == [[0, 2], [3], [1]]


def test_bad_arguments_name_their_cause():
    with pytest.raises(ValueError, match="no optimizer named 'sdg'"):
        mx.optimizer.create("sdg")
    with pytest.raises(mx.MXNetError, match="gradient must have the weight's shape"):
        mx.optimizer.SGD().update(0, mx.nd.zeros((2, 3)), mx.nd.zeros(3), None)
    with pytest.raises(mx.MXNetError, match="each state must have the weight's shape"):
        mx.nd.sgd_mom_update(mx.nd.zeros((2, 3)), mx.nd.zeros((2, 3)), mx.nd.zeros(3), lr=1)


def test_all_finite_can_continue_an_earlier_verdict():
    verdict = mx.nd.all_finite(mx.nd.array([np.nan]))
    mx.nd.multi_all_finite(mx.nd.ones(2), num_arrays=1, init_output=False, out=verdict)
    assert verdict.asscalar() == 0
