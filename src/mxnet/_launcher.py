"""What a rank needs before it has joined its job."""

import atexit
import os
import signal
import sys


def _die_of_uncaught_exception(pid: int) -> None:
    if hasattr(sys, "last_value") and os.getpid() == pid and "mpi4py.MPI" not in sys.modules:
        sys.stdout.flush()
        sys.stderr.flush()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def report_early_faults() -> None:
    """MPICH's launcher ends a job for a signal, but lets the others wait for a rank that exits before MPI starts.

    The launcher's socket tells a rank from a program that a rank has started, which inherits only the variables.
    """
    if os.environ.get("PMI_SIZE", "1") != "1" and os.path.exists(f"/dev/fd/{os.environ.get('PMI_FD')}"):
        atexit.register(_die_of_uncaught_exception, os.getpid())
