"""Saving and loading `mx.np` arrays, in MXNet's file format."""

import os
from typing import Any

from mxnet import ndarray as nd
from mxnet.numpy._calls import with_numpy_shapes
from mxnet.numpy.multiarray import ndarray


def save(file: str | os.PathLike[str], arr: Any) -> None:
    """Write one array, a list of arrays, or a dictionary of them by name."""
    with_numpy_shapes(nd.save, file, arr)


def load(file: str | os.PathLike[str]) -> list[ndarray] | dict[str, ndarray]:
    """The arrays in a file: a dictionary if they have names, or else a list."""
    loaded = with_numpy_shapes(nd.load, file)
    if isinstance(loaded, dict):
        return {name: array.as_np_ndarray() for name, array in loaded.items()}
    return [array.as_np_ndarray() for array in loaded]
