"""The back end of one GPU. Every graph is planned, however small: without kernels, nothing runs there."""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from glueball.backends.compiled import Compiled, plan_for
from glueball.backends.cuda.array import DeviceArray, in_cupy
from glueball.backends.cuda.gpu import Gpu
from glueball.backends.cuda.memory import pool_of
from glueball.backends.cuda.runner import Runner
from glueball.backends.cuda.target import CudaTarget
from glueball.backends.cuda.user_kernels import UserModule
from glueball.backends.interface import Conventions, Data, Device, Executable
from glueball.compiler.plan import Plan
from glueball.compiler.simplify import simplify
from glueball.core.dtypes import DType, as_dtype
from glueball.core.graph import Graph


class CudaBackend:
    def __init__(self, device: Device) -> None:
        self.memory, self.gpu = device, Gpu(device.id)
        self.synchronize, self.memory_info = self.gpu.synchronize, self.gpu.memory_info
        self.release_memory = pool_of(self.gpu).release

    def adopt(self, data: Data) -> DeviceArray:
        if isinstance(data, DeviceArray):
            return data if data.gpu is self.gpu else DeviceArray.copy_of(self.gpu, data)
        return DeviceArray.copy_of(self.gpu, np.asarray(data))

    def empty(self, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
        return DeviceArray.empty(self.gpu, shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
        array = self.empty(shape, dtype)
        array.fill(0)
        return array

    def compile(self, graph: Graph, conventions: Conventions) -> Executable:
        target = CudaTarget(self.gpu)

        def link(plan: Plan, conventions: Conventions) -> Runner:
            return Runner(plan, conventions, target, lambda inner: self.compile(simplify(inner), Conventions()))

        return Compiled(graph, conventions, target, link)

    interpret = compile

    def plan(self, graph: Graph, conventions: Conventions) -> Plan:
        return plan_for(graph, conventions, CudaTarget(self.gpu))[1]

    def user_module(self, source: str, options: Sequence[str], exports: Sequence[str]) -> UserModule:
        return UserModule(self.gpu, source, options, exports)

    def holder_of(self, address: int) -> int:
        """The number of the GPU whose memory this is."""
        with self.gpu:
            return cupy.cuda.runtime.pointerGetAttributes(address).device if address else self.gpu.index

    def borrow(self, source: Any) -> DeviceArray:
        """Another library's array, without a copy. Our stream waits for the work that it has pending there."""
        with in_cupy(self.gpu):
            speaks_dlpack = hasattr(source, "__dlpack__") or not hasattr(source, "__cuda_array_interface__")
            values = cupy.from_dlpack(source) if speaks_dlpack else cupy.asarray(source)
        as_dtype(values.dtype)
        if not values.flags.c_contiguous or values.data.ptr % values.itemsize:
            raise ValueError("only C-contiguous, aligned memory can be shared; make a contiguous copy first")
        return DeviceArray.over(self.gpu, values)
