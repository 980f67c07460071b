"""What MXNet offered as experimental."""

from mxnet.contrib import ndarray, symbol
from mxnet.contrib import ndarray as nd
from mxnet.contrib import symbol as sym
