"""Kernels of your own, in CUDA C."""

import numbers
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from glueball.backends import Device, gpu_backend
from mxnet.base import MXNetError
from mxnet.context import Context, current_context, device_of
from mxnet.ndarray import NDArray

__all__ = ["CudaKernel", "CudaModule"]

_DTYPES = {"float": "float32", "double": "float64", "__half": "float16", "int": "int32", "char": "int8", "bool": "bool"}
_DTYPES |= {f"{sign}int{bits}_t": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_DECLARATION = re.compile(r"(const\s+)?(?P<type>\w+)\s*(?P<pointer>\*)?\s*(\b\w+)?")


class _Parameter(NamedTuple):
    dtype: np.dtype
    is_array: bool


def _parameter(declaration: str) -> _Parameter:
    found = _DECLARATION.fullmatch(declaration.strip())
    if found is None or found["type"] == "const":
        raise ValueError(f"a kernel's parameter is declared as `[const] type [*] [name]`, not as {declaration!r}")
    if found["type"] not in _DTYPES:
        raise TypeError(f"a kernel's parameter has one of the types {', '.join(_DTYPES)}, not {found['type']}")
    return _Parameter(np.dtype(_DTYPES[found["type"]]), found["pointer"] is not None)


def _listed(texts: str | Sequence[str]) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts


class CudaModule:
    """CUDA source, compiled with NVRTC's `options`. Kernels are `extern "C"`, or named in `exports`: "scale<float>"."""

    def __init__(self, source: str, options: str | Sequence[str] = (), exports: str | Sequence[str] = ()) -> None:
        device = device_of(current_context())
        self._module = gpu_backend(device if device.kind == "gpu" else Device("gpu")).user_module(
            source, _listed(options), _listed(exports)
        )

    def get_kernel(self, name: str, signature: str) -> "CudaKernel":
        """`signature` repeats the kernel's parameters, such as "const float *x, float *y, int count"."""
        parameters = [_parameter(text) for text in signature.split(",")] if signature.strip() else []
        self._module.require(name)
        return CudaKernel(self._module, name, [x.is_array for x in parameters], [x.dtype for x in parameters])


class CudaKernel:
    """Made by `CudaModule.get_kernel`."""

    def __init__(self, handle: Any, name: str, is_ndarray: Sequence[bool], dtypes: Sequence[Any]) -> None:
        self._module, self._name = handle, name
        self._parameters = [_Parameter(np.dtype(dtype), array) for array, dtype in zip(is_ndarray, dtypes)]

    def launch(
        self,
        args: Sequence[Any],
        ctx: Context,
        grid_dims: Sequence[int],
        block_dims: Sequence[int],
        shared_mem: int = 0,
    ) -> None:
        """Start the kernel on `ctx`, in order with all other work there. Pointers take arrays, and the rest numbers."""
        device = device_of(ctx)
        gpu = gpu_backend(device).gpu
        if len(grid_dims) != 3 or len(block_dims) != 3:
            raise MXNetError(f"{self._name}: the grid and the block each have 3 extents, not {grid_dims}, {block_dims}")
        if len(args) != len(self._parameters):
            raise MXNetError(f"{self._name} takes {len(self._parameters)} arguments, not {len(args)}")
        values = [self._checked(position, value, device) for position, value in enumerate(args)]
        self._module.launch(gpu, self._name, values, grid_dims, block_dims, shared_mem)
        for parameter, value in zip(self._parameters, args):
            if parameter.is_array:
                value._touch()

    def _checked(self, position: int, value: Any, device: Device) -> Any:
        parameter = self._parameters[position]
        if not parameter.is_array:
            if not isinstance(value, (numbers.Real, np.bool_)):
                raise MXNetError(f"{self._name}: argument {position} must be a number, not {type(value).__name__}")
            return parameter.dtype.type(value)
        is_dense = isinstance(value, NDArray) and value.stype == "default"
        if not is_dense or (value._spec.dtype, value._spec.device) != (parameter.dtype, device):
            found = f"one of {value._spec.dtype} on {value.context}" if is_dense else type(value).__name__
            raise MXNetError(
                f"{self._name}: argument {position} must be a dense array of {parameter.dtype} on {device}, not {found}"
            )
        return value._data
