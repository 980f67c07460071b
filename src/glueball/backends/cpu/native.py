"""Launches as the calls that the native driver makes."""

from typing import Any, NamedTuple

from glueball.backends.cpu.llvm import jit, transposition
from glueball.backends.cpu.llvm.arguments import argument_table
from glueball.backends.cpu.llvm.team import MOST_SHARES
from glueball.compiler.plan import KernelLaunch
from glueball.core.extents import size_of
from glueball.core.tensor import Origin

WORK_PER_THREAD = 1 << 16  # the instructions that pay for calling on one more thread
# A long launch is cut further, so that the others can take over from a thread that is slow or interrupted.
WORK_PER_SPARE_SHARE, MOST_SHARES_PER_THREAD = 1 << 21, 8


class NativeCall(NamedTuple):
    """`function(words, frame, begin, end)`, for each of `shares` parts of range(units)."""

    function: int
    words: list[int]
    units: int = 1
    shares: int = 1
    keep: Any = None  # whatever the function or the words point to
    origin: Origin | None = None  # what is blamed if it fails
    work: int = 0  # roughly, in instructions


def kernel_call(launch: KernelLaunch, threads: int) -> NativeCall:
    if turned := transposition.arguments_for(launch):
        code, (words, units) = jit.load("transposition", transposition.source, ["kernel"]), turned
    else:
        code, words = jit.load_kernel(launch.kernel), argument_table(launch)
        units = size_of(axis.extent for axis in launch.geometry.outer)
    shares = min(threads, launch.work // WORK_PER_THREAD)
    if shares > 1:
        shares *= max(1, min(MOST_SHARES_PER_THREAD, launch.work // (shares * WORK_PER_SPARE_SHARE)))
    shares = max(1, min(shares, units, MOST_SHARES))
    return NativeCall(code.addresses["kernel"], words, units, shares, code, launch.origin, launch.work)
