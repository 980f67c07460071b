"""Processes share one kernel cache, whatever the others do to it."""

import contextlib
import os
import shutil
import time

from glueball.backends import disk_cache
from support.children import finish, output_of, posix_only, started

COMPILING = """
import sys, numpy as np, mxnet as mx
from glueball.backends.cpu.llvm import jit

compile_object, compiled = jit.object_code, []
jit.object_code = lambda *arguments: compiled.append(1) or compile_object(*arguments)
x = np.linspace(-1, 1, 60, dtype="float32").reshape(6, 10)
print("ready")
sys.stdin.readline()
for name in ("tanh", "abs"):
    np.testing.assert_allclose(getattr(mx.nd, name)(mx.nd.array(x)).asnumpy(), getattr(np, name)(x), atol=1e-6)
print(len(compiled))
"""


def kernels_compiled(folder):
    return int(output_of(COMPILING, GLUEBALL_CACHE=folder, GLUEBALL_COMPILE="always")[-1])


def test_racing_writers_serve_later_processes_and_damage_only_costs_time(tmp_path):
    with contextlib.ExitStack() as stack:
        settings = {"GLUEBALL_CACHE": tmp_path, "GLUEBALL_COMPILE": "always"}
        racers = [stack.enter_context(started(COMPILING, **settings)) for _ in range(3)]
        assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
        for racer in racers:
            print(file=racer.stdin, flush=True)
        assert sum(int(finish(racer)[0]) for racer in racers) >= len(files := list(tmp_path.iterdir())) > 2
    assert {path.suffix for path in files} == {".kernel"}
    files[0].write_bytes(files[0].read_bytes()[:-40] + bytes(40))
    files[1].write_bytes(b"")
    assert kernels_compiled(tmp_path) == 2


STORING = """
import os, random, sys
from glueball.backends import disk_cache

versions = [bytes([number]) * (1000 << number) for number in range(6)]
print("ready")
sys.stdin.readline()
for _ in range(300):
    disk_cache.store("key", random.choice(versions))
    assert disk_cache.load("key") in (None, *versions)
"""


def test_a_reader_sees_a_whole_entry_or_none_while_the_folder_is_being_deleted(tmp_path):
    folder = tmp_path / "cache"
    with started(STORING, GLUEBALL_CACHE=folder) as first, started(STORING, GLUEBALL_CACHE=folder) as second:
        for writer in (first, second):
            assert writer.stdout.readline() == "ready\n"
        for writer in (first, second):
            print(file=writer.stdin, flush=True)
        while first.poll() is None or second.poll() is None:
            shutil.rmtree(folder, ignore_errors=True)
            time.sleep(0.002)
        assert finish(first) == finish(second) == []


@posix_only
def test_a_killed_writer_leaves_no_entry_and_its_draft_is_swept_up_later(tmp_path, monkeypatch):
    dying = """
    import os
    from glueball.backends import disk_cache
    os.replace = lambda *_: os.kill(os.getpid(), 9)
    disk_cache.store("key", b"code")
    """
    with started(dying, GLUEBALL_CACHE=tmp_path) as child:
        assert child.wait() == -9
    [abandoned] = tmp_path.iterdir()
    recent = shutil.copy(abandoned, abandoned.with_stem(abandoned.stem + "2"))  # its writer may still be at work
    os.utime(abandoned, (0, 0))
    monkeypatch.setenv("GLUEBALL_CACHE", str(tmp_path))
    assert disk_cache.load("key") is None
    disk_cache.store("key", b"code")
    assert disk_cache.load("key") == b"code"
    assert [path for path in tmp_path.iterdir() if path.suffix != ".kernel"] == [recent]


def test_a_cache_that_cannot_be_made_is_no_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GLUEBALL_CACHE", str(tmp_path / "file" / "unusable"))
    disk_cache.store("key", b"code")
    assert disk_cache.load("key") is None
