"""Kernels that a user wrote in CUDA C, compiled and launched by CuPy."""

from collections.abc import Sequence
from typing import Any

import cupy

from glueball.backends.cuda.array import DeviceArray, in_cupy
from glueball.backends.cuda.gpu import Gpu
from glueball.core.errors import MXNetError

LARGEST_PLAIN_SHARED_MEMORY = 48 << 10  # a kernel that wants more has to say so beforehand


class UserModule:
    def __init__(self, gpu: Gpu, source: str, options: Sequence[str], exports: Sequence[str]) -> None:
        """`exports` are the kernels with C++ names. The source is compiled for `gpu` at once, to show its errors."""
        self._module = cupy.RawModule(code=source, options=tuple(options), name_expressions=tuple(exports) or None)
        self._first = gpu
        with in_cupy(gpu):
            try:
                self._module.compile()
            except cupy.cuda.compiler.CompileException as error:
                raise MXNetError(f"the CUDA source does not compile:\n{error}") from None

    def require(self, name: str) -> None:
        with in_cupy(self._first):
            try:
                self._module.get_function(name)
            except cupy.cuda.driver.CUDADriverError:
                raise MXNetError(f'there is no kernel {name!r}: declare it extern "C", or list it in exports') from None

    def launch(
        self, gpu: Gpu, name: str, arguments: Sequence[Any], grid: Sequence[int], block: Sequence[int], shared: int
    ) -> None:
        with in_cupy(gpu):
            kernel = self._module.get_function(name)
            if shared > LARGEST_PLAIN_SHARED_MEMORY:
                kernel.max_dynamic_shared_size_bytes = shared
            values = tuple(x.as_cupy() if isinstance(x, DeviceArray) else x for x in arguments)
            kernel(tuple(grid), tuple(block), values, shared_mem=shared)
