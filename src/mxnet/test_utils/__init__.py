"""Helpers for testing programs that use MXNet: comparisons, random inputs, gradient checks and small data sets."""

# Test suites take these two from `from mxnet.test_utils import *`.
import numpy as np

import mxnet as mx
from mxnet.test_utils._comparing import *
from mxnet.test_utils._distributions import *
from mxnet.test_utils._files import *
from mxnet.test_utils._graphs import *
from mxnet.test_utils._matrices import *
from mxnet.test_utils._samples import *
from mxnet.test_utils._settings import *
from mxnet.test_utils._sparse import *
from mxnet.test_utils._training import *
from mxnet.util import use_np, use_np_default_dtype
