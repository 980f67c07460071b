"""Launches as the calls that the native driver makes."""

from typing import Any, NamedTuple

from glueball.backends.cpu.llvm import jit
from glueball.backends.cpu.llvm.arguments import argument_table
from glueball.backends.cpu.llvm.team import MOST_SHARES
from glueball.compiler.plan import KernelLaunch
from glueball.core.extents import size_of
from glueball.core.tensor import Origin

WORK_PER_THREAD = 1 << 16  # the instructions that pay for calling on one more thread


class NativeCall(NamedTuple):
    """`function(words, frame, begin, end)`, for each of `shares` parts of range(units)."""

    function: int
    words: list[int]
    units: int = 1
    shares: int = 1
    keep: Any = None  # whatever the function or the words point to
    origin: Origin | None = None  # what is blamed if it fails


def kernel_call(launch: KernelLaunch, threads: int) -> NativeCall:
    code, units = jit.load_kernel(launch.kernel), size_of(axis.extent for axis in launch.geometry.outer)
    shares = max(1, min(threads, units, launch.work // WORK_PER_THREAD, MOST_SHARES))
    return NativeCall(code.addresses["kernel"], argument_table(launch), units, shares, code, origin=launch.origin)
