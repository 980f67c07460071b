"""Pressing Ctrl-C at a chosen place, and checking what it leaves behind."""

import dis
import gc
import os
import random
import signal
import sys
import threading

import mxnet as mx
from glueball.core import extents, forking, tensor
from glueball.ops import context
from glueball.runtime.state import state
from mxnet.gluon.block import _naming

# How many places each test tries. A large number tries them all, which takes some minutes.
TRIES = int(os.environ.get("STRESS_TRIES", 12))
_RESUME = dis.opmap["RESUME"]


def _is_signal_check(frame, event):
    """Python handles signals as C code returns, and at a RESUME that begins a function or follows a plain `yield`."""
    if event != "call":
        return event == "c_return"
    opcode, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return opcode == _RESUME and argument & 3 < 2


def _visiting(action, visit):
    process = os.getpid()

    def hook(frame, event, _):
        if _is_signal_check(frame, event) and frame.f_code.co_filename != __file__ and os.getpid() == process:
            visit((frame.f_code, frame.f_lasti, frame.f_back and frame.f_back.f_code), frame)

    sys.setprofile(hook)
    try:
        action()
    finally:
        sys.setprofile(None)


def places_in(action):
    """Where Ctrl-C can strike `action()`: each an instruction, together with the function's caller."""
    found = {}
    _visiting(action, lambda place, _: found.setdefault(place))
    return list(found)


def describe(place):
    code, offset, caller = place
    line = next(line for start, end, line in code.co_lines() if start <= offset < end)
    return f"{code.co_filename}:{line} in {code.co_qualname}, called by {caller.co_qualname}"


def interrupt_at(place, action):
    """Call the handler of SIGINT when `action()` first reaches `place`. Returns what it raised, if that came out."""
    pending = [place]

    def visit(reached, frame):
        if reached in pending:
            pending.clear()
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    report, sys.unraisablehook = sys.unraisablehook, lambda _: None  # Python drops what strikes inside a finalizer
    try:
        _visiting(action, visit)
    except KeyboardInterrupt as interrupt:
        return interrupt
    finally:
        sys.unraisablehook = report
    return None


def switches():
    """All that a scope may have changed."""
    return {
        "autograd": (state.recording, state.mode, state.recorder, state.companions),
        "NumPy": (mx.util.is_np_array(), mx.util.is_np_default_dtype()),
        "scopes": (mx.current_context(), mx.name.NameManager.current, mx.AttrScope.current, len(_naming._open.scopes)),
        "tracing": (context._current.trace, tensor._tracing.origin, extents._learning.facts),
        "process": (gc.isenabled(), signal.getsignal(signal.SIGINT), threading.main_thread().is_alive()),
        "locks": [lock for lock in forking._ranks if lock._is_owned()],
    }


def survives_interrupts(prepare, check, tries=TRIES, always=()):
    """For a seeded sample of places: `subject, action = prepare()`, interrupt the action, and `check(subject)`.

    So for every place in the functions named by `always`. The switches are compared while the traceback is alive, as
    it is in a notebook.
    """
    prepare()[1]()  # what only the very first call does could not be reached again
    places = places_in(prepare()[1])
    struck = 0
    chosen = random.Random(0).sample(places, min(tries, len(places)))
    for place in chosen + [place for place in places if place[0].co_name in always]:
        subject, action = prepare()
        before = switches()
        try:
            interrupt = interrupt_at(place, action)
            struck += interrupt is not None
            assert switches() == before
            del interrupt, action
            check(subject)
            assert switches() == before
        except BaseException as error:
            error.add_note(f"Ctrl-C was pressed at {describe(place)}")
            raise
    assert struck > len(chosen) / 2
