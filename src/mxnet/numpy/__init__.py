"""`mx.np`: NumPy's functions, on arrays that have gradients and can be compiled."""

import sys as _sys

from numpy import bool_, e, finfo, float16, float32, float64, iinfo, inf, int8, int32, int64, nan, newaxis, pi, uint8

from mxnet._frontend.device_keyword import accept_device as _accept_device
from mxnet.numpy import _custom_operators, linalg, random
from mxnet.numpy._creation import *
from mxnet.numpy._fallback import *
from mxnet.numpy._inspection import *
from mxnet.numpy._products import *
from mxnet.numpy._rearranging import *
from mxnet.numpy._reductions import *
from mxnet.numpy._searching import *
from mxnet.numpy._shapes import *
from mxnet.numpy._statistics import *
from mxnet.numpy._ufuncs import *
from mxnet.numpy.multiarray import *

bool = bool_
NAN = NaN = nan
NINF, PINF, NZERO, PZERO = -inf, inf, -0.0, 0.0

_accept_device(_sys.modules[__name__], random)
