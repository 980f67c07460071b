"""`mx.recordio`: files of records, such as labelled images, read in order or by key."""

import atexit
import contextlib
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from glueball.core.interrupts import interrupts_held, undisturbed
from glueball.formats import images, listings, recordio
from glueball.formats.drafts import Draft
from glueball.formats.files import Path, local_path
from glueball.formats.recordio import IRHeader, RecordFile
from mxnet.base import MXNetError

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]

_open_writers: "weakref.WeakSet[MXRecordIO]" = weakref.WeakSet()


def _as_bytes(payload: Any) -> bytes:
    if isinstance(payload, (bytes, str)):
        return payload.encode() if isinstance(payload, str) else payload
    try:
        return memoryview(payload).tobytes()
    except TypeError:
        raise TypeError(f"a record is made of bytes or text, not of {type(payload).__name__}") from None


class MXRecordIO:
    """Reads (`flag` "r") or writes ("w") the records of the file `uri` in order.

    A reader can be pickled, and shared with threads and forked processes. What a writer wrote takes the place of an
    earlier file when it is closed.
    """

    is_open = False

    def __init__(self, uri: Path, flag: str) -> None:
        if flag not in ("r", "w"):
            raise ValueError(f"flag must be 'r' or 'w', not {flag!r}")
        self.uri, self.flag, self.writable = local_path(uri), flag, flag == "w"
        self._folder = os.getcwd()  # to find the same file when it is opened again
        self._locks: dict[int, threading.RLock] = {}
        self._drafts: list[Draft] = []
        self.open()

    def _located(self, path: str) -> str:
        return path if os.getcwd() == self._folder else os.path.join(self._folder, path)

    @property
    def _lock(self) -> threading.RLock:
        """One for each process: a fork may happen while another thread holds the parent's."""
        return self._locks.get(os.getpid()) or self._locks.setdefault(os.getpid(), threading.RLock())

    def _start_writing(self) -> None:
        self._drafts.append(Draft(self._located(self.uri)))

    def _start_reading(self) -> None:
        path = self._located(self.uri)
        for writer in list(_open_writers):
            if writer.pid == os.getpid() and writer._drafts[0].target == os.path.realpath(path):
                raise MXNetError(f"{path}: it is still being written; close its writer first")
        self._file, self._position = RecordFile(path), 0

    def open(self) -> None:
        """Open the file at its start. For a writer, this begins an empty one."""
        self.close()
        try:
            with interrupts_held() if self.writable else contextlib.nullcontext():  # or nobody would know of a draft
                self._start_writing() if self.writable else self._start_reading()
            self.pid, self.is_open = os.getpid(), True
            if self.writable:
                _open_writers.add(self)
        except BaseException:
            self._finish(keep=False)
            raise

    def _finish(self, keep: bool) -> None:
        with interrupts_held(), self._lock:
            inherited = self.is_open and self.pid != os.getpid()
            drafts, self._drafts, self.is_open = self._drafts, [], False
            _open_writers.discard(self)
            self.__dict__.pop("_file", None)  # it closes when the last thread has done with it
            if keep and not inherited:
                return Draft.publish(drafts)
            for draft in drafts:
                draft.leave() if inherited else draft.discard()
        return None

    def close(self) -> None:
        """Close the file. A writer's file appears, whole, only now."""
        if self.is_open:
            self._finish(keep=True)

    def reset(self) -> None:
        """Go back to the first record. A writer starts the file anew."""
        with self._lock:
            self.open()

    def _require_open(self, writing: bool) -> None:
        if not self.is_open:
            raise MXNetError(f"{self.uri}: the file is closed")
        if writing != self.writable:
            raise MXNetError(f"{self.uri}: the file was opened for {'writing' if self.writable else 'reading'}")
        if writing and self.pid != os.getpid():
            raise MXNetError(f"{self.uri}: only the process that opened the file can write to it")

    def _append(self, *pieces: bytes) -> None:
        """One piece for each draft. After a failure they have a gap, and must never replace the earlier files."""
        try:
            for draft, piece in zip(self._drafts, pieces):
                draft.write(piece)
        except BaseException:
            self._finish(keep=False)
            raise

    def write(self, buf: bytes | str) -> None:
        """Append a record. Text is stored as UTF-8."""
        stored = recordio.framed(_as_bytes(buf))
        with self._lock:
            self._require_open(writing=True)
            self._append(stored)

    def read(self) -> bytes | None:
        """The next record, or None after the last."""
        with self._lock:
            self._require_open(writing=False)
            if self._position == self._file.size:
                return None
            record, self._position = self._file.read(self._position)
            return record

    @undisturbed  # a writer that is dropped here would replace the old file by an empty one
    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: Any) -> None:
        self._finish(keep=kind is None)

    def __del__(self) -> None:
        if self.is_open and self.writable:
            self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.is_open and self.writable:
            raise TypeError(f"the writer of {self.uri} cannot be pickled or copied until it is closed")
        return {name: value for name, value in vars(self).items() if name != "_file"} | {"_locks": {}, "_drafts": []}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        vars(self).update(pickled, pid=os.getpid())
        if self.is_open:
            MXRecordIO._start_reading(self)  # an index came with the pickle


class MXIndexedRecordIO(MXRecordIO):
    """Reads and writes records by key. `keys` lists them, and `idx` maps them to the offsets kept in `idx_path`."""

    def __init__(self, idx_path: Path, uri: Path, flag: str, key_type: Callable[[Any], Any] = int) -> None:
        self.idx_path, self.key_type = local_path(idx_path), key_type
        self.idx: dict[Any, int] = {}
        self.keys: list[Any] = []
        super().__init__(uri, flag)

    def _start_writing(self) -> None:
        super()._start_writing()
        self._drafts.append(Draft(self._located(self.idx_path)))
        self.idx, self.keys = {}, []

    def _start_reading(self) -> None:
        super()._start_reading()
        offsets, keys = {}, []
        for key, offset in listings.read_index(self._located(self.idx_path), self.key_type):
            offsets[key] = offset
            keys.append(key)
        self.idx, self.keys = offsets, keys
        if self._file.size and not keys:
            warnings.warn(f"{self.idx_path} is empty, though {self.uri} is not", stacklevel=2)

    def seek(self, idx: Any) -> None:
        """Make the record of that key the next that `read` gives."""
        with self._lock:
            self._require_open(writing=False)
            self._position = self.idx[idx]

    def tell(self) -> int:
        """The offset of the next record to be written or read."""
        with self._lock:
            self._require_open(self.writable)
            return self._drafts[0].size if self.writable else self._position

    def read_idx(self, idx: Any) -> bytes:
        """The record of that key."""
        with self._lock:
            self._require_open(writing=False)
            file, offset = self._file, self.idx[idx]
        record, self._position = file.read(offset)
        return record

    def write_idx(self, idx: Any, buf: bytes | str) -> None:
        """Append a record under a key."""
        key, stored = self.key_type(idx), recordio.framed(_as_bytes(buf))
        with self._lock:
            self._require_open(writing=True)
            offset = self.tell()
            self._append(stored, listings.index_line(key, offset))
            self.idx[key] = offset
            self.keys.append(key)


@atexit.register
def _close_writers() -> None:
    """Many scripts never close their writers. One that crashed must not replace a whole file with a part."""
    crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    for writer in list(_open_writers):
        writer._finish(keep=not (crashed and os.path.exists(writer._drafts[0].target)))


def pack(header: Any, s: bytes | str) -> bytes:
    """A record made of an `IRHeader`, whose label is a number or an array, and the payload `s`."""
    return recordio.pack(header, _as_bytes(s))


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The header and the payload of a record that `pack` made."""
    return recordio.unpack(_as_bytes(s))


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """`pack` with a BGR image as the payload. `quality` is 1 to 100 for JPEG, and the compression (1 to 9) for PNG."""
    return recordio.pack(header, images.encode(np.asarray(img), img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, np.ndarray]:
    """The header and the BGR image of a record. `iscolor` is 1 for colour, 0 for gray, and -1 for what is stored."""
    header, encoded = unpack(s)
    return header, images.decode(encoded, iscolor)
