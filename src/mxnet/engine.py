"""MXNet's hint for how many operators to schedule at once. Here each runs when called, so it tunes nothing."""

import operator
import threading
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["bulk", "set_bulk_size"]


class _Hint(threading.local):
    size = 0


_hint = _Hint()


def set_bulk_size(size: int) -> int:
    """Set this thread's hint, and return the one before. To fuse operators, hybridize a block."""
    before, _hint.size = _hint.size, operator.index(size)
    return before


@contextmanager
def bulk(size: int) -> Iterator[None]:
    """`set_bulk_size` for the length of a `with` statement."""
    before = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(before)
