"""Apache MXNet's Python API, running on Glueball."""

import importlib as _importlib
import os as _os

from mxnet import _api, _launcher, attribute, autograd, base, context, device, name, ndarray, random, symbol, util
from mxnet import ndarray as nd
from mxnet import random as rnd
from mxnet import symbol as sym
from mxnet._frontend.device_keyword import accept_device as _accept_device
from mxnet._frontend.lazy import lazy_submodules as _lazy_submodules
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

__getattr__, __dir__ = _lazy_submodules(
    __name__,
    np="numpy",
    npx="numpy_extension",
    init="initializer",
    img="image",
    kv="kvstore",
    mod="module",
    mon="monitor",
    viz="visualization",
)
__all__ = [member for member in __dir__() if not member.startswith("_")]  # `import *` loads them all

if _os.environ.get("MXNET_PROFILER_AUTOSTART") == "1":
    _importlib.import_module("mxnet.profiler")
