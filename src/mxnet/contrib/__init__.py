"""What MXNet offered as experimental."""

from mxnet.contrib import io, ndarray, symbol
from mxnet.contrib import ndarray as nd
from mxnet.contrib import symbol as sym
