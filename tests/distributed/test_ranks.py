"""Jobs of real processes. Each is started once, and several tests read what it left."""

import functools
import os
import subprocess
import time

import numpy as np
import pytest

import mxnet as mx
from support import distributed_programs as programs
from support.ranks import launch, needs_mpi, program, run_ranks

pytestmark = needs_mpi


def results(folder, name, ranks):
    return [dict(np.load(folder / f"{name}-{rank}.npz")) for rank in range(ranks)]


@functools.cache
def alone(name):
    train, _, options = programs.TRAININGS[name]
    return train("local", 0, 1, sparse=options.get("sparse", False))


def assert_reached(expected, found):
    """All ranks have the same bits, which are those of one process up to the order of a sum."""
    assert expected
    for name, weight in expected.items():
        np.testing.assert_allclose(found[0][name], weight, rtol=1e-5, atol=1e-6)
        for other in found[1:]:
            np.testing.assert_array_equal(other[name], found[0][name])


def succeeded(job):
    assert job.returncode == 0, job.stdout


@pytest.mark.parametrize("ranks", [2, 3])
def test_synchronous_ranks(ranks, tmp_path):
    succeeded(run_ranks(ranks, "synchronous", tmp_path))
    for name in programs.TRAININGS:
        assert_reached(alone(name), results(tmp_path, name, ranks))

    for found in results(tmp_path, "store_calls", ranks):
        assert found["initial"].tolist() == list(range(7))
        factor = sum(range(ranks + 1))
        assert found["summed"].tolist() == [factor * at for count in (7, 5, 30, 3, 2) for at in range(count)]
        assert found["rows"].tolist() == [[1, 1, 1], [7, 0, 0], [10**8, ranks, ranks]]
        assert "shape (2, 3), but rank 1 has the key 11 as float32 of shape (2, 4)" in str(found["shapes_at_init"])
        assert "rank 0 has the key 2 as float32 of shape (30,), but rank 1 has the key 0" in str(found["keys_at_push"])
        step = 2 * ranks
        assert found["compressed"].tolist() == [[step, 0, 0, step, 0, -step, 2], [step, -step, 0, step, step, -step, 2]]

    for found in results(tmp_path, "uneven_steps", ranks):
        assert found["weights"].tolist() == [-12 / np.mean(range(1, ranks + 1))] * ranks + [7]


def test_asynchronous_ranks(tmp_path):
    succeeded(run_ranks(2, "asynchronous", tmp_path))
    first, second = results(tmp_path, "calls", 2)
    assert (first["after_own"] == 95).all()
    assert (second["after_own"] == 90).all()
    assert (first["kept_here"].tolist(), second["kept_here"].tolist()) == (["a", "c"], ["b", "d"])
    for found in (first, second):
        assert "call set_optimizer first" in str(found["without_optimizer"])
        assert found["rows"].tolist() == [0, 0, 0, 0, 1, 0]
        assert found["compressed"].tolist() == [86, 90, 94]

    programs.seed(0)
    net = programs.network(sparse=False)
    trainer = mx.gluon.Trainer(net.collect_params(), "adam")
    for step in range(programs.STEPS):
        trainer.set_learning_rate(0.1 / (step + 1))
        programs.backward(net, *programs.share(step, 0, 1), [mx.cpu()])
        trainer.step(programs.BATCH)
    assert_reached(programs.weights_of(net), results(tmp_path, "turns", 2)[1:])
    for found in results(tmp_path, "module", 2):  # the order of the pushes is free, so only their effect is certain
        assert np.abs(found["fc_bias"]).min() > 0


@pytest.mark.parametrize(("fault", "message"), [("raise", "a fault on purpose"), ("kill", "")])
def test_a_fault_ends_the_job_and_a_checkpoint_resumes_it(fault, message, tmp_path):
    job = run_ranks(2, "resumable", tmp_path, fault)
    assert time.time() - (tmp_path / "fault").stat().st_mtime < 10
    assert job.returncode != 0
    assert message in job.stdout
    succeeded(run_ranks(2, "resumable", tmp_path))
    found = results(tmp_path, "resumed", 2)
    assert found[0]["first"] == 2
    assert_reached(alone("gluon"), found)


def test_a_rank_that_runs_out_of_batches_is_an_error(tmp_path):
    job = run_ranks(2, "resumable", tmp_path, "leave")
    assert job.returncode != 0
    assert "rank 0 takes a training step, but rank 1 has reached the end of its program" in job.stdout


@pytest.mark.parametrize(
    ("runner", "how"),
    [("", how) for how in ("raise", "raise within MPI", "sys.exit")]
    + [("-m glueball run", how) for how in ("raise", "exit")],
)
def test_a_fault_before_the_store_exists_ends_the_job(runner, how):
    python, *words = program("fails_before_joining", how)
    job = launch("-n", 2, python, *runner.split(), *words, timeout=30)
    assert job.returncode != 0
    assert "a fault on purpose" in job.stdout


def test_an_exit_that_is_caught_or_has_status_0_ends_no_other_rank():
    job = run_ranks(2, "leaves_without_a_fault")
    succeeded(job)
    assert "caught 3" in job.stdout
    assert "the first has finished" in job.stdout


def test_networks_of_other_shapes_are_an_error():
    job = run_ranks(2, "other_widths")
    assert job.returncode != 0
    assert "of shape (3,), but rank 1 has the key 0 as float32 of shape (4,)" in job.stdout


def test_the_old_launcher_is_told_the_new_line(monkeypatch):
    monkeypatch.setenv("DMLC_ROLE", "worker")
    monkeypatch.setenv("DMLC_NUM_WORKER", "6")
    monkeypatch.setattr("sys.argv", ["train.py", "--name", "two words"])
    with pytest.raises(mx.MXNetError, match="mpiexec -n 6 python train.py --name 'two words'"):
        mx.kv.create("dist_sync")


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def namespaces():
    """Two new network namespaces, joined to each other and to nothing else."""
    names, made = [f"glueball-{os.getpid()}-{side}" for side in "ab"], []
    try:
        try:
            for name in names:
                ip("netns", "add", name)
                made.append(name)
            ip("-n", names[0], "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", names[1])
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"network namespaces cannot be made here: {getattr(error, 'stderr', error)}")
        for at, name in enumerate(names):
            ip("-n", name, "address", "add", f"192.0.2.{at + 1}/24", "dev", "wire")
            for link in ("lo", "wire"):
                ip("-n", name, "link", "set", link, "up")
        for _ in range(100):  # the kernel reports a link as running up to a second later, and UCX takes no other
            if all("state UP" in ip("-n", name, "link", "show", "wire") for name in names):
                break
            time.sleep(0.1)
        yield names
    finally:
        for name in made:
            ip("netns", "delete", name)


def test_ranks_in_two_network_namespaces(namespaces, tmp_path):
    first, second = (["ip", "netns", "exec", name, *program("synchronous", tmp_path, "gluon")] for name in namespaces)
    over_tcp = {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "wire", "FI_PROVIDER": "tcp"}
    succeeded(launch("-n", 1, *first, ":", "-n", 1, *second, FI_TCP_IFACE="wire", **over_tcp))
    assert_reached(alone("gluon"), results(tmp_path, "gluon", 2))
    sent = ip("netns", "exec", namespaces[0], "cat", "/sys/class/net/wire/statistics/tx_bytes")
    assert int(sent) > programs.STEPS * sum(weight.nbytes for weight in alone("gluon").values())
