"""What a rank needs before it has joined its job."""

import atexit
import os
import signal
import sys
import time
from typing import Any, NoReturn

SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")

_plain_exit = sys.exit


def flush_for_launcher() -> None:
    """Before a job is ended by force: the launcher drops output that it has not passed on yet."""
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(0.2)


class _WatchedExit(SystemExit):
    """`atexit` is not told the status, but Python asks the exception that ends it for its `code`."""

    has_failed = False

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name == "code" and sys._getframe().f_back is None:  # with a caller, it has been caught
            _WatchedExit.has_failed = value not in (None, 0)
        return value


def _exit(status: Any = None, /) -> NoReturn:
    raise _WatchedExit(status)


def _end_job_after_fault(pid: int) -> None:
    """A plain exit leaves the other ranks waiting: for MPI to start, or while this one waits for it to end."""
    if not (hasattr(sys, "last_value") or _WatchedExit.has_failed) or os.getpid() != pid:
        return
    if (mpi := sys.modules.get("mpi4py.MPI")) and mpi.Is_initialized():
        if not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1:
            flush_for_launcher()
            mpi.COMM_WORLD.Abort(1)
    # MPICH's socket tells a rank from a program that a rank has started, which inherits only the variables.
    elif os.path.exists(f"/dev/fd/{os.environ.get('PMI_FD')}"):
        flush_for_launcher()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def report_early_faults() -> None:
    if any(os.environ.get(name, "1") != "1" for name in SIZE_VARIABLES):
        atexit.register(_end_job_after_fault, os.getpid())
        sys.exit = _exit if sys.exit is _plain_exit else sys.exit


def leave_faults_to_job() -> None:
    atexit.unregister(_end_job_after_fault)
    sys.exit = _plain_exit if sys.exit is _exit else sys.exit
