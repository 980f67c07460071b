"""The switches that each thread has for itself."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from glueball.ops.context import Mode


class _State(threading.local):
    mode = Mode()
    recording = False  # autograd
    recorder: Any = None  # set while a `forward` is being turned into an operator graph
    companions: list[Any] | None = None  # what host steps want kept for as long as the call being recorded


state = _State()

_MODES = [[Mode(training, np_shape) for np_shape in (False, True)] for training in (False, True)]


def set_training(training: bool) -> None:
    state.mode = _MODES[bool(training)][state.mode.np_shape]


@contextmanager
def recording(switch: bool) -> Iterator[None]:
    outer, state.recording = state.recording, switch
    try:
        yield
    finally:
        state.recording = outer
