"""The `glueball` command. A subcommand is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import sys
from collections.abc import Sequence

from glueball.cli import im2rec, opperf, run
from glueball.core.errors import MXNetError

_COMMANDS = {"run": run, "im2rec": im2rec, "opperf": opperf}
_INTERRUPTED = 130  # as shells report Ctrl-C


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    parser = argparse.ArgumentParser(prog="glueball", description="Tools for MXNet's programs and files.")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        module.add_arguments(subparsers.add_parser(name, help=module.__doc__, description=module.__doc__))
    arguments = parser.parse_args(argv)
    try:
        return _COMMANDS[arguments.command].run(arguments)
    except (MXNetError, OSError) as error:
        print(f"glueball {arguments.command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"glueball {arguments.command}: interrupted", file=sys.stderr)
        return _INTERRUPTED
