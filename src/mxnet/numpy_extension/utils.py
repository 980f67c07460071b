"""Getting `mx.np` arrays to and from files and other libraries."""

import os
import zipfile
from typing import Any

import numpy

from glueball.core.interrupts import interrupts_held
from glueball.formats.files import replacing
from mxnet import ndarray as nd
from mxnet.ndarray import dlpack as exchange
from mxnet.numpy._calls import with_numpy_shapes
from mxnet.numpy.multiarray import ndarray
from mxnet.util import get_cuda_compute_capability as get_cuda_compute_capability


def save(file: str | os.PathLike[str], arr: Any) -> None:
    """Write one array, a list of arrays, or a dictionary of them by name."""
    with_numpy_shapes(nd.save, file, arr)


def savez(file: str | os.PathLike[str], *args: Any, **kwds: Any) -> None:
    """Write dense arrays as NumPy's `.npz`, under the keywords' names or as "arr_0", "arr_1" and so on."""
    arrays = {f"arr_{index}": array for index, array in enumerate(args)}
    if repeated := sorted(arrays.keys() & kwds.keys()):
        raise ValueError(f"savez: {repeated[0]!r} is the name of a positional argument")
    # Interrupted, `zipfile` may fail to close, and raise another error in place of Ctrl-C's.
    with interrupts_held(), replacing(file) as opened, zipfile.ZipFile(opened, "w") as archive:
        for name, array in (arrays | kwds).items():
            if array.stype != "default":
                raise TypeError(f"savez takes dense arrays, but {name!r} is {array.stype}; use mx.nd.save")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                numpy.save(member, array.asnumpy())


def load(file: str | os.PathLike[str]) -> list[ndarray] | dict[str, ndarray]:
    """The arrays in a file: a dictionary if they have names, or else a list."""
    loaded = with_numpy_shapes(nd.load, file)
    if isinstance(loaded, dict):
        return {name: array.as_np_ndarray() for name, array in loaded.items()}
    return [array.as_np_ndarray() for array in loaded]


def from_dlpack(dlpack: Any) -> ndarray:
    """An array over the memory of a DLPack capsule, or of any object that has `__dlpack__`."""
    return with_numpy_shapes(exchange.import_dlpack, dlpack, ndarray)


def from_numpy(array: Any, zero_copy: bool = True) -> ndarray:
    """`mx.nd.from_numpy`, giving an `mx.np` array."""
    return with_numpy_shapes(exchange.from_numpy, array, zero_copy, ndarray)
