"""Finding NVIDIA's libraries, as CuPy finds its own: in their wheels, a conda environment or the toolkit."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

from cuda.pathfinder import load_nvidia_dynamic_lib


def load(name: str, signatures: Mapping[str, Sequence[Any]]) -> Any:
    """The library with these argument types declared. Raises `OSError` if it, or one of the functions, is missing."""
    try:
        found = load_nvidia_dynamic_lib(name)
        library = ctypes.CDLL(found.abs_path)
        for function, arguments in signatures.items():
            getattr(library, function).argtypes = arguments
    except (RuntimeError, AttributeError) as error:
        raise OSError(str(error).splitlines()[0]) from None
    return library
