"""How a data set reaches a worker process: as it is under fork, and pickled under spawn and forkserver."""

import collections
import io
import pickle
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler
from typing import Any


def _pickled_with_code(value: Any) -> bytes:
    """Also lambdas, local classes and what a notebook defines, none of which another process could import."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        dispatch_table = collections.ChainMap(
            cloudpickle.Pickler.dispatch_table, ForkingPickler(io.BytesIO()).dispatch_table
        )

    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def _pickled(value: Any) -> bytes | memoryview:
    """By name if a worker can import the program, since a function's code brings all the globals that it names."""
    if hasattr(sys.modules["__main__"], "__file__"):
        try:
            return ForkingPickler.dumps(value, pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, AttributeError, TypeError):
            pass
    try:
        return _pickled_with_code(value)
    except (pickle.PicklingError, TypeError) as error:
        error.add_note("DataLoader workers that are not forked get a pickled data set; thread_pool=True needs none")
        raise


class Luggage:
    """An argument of a new process, whose contents follow over its connection unless it is forked.

    They are pickled while the process starts, which is when `multiprocessing`'s locks and queues allow it. But were
    they sent then, the parent would wait for ever on a process that fails before it has read them.
    """

    def __init__(self, contents: Sequence[Any] | None = None) -> None:
        self._contents = contents
        self._message: bytes | memoryview = b""

    def __reduce__(self) -> tuple[Any, ...]:
        self._message = _pickled(self._contents)
        return Luggage, ()

    def send(self, connection: Connection) -> None:
        message, self._message = self._message, b""
        if message:
            connection.send_bytes(message)

    def receive(self, connection: Connection) -> None:
        if self._contents is None:
            self._message = connection.recv_bytes()

    def open(self) -> Sequence[Any]:
        if self._contents is None:
            self._contents, self._message = pickle.loads(self._message), b""
        return self._contents
