"""`mx.npx`: the operators that NumPy lacks, for `mx.np` arrays, and the switches for NumPy semantics."""

import sys as _sys

from mxnet._api import API_2 as _API_2
from mxnet._frontend.device_keyword import accept_device as _accept_device
from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus
from mxnet.device import Device, current_device
from mxnet.ndarray.dlpack import to_dlpack_for_read, to_dlpack_for_write
from mxnet.ndarray.ndarray import waitall
from mxnet.numpy import _mirror
from mxnet.numpy_extension import _additions, _v2, control_flow, image, random
from mxnet.numpy_extension._additions import index_add, index_update, masked_log_softmax, masked_softmax
from mxnet.numpy_extension._checks import constraint_check, nonzero
from mxnet.numpy_extension.control_flow import cond, foreach, while_loop
from mxnet.numpy_extension.utils import from_dlpack, from_numpy, load, save, savez
from mxnet.util import (
    get_cuda_compute_capability,
    is_np_array,
    is_np_default_dtype,
    is_np_shape,
    reset_np,
    set_np,
    set_np_default_dtype,
)

_mirror.populate(globals(), "_npx_")
_mirror.offer(globals(), _additions.OLDER_OPERATORS)
if _API_2:
    _v2.adopt(globals())
_accept_device(_sys.modules[__name__], random)
