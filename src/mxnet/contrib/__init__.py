"""What MXNet offered as experimental."""

import importlib
import importlib.util
from typing import Any

from mxnet.contrib import io, ndarray, symbol
from mxnet.contrib import ndarray as nd
from mxnet.contrib import symbol as sym


def __getattr__(name: str) -> Any:
    """The other submodules load on first use."""
    name = "quantization" if name == "quant" else name
    if not name.isidentifier() or importlib.util.find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
