"""The switches that each thread has for itself."""

import threading
from typing import Any

from glueball.core.interrupts import switched, undisturbed
from glueball.ops.context import Mode


class _State(threading.local):
    mode = Mode()
    recording = False  # autograd
    recorder: Any = None  # set while a `forward` is being turned into an operator graph
    companions: list[Any] | None = None  # what host steps want kept for as long as the call being recorded


state = _State()

_MODES = [[Mode(training, np_shape) for np_shape in (False, True)] for training in (False, True)]


@undisturbed
def set_training(training: bool) -> None:
    state.mode = _MODES[1 if training else 0][state.mode.np_shape]


@undisturbed
def set_np_shape(np_shape: bool) -> None:
    state.mode = _MODES[state.mode.training][1 if np_shape else 0]


def recording(switch: bool) -> switched:
    return switched(state, recording=switch)
