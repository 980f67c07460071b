"""Ctrl-C as a terminal sends it: a signal, to a whole process group, at no particular place."""

import os
import random
import select
import signal
import time

import numpy as np
import pytest

import mxnet as mx
from glueball.backends.cpu import runner
from glueball.core.interrupts import interrupts_held
from support.children import finish, posix_only, started
from support.routes import forced_route

TRAINING = """
import os, sys, numpy as np, mxnet as mx
from mxnet import autograd, gluon

rows = np.random.default_rng(0).normal(size=(64, 8)).astype("float32")
loader = gluon.data.DataLoader(gluon.data.ArrayDataset(rows, rows @ np.arange(8, dtype="float32")), 16, num_workers=1)
net = gluon.nn.Dense(1)
net.initialize()
net.hybridize()
trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.5})

def epoch():
    for x, y in loader:
        with autograd.record():
            loss = gluon.loss.L2Loss()(net(x), y)
        loss.backward()
        trainer.step(16)
    net.export(os.path.join(sys.argv[1], "net"))

for _ in range(int(sys.argv[2])):
    try:
        print("training")
        while True:
            epoch()
    except KeyboardInterrupt:
        print("stopped")
        input()
        assert not (autograd.is_recording() or autograd.is_training())
        for name in os.listdir(sys.argv[1]):
            if name.endswith(".params"):
                assert len(mx.nd.load(os.path.join(sys.argv[1], name))) == 2
for _ in range(20):
    epoch()
np.testing.assert_allclose(net.weight.data().asnumpy()[0], np.arange(8), atol=1e-2)
print(*sorted(os.listdir(sys.argv[1])))
"""


@posix_only
def test_a_program_that_is_interrupted_again_and_again_still_learns(tmp_path):
    draws, presses = random.Random(0), int(os.environ.get("STRESS_TRIES", 12))
    with started(TRAINING, tmp_path, presses, GLUEBALL_COMPILE="always") as child:
        for _ in range(presses):
            assert child.stdout.readline() == "training\n", child.stderr.read()
            time.sleep(draws.uniform(0, 0.1))
            while True:
                os.killpg(child.pid, signal.SIGINT)
                if select.select([child.stdout], [], [], 20)[0]:  # Python drops one that strikes in a finalizer
                    break
            assert child.stdout.readline() == "stopped\n", child.stderr.read()
            print(file=child.stdin, flush=True)
        assert finish(child) == ["net-0000.params", "net-symbol.json"]


def test_a_held_interrupt_comes_at_the_end_unless_it_is_repeated():
    reached = []
    for presses in (1, 2):
        with pytest.raises(KeyboardInterrupt), interrupts_held(), interrupts_held():
            for _ in range(presses):
                signal.raise_signal(signal.SIGINT)
            reached.append(presses)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert reached == [1]


@pytest.fixture
def native_runs(monkeypatch):
    """Has an item for each time that Python has called the native driver."""
    runs, driver = [], runner.driver()
    counting = driver._replace(run=lambda *arguments: runs.append(driver.run(*arguments)))
    monkeypatch.setattr(runner, "driver", lambda: counting)
    with forced_route("always"):
        yield runs


def test_a_long_native_loop_gives_python_turns_and_a_short_one_does_not(native_runs):
    def repeat(steps):
        data, state = mx.sym.var("data"), mx.sym.var("state")
        _, last = mx.sym.contrib.foreach(lambda item, x: ([], mx.sym.broadcast_add(mx.sym.tanh(x), item)), data, state)
        arrays = {"data": mx.nd.ones((steps, 1)), "state": mx.nd.zeros(1 << 14)}
        native_runs.clear()
        return last.eval(**arrays)[0].asnumpy()

    assert repeat(1)[0] == 1
    assert len(native_runs) == 1
    settled = repeat(5000)
    assert 1 < len(native_runs) < 20
    np.testing.assert_allclose(np.tanh(settled) + 1, settled, rtol=1e-6)
