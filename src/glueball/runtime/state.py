"""The switches that each thread has for itself."""

import threading
from typing import Any

from glueball.ops.context import Mode


class _State(threading.local):
    mode = Mode()
    recording = False  # autograd
    recorder: Any = None  # set while a `forward` is being turned into an operator graph


state = _State()
