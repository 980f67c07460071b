"""Every call into CuPy, cuBLAS and cuDNN, against the installed packages' own signatures and headers."""

import ast
import ctypes
import functools
import importlib.metadata
import re
from pathlib import Path

import cupy
import cupyx
import numpy as np
import pytest

from glueball.backends import cuda
from glueball.backends.cuda import gpu
from glueball.backends.cuda.kernels.nvrtc import compile_source
from glueball.backends.cuda.libraries import cublas, cudnn, cudnn_api
from glueball.core import primitives as p
from glueball.core.tensor import placeholder
from support.cuda.signatures import signature_of

MODULES = {"cupy": cupy, "cupyx": cupyx, **{name: getattr(cupy.cuda, name) for name in ("runtime", "driver", "nvrtc")}}


def resolved(node):
    """What a dotted name that begins with one of CuPy's modules stands for; None for any other expression."""
    if isinstance(node, ast.Name):
        return MODULES.get(node.id)
    owner = resolved(node.value) if isinstance(node, ast.Attribute) else None
    return None if owner is None else getattr(owner, node.attr)


@pytest.mark.parametrize("path", sorted(Path(cuda.__file__).parent.rglob("*.py")), ids=lambda path: path.name)
def test_cupy_has_each_name_and_takes_each_call(path):
    for node in ast.walk(ast.parse(path.read_text())):
        resolved(node)
        function = resolved(node.func) if isinstance(node, ast.Call) else None
        if function is not None and not isinstance(function, cupy.ufunc):
            assert signature_of(function).bind(*node.args, **{word.arg: None for word in node.keywords})


@functools.cache
def headers():
    wheels = [
        one for one in importlib.metadata.distributions() if re.match(r"nvidia.(cu(dnn|blas|da.runtime))", one.name)
    ]
    names = r"(cudnn_(graph|ops|cnn)|cublas_api|library_types|driver_types)\.h"
    text = "".join(file.read_text() for wheel in wheels for file in wheel.files if re.fullmatch(names, file.name))
    assert "cudnnBackendExecute" in text and "cublasGemmEx" in text, "install the extra cuda13 or cuda12"
    return re.sub(r"/\*.*?\*/|//[^\n]*|CUDNN_DEPRECATED_ENUM", "", text, flags=re.S)


def enumerator(name):
    return int(re.search(rf"\b{name}\s*=\s*(-?\w+)", headers())[1], 0)


def c_type(declaration):
    if "*" in declaration or re.search("Handle_t|Descriptor_t|Stream_t", declaration):
        return ctypes.c_void_p
    wide = {"long long": ctypes.c_longlong, "int64_t": ctypes.c_int64, "size_t": ctypes.c_size_t}
    return next((kind for name, kind in wide.items() if name in declaration), ctypes.c_int)


@pytest.mark.parametrize(("name", "ours"), [*cublas.SIGNATURES.items(), *cudnn_api.SIGNATURES.items()])
def test_argument_types(name, ours):
    declared = re.search(rf"WINAPI\s+{name}\((.*?)\);", headers(), re.S)[1]
    assert [c_type(part) for part in declared.split(",") if part != "void"] == list(ours)


def test_constants():
    ours = {name: value for module in (cublas, cudnn_api) for name, value in vars(module).items() if name[:2] == "CU"}
    for group in (cudnn_api.Kind, cudnn_api.Type, cudnn_api.Note, cudnn_api.Attribute):
        ours |= {group.__doc__.replace("*", name): member.value for name, member in group.__members__.items()}
    ours |= zip(("cudaDevAttrComputeCapabilityMajor", "cudaDevAttrComputeCapabilityMinor"), gpu.COMPUTE_CAPABILITY)
    ours["cudaErrorMemoryAllocation"] = gpu.OUT_OF_MEMORY
    assert ours == {name: enumerator(name) for name in ours}


@pytest.mark.parametrize("form", ["FORWARD", "BWD_DATA", "BWD_FILTER"])
def test_the_order_of_a_convolutions_attributes(form):
    found = re.findall(rf"CUDNN_ATTR_OPERATION_CONVOLUTION_{form}_D?(\w+)\s*=\s*(\d+)", headers())[:6]
    first = cudnn_api.Attribute[f"OPERATION_CONVOLUTION_{form}_ALPHA"]
    assert found == [(name, str(at)) for at, name in enumerate(["ALPHA", "BETA", "CONV_DESC", "W", "X", "Y"], first)]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_cudnn_itself_accepts_our_descriptions(rank, dtype):
    """It checks them without a GPU."""
    window = p.Window((3,) * rank, (2,) * rank, (1,) * rank, (1,) * rank, (2,) * rank)
    x, weight = placeholder((2, 8, *[9] * rank), np.dtype(dtype)), placeholder((6, 4, *window.kernel), np.dtype(dtype))
    y = p.convolution(x, weight, window, 2)
    forms = (
        y,
        p.convolution_data_gradient(y, weight, window, 2, x.shape[2:]),
        p.convolution_weight_gradient(x, y, window, 2),
    )
    for node in forms:
        problem = cudnn.Problem.of(node)
        assert cudnn.operation(problem).handle
        with pytest.raises(cudnn_api.CudnnError):
            cudnn.operation(problem._replace(shapes=(*problem.shapes[:2], (3, *problem.shapes[2][1:]))))
    assert cudnn._pack((256, 512, 768, 1024)).handle


def test_the_prelude_compiles_for_the_oldest_gpu_that_nvrtc_knows():
    """CUDA 12 reaches back to sm_50, which has neither constant parameters nor atomic sums of doubles."""
    source = 'extern "C" __global__ void kernel(const __grid_constant__ Word word) { add_at(word.address, 1.0); }'
    oldest = min(cupy.cuda.nvrtc.getSupportedArchs())
    assert compile_source("struct Word { float64* address; };" + source, oldest).startswith(b"\x7fELF")
