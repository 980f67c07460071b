"""safetensors, the format in which PyTorch and Hugging Face keep named arrays."""

import io
import json
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from glueball.core.dtypes import BY_CODE
from glueball.core.errors import MXNetError, require
from glueball.formats.params import Sparse, Stored

SUFFIX = ".safetensors"
_DTYPES = {"BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}": dtype for dtype in BY_CODE}
_LONGEST_HEADER = 100_000_000  # the format's limit


def _library() -> Any:
    try:
        import safetensors.numpy
    except ImportError as error:
        raise ImportError(f"this needs safetensors ({error}); run: pip install 'glueball[safetensors]'") from error
    return safetensors


def _header_size(file: BinaryIO) -> int:
    """0 unless the file begins with the length of a JSON object."""
    file.seek(0)
    start = file.read(9)
    file.seek(0)
    size = int.from_bytes(start[:8], "little")
    return size if start[8:] == b"{" and size <= _LONGEST_HEADER else 0


def is_safetensors(file: BinaryIO) -> bool:
    return bool(_header_size(file))


def _array(name: str, entry: Mapping[str, Any], source: str) -> np.ndarray:
    if entry["dtype"] == "BF16":  # the upper half of a float32, which holds it exactly
        return (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
    require(entry["dtype"] in _DTYPES, f"{source}: {name!r} has the type {entry['dtype']}, which is not supported")
    return np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(entry["shape"]).copy()


def read(file: BinaryIO, source: str) -> tuple[list[Stored], list[str]]:
    """The arrays and their names, in alphabetical order. `source` stands for the file in errors."""
    library = _library()
    file.seek(0)
    try:
        entries = dict(library.deserialize(file.read()))
    except library.SafetensorError as error:
        raise MXNetError(f"{source}: this safetensors file is damaged or cut short: {error}") from None
    names = sorted(entries)
    return [_array(name, entries.pop(name), source) for name in names], names


def read_metadata(file: BinaryIO) -> dict[str, str]:
    """The texts that a file holds beside its arrays. It must be one that `read` accepts."""
    size = _header_size(file)
    file.seek(8, io.SEEK_SET)
    return json.loads(file.read(size)).get("__metadata__") or {}


def write(
    file: BinaryIO, arrays: Sequence[Stored], names: Sequence[str], metadata: Mapping[str, str] | None = None
) -> None:
    require(len(names) == len(arrays), "safetensors holds arrays by name, so it takes a dict and not a list")
    require("__metadata__" not in names, "safetensors keeps the name '__metadata__' for itself")
    for name, array in zip(names, arrays):
        require(not isinstance(array, Sparse), f"safetensors has no sparse arrays; use tostype('default') on {name!r}")
    on_host = {name: np.asarray(array, order="C") for name, array in zip(names, arrays)}
    file.write(_library().numpy.save(on_host, dict(metadata) if metadata else None))
