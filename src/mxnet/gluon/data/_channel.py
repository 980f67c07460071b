"""Sending objects between processes, large ones through shared memory.

The memory is a nameless file whose descriptor crosses the socket. The system frees it when the last holder is gone,
so nothing is left behind when a process is killed.
"""

import io
import os
import pickle
import sys
import tempfile
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import IO, Any

import numpy as np

from glueball.backends import Device
from mxnet.ndarray import NDArray

# Smaller arrays are cheaper to write to the socket.
_SHARE_FROM_BYTES = 1 << 15
_CAN_SHARE = sys.platform != "win32"


def _nameless_file() -> IO[bytes]:
    return os.fdopen(os.memfd_create("batch"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def _as_array(cls: type[NDArray], values: np.ndarray, device: Device) -> NDArray:
    return cls._wrap(np.require(values, requirements=["A", "W"]), device)


class _Pickler(pickle.Pickler):
    """Hands over an array's own memory. Its usual pickle is MXNet's file format, which costs several copies."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, NDArray) and value.stype == "default" and isinstance(value._data, np.ndarray):
            return _as_array, (type(value), value._data, value._spec.device)
        return NotImplemented


class Parcel:
    """A pickled object, ready to send. Whatever can fail because of the object fails here, before a byte is sent."""

    def __init__(self, value: Any) -> None:
        large: list[memoryview] = []

        def is_inline(buffer: pickle.PickleBuffer) -> bool:
            view = buffer.raw()
            if _CAN_SHARE and view.nbytes >= _SHARE_FROM_BYTES:
                large.append(view)
                return False
            return True

        pickled = io.BytesIO()
        _Pickler(pickled, protocol=5, buffer_callback=is_inline).dump(value)
        self._message = pickle.dumps(([view.nbytes for view in large], pickled.getvalue()))
        self._file = _nameless_file() if large else None
        if self._file is not None:
            self._file.writelines(large)
            self._file.flush()

    def send(self, connection: Connection) -> None:
        connection.send_bytes(self._message)
        if self._file is not None:
            with self._file:
                reduction.send_handle(connection, self._file.fileno(), None)


def receive(connection: Connection) -> tuple[bytes, list[memoryview]]:
    """The next parcel, as the data and the `buffers` of `pickle.loads`. Only a broken connection makes this fail."""
    sizes, pickled = pickle.loads(connection.recv_bytes())
    buffers = [np.empty(size, np.uint8).data for size in sizes]
    if buffers:
        # Read, not mapped: NumPy arrays would keep a mapping, and each mapping keeps a descriptor open.
        with os.fdopen(reduction.recv_handle(connection), "rb") as file:
            file.seek(0)
            for buffer in buffers:
                file.readinto(buffer)
    return pickled, buffers
