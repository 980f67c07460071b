"""Tests of the test suite: each plants one fault in a copy of the source, and the suite must then fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]


class Fault(NamedTuple):
    file: str  # under src/glueball
    right: str
    wrong: str
    suite: tuple[str, ...]  # the part of the suite that is asked, to save time


RECORDS = "tests/operators/test_records.py"
FAULTS = {
    "a primitive's gradient is off by a percent": Fault(
        "core/primitives/elementwise.py", "g * (1 - out * out)", "g * (1.01 - out * out)", (RECORDS, "-k", "tanh")
    ),
    "an operator's own gradient lacks a term": Fault(
        "ops/nn/batch_norm.py", "g - of_beta / count - centered", "g - centered", (RECORDS, "-k", "BatchNorm")
    ),
    "fusion closes a cycle": Fault(
        "core/grouping.py", "return Refusal.CYCLE", "pass", ("tests/compiler/test_fusion.py",)
    ),
    "fusion reads a reduction before it is complete": Fault(
        "compiler/fusion.py",
        "None if domain.mode is Mode.ROWS else",
        "None if True else",
        ("tests/compiler/test_fusion.py",),
    ),
    "fusion joins reductions over different axes": Fault(
        "compiler/fusion.py",
        "first if alike else",
        "first if first.shape == second.shape else",
        ("tests/compiler/test_fusion.py",),
    ),
    "weights are packed once and never again": Fault(
        "backends/compiled.py", "stamp != known", "known is None", ("tests/compiler/test_caches.py",)
    ),
    "a write through a view leaves packed weights stale": Fault(
        "runtime/array.py",
        "owner = self if self._base is None else self._base\n        if owner._version",
        "owner = self\n        if owner._version",
        ("tests/compiler/test_caches.py",),
    ),
    "an optimizer's update leaves packed weights stale": Fault(
        "runtime/program.py",
        "[*map(inputs.__getitem__, updates), *(out or ())]",
        "out or ()",
        ("tests/compiler/test_caches.py",),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_suite_notices(name, tmp_path):
    fault = FAULTS[name]
    source = shutil.copytree(ROOT / "src", tmp_path / "src")
    planted = source / "glueball" / fault.file
    text = planted.read_text(encoding="utf-8")
    assert text.count(fault.right) == 1, f"{fault.file} has changed; say anew where this fault goes"
    planted.write_text(text.replace(fault.right, fault.wrong), encoding="utf-8")

    environment = os.environ | {"PYTHONPATH": str(source), "GLUEBALL_CACHE": "off"}
    command = [sys.executable, "-m", "pytest", "-q", "--exitfirst", "--tb=line", "-p", "no:cacheprovider", *fault.suite]
    run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    print(run.stdout)
    assert run.returncode == pytest.ExitCode.TESTS_FAILED and "1 failed" in run.stdout
