"""Runs a plan: native runs of kernels and library calls, with host steps between them."""

import array
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from glueball.backends.cpu import pool
from glueball.backends.cpu.host import Compile, host_step
from glueball.backends.cpu.interpreter import blame
from glueball.backends.cpu.llvm import jit
from glueball.backends.cpu.llvm.arguments import (
    BAD_INDEX,
    DIVIDED_BY_ZERO,
    FIRST_SLOT,
    LIBRARY_FAILED,
    STATUS,
    STREAM,
    argument_table,
)
from glueball.backends.cpu.llvm.driver import LaunchFunction, driver
from glueball.backends.cpu.onednn.nodes import RESULT
from glueball.backends.cpu.target import CpuTarget
from glueball.backends.cpu.threads import run_in_pool
from glueball.compiler.plan import KernelLaunch, Launch, LibraryLaunch, Plan, View
from glueball.compiler.strides import dense_strides, order_of
from glueball.core.dtypes import uint8
from glueball.core.errors import IndexOutOfRange, MXNetError
from glueball.core.extents import size_of
from glueball.core.primitives.elementwise import DIVISION_BY_ZERO
from glueball.core.primitives.indexing import INDEX_OUT_OF_RANGE

# The work, in instructions, that pays for waking one more thread: OpenMP's spin, while the plain pool's sleep.
WORK_PER_OPENMP_THREAD = 1 << 16
WORK_PER_POOL_THREAD = 1 << 22

_ERRORS = {
    DIVIDED_BY_ZERO: MXNetError(DIVISION_BY_ZERO),
    BAD_INDEX: IndexOutOfRange(INDEX_OUT_OF_RANGE),
    LIBRARY_FAILED: MXNetError("a oneDNN call failed; GLUEBALL_DNNL=off runs without oneDNN"),
}

_PLAIN = frozenset([np.ndarray])

Frame = array.array  # of int64; see `arguments`
Action = Callable[[Frame, list[np.ndarray]], None]


class Runner:
    """Holds nothing that belongs to a call, so any number of threads may use it at once."""

    def __init__(self, plan: Plan, donated: Mapping[int, int], target: CpuTarget, compile_inner: Compile) -> None:
        """`compile_inner` is for the graphs inside loops and branches."""
        self._target, self._driver = target, driver()
        self._constants, self._arena_size = plan.constants, (plan.arena_size,)
        self._outputs = [(donated.get(index), _allocator(view)) for index, view in enumerate(plan.outputs)]
        self._keep: list[Any] = []  # whatever the native tables point to
        self._calls_library = any(isinstance(launch, LibraryLaunch) for launch in plan.launches)
        self._openmp = None
        if target.dnnl is not None and target.dnnl.openmp is not None:
            self._openmp = self._table([*target.dnnl.openmp, target.threads])
        self._actions: list[Action] = []
        for native, launches in itertools.groupby(plan.launches, self._is_native):
            if native:
                self._actions.append(self._native_run(list(launches)))
                continue
            for launch in launches:
                pooled = isinstance(launch, KernelLaunch)
                self._actions.append(self._pooled(launch) if pooled else host_step(launch, compile_inner))

    def __call__(self, inputs: Sequence[np.ndarray], destinations: Mapping[int, np.ndarray] | None = None) -> list[Any]:
        if not _PLAIN.issuperset(map(type, inputs)):  # the driver would take any other object for an array
            inputs = list(map(np.asarray, inputs))
        given = destinations or {}
        outputs = [
            inputs[donor] if donor is not None else given[index] if index in given else allocate()
            for index, (donor, allocate) in enumerate(self._outputs)
        ]
        slots = [pool.empty(self._arena_size, uint8), self._constants, *inputs, *outputs]
        frame = Frame("q", [0] * FIRST_SLOT)
        frame.extend(map(id, slots))
        if self._calls_library and self._target.dnnl is not None:
            frame[STREAM] = self._target.dnnl.stream()
        self._driver.resolve(*frame.buffer_info())
        for action in self._actions:
            action(frame, slots)
        return outputs

    def _table(self, words: Sequence[int]) -> int:
        try:
            self._keep.append(table := array.array("q", words))
        except OverflowError:
            raise MXNetError("out of memory: an array has more bytes than 64 bits can count") from None
        return table.buffer_info()[0]

    def _shares(self, launch: KernelLaunch) -> int:
        per_thread = WORK_PER_POOL_THREAD if self._openmp is None else WORK_PER_OPENMP_THREAD
        return max(1, min(self._target.threads, _units(launch), launch.work // per_thread))

    def _is_native(self, launch: Launch) -> bool:
        if isinstance(launch, KernelLaunch):
            return self._openmp is not None or self._shares(launch) == 1
        return isinstance(launch, LibraryLaunch)

    def _kernel_entry(self, launch: KernelLaunch) -> list[int]:
        self._keep.append(code := jit.load_kernel(launch.kernel))
        return [code.addresses["kernel"], self._table(argument_table(launch)), _units(launch), self._shares(launch)]

    def _library_entries(self, launch: LibraryLaunch) -> list[list[int]]:
        dnnl, entries = self._target.dnnl, []
        assert dnnl is not None
        functions = [dnnl.address(f"dnnl_{name}") for name in ("memory_create", "primitive_execute", "memory_destroy")]
        result, scratch = launch.writes
        for call, operands, offsets in self._target.bindings(launch.node, [view.strides for view in launch.reads])[0]:
            self._keep.append(call)
            words: list[Any] = [*functions, dnnl.engine.value, call.primitive.value, len(call.layouts)]
            words += [dnnl.openmp.set_threads if dnnl.openmp else 0, call.threads]
            for role, layout in call.layouts.items():
                view = (
                    scratch
                    if role not in operands
                    else result
                    if operands[role] == RESULT
                    else launch.reads[operands[role]]
                )
                assert view.buffer is not None
                start = view.buffer.start + (view.offset * view.dtype.itemsize if role in operands else offsets[role])
                words += [role, layout.value, FIRST_SLOT + view.buffer.slot, start]
            entries.append([self._driver.library_call, self._table(words), 1, 1])
        return entries

    def _native_run(self, launches: Sequence[Any]) -> Action:
        words, origins = [], []
        for launch in launches:
            for entry in (
                [self._kernel_entry(launch)] if isinstance(launch, KernelLaunch) else self._library_entries(launch)
            ):
                words += entry
                origins.append(launch.origin)
        table, count, run, openmp = self._table(words), len(origins), self._driver.run, self._openmp

        def run_natively(frame: Frame, _: list[np.ndarray]) -> None:
            last = run(table, count, frame.buffer_info()[0], openmp)
            if frame[STATUS]:
                raise blame(_ERRORS[frame[STATUS]], origins[last])

        return run_natively

    def _pooled(self, launch: Any) -> Action:
        address, table, units, shares = self._kernel_entry(launch)
        kernel, origin = LaunchFunction(address), launch.origin

        def run_pooled(frame: Frame, slots: list[np.ndarray]) -> None:
            # The task holds `slots`, so the memory outlives it even if this thread is interrupted.
            run_in_pool(lambda begin, end, _=slots: kernel(table, frame.buffer_info()[0], begin, end), units, shares)  # type: ignore[misc]
            if frame[STATUS]:
                raise blame(_ERRORS[frame[STATUS]], origin)

        return run_pooled


def _units(launch: KernelLaunch) -> int:
    return size_of(axis.extent for axis in launch.geometry.outer)


def _allocator(view: View) -> Callable[[], np.ndarray]:
    shape, dtype = view.shape, view.dtype
    if 0 in shape or view.strides == dense_strides(shape):
        return lambda: pool.empty(shape, dtype)
    order = order_of(view.strides)
    stored, inverse = tuple(shape[axis] for axis in order), [order.index(axis) for axis in range(len(shape))]
    return lambda: pool.empty(stored, dtype).transpose(inverse)
