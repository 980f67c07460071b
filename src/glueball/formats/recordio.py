"""RecordIO files, and the header that labels a record. docs/data.md has the layout."""

import numbers
import os
import struct
import threading
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from glueball.core.errors import MXNetError
from glueball.formats.files import Path, local_path

MAGIC = struct.pack("<I", 0xCED7230A)
_LENGTH_BITS = 29
LONGEST_RECORD = (1 << _LENGTH_BITS) - 1
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_FRAME = struct.Struct("<4sI")
_HEADER = struct.Struct("<IfQQ")
_SEARCH_BYTES = 1 << 16


def _aligned(count: int) -> int:
    return (count + 3) & ~3


def _aligned_magics(data: bytes) -> Iterator[int]:
    position = data.find(MAGIC)
    while position >= 0:
        if position % 4 == 0:
            yield position
        position = data.find(MAGIC, position + 1)


def framed(record: bytes) -> bytes:
    """The record as it is stored. It is cut at each aligned magic word, so that those only ever start a part."""
    if len(record) > LONGEST_RECORD:
        raise MXNetError(f"a record holds at most {LONGEST_RECORD} bytes, not {len(record)}")
    cuts = list(_aligned_magics(record))
    kinds = [_FIRST, *[_MIDDLE] * (len(cuts) - 1), _LAST] if cuts else [_WHOLE]
    pieces = []
    for kind, start, stop in zip(kinds, [0, *(cut + 4 for cut in cuts)], [*cuts, len(record)]):
        pieces += [_FRAME.pack(MAGIC, kind << _LENGTH_BITS | stop - start), record[start:stop]]
    return b"".join([*pieces, bytes(-len(record) % 4)])


class RecordFile:
    """An open file that is read by offset. It has no position, so threads and forked processes can share it."""

    def __init__(self, path: Path) -> None:
        self.path = local_path(path)
        try:
            self._file = open(self.path, "rb", buffering=0)  # noqa: SIM115  (it lives as long as this object)
            self.size = self._file.seek(0, os.SEEK_END)
        except OSError as error:
            raise MXNetError(f"{self.path}: cannot be read: {error.strerror or error}") from error
        self.close = weakref.finalize(self, self._file.close)
        self.close.atexit = False  # threads may still be reading
        self._seeking = threading.Lock()

    def error(self, offset: int, cause: object) -> MXNetError:
        return MXNetError(f"{self.path}: at byte {offset}: {cause}")

    def _bytes(self, offset: int, count: int) -> bytes:
        try:
            if hasattr(os, "pread"):
                data = os.pread(self._file.fileno(), count, offset)
            else:  # Windows, which does not fork either
                with self._seeking:
                    self._file.seek(offset)
                    data = self._file.read(count)
        except OSError as error:
            raise self.error(offset, f"cannot be read: {error.strerror or error}") from error
        if len(data) != count:
            raise self.error(offset, "the file shrank while it was read")
        return data

    def _require(self, offset: int, count: int) -> None:
        if offset + count > self.size:
            left = max(self.size - offset, 0)
            raise self.error(offset, f"the file is cut short or damaged: {count} bytes are needed, {left} are left")

    def _parts(self, offset: int) -> tuple[list[tuple[int, int]], int]:
        """The start and length of each part of a record, and the offset of the next record."""
        parts: list[tuple[int, int]] = []
        while True:
            self._require(offset, _FRAME.size)
            magic, word = _FRAME.unpack(self._bytes(offset, _FRAME.size))
            kind, length = word >> _LENGTH_BITS, word & LONGEST_RECORD
            if magic != MAGIC:
                raise self.error(offset, "no record starts here: the file is damaged, not RecordIO, or not its index's")
            if kind not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
                raise self.error(offset, "the parts of a record are out of order")
            self._require(offset + _FRAME.size, _aligned(length))
            parts.append((offset + _FRAME.size, length))
            offset += _FRAME.size + _aligned(length)
            if kind in (_WHOLE, _LAST):
                return parts, offset

    def read(self, offset: int) -> tuple[bytes, int]:
        """The record at `offset`, and the offset of the next."""
        parts, following = self._parts(offset)
        return MAGIC.join([self._bytes(*part) for part in parts]), following

    def _next_start(self, offset: int) -> int:
        for start in range(_aligned(offset), self.size, _SEARCH_BYTES):
            window = self._bytes(start, min(_SEARCH_BYTES + 4, self.size - start))
            for position in _aligned_magics(window):
                word = window[position + 4 : position + 8]
                if len(word) == 4 and int.from_bytes(word, "little") >> _LENGTH_BITS in (_WHOLE, _FIRST):
                    return start + position
        return self.size

    def offsets(self, start: int, stop: int) -> Iterator[int]:
        """The offsets of the records that start in a range of bytes."""
        offset = self._next_start(start) if start else 0
        while offset < min(stop, self.size):
            following = self._parts(offset)[1]
            yield offset
            offset = following
        if start < stop < self.size and offset != self._next_start(stop):
            self._parts(offset)  # the next range's search would step over this damage


class IRHeader(NamedTuple):
    """What a record says of itself. `flag` counts the labels if `label` is an array, and is 0 if it is a number."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, payload: bytes) -> bytes:
    _, label, first_id, second_id = header
    try:
        if isinstance(label, numbers.Number):
            return _HEADER.pack(0, label, first_id, second_id) + payload
        labels = np.asarray(label, "<f4")
        return _HEADER.pack(labels.size, 0, first_id, second_id) + labels.tobytes() + payload
    except (struct.error, OverflowError) as error:
        raise MXNetError(f"a header takes float32 labels and ids from 0 to 2**64 - 1, not {header}: {error}") from None


def unpack(record: bytes) -> tuple[IRHeader, bytes]:
    if len(record) < _HEADER.size:
        raise MXNetError(f"a record of {len(record)} bytes is too short for a header of {_HEADER.size}")
    count, label, first_id, second_id = _HEADER.unpack_from(record)
    end = _HEADER.size + 4 * count
    if end > len(record):
        raise MXNetError(f"a record of {len(record)} bytes is too short for the {count} labels that its header counts")
    if count:
        label = np.frombuffer(record, "<f4", count, _HEADER.size).astype(np.float32)
    return IRHeader(count, label, first_id, second_id), record[end:]
