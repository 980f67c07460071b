"""Saving arrays to files, and loading them."""

import io
from collections.abc import Mapping
from typing import Any, BinaryIO

from glueball.backends import CPU
from glueball.formats import numpy_files, params, safetensors_files
from glueball.formats.files import Path, local_path, reading, replacing
from glueball.runtime.array import Array
from glueball.runtime.state import state
from mxnet.context import cpu
from mxnet.ndarray.csr import CSRNDArray
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.sparse import RowSparseNDArray, row_sparse_array

__all__ = ["load", "load_frombuffer", "save"]


def _stored(array: Any) -> params.Stored:
    return array._stored() if isinstance(array, (RowSparseNDArray, CSRNDArray)) else array._data


def _restored(stored: params.Stored, cls: type[Array]) -> Array:
    if not isinstance(stored, params.Sparse):
        return cls._wrap(stored, CPU)
    if stored.stype == "csr":
        return CSRNDArray._of(stored, CPU)
    return row_sparse_array((stored.values, stored.indices[0]), stored.shape, cpu(), stored.values.dtype)


def _read(file: BinaryIO, source: str, cls: type[Array]) -> Any:
    file = file if file.seekable() else io.BytesIO(file.read())
    is_numpy = file.read(2) in (numpy_files.NPY_MAGIC, numpy_files.NPZ_MAGIC)
    reader = safetensors_files if safetensors_files.is_safetensors(file) else numpy_files if is_numpy else params
    stored, names = reader.read(file, source)
    arrays = [_restored(one, cls) for one in stored]
    return dict(zip(names, arrays)) if names else arrays


def save_arrays(fname: Path, data: Any, np_shape: bool) -> None:
    """`save`, with the choice of marking the arrays as having NumPy shapes."""
    names = list(data) if isinstance(data, Mapping) else []
    arrays = list(data.values()) if isinstance(data, Mapping) else [data] if isinstance(data, Array) else data
    if not isinstance(arrays, (list, tuple)):
        raise ValueError(f"save takes an array, a list of arrays or a dict of them, not {type(data).__name__}")
    if not all(isinstance(name, str) for name in names):
        raise TypeError("the names of saved arrays must be strings")
    for array in arrays:
        if not isinstance(array, Array):
            raise TypeError(f"only MXNet's arrays can be saved, not {type(array).__name__}")
    with replacing(fname) as file:
        stored = [_stored(array) for array in arrays]
        if local_path(fname).endswith(safetensors_files.SUFFIX):
            safetensors_files.write(file, stored, names)
        else:
            params.write(file, stored, names, np_shape)


def load_arrays(fname: Path, cls: type[Array]) -> Any:
    """`load`, giving dense arrays of class `cls`."""
    with reading(fname) as file:
        return _read(file, local_path(fname), cls)


def save(fname: Path, data: Any) -> None:
    """Write an array, a list of them or a dict of them. If that fails, an earlier file of the name stays whole.

    A name that ends in ".safetensors" chooses that format, which takes a dict of dense arrays.
    """
    save_arrays(fname, data, state.mode.np_shape)


def load(fname: Path) -> Any:
    """The list or dict of arrays in a file that any version of MXNet saved, or in safetensors. They are on the CPU."""
    return load_arrays(fname, NDArray)


def load_frombuffer(buf: bytes) -> Any:
    """`load`, from a file's contents."""
    if not isinstance(buf, (bytes, bytearray, memoryview)):
        raise TypeError(f"load_frombuffer takes bytes, not {type(buf).__name__}")
    return _read(io.BytesIO(buf), "the buffer", NDArray)
