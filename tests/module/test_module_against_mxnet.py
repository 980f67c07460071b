"""The fixtures are what MXNet 1.9.1 computed and wrote for the same programs."""

import json
import pickle

import pytest

import mxnet as mx
from support import module_scenarios as scenarios
from support.module_scenarios import FIXTURES, SETUPS

RESULTS = json.loads((FIXTURES / "mxnet_results.json").read_text())


def close_to(expected):
    return pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize("setup", SETUPS)
def test_training_gives_mxnets_parameters_and_files(setup, tmp_path):
    assert scenarios.train_with_checkpoint(setup, tmp_path) == close_to(RESULTS[setup])
    ours, theirs = (pickle.loads((folder / f"{setup}-0002.states").read_bytes()) for folder in (tmp_path, FIXTURES))
    assert ours.keys() == theirs.keys()
    for key, momentum in theirs.items():
        assert ours[key].asnumpy() == close_to(momentum.asnumpy())


@pytest.mark.parametrize("setup", ["single", "summed"])
def test_mxnets_checkpoint_continues_its_run(setup, route):
    assert scenarios.resume(setup, FIXTURES) == close_to(RESULTS[setup])


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize(("count", "kvstore"), [(1, None), (2, "device"), (3, None)])
def test_states_load_on_any_number_of_contexts(setup, count, kvstore):
    module = mx.mod.Module.load(FIXTURES / setup, 2, load_optimizer_states=True, context=scenarios.contexts(count))
    module.bind([("data", (6, 4))])
    module.init_optimizer(kvstore, optimizer_params=scenarios.MOMENTUM)
    stored = pickle.loads((FIXTURES / f"{setup}-0002.states").read_bytes())
    expected = stored[{"single": 5, "summed": "scores_bias", "separate": 10}[setup]]
    states = [
        module._updater.states[index] for index, name in module._optimizer.idx2name.items() if name == "scores_bias"
    ]
    assert len(set(map(id, states))) == (1 if kvstore else count)
    assert states[0].asnumpy().tolist() == expected.asnumpy().tolist()


def test_buckets_train_as_in_mxnet():
    assert scenarios.flat(scenarios.train_buckets()) == close_to(RESULTS["buckets"])


@pytest.mark.parametrize("name", scenarios.CELLS)
def test_cells_have_mxnets_arguments_outputs_and_gates(name):
    found = scenarios.unrolled(name)
    assert found["arguments"] == RESULTS[name]["arguments"]
    assert found["outputs"] == close_to(RESULTS[name]["outputs"])
    assert found["gates"] == close_to(RESULTS[name]["gates"])
