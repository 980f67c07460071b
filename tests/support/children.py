"""Python programs that tests start, interrupt and kill."""

import contextlib
import os
import subprocess
import sys
import textwrap

import pytest

PATIENCE = 120  # seconds; only a hang takes that long
posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")


@contextlib.contextmanager
def started(script, *arguments, **settings):
    """A running program with pipes of text, in a process group of its own. `settings` are environment variables."""
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    command = [sys.executable, "-u", "-c", textwrap.dedent(script), *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def finish(child):
    """The words that it goes on to print. It has to end well."""
    output, errors = child.communicate(timeout=PATIENCE)
    assert child.returncode == 0, errors
    return output.split()


def output_of(script, *arguments, **settings):
    with started(script, *arguments, **settings) as child:
        return finish(child)
