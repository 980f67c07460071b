"""Finds and loads libdnnl, and wraps the few calls of its C API that everything else is built from."""

import ctypes
import functools
import os
import platform
import sys
import sysconfig
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from glueball.core.errors import MXNetError

FILE_NAME = "libdnnl.so.3"
_CPU_ENGINE, _IN_ORDER_STREAM, _FLOAT32, _ANY_FORMAT, _MOST_DIMENSIONS = 1, 1, 3, 1, 12
_QUERY_RANK, _QUERY_BLOCK_COUNT, _QUERY_STRIDES_BLOCKS_AND_AXES = 256, 263, (14, 264, 265)


class Handle(ctypes.c_void_p):
    """An object of the library, destroyed with this one."""

    destroy: Any = None

    def __del__(self) -> None:
        if self.destroy is not None and self.value:
            self.destroy(self)


def dims(values: Sequence[int]) -> Any:
    return (ctypes.c_int64 * _MOST_DIMENSIONS)(*values)


class OpenMP(NamedTuple):
    """The addresses of three functions."""

    parallel: int
    get_threads: int
    set_threads: int


class Library:
    def __init__(self, path: str) -> None:
        self.c = ctypes.CDLL(path)
        self.c.dnnl_version.restype = ctypes.POINTER(ctypes.c_int)
        if (major := self.c.dnnl_version()[0]) != 3:
            raise OSError(f"it is version {major}, and version 3 is needed")
        self.c.dnnl_primitive_desc_query_md.restype = ctypes.c_void_p
        self.c.dnnl_memory_desc_get_size.restype = ctypes.c_size_t
        self.engine = self.create("engine_create", None, _CPU_ENGINE, ctypes.c_size_t(0))
        self._local = threading.local()
        # Looked up through this library, they are the OpenMP runtime that it uses, whoever loaded that first.
        names = ("GOMP_parallel", "omp_get_max_threads", "omp_set_num_threads")
        self.openmp = OpenMP(*map(self.address, names)) if hasattr(self.c, names[0]) else None

    def address(self, name: str) -> int:
        return ctypes.cast(getattr(self.c, name), ctypes.c_void_p).value or 0

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.c, f"dnnl_{name}")(*arguments):
            raise MXNetError(f"oneDNN's {name} failed with status {status}; GLUEBALL_DNNL=off runs without oneDNN")

    def create(self, name: str, kind: str | None, *arguments: Any) -> Handle:
        handle = Handle()
        self.call(name, ctypes.byref(handle), *arguments)
        handle.destroy = None if kind is None else getattr(self.c, f"dnnl_{kind}_destroy")
        return handle

    def strided(self, shape: Sequence[int], strides: Sequence[int]) -> Handle:
        arguments = (len(shape), dims(shape), _FLOAT32, dims(strides))
        return self.create("memory_desc_create_with_strides", "memory_desc", *arguments)

    def any_layout(self, shape: Sequence[int]) -> Handle:
        return self.create("memory_desc_create_with_tag", "memory_desc", len(shape), dims(shape), _FLOAT32, _ANY_FORMAT)

    def size_of(self, descriptor: Handle) -> int:
        return self.c.dnnl_memory_desc_get_size(descriptor)

    def fingerprint(self, descriptor: Handle) -> bytes:
        """Equal for two descriptors of one shape if and only if their blocked layouts are."""
        rank, blocks = ctypes.c_int(), ctypes.c_int()
        self.call("memory_desc_query", descriptor, _QUERY_RANK, ctypes.byref(rank))
        self.call("memory_desc_query", descriptor, _QUERY_BLOCK_COUNT, ctypes.byref(blocks))
        parts = []
        for query, count in zip(_QUERY_STRIDES_BLOCKS_AND_AXES, (rank, blocks, blocks)):
            found = ctypes.c_void_p()
            self.call("memory_desc_query", descriptor, query, ctypes.byref(found))
            parts.append(ctypes.string_at(found, 8 * count.value))
        return b"".join(parts)

    def stream(self) -> int:
        """This thread's stream."""
        if not hasattr(self._local, "stream"):
            self._local.stream = self.create("stream_create", "stream", self.engine, _IN_ORDER_STREAM)
        return self._local.stream.value

    @contextmanager
    def planning(self, threads: int) -> Iterator[None]:
        """A primitive divides its work when it is made, among as many threads as OpenMP then offers."""
        if self.openmp is None:
            yield
            return
        before = self.c.omp_get_max_threads()
        self.c.omp_set_num_threads(threads)
        try:
            yield
        finally:
            self.c.omp_set_num_threads(before)


def _installed_path() -> str:
    """The wheel puts the library into the `lib` folder of its environment, or of its `--user` or `--target` base."""
    beside_python = Path(sysconfig.get_path("data")) / "lib" / FILE_NAME
    if not beside_python.exists():
        try:
            return next(
                str(file.locate()) for file in metadata.files("onednn-cpu-gomp") or () if file.name == FILE_NAME
            )
        except (metadata.PackageNotFoundError, StopIteration):
            return FILE_NAME
    return str(beside_python)


@functools.cache
def _load(choice: str) -> Library | None:
    if choice == "off":
        return None
    try:
        return Library(choice or _installed_path())
    except (OSError, AttributeError, MXNetError) as error:
        if choice or (sys.platform == "linux" and platform.machine() == "x86_64"):  # elsewhere there is no wheel
            warnings.warn(
                f"oneDNN could not be loaded ({error}), so convolutions and matrix products take the slower portable "
                "path. Install onednn-cpu-gomp and the system's libgomp (`apt install libgomp1`), name a libdnnl.so.3 "
                "in GLUEBALL_DNNL, or set that to off.",
                RuntimeWarning,
                stacklevel=2,
            )
        return None


def library() -> Library | None:
    return _load(os.environ.get("GLUEBALL_DNNL", ""))
