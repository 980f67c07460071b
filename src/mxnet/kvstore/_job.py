"""The processes that `mpiexec` started: joining them, keeping them in step, and ending together."""

import atexit
import functools
import hashlib
import itertools
import os
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet import _launcher
from mxnet.base import MXNetError

_OLD_VARIABLES = ("DMLC_ROLE", "DMLC_NUM_WORKER", "DMLC_NUM_SERVER", "DMLC_PS_ROOT_URI", "DMLC_PS_ROOT_PORT")
_FINISHED = ["has reached the end of its program"]


def patiently(poll: Callable[[], Any]) -> Any:
    """The first true result of `poll`. MPI's own waits spin, on a core that the awaited rank may need."""
    start = time.monotonic()
    while not (result := poll()):
        time.sleep(min((time.monotonic() - start) / 50, 0.001))
    return result


class Job:
    """Every exchange begins with `agree`, so ranks that are out of step get an error, where MPI would hang."""

    def __init__(self, mpi: Any) -> None:
        from mpi4py.util.pkl5 import Intracomm  # unlike the plain one, it sends objects of more than 2 GB

        self.mpi, self.comm = mpi, Intracomm(mpi.COMM_WORLD.Dup())
        self.rank: int = self.comm.rank
        self.size: int = self.comm.size
        self.on_leaving: list[Callable[[], None]] = []
        self._pid, self._report = os.getpid(), sys.excepthook
        _launcher.leave_faults_to_job()
        atexit.register(self._leave)
        if self.size > 1:
            sys.excepthook = self.abort

    def agree(self, action: str, details: Sequence[str] = ()) -> None:
        """Wait for all ranks, and raise on all of them unless they are about to do the same."""
        if (plans := self._differing([action, *details])) is None:
            return
        other = next(rank for rank, plan in enumerate(plans) if plan != plans[0])
        pairs = itertools.zip_longest(plans[0], plans[other], fillvalue="has nothing more")
        first, second = next(pair for pair in pairs if pair[0] != pair[1])
        raise MXNetError(f"the workers disagree: rank 0 {first}, but rank {other} {second}")

    def _differing(self, plan: list[str]) -> list[list[str]] | None:
        """Every rank's plan, if they are not all the same."""
        digest = int.from_bytes(hashlib.blake2b(repr(plan).encode(), digest_size=7).digest())
        extremes = np.array([digest, -digest], np.int64)
        patiently(self.comm.Iallreduce(self.mpi.IN_PLACE, extremes, self.mpi.MAX).Test)
        return None if extremes[0] == -extremes[1] else self.comm.allgather(plan)

    def abort(self, *exception: Any) -> None:
        """Report an uncaught exception, and end every rank."""
        try:
            self._report(*exception)
            _launcher.flush_for_launcher()
        finally:
            if os.getpid() == self._pid:
                self.mpi.COMM_WORLD.Abort(1)

    def _leave(self) -> None:
        """Stay until all have finished, and tell any rank that still counts on this one."""
        if os.getpid() != self._pid or self.mpi.Is_finalized():
            return
        while self._differing(_FINISHED):
            pass
        for callback in self.on_leaving:
            callback()


def _refuse_old_launcher() -> None:
    if found := [name for name in _OLD_VARIABLES if name in os.environ]:
        command = shlex.join(["mpiexec", "-n", os.environ.get("DMLC_NUM_WORKER", "4"), "python", *sys.argv])
        raise MXNetError(
            f"{', '.join(found)} belong to MXNet's parameter server. Glueball has neither servers nor a scheduler: "
            f"unset the DMLC_* variables, and start only the workers, with\n    {command}"
        )


@functools.cache
def _joined() -> Job:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise MXNetError(
            "distributed training needs mpi4py and an MPI library: pip install 'glueball[mpi]', and "
            f"pip install mpich if the machine has no MPI of its own ({error})"
        ) from error
    variable = next((name for name in _launcher.SIZE_VARIABLES if name in os.environ), None)
    if variable and MPI.COMM_WORLD.size == 1 and os.environ[variable] != "1":  # each would train alone, unaware
        raise MXNetError(
            f"{variable} is {os.environ[variable]}, but MPI sees one process: the launcher does not belong to the "
            "library that mpi4py loaded. Use that library's mpiexec, or under Slurm, srun --mpi=pmi2 or --mpi=pmix"
        )
    return Job(MPI)


def join() -> Job:
    """This process's job. Without a launcher, it has one rank."""
    _refuse_old_launcher()
    return _joined()
