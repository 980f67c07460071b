"""Run a script or module from MXNet's time, with the names that Python and NumPy have since removed."""

import argparse
import importlib.util
import os
import runpy
import sys

from glueball.core.errors import require
from glueball.legacy import restore_legacy_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    parser.add_argument("program", nargs=argparse.REMAINDER, metavar="SCRIPT", help="followed by its own arguments")


def _remember(error: BaseException) -> None:
    """Python does this for an uncaught exception. By it, a rank knows at exit that it has to end its job."""
    sys.last_type, sys.last_value, sys.last_traceback = type(error), error, error.__traceback__


def _report(error: Exception) -> None:
    """The traceback that Python would print, without the launcher's frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    sys.excepthook(type(error), error.with_traceback(frames), frames)


def run(arguments: argparse.Namespace) -> int:
    require(arguments.program, "name a script, or a module after -m")
    target = arguments.program[0]
    sys.argv = list(arguments.program)
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if arguments.is_module else os.path.dirname(os.path.realpath(target))
    if arguments.is_module:
        package = target.partition(".")[0]
        require(package and importlib.util.find_spec(package), f"there is no module {target!r}")
    else:
        require(os.path.exists(target), f"{target}: there is no such file")
        # `runpy` reads a script twice, and so would find a pipe empty.
        require(os.path.isfile(target) or os.path.isdir(target), f"{target}: a script must be a regular file")
    restore_legacy_names()
    try:
        if arguments.is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")
    except SystemExit as ending:
        if ending.code not in (None, 0):
            _remember(ending)
        raise
    except Exception as error:
        _remember(error)
        _report(error)
        return 1
    return 0
