"""Follows one page as a reader would, in the current folder: `python -m support.manual.reader PAGE`."""

import contextlib
import importlib.util
import io
import itertools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from support.manual import belongings
from support.manual.pages import blocks_of

PROGRAMS = {"glueball": [sys.executable, "-m", "glueball"], "python": [sys.executable], "mpiexec": ["mpiexec"]}


def split_variables(words):
    """The assignments that open a command line, and the command."""
    assignments = list(itertools.takewhile(re.compile(r"[A-Z_]+=").match, words))
    return dict(one.split("=", 1) for one in assignments), words[len(assignments) :]


def runnable_commands(block):
    split = map(split_variables, block.commands())
    return [(variables, words) for variables, words in split if words and words[0] in PROGRAMS]


def is_runnable(block):
    return not block.why_not_run and (block.language == "python" or block.language == "sh" and runnable_commands(block))


def is_met(need):
    if need == "gpu":
        return importlib.import_module("mxnet").context.num_gpus() > 0
    return bool(importlib.util.find_spec(need) or shutil.which(need))


def captured(function, *arguments):
    """Its result, and all that it prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.redirect_stderr(printed):
        return function(*arguments), printed.getvalue()


def run_python(block, names):
    if block.saved_as:
        Path(block.saved_as).write_text(block.text, encoding="utf-8")
        return ""
    importlib.import_module("mxnet").random.seed(0)
    importlib.import_module("numpy").random.seed(0)
    return captured(exec, block.compiled(), names)[1]


def run_command(variables, words):
    if words[0] == "glueball" and words[1] != "run" and not variables:  # starting Python is most of their time
        return captured(importlib.import_module("glueball.cli").main, words[1:])
    command = [*PROGRAMS[words[0]], *words[1:]]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(command, env=os.environ | variables, encoding="utf-8", timeout=200, **pipes)
    return done.returncode, done.stdout


def run_shell(block):
    everything = ""
    for variables, words in runnable_commands(block):
        status, printed = run_command(variables, words)
        assert status == 0, f"{block}: `{' '.join(words)}` exits with {status}:\n{printed}"
        everything += printed
    return everything


def matches(shown, printed):
    """Equal, but for the amount of white space and for what `…` leaves out."""
    pieces = (" ".join(piece.split()) for piece in shown.split("…"))
    return re.fullmatch(".*".join(map(re.escape, pieces)), " ".join(printed.split())) is not None


def stay_offline(event, arguments):
    if event == "socket.getaddrinfo":
        assert arguments[0] in ("localhost", "127.0.0.1"), f"an example reaches for {arguments[0]}"


def follow(page):
    belongings.provide(page)
    names = {"__name__": "__main__"}
    printed = None
    for block in blocks_of(page):
        if block.language == "text":
            assert printed is None or matches(block.text, printed), f"{block} shows\n{block.text}\nbut got\n{printed}"
        elif is_runnable(block) and all(map(is_met, block.needs)):
            printed = run_python(block, names) if block.language == "python" else run_shell(block)
        else:
            printed = None


if __name__ == "__main__":
    sys.addaudithook(stay_offline)
    follow(Path(sys.argv[1]))
