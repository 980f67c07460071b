"""MXNet's `.params` files: a list of arrays, with or without names. docs/formats.md has the layout."""

import io
import math
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple, NoReturn, TypeAlias

import numpy as np

from glueball.backends import CPU, backend_for
from glueball.core.dtypes import BY_CODE, CODE_OF, DType, boolean, float32, is_integer
from glueball.core.errors import MXNetError

STORAGE_CODES = {"default": 0, "row_sparse": 1, "csr": 2}
HIGHEST_RANK = 32

_LIST_MAGIC = 0x112
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_BFLOAT16 = 12
_CPU = (1, 0)
_STORAGE_NAMES = {code: name for name, code in STORAGE_CODES.items()}


class Sparse(NamedTuple):
    """A sparse array's parts. `indices` is (rows,) for "row_sparse", and (indptr, columns) for "csr"."""

    stype: str
    shape: tuple[int, ...]
    values: np.ndarray
    indices: tuple[np.ndarray, ...]


Stored: TypeAlias = np.ndarray | Sparse


def sparse_fault(array: Sparse) -> str | None:
    """What is wrong with the parts, if they do not make an array of the shape."""
    stype, shape, values, indices = array
    if not all(part.ndim == 1 and is_integer(part.dtype) for part in indices):
        return "the indices of a sparse array must be vectors of integers"
    if stype == "row_sparse":
        fits, limit = bool(shape) and values.shape == (len(indices[0]), *shape[1:]), shape[:1]
    else:
        starts, limit = indices[0], shape[1:]
        fits = len(shape) == 2 and values.shape == indices[1].shape and len(starts) == shape[0] + 1
        fits = fits and starts[0] == 0 and starts[-1] == len(values) and bool((starts[1:] >= starts[:-1]).all())
    if not fits:
        return f"the parts of a {stype} array do not fit its shape {shape}"
    if indices[-1].size and not 0 <= indices[-1].min() <= indices[-1].max() < limit[0]:
        return f"an index of a {stype} array lies outside its shape {shape}"
    return None


class _Reader:
    """Checks every length against what is left of the file before it allocates."""

    def __init__(self, file: BinaryIO, source: str) -> None:
        self.file, self.source = file, source
        self.size = file.seek(0, io.SEEK_END)
        self.offset = self.field_start = file.seek(0)
        self.place = "the header"

    def fail(self, cause: str) -> NoReturn:
        raise MXNetError(f"{self.source}: in {self.place}, at byte {self.field_start}: {cause}")

    def claim(self, count: int) -> None:
        self.field_start = self.offset
        if count > self.size - self.offset:
            self.fail(f"the file is cut short or damaged: {count} bytes are needed, {self.size - self.offset} are left")
        self.offset += count

    def raw(self, count: int) -> bytes:
        self.claim(count)
        data = self.file.read(count)
        if len(data) != count:
            self.fail("the file shrank while it was read")
        return data

    def numbers(self, code: str, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}{code}", self.raw(count * struct.calcsize(f"<{code}")))

    def number(self, code: str) -> int:
        return self.numbers(code, 1)[0]

    def extents(self, rank: int, code: str = "q") -> tuple[int, ...]:
        if not 0 <= rank <= HIGHEST_RANK:
            self.fail(f"the rank {rank} is not between 0 and {HIGHEST_RANK}")
        shape = self.numbers(code, rank)
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 1 << 59:
            self.fail(f"{shape} cannot be an array's shape")
        return shape

    def shape(self) -> tuple[int, ...]:
        return self.extents(self.number("i"))

    def dtype_code(self) -> int:
        code = self.number("i")
        if not 0 <= code < len(BY_CODE) and code != _BFLOAT16:
            self.fail(f"there is no dtype number {code}")
        return code

    def elements(self, shape: tuple[int, ...], code: int) -> np.ndarray:
        dtype: DType = np.dtype(np.uint16) if code == _BFLOAT16 else BY_CODE[code]
        self.claim(math.prod(shape) * dtype.itemsize)
        values = backend_for(CPU).empty(shape, dtype.newbyteorder("<"))  # pooled and aligned
        memory = values.reshape(-1).view(np.uint8)
        if self.file.readinto(memory) != len(memory):  # type: ignore[attr-defined]
            self.fail("the file shrank while it was read")
        if dtype == boolean:
            np.minimum(memory, 1, out=memory)
        if code == _BFLOAT16:  # the upper half of a float32
            return np.asarray(values.astype(np.uint32) << np.uint32(16), np.uint32).view(float32)
        return values.view(dtype) if values.dtype.isnative else values.astype(dtype)

    def array(self, alone: bool = False) -> Stored:
        version = self.number("I")
        stype = "default"
        if version in (_V2, _V3):
            code = self.number("i")
            stype = "default" if code == -1 else _STORAGE_NAMES.get(code) or self.fail(f"{code} is no storage type")
        if stype != "default":
            self.shape()  # of the values; stale if MXNet saved the array while it was still computing it
        rank = self.number("i") if version in (_V1, _V2, _V3) else version  # the oldest form starts with its rank
        # With NumPy shapes off, MXNet pickles a 0-d array with the rank 0 too, but goes on to its element.
        if rank == (-1 if version == _V3 else 0) and not (alone and rank == 0 and self.offset < self.size):
            return np.empty(0, float32)  # MXNet saved an array that had never been given a shape
        shape = self.extents(rank, "q" if version in (_V1, _V2, _V3) else "I")
        self.numbers("i", 2)  # the device that it was saved from
        code = self.dtype_code()
        if stype == "default":
            return self.elements(shape, code)
        layouts = [(self.dtype_code(), self.shape()) for _ in range(STORAGE_CODES[stype])]
        values = self.elements(layouts[-1][1][:1] + (shape[1:] if stype == "row_sparse" else ()), code)
        indices = tuple(self.elements(index_shape, index_code) for index_code, index_shape in layouts)
        return self.checked(Sparse(stype, shape, values, indices))

    def checked(self, array: Sparse) -> Sparse:
        if array.stype == "csr" and len(array.shape) == 2 and not array.indices[0].size and not array.values.size:
            # MXNet leaves out the row starts of a matrix of zeros. A broadcast zero takes no memory.
            starts = np.broadcast_to(np.int64(0), array.shape[0] + 1)
            return Sparse("csr", array.shape, array.values.reshape(0), (starts, np.empty(0, np.int64)))
        if fault := sparse_fault(array):
            self.fail(fault)
        return array

    def count(self, least_bytes_each: int) -> int:
        count = self.number("Q")
        if count * least_bytes_each > self.size - self.offset:
            self.fail(f"the file is cut short or damaged: it is too small for {count} entries")
        return count

    def name(self) -> str:
        try:
            return self.raw(self.number("Q")).decode()
        except UnicodeDecodeError:
            self.fail("the name is not UTF-8 text")


def read(file: BinaryIO, source: str) -> tuple[list[Stored], list[str]]:
    """The arrays and their names, if they have any. `source` stands for the file in errors."""
    reader = _Reader(file, source)
    if reader.number("Q") != _LIST_MAGIC:
        reader.fail("this is not a file of MXNet arrays")
    reader.number("Q")  # reserved
    arrays, names = [], []
    for index in range(reader.count(4)):
        reader.place = f"array {index}"
        arrays.append(reader.array())
    reader.place = "the names"
    count = reader.count(8)
    if count not in (0, len(arrays)):
        reader.fail(f"there are {count} names for {len(arrays)} arrays")
    for index in range(count):
        reader.place = f"name {index}"
        names.append(reader.name())
    return arrays, names


def read_one(data: Any, source: str) -> Stored:
    """One array without the list around it, as MXNet pickles it."""
    return _Reader(io.BytesIO(data), source).array(alone=True)


def _packed_shape(shape: Sequence[int]) -> bytes:
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def write_one(file: BinaryIO, array: Stored, np_shape: bool) -> None:
    """Version 3 marks NumPy shapes, and alone can hold a 0-d array. MXNet reads sparse arrays only as version 2."""
    if isinstance(array, Sparse):
        values, indices = array.values, array.indices
        file.write(struct.pack("<Ii", _V2, STORAGE_CODES[array.stype]) + _packed_shape(values.shape))
    else:
        values, indices = array, ()
        file.write(struct.pack("<Ii", _V3 if np_shape or not array.ndim else _V2, 0))
    file.write(_packed_shape(array.shape) + struct.pack("<3i", *_CPU, CODE_OF[values.dtype]))
    for part in indices:
        file.write(struct.pack("<i", CODE_OF[part.dtype]) + _packed_shape(part.shape))
    for part in (values, *indices):
        file.write(np.ascontiguousarray(part, part.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data)


def write(file: BinaryIO, arrays: Sequence[Stored], names: Sequence[str], np_shape: bool) -> None:
    file.write(struct.pack("<3Q", _LIST_MAGIC, 0, len(arrays)))
    for array in arrays:
        write_one(file, array, np_shape)
    file.write(struct.pack("<Q", len(names)))
    for name in names:
        encoded = name.encode()
        file.write(struct.pack("<Q", len(encoded)) + encoded)
