"""Convolution's three forms on cuDNN: its engines for each, without those that lose precision, timed once."""

import contextlib
import ctypes
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glueball.backends.cuda.gpu import CUDA_ERRORS, DEFAULT_STREAM, Gpu
from glueball.backends.cuda.kernels.launch import ALIGNMENT, Command, Placement, Spot, spot_of
from glueball.backends.cuda.libraries import cudnn_api as api
from glueball.backends.cuda.libraries.cudnn_api import Attribute, CudnnError, Descriptor, Kind, Note, Type, check
from glueball.backends.cuda.memory import pool_of
from glueball.backends.cuda.settings import Settings
from glueball.compiler.plan import LibraryLaunch
from glueball.compiler.strides import channels_last
from glueball.core.dtypes import DType, float16, float32, float64
from glueball.core.errors import MXNetError
from glueball.core.extents import size_of
from glueball.core.primitives.convolution import (
    CONVOLUTION,
    CONVOLUTION_DATA_GRADIENT,
    CONVOLUTION_WEIGHT_GRADIENT,
    Ints,
    Window,
)
from glueball.core.tensor import Primitive, Tensor

CANDIDATES = 10  # engines that are timed
LEAST_TUNED = 1 << 22  # multiplications; below this any engine takes a few microseconds
LARGEST_WORKSPACE = 1 << 30

_TYPES = {float32: api.CUDNN_DATA_FLOAT, float64: api.CUDNN_DATA_DOUBLE, float16: api.CUDNN_DATA_HALF}
# For each form: its descriptor, its first attribute, and where (weight, data, result) are among (*inputs, node).
_FORMS = {
    CONVOLUTION: (Kind.OPERATION_CONVOLUTION_FORWARD, Attribute.OPERATION_CONVOLUTION_FORWARD_ALPHA, (1, 0, 2)),
    CONVOLUTION_DATA_GRADIENT: (
        Kind.OPERATION_CONVOLUTION_BACKWARD_DATA,
        Attribute.OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
        (1, 2, 0),
    ),
    CONVOLUTION_WEIGHT_GRADIENT: (
        Kind.OPERATION_CONVOLUTION_BACKWARD_FILTER,
        Attribute.OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
        (2, 0, 1),
    ),
}


class Problem(NamedTuple):
    form: Primitive
    shapes: tuple[Ints, ...]  # of the weight, the data and the result, all dense and channels-last
    window: Window
    dtype: DType
    alignment: int = ALIGNMENT

    @staticmethod
    def of(node: Tensor) -> "Problem":
        shapes, window = (
            tuple((*node.inputs, node)[at].shape for at in _FORMS[node.primitive][2]),
            node.params["window"],
        )
        if len(window.kernel) == 1:  # cuDNN begins at two spatial axes
            shapes = tuple((*shape[:2], 1, shape[2]) for shape in shapes)
            window = Window(*((first, *rest) for first, rest in zip((1, 1, 1, 0, 0), window)))
        return Problem(node.primitive, shapes, window, node.dtype)


class _Handle:
    def __init__(self, gpu: Gpu) -> None:
        self.handle, self._stream = ctypes.c_void_p(), DEFAULT_STREAM
        with gpu:
            check(api.library().cudnnCreate(ctypes.byref(self.handle)))

    def on(self, stream: int) -> ctypes.c_void_p:
        if stream != self._stream:
            check(api.library().cudnnSetStream(self.handle, stream))
            self._stream = stream
        return self.handle


_handle_for = functools.cache(_Handle)


class _Engine:
    def __init__(self, handle: _Handle, configuration: Descriptor) -> None:
        attributes: dict[int, tuple[object, ...]] = {
            Attribute.EXECUTION_PLAN_HANDLE: (Type.HANDLE, handle.handle),
            Attribute.EXECUTION_PLAN_ENGINE_CONFIG: (Type.BACKEND_DESCRIPTOR, configuration),
        }
        self._handle, self._plan = handle, Descriptor(Kind.EXECUTION_PLAN, attributes)
        [self.workspace] = self._plan.numbers(Attribute.EXECUTION_PLAN_WORKSPACE_SIZE, Type.INT64, 1)

    def run(self, pointers: tuple[int, ...], stream: int) -> None:
        """On the weight, the data, the result and the workspace."""
        check(api.library().cudnnBackendExecute(self._handle.on(stream), self._plan.handle, _pack(pointers).handle))


@functools.lru_cache(1024)
def _pack(pointers: tuple[int, ...]) -> Descriptor:
    attributes: dict[int, tuple[object, ...]] = {
        Attribute.VARIANT_PACK_UNIQUE_IDS: (Type.INT64, 1, 2, 3),
        Attribute.VARIANT_PACK_DATA_POINTERS: (Type.VOID_PTR, *pointers[:3]),
        Attribute.VARIANT_PACK_WORKSPACE: (Type.VOID_PTR, pointers[3]),
    }
    return Descriptor(Kind.VARIANT_PACK, attributes)


def _tensor(problem: Problem, shape: Ints, identity: int) -> Descriptor:
    order = channels_last(len(shape))
    strides = [size_of(shape[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(shape))]
    attributes: dict[int, tuple[object, ...]] = {
        Attribute.TENSOR_DATA_TYPE: (Type.DATA_TYPE, _TYPES[problem.dtype]),
        Attribute.TENSOR_DIMENSIONS: (Type.INT64, *shape),
        Attribute.TENSOR_STRIDES: (Type.INT64, *strides),
        Attribute.TENSOR_UNIQUE_ID: (Type.INT64, identity),
        Attribute.TENSOR_BYTE_ALIGNMENT: (Type.INT64, problem.alignment),
    }
    return Descriptor(Kind.TENSOR, attributes)


def operation(problem: Problem) -> Descriptor:
    window, (kind, first, _), is_double = problem.window, _FORMS[problem.form], problem.dtype == float64
    sliding: dict[int, tuple[object, ...]] = {
        Attribute.CONVOLUTION_COMP_TYPE: (Type.DATA_TYPE, _TYPES[float64 if is_double else float32]),
        Attribute.CONVOLUTION_CONV_MODE: (Type.CONVOLUTION_MODE, api.CUDNN_CROSS_CORRELATION),
        Attribute.CONVOLUTION_SPATIAL_DIMS: (Type.INT64, len(window.kernel)),
        Attribute.CONVOLUTION_PRE_PADDINGS: (Type.INT64, *window.before),
        Attribute.CONVOLUTION_POST_PADDINGS: (Type.INT64, *window.after),
        Attribute.CONVOLUTION_DILATIONS: (Type.INT64, *window.dilation),
        Attribute.CONVOLUTION_FILTER_STRIDES: (Type.INT64, *window.stride),
    }
    parts = [Descriptor(Kind.CONVOLUTION, sliding)]
    parts += [_tensor(problem, shape, identity) for identity, shape in enumerate(problem.shapes, 1)]
    number = Type.DOUBLE if is_double else Type.FLOAT
    values = [(number, 1), (number, 0), *((Type.BACKEND_DESCRIPTOR, part) for part in parts)]
    return Descriptor(kind, dict(enumerate(values, first)))


def _graph(handle: _Handle, problem: Problem) -> Descriptor:
    whole: dict[int, tuple[object, ...]] = {
        Attribute.OPERATIONGRAPH_OPS: (Type.BACKEND_DESCRIPTOR, operation(problem)),
        Attribute.OPERATIONGRAPH_HANDLE: (Type.HANDLE, handle.handle),
    }
    return Descriptor(Kind.OPERATIONGRAPH, whole)


def _is_admissible(configuration: Descriptor, dtype: DType, settings: Settings) -> bool:
    barred = {Note.DOWN_CONVERT_INPUTS, Note.REDUCED_PRECISION_REDUCTION, Note.FFT, Note.WINOGRAD_TILE_13x13}
    if dtype != float16 and not settings.tf32:
        barred.add(Note.TENSOR_CORE)
    if settings.deterministic:
        barred.add(Note.NONDETERMINISTIC)
    [engine] = configuration.descriptors(Attribute.ENGINECFG_ENGINE, Kind.ENGINE, 1)
    behaviours = engine.numbers(Attribute.ENGINE_BEHAVIOR_NOTE, Type.BEHAVIOR_NOTE, 16)
    is_precise = barred.isdisjoint(engine.numbers(Attribute.ENGINE_NUMERICAL_NOTE, Type.NUMERICAL_NOTE, 16))
    return is_precise and api.CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION not in behaviours  # that takes seconds


def _engines(handle: _Handle, problem: Problem, settings: Settings) -> Iterator[_Engine]:
    """From the one that cuDNN expects to be fastest."""
    graph = _graph(handle, problem)
    for mode in (api.CUDNN_HEUR_MODE_A, api.CUDNN_HEUR_MODE_FALLBACK):
        question: dict[int, tuple[object, ...]] = {
            Attribute.ENGINEHEUR_OPERATION_GRAPH: (Type.BACKEND_DESCRIPTOR, graph),
            Attribute.ENGINEHEUR_MODE: (Type.HEUR_MODE, mode),
        }
        with contextlib.suppress(CudnnError):  # it has no suggestion
            advice = Descriptor(Kind.ENGINEHEUR, question)
            for configuration in advice.descriptors(Attribute.ENGINEHEUR_RESULTS, Kind.ENGINECFG, 64):
                with contextlib.suppress(CudnnError):  # the engine turns the problem down
                    if _is_admissible(configuration, problem.dtype, settings):
                        engine = _Engine(handle, configuration)
                        if engine.workspace <= LARGEST_WORKSPACE:
                            yield engine


def _fastest(gpu: Gpu, problem: Problem, engines: Sequence[_Engine]) -> _Engine | None:
    sizes = [size_of(shape) * problem.dtype.itemsize for shape in problem.shapes]
    try:
        blocks = [pool_of(gpu).take(size) for size in (*sizes, max(engine.workspace for engine in engines))]
    except MXNetError:  # no room to try them
        return min(engines, key=lambda engine: engine.workspace)
    pointers = tuple(block.address for block in blocks)

    def milliseconds(engine: _Engine) -> float:
        def thrice(stream: int) -> None:
            for _ in range(3):
                engine.run(pointers, stream)

        try:
            engine.run(pointers, DEFAULT_STREAM)
            graph = gpu.captured(thrice)  # as it will run, without the host's share of a short call
        except (CudnnError, *CUDA_ERRORS):
            return math.inf
        return min(gpu.milliseconds(graph.launch) for _ in range(2))

    times = [*map(milliseconds, engines)]
    blocks.clear()
    pool_of(gpu).release()  # blocks of these sizes are unlikely to be wanted again
    return None if min(times) == math.inf else engines[times.index(min(times))]


@functools.lru_cache(4096)
def _engine_for(gpu: Gpu, problem: Problem, settings: Settings) -> _Engine | None:
    weight, _, result = problem.shapes
    tuned = settings.autotune and size_of(weight[1:]) * size_of(result) >= LEAST_TUNED
    with gpu:
        try:
            engines = list(itertools.islice(_engines(_handle_for(gpu), problem, settings), CANDIDATES if tuned else 1))
        except CudnnError:  # it cannot describe the problem
            return None
        return _fastest(gpu, problem, engines) if len(engines) > 1 else next(iter(engines), None)


def accepts(gpu: Gpu, node: Tensor, settings: Settings) -> bool:
    if not settings.cudnn or node.dtype not in _TYPES or node.ndim > 5 or api.library() is None:
        return False
    return _engine_for(gpu, Problem.of(node), settings) is not None


def convolution_command(
    launch: LibraryLaunch, placement: Placement, settings: Settings, workspace: Spot
) -> tuple[Command, int]:
    """The command, and the bytes that it needs at `workspace`."""
    node = launch.node
    views = [(*launch.reads, launch.writes[0])[at] for at in _FORMS[node.primitive][2]]
    alignment = ALIGNMENT if all(map(placement.is_aligned, views)) else node.dtype.itemsize
    engine = _engine_for(placement.gpu, Problem.of(node)._replace(alignment=alignment), settings)
    if engine is None:
        raise MXNetError(f"cuDNN cannot convolve a view that starts off a {ALIGNMENT}-byte boundary; pass a copy")
    spots = [*map(spot_of, views), workspace]

    def convolve(addresses: Sequence[int], stream: int) -> None:
        engine.run(tuple([addresses[slot] + offset for slot, offset in spots]), stream)

    return convolve, engine.workspace
