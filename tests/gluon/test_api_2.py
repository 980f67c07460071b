"""MXNET_API=2 against what the real MXNet 2.0 gave. The switch is read at import, so it takes a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx

FIXTURES = Path(__file__).parent / "fixtures" / "gluon2"
EXPECTED = json.loads((FIXTURES / "facts.json").read_text())


def python(api, *arguments):
    command, environment = [sys.executable, *map(str, arguments)], os.environ | {"MXNET_API": api}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gluon2")
    run = python("2", Path(__file__).parents[1] / "support" / "gluon2_facts.py", folder, FIXTURES)
    assert run.returncode == 0, run.stderr
    return json.loads((folder / "facts.json").read_text())


@pytest.mark.parametrize("key", EXPECTED)
def test_the_same_as_mxnet_2(facts, key):
    if key.endswith(("paths", "shapes", "name", "defaults")):
        assert facts[key] == EXPECTED[key]
    else:
        np.testing.assert_allclose(facts[key], EXPECTED[key], rtol=1e-5, atol=2e-6)


def test_containers_written_for_gluon_1_still_reach_their_children():
    program = """
import pickle
from mxnet import np
from mxnet.gluon import nn
net, copy = nn.Sequential(), nn.Sequential()
net.add(nn.Activation("relu"))
[child] = net._children.values()
assert isinstance(child, nn.Activation) and child.name == net[0].name and child(np.array([-1, 2])).tolist() == [0, 2]
copy.add(child)
net._children["0"] = nn.Activation("tanh")
assert copy[0] is child() and pickle.loads(pickle.dumps(net))[0]._act_type == "tanh"
"""
    run = python("2", "-c", program)
    assert run.returncode == 0, run.stderr


def test_other_values_of_the_switch_are_refused():
    assert "MXNET_API must be 1" in python("3", "-c", "import mxnet").stderr


def test_states_of_mxnet_2_bring_their_optimizer_also_without_the_switch():
    updater = mx.optimizer.get_updater(mx.optimizer.SGD())
    updater.set_states((FIXTURES / "rmsprop.states").read_bytes())
    assert type(updater.optimizer) is mx.optimizer.rmsprop.RMSProp is not mx.optimizer.RMSProp
    assert (updater.optimizer.rho, updater.optimizer.num_update) == (0.9, 2)
