"""cuDNN 9's graph interface, in which everything is a descriptor with numbered attributes."""

import ctypes
import enum
import functools
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_int, c_int64, c_void_p
from typing import Any

from glueball.backends.cuda.installation import INSTALL
from glueball.backends.cuda.libraries.loading import load
from glueball.core.errors import MXNetError

SIGNATURES = {
    "cudnnGetVersion": (),
    "cudnnGetErrorString": (c_int,),
    "cudnnCreate": (c_void_p,),
    "cudnnSetStream": (c_void_p, c_void_p),
    "cudnnBackendCreateDescriptor": (c_int, c_void_p),
    "cudnnBackendDestroyDescriptor": (c_void_p,),
    "cudnnBackendSetAttribute": (c_void_p, c_int, c_int, c_int64, c_void_p),
    "cudnnBackendGetAttribute": (c_void_p, c_int, c_int, c_int64, c_void_p, c_void_p),
    "cudnnBackendFinalize": (c_void_p,),
    "cudnnBackendExecute": (c_void_p, c_void_p, c_void_p),
}

CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE, CUDNN_DATA_HALF = 0, 1, 2
CUDNN_CROSS_CORRELATION = 1
CUDNN_HEUR_MODE_FALLBACK, CUDNN_HEUR_MODE_A = 2, 3
CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION = 0


class Kind(enum.IntEnum):
    """CUDNN_BACKEND_*_DESCRIPTOR"""

    CONVOLUTION, ENGINE, ENGINECFG, ENGINEHEUR, EXECUTION_PLAN = 1, 2, 3, 4, 5
    OPERATION_CONVOLUTION_FORWARD, OPERATION_CONVOLUTION_BACKWARD_FILTER = 10, 11
    OPERATION_CONVOLUTION_BACKWARD_DATA = 12
    OPERATIONGRAPH, VARIANT_PACK, TENSOR = 15, 16, 17


class Type(enum.IntEnum):
    """CUDNN_TYPE_*"""

    HANDLE, DATA_TYPE, INT64, FLOAT, DOUBLE, VOID_PTR, CONVOLUTION_MODE, HEUR_MODE = 0, 1, 3, 4, 5, 6, 7, 8
    NUMERICAL_NOTE, BACKEND_DESCRIPTOR, BEHAVIOR_NOTE = 11, 15, 19


class Note(enum.IntEnum):
    """CUDNN_NUMERICAL_NOTE_*"""

    TENSOR_CORE, DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION, FFT, NONDETERMINISTIC = 0, 1, 2, 3, 4
    WINOGRAD_TILE_13x13 = 8


class Attribute(enum.IntEnum):
    """CUDNN_ATTR_*"""

    CONVOLUTION_COMP_TYPE, CONVOLUTION_CONV_MODE, CONVOLUTION_DILATIONS, CONVOLUTION_FILTER_STRIDES = 100, 101, 102, 103
    CONVOLUTION_POST_PADDINGS, CONVOLUTION_PRE_PADDINGS, CONVOLUTION_SPATIAL_DIMS = 104, 105, 106
    ENGINEHEUR_MODE, ENGINEHEUR_OPERATION_GRAPH, ENGINEHEUR_RESULTS = 200, 201, 202
    ENGINECFG_ENGINE = 300
    EXECUTION_PLAN_HANDLE, EXECUTION_PLAN_ENGINE_CONFIG, EXECUTION_PLAN_WORKSPACE_SIZE = 400, 401, 402
    # Each is followed by the attributes for beta, the convolution and three tensors.
    OPERATION_CONVOLUTION_FORWARD_ALPHA, OPERATION_CONVOLUTION_BWD_DATA_ALPHA = 700, 706
    OPERATION_CONVOLUTION_BWD_FILTER_ALPHA = 712
    OPERATIONGRAPH_HANDLE, OPERATIONGRAPH_OPS = 800, 801
    TENSOR_BYTE_ALIGNMENT, TENSOR_DATA_TYPE, TENSOR_DIMENSIONS, TENSOR_STRIDES = 900, 901, 902, 903
    TENSOR_UNIQUE_ID = 906
    VARIANT_PACK_UNIQUE_IDS, VARIANT_PACK_DATA_POINTERS, VARIANT_PACK_WORKSPACE = 1000, 1001, 1003
    ENGINE_NUMERICAL_NOTE, ENGINE_BEHAVIOR_NOTE = 1303, 1305


_ELEMENTS: dict[Type, Any] = {
    **dict.fromkeys(Type, c_int),
    **dict.fromkeys((Type.HANDLE, Type.VOID_PTR, Type.BACKEND_DESCRIPTOR), c_void_p),
    Type.INT64: c_int64,
    Type.FLOAT: ctypes.c_float,
    Type.DOUBLE: ctypes.c_double,
}


class CudnnError(MXNetError):
    pass


@functools.cache
def library() -> Any:
    """None, after one warning, where there is no cuDNN 9."""
    try:
        found = load("cudnn", SIGNATURES)
        found.cudnnGetErrorString.restype, found.cudnnGetVersion.restype = ctypes.c_char_p, ctypes.c_size_t
        if (version := found.cudnnGetVersion()) // 10000 != 9:
            raise OSError(f"its version is {version}")
    except OSError as error:
        warnings.warn(f"cuDNN 9 did not load ({error}), so convolutions run on cuBLAS; {INSTALL}", stacklevel=1)
        return None
    return found


def check(status: int) -> None:
    if status:
        raise CudnnError(f"cuDNN failed: {library().cudnnGetErrorString(status).decode()}")


def _elements(kind: Type, values: Sequence[Any]) -> Any:
    return (_ELEMENTS[kind] * len(values))(*[x.handle if isinstance(x, Descriptor) else x for x in values])


class Descriptor:
    """Without attributes it is blank, for cuDNN to fill. It keeps the descriptors that it was made from alive."""

    def __init__(self, kind: Kind, attributes: Mapping[int, tuple[Any, ...]] | None = None) -> None:
        """Each attribute is its `Type` followed by its elements."""
        self._library, self._attributes, self.handle = library(), attributes, c_void_p()
        check(self._library.cudnnBackendCreateDescriptor(kind, ctypes.byref(self.handle)))
        for name, (element, *values) in (attributes or {}).items():
            content = _elements(element, values)
            check(self._library.cudnnBackendSetAttribute(self.handle, name, element, len(values), content))
        if attributes:
            check(self._library.cudnnBackendFinalize(self.handle))

    def _fill(self, name: Attribute, element: Type, content: Any) -> int:
        count = c_int64()
        get = self._library.cudnnBackendGetAttribute
        check(get(self.handle, name, element, len(content), ctypes.byref(count), content))
        return min(count.value, len(content))

    def numbers(self, name: Attribute, element: Type, most: int) -> list[int]:
        content = _elements(element, [0] * most)
        return content[: self._fill(name, element, content)]

    def descriptors(self, name: Attribute, kind: Kind, most: int) -> list["Descriptor"]:
        blanks = [Descriptor(kind) for _ in range(most)]
        return blanks[: self._fill(name, Type.BACKEND_DESCRIPTOR, _elements(Type.BACKEND_DESCRIPTOR, blanks))]

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():  # then the library may be gone already
            self._library.cudnnBackendDestroyDescriptor(self.handle)
