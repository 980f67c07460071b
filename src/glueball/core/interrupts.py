"""What keeps Ctrl-C from leaving things half done.

Python raises `KeyboardInterrupt` in only three places: as a function begins, as a call of C code returns, and as a
loop goes round. So plain assignments in a `finally` always happen, but `__exit__` may not even start, and a generator's
scope may be left open until the traceback is dropped. Scopes that change a thread's switches are built from this file.
"""

import _signal as signal  # `signal` wraps it in enumerations, which take twenty times as long
import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

_BEGIN = bytes([dis.opmap["RESUME"], 0])
_BEGIN_UNDISTURBED = bytes([dis.opmap["RESUME"], 2])  # as after `yield from`, where Python handles no signals either


def undisturbed(function: Function) -> Function:
    """Ctrl-C does not strike as `function` begins. It runs whole if it has no loop and calls only its own kind."""
    code = function.__code__
    # It is not always the first instruction: those that make cells for closures come before it.
    function.__code__ = code.replace(co_code=code.co_code.replace(_BEGIN, _BEGIN_UNDISTURBED, 1))
    return function


class switched:
    """Inside the `with` statement, attributes of `owner` have these values. It may be entered again from within."""

    def __init__(self, owner: Any, /, **values: Any) -> None:
        self._owner, self._values = owner, values
        self._outer: Any = None

    def __enter__(self) -> None:
        self._outer = {name: getattr(self._owner, name) for name in self._values}, self._outer
        attributes = self._owner.__dict__
        attributes |= self._values

    @undisturbed
    def __exit__(self, *_: object) -> None:
        attributes, (values, self._outer) = self._owner.__dict__, self._outer
        attributes |= values


class _Holder:
    """The handler of SIGINT that keeps one press for later, and gives way at the second."""

    def __init__(self, outer: Any) -> None:
        self.outer, self.is_pressed = outer, False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.is_pressed = not self.is_pressed
        if not self.is_pressed:
            signal.signal(number, self.outer)
            self.outer(number, frame)


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Ctrl-C waits for the end of the `with` statement, unless it is pressed again. It costs some microseconds."""
    outer = signal.getsignal(signal.SIGINT)
    if not callable(outer) or isinstance(outer, _Holder) or not _install(holder := _Holder(outer)):
        yield
        return
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is holder:
            signal.signal(signal.SIGINT, outer)
        if holder.is_pressed:
            outer(signal.SIGINT, sys._getframe())


def _install(holder: _Holder) -> bool:
    try:
        signal.signal(signal.SIGINT, holder)
    except ValueError:  # this is not the main thread, the only one that Ctrl-C reaches
        return False
    return True
