"""NumPy's `.npy` and `.npz` files, which is what MXNet 2.0's `.params` files are."""

import math
import tokenize
import zipfile
import zlib
from typing import IO, BinaryIO

import numpy as np

from glueball.core.dtypes import CODE_OF
from glueball.core.errors import MXNetError, require
from glueball.formats.params import Sparse, Stored, sparse_fault

NPY_MAGIC, NPZ_MAGIC = b"\x93N", b"PK"

_HEADER_READERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}
_DEFLATE_LIMIT = 1032  # no deflated stream grows by more
_INDEX_PARTS = {"row_sparse": ("indices",), "csr": ("indptr", "indices")}
# What NumPy and zipfile raise for damaged contents.
_DAMAGE = (ValueError, TypeError, KeyError, EOFError, OSError, OverflowError, RuntimeError, SyntaxError,
           tokenize.TokenError, zipfile.BadZipFile, zlib.error)  # fmt: skip


def _array(file: IO[bytes], most_bytes: int) -> np.ndarray:
    version = np.lib.format.read_magic(file)
    require(version in _HEADER_READERS, f"version {version} of the .npy format is not supported")
    shape, _, dtype = _HEADER_READERS[version](file)
    require(0 <= math.prod(shape) * dtype.itemsize <= most_bytes, f"the file is too small for an array of {shape}")
    file.seek(0)
    values = np.lib.format.read_array(file, allow_pickle=False)
    return values.astype(dtype.newbyteorder("="), order="C", copy=False)


def _checked(array: Stored) -> Stored:
    values = array.values if isinstance(array, Sparse) else array
    require(values.dtype in CODE_OF, f"arrays of dtype {values.dtype} are not supported")
    return array


def _sparse_folders(names: list[str]) -> dict[str, None]:
    """A sparse array is a folder of its parts."""
    present = set(names)
    folders = (name.removesuffix("/format.npy") for name in names if name.endswith("/format.npy"))
    return dict.fromkeys(folder for folder in folders if f"{folder}/indices.npy" in present)


def _take_sparse(name: str, members: dict[str, np.ndarray]) -> Sparse:
    stype = "csr" if f"{name}/indptr" in members else "row_sparse"
    indices = tuple(members.pop(f"{name}/{part}") for part in _INDEX_PARTS[stype])
    array = Sparse(stype, tuple(map(int, members.pop(f"{name}/shape"))), members.pop(f"{name}/data"), indices)
    if fault := sparse_fault(array):
        raise MXNetError(fault)
    return array


def read(file: BinaryIO, source: str) -> tuple[list[Stored], list[str]]:
    """As `params.read`. Pickled objects are refused."""
    size, place = file.seek(0, 2), "the header"
    file.seek(0)
    try:
        is_single = file.read(2) == NPY_MAGIC
        file.seek(0)
        if is_single:
            return [_checked(_array(file, size))], []
        members = {}
        with zipfile.ZipFile(file) as archive:
            require(sum(entry.compress_size for entry in archive.infolist()) <= size, "its entries overlap")
            folders = _sparse_folders(archive.namelist())
            for entry in archive.infolist():
                if entry.filename.removesuffix("/format.npy") in folders:
                    continue  # MXNet 2.0 garbles this member's header, and the other parts tell the format
                place = repr(entry.filename)
                growth = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: _DEFLATE_LIMIT}.get(entry.compress_type, 0)
                require(growth, "it is compressed in a way that NumPy never uses")
                with archive.open(entry) as member:
                    members[entry.filename.removesuffix(".npy")] = _array(member, entry.compress_size * growth)
        found: dict[str, Stored] = {}
        for name in folders:
            place = repr(name)
            found[name] = _take_sparse(name, members)
        found |= members
        for name, array in found.items():
            place = repr(name)
            _checked(array)
        return list(found.values()), list(found)
    except _DAMAGE as error:
        raise MXNetError(f"{source}: in {place}: {error}") from None
