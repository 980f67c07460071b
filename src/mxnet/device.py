"""MXNet 2's names for contexts. A `Device` is a `Context`."""

from mxnet.context import Context as Device
from mxnet.context import cpu, cpu_pinned, gpu, gpu_memory_info, num_gpus
from mxnet.context import current_context as current_device

__all__ = ["Device", "cpu", "cpu_pinned", "current_device", "gpu", "gpu_memory_info", "num_gpus"]
