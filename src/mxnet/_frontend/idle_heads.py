"""Results of a hybridized call that no variable leads to. `backward` may be given them beside the others.

A compiled call is one step of the tape, with all its results. One that runs as plain Python must behave alike.
"""

from collections.abc import Iterable
from typing import Any

from glueball.runtime.array import Array
from glueball.runtime.tape import Step

_STEP = Step((), (), ())
_STEP.release()  # so that to all other code such a result is a constant
_IDLE = (_STEP, 0)


def mark_idle(results: Iterable[Any]) -> None:
    for result in results:
        if isinstance(result, Array) and result._entry is None:
            result._entry = _IDLE


def is_idle(head: Array) -> bool:
    return head._entry is _IDLE
