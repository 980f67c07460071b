"""`mx.npx`: the operators that NumPy lacks, for `mx.np` arrays, and the switches for NumPy semantics."""

from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus
from mxnet.ndarray.ndarray import waitall
from mxnet.numpy import _mirror
from mxnet.numpy_extension._checks import constraint_check, nonzero
from mxnet.numpy_extension.utils import get_cuda_compute_capability, load, save
from mxnet.util import is_np_array, is_np_shape, reset_np, set_np

_mirror.populate(globals(), "_npx_")

__getattr__ = _mirror.lazy_submodules(__name__)
