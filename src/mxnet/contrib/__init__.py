"""What MXNet offered as experimental."""

from mxnet._frontend.lazy import lazy_submodules as _lazy_submodules
from mxnet.contrib import io, ndarray, symbol
from mxnet.contrib import ndarray as nd
from mxnet.contrib import symbol as sym

__getattr__, __dir__ = _lazy_submodules(__name__, quant="quantization")
__all__ = [name for name in __dir__() if not name.startswith("_")]  # `import *` loads them all
