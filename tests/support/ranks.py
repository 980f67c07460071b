"""Starting real MPI ranks, on this machine only."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))

needs_mpi = pytest.mark.skipif(MPIEXEC is None, reason="needs mpiexec: pip install mpi4py mpich")


def program(name, *arguments):
    """The command that runs a function of support/distributed_programs.py."""
    return [sys.executable, "-m", "support.distributed_programs", name, *map(str, arguments)]


def launch(*words, timeout=120, **variables):
    """The finished `mpiexec`, with all output in `stdout`. One that hangs is ended, with its ranks."""
    path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"} | variables
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([MPIEXEC, *map(str, words)], env=environment, text=True, **pipes) as job:
        try:
            output = job.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            job.terminate()
            pytest.fail(f"the job hung:\n{job.communicate()[0]}")
    return subprocess.CompletedProcess(job.args, job.returncode, output)


def run_ranks(count, name, *arguments, **variables):
    return launch("-n", count, *program(name, *arguments), **variables)
