"""What a rank needs before it has joined its job."""

import atexit
import os
import signal
import sys
import time

SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")


def flush_for_launcher() -> None:
    """Before a job is ended by force: the launcher drops output that it has not passed on yet."""
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(0.2)


def _end_job_after_fault(pid: int) -> None:
    """A plain exit leaves the other ranks waiting: for MPI to start, or while this one waits for it to end."""
    if not hasattr(sys, "last_value") or os.getpid() != pid:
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


def leave_faults_to_job() -> None:
    atexit.unregister(_end_job_after_fault)
