"""The `glueball` command. A subcommand is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from glueball.cli import doctor, im2rec, opperf, run
from glueball.cli.models import convert, explain, inspect, predict
from glueball.cli.reporting import printable
from glueball.core.errors import MXNetError

_COMMANDS = {
    "inspect": inspect,
    "predict": predict,
    "convert": convert,
    "explain": explain,
    "doctor": doctor,
    "run": run,
    "im2rec": im2rec,
    "opperf": opperf,
}
_UNPARSED = 2  # as argparse has it
_INTERRUPTED = 130  # as shells report Ctrl-C


class _UsageError(SystemExit):
    def __init__(self, message: str) -> None:
        super().__init__(_UNPARSED)
        self.message = message


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        print(f"{self.prog}: error: {printable(message)}", file=sys.stderr)
        raise _UsageError(message)


def _parsed(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="glueball", description="Tools for MXNet's programs and files.")
    parser.add_argument(
        "--version", action="version", version=f"glueball {doctor.version_of('glueball') or '(not installed)'}"
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        module.add_arguments(subparsers.add_parser(name, help=module.__doc__, description=module.__doc__))
    try:
        return parser.parse_args(argv)
    except _UsageError as error:
        if "--json" in argv:
            print(json.dumps({"error": error.message}))
        raise


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack the letters of a name
    arguments = _parsed(sys.argv[1:] if argv is None else argv)
    try:
        return _COMMANDS[arguments.command].run(arguments)
    except BrokenPipeError:  # the reader, such as `head`, has had enough; Python would flush once more at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (MXNetError, OSError, ImportError, MemoryError) as error:
        message = "\n".join(map(printable, (str(error) or type(error).__name__).split("\n")))
        print(f"glueball {arguments.command}: {message}", file=sys.stderr)
        if getattr(arguments, "json", None) is True:
            print(json.dumps({"error": message}))
        return 1
    except KeyboardInterrupt:
        print(f"glueball {arguments.command}: interrupted", file=sys.stderr)
        return _INTERRUPTED
