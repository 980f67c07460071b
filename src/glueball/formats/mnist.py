"""The IDX files of MNIST and its look-alikes: unsigned bytes after a big-endian shape, plain or gzipped."""

import gzip
import math
import struct
import zlib

import numpy as np

from glueball.core.errors import MXNetError
from glueball.formats.files import Path, local_path, reading

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = 0x08
_PIECE = 1 << 24


def read(path: Path, rank: int) -> np.ndarray:
    name = local_path(path)
    with reading(name) as stored:
        is_packed = stored.read(2) == _GZIP_MAGIC
        stored.seek(0)
        file = gzip.GzipFile(fileobj=stored) if is_packed else stored
        try:
            header = file.read(4 + 4 * rank)
            if len(header) != 4 + 4 * rank or header[:4] != bytes([0, 0, _UNSIGNED_BYTES, rank]):
                raise MXNetError(f"{name}: at byte 0: this is not an IDX file of bytes with {rank} axes")
            shape = struct.unpack(f">{rank}I", header[4:])
            values, size = bytearray(), math.prod(shape)
            if not size:
                raise MXNetError(f"{name}: at byte 4: the shape {shape} is empty")
            # In pieces, so that a damaged shape allocates no more than the file holds.
            while len(values) < size and (piece := file.read(min(size - len(values), _PIECE))):
                values += piece
            file.read(1)  # gzip checks its sum at the end
        except (EOFError, zlib.error) as error:
            raise MXNetError(f"{name}: at byte {stored.tell()}: the file is cut short or damaged: {error}") from None
    if len(values) < size:
        raise MXNetError(f"{name}: at byte {len(header) + len(values)}: the file is too short for its shape {shape}")
    return np.frombuffer(values, np.uint8).reshape(shape)
