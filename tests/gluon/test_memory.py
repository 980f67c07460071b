"""The memory that a process holds stays flat in long runs, and is returned with a block."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCENARIOS = Path(__file__).parents[1] / "support" / "memory_scenarios.py"
KINDS = ["imperative", "hybridized", "recorded"]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def megabytes(scenario, kind, count):
    environment = {name: value for name, value in os.environ.items() if name != "GLUEBALL_COMPILE"}
    printed = subprocess.check_output([sys.executable, SCENARIOS, scenario, kind, str(count)], env=environment)
    return list(map(float, printed.split()))


@pytest.mark.parametrize("kind", [pytest.param(KINDS[0], marks=pytest.mark.slow), *KINDS[1:]])
def test_a_deleted_block_returns_its_memory_without_the_collector(kind):
    _, second, *_, last, afterwards = megabytes("blocks", kind, 4)
    assert last - second < 4  # a quarter of one block's weights
    assert last - afterwards > 3 * 16  # its weights, gradients and momenta


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", KINDS)
def test_memory_is_flat_over_10000_steps(kind):
    held = megabytes("steps", kind, 10_000)
    assert held[-1] - held[0] < 2


@pytest.mark.slow
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("kind", KINDS)
def test_memory_is_flat_over_1000_shapes(kind):
    """The caches of plans fill first; they are bounded."""
    held = megabytes("shapes", kind, 1000)
    assert held[-1] < 1.05 * held[4]
