"""These tests run on a GPU if there is one, and else on the simulator. Most compare it with the CPU."""

import pytest

import mxnet as mx
from glueball.backends import CPU
from glueball.runtime import keys

HAS_GPU = mx.context.num_gpus() > 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("hardware") and not HAS_GPU:
        pytest.skip("needs a real GPU")
    if item.get_closest_marker("simulated") and HAS_GPU:
        pytest.skip("looks inside the simulator")


@pytest.fixture(scope="session", autouse=True)
def simulator(tmp_path_factory):
    if HAS_GPU:
        yield None
        return
    from support.cuda.simulator import Simulator

    simulator = Simulator(tmp_path_factory.mktemp("kernels"))
    simulator.install(pytest.MonkeyPatch())  # for good: arrays and graphs outlive the last test
    yield simulator
    simulator.compile_with_nvrtc()


@pytest.fixture(autouse=True)
def compiled_in_batches(simulator):
    yield
    if simulator is not None and len(simulator.uncompiled) >= 50:
        simulator.compile_with_nvrtc()


@pytest.fixture(autouse=True)
def one_random_stream(monkeypatch):
    """Each device has its own stream of keys. With the same keys, both must draw the same numbers."""
    next_key = keys.next_key
    monkeypatch.setattr(keys, "next_key", lambda device: next_key(CPU))
