"""Apache MXNet's Python API, running on Glueball."""

import importlib
import importlib.util
import os as _os
from typing import Any

from mxnet import _api, _launcher, attribute, autograd, base, context, device, name, ndarray, random, symbol, util
from mxnet import ndarray as nd
from mxnet import random as rnd
from mxnet import symbol as sym
from mxnet._frontend.device_keyword import accept_device as _accept_device
from mxnet.attribute import AttrScope
from mxnet.base import MXNetError
from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu
from mxnet.device import Device, current_device
from mxnet.util import (
    is_np_array,
    is_np_default_dtype,
    is_np_shape,
    np_array,
    np_default_dtype,
    np_shape,
    set_np_shape,
    use_np,
    use_np_array,
    use_np_default_dtype,
    use_np_shape,
)

_launcher.report_early_faults()
_accept_device(nd, nd.random, nd.sparse, nd.contrib, random, sym, sym.random, sym.Symbol)

__version__ = _api.VERSION

_SHORT_NAMES = {
    "np": "numpy",
    "npx": "numpy_extension",
    "init": "initializer",
    "img": "image",
    "kv": "kvstore",
    "mod": "module",
    "mon": "monitor",
    "viz": "visualization",
}

if _os.environ.get("MXNET_PROFILER_AUTOSTART") == "1":
    importlib.import_module("mxnet.profiler")


def __getattr__(attribute_name: str) -> Any:
    """The other submodules load on first use, which keeps `import mxnet` quick."""
    module = f"{__name__}.{_SHORT_NAMES.get(attribute_name, attribute_name)}"
    if not attribute_name.isidentifier() or importlib.util.find_spec(module) is None:
        raise AttributeError(f"module 'mxnet' has no attribute {attribute_name!r}")
    globals()[attribute_name] = importlib.import_module(module)
    return globals()[attribute_name]
