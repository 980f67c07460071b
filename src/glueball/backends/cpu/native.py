"""Launches as the calls that the native driver makes."""

from typing import Any, NamedTuple

from glueball.backends.cpu.llvm import jit
from glueball.backends.cpu.llvm.arguments import FIRST_SLOT, argument_table
from glueball.backends.cpu.llvm.driver import driver
from glueball.backends.cpu.llvm.team import MOST_SHARES
from glueball.backends.cpu.onednn.nodes import RESULT
from glueball.compiler.plan import KernelLaunch, LibraryLaunch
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
    uses_openmp: bool = False  # it starts threads itself, so it is made outside any parallel region
    origin: Origin | None = None  # what is blamed if it fails


def kernel_call(launch: KernelLaunch, threads: int) -> NativeCall:
    code, units = jit.load_kernel(launch.kernel), size_of(axis.extent for axis in launch.geometry.outer)
    shares = max(1, min(threads, units, launch.work // WORK_PER_THREAD, MOST_SHARES))
    return NativeCall(code.addresses["kernel"], argument_table(launch), units, shares, code, origin=launch.origin)


def library_calls(target: Any, launch: LibraryLaunch) -> list[NativeCall]:
    dnnl, calls = target.dnnl, []
    functions = [dnnl.address(f"dnnl_{name}") for name in ("memory_create", "primitive_execute", "memory_destroy")]
    set_threads, get_threads = (dnnl.openmp.set_threads, dnnl.openmp.get_threads) if dnnl.openmp else (0, 0)
    result, scratch = launch.writes
    for call, operands, offsets in target.bindings(launch.node, [view.strides for view in launch.reads])[0]:
        words = [*functions, dnnl.engine.value, call.primitive.value, len(call.layouts)]
        words += [set_threads, call.threads, get_threads]
        views = {role: result if at == RESULT else launch.reads[at] for role, at in operands.items()}
        for role, layout in call.layouts.items():
            view = views.get(role, scratch)
            assert view.buffer is not None
            start = view.buffer.start + (view.offset * view.dtype.itemsize if role in operands else offsets[role])
            words += [role, layout.value, FIRST_SLOT + view.buffer.slot, start]
        calls.append(NativeCall(driver().library_call, words, keep=call, uses_openmp=True))
    return calls
