import itertools
import json

import pytest

from glueball.cli import main
from glueball.cli.opperf import timing


def opperf(capsys, *arguments):
    status = main(["opperf", "--runs", "2", "--warmup", "1", *arguments])
    return status, *capsys.readouterr()


def test_the_statistics_are_those_of_the_calls_after_the_warm_up(capsys, monkeypatch):
    lasting = itertools.cycle([5000, *range(1, 102)])
    clock = itertools.chain.from_iterable((0, milliseconds / 1e3) for milliseconds in lasting)
    monkeypatch.setattr(timing, "time", type("Clock", (), {"perf_counter": lambda: next(clock)}))
    status, out, _ = opperf(capsys, "dot", "--input", "2x3", "--input", "3x4", "--runs", "101", "--json")
    [row] = json.loads(out)["results"]
    assert (status, row["operator"], row["inputs"]) == (0, "dot", [[2, 3], [3, 4]])
    assert row["forward"] == row["backward"] == pytest.approx({"mean": 51, "p50": 51, "p90": 91, "p99": 100})


def test_usual_calls_have_a_backward_only_if_they_have_a_gradient(capsys):
    status, out, _ = opperf(capsys, "relu", "_npi_sqrt", "argmax", "sgd_update", "_ones", "--json")
    found = {row["operator"]: row["backward"] is not None for row in json.loads(out)["results"]}
    assert status == 0
    assert found == {"relu": True, "_npi_sqrt": True, "argmax": False, "sgd_update": False, "_ones": False}


def test_a_table_for_a_pattern(capsys):
    status, out, _ = opperf(capsys, "softm[ai][xn]", "--input", "4x5", "--attr", "axis=0", "--dtype", "float64")
    header, *rows = (line.split() for line in out.splitlines())
    assert status == 0 and "p99," in header
    assert [row[:-4] for row in rows] == [
        ["softmax", "4x5", "forward"],
        ["backward"],
        ["softmin", "4x5", "forward"],
        ["backward"],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["Convolve"], "there is no operator 'Convolve'"),
        (["Custom"], "describe one with --input"),
        (["--input", "3"], "name its operator"),
        (["relu", "--runs", "0"], "at least 1"),
        (["softmax", "--input", "3", "--attr", "axis=5"], "axis"),
        (["relu", "--ctx", "gpu:99"], "gpu(99)"),
    ],
)
def test_mistakes_are_named(capsys, arguments, message):
    status, out, err = opperf(capsys, *arguments)
    assert (status, out) == (1, "") and message in err
