import os

import pytest

from glueball.backends.cpu import allowance


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """Sixteen cores, and an empty control group."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(16), raising=False)
    monkeypatch.setattr(allowance, "CONTROL_GROUP", tmp_path)
    (tmp_path / "cpu").mkdir()
    for name in ("OMP_NUM_THREADS", "MXNET_OMP_MAX_THREADS", "GLUEBALL_POOL_MB"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    "files, count",
    [
        ({}, 16),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu.max": "6400000 100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
    ],
)
def test_threads_keep_to_a_containers_quota(files, count, tmp_path):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert allowance.thread_count() == count


def test_a_count_that_is_asked_for_beats_every_limit(tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text("800000 100000")
    monkeypatch.setenv("MXNET_OMP_MAX_THREADS", "4")
    assert allowance.thread_count() == 4
    monkeypatch.setenv("OMP_NUM_THREADS", "20,2")
    assert allowance.thread_count() == 20


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text, size", [("", 1 << 30), ("0", 0), (" 64 ", 64 << 20)])
def test_the_pools_size(text, size, monkeypatch):
    monkeypatch.setenv("GLUEBALL_POOL_MB", text)
    assert allowance.pool_limit() == size


@pytest.mark.parametrize(
    "name, text", [("GLUEBALL_POOL_MB", "1G"), ("GLUEBALL_POOL_MB", "-1"), ("OMP_NUM_THREADS", "0")]
)
def test_a_bad_value_is_named_and_the_default_holds(name, text, monkeypatch):
    monkeypatch.setenv(name, text)
    with pytest.warns(UserWarning, match=f"{name} must be a whole number.*'{text}'"):
        assert (allowance.thread_count(), allowance.pool_limit()) == (16, 1 << 30)
