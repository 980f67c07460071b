"""Runs a plan: native runs of kernels, library calls and loops, with host steps between them."""

import array
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glueball.backends.cpu import pool
from glueball.backends.cpu.host import Compile, host_step
from glueball.backends.cpu.interpreter import blame
from glueball.backends.cpu.llvm.arguments import (
    BAD_INDEX,
    DIVIDED_BY_ZERO,
    FIRST_SLOT,
    POSITION,
    STATUS,
)
from glueball.backends.cpu.llvm.driver import driver
from glueball.backends.cpu.llvm.team import MOST_SHARES
from glueball.backends.cpu.loops import Room, is_loop, native_loop, plan_step
from glueball.backends.cpu.native import NativeCall, kernel_call
from glueball.backends.cpu.target import CpuTarget
from glueball.backends.cpu.threads import threads
from glueball.backends.watch import watch
from glueball.compiler.cost import node_work
from glueball.compiler.plan import ARENA, HostLaunch, KernelLaunch, Launch, LibraryLaunch, Plan, Step, View
from glueball.compiler.strides import dense_strides, order_of
from glueball.core.dtypes import uint8
from glueball.core.errors import IndexOutOfRange, MXNetError, OutOfMemory
from glueball.core.primitives.elementwise import DIVISION_BY_ZERO
from glueball.core.primitives.indexing import INDEX_OUT_OF_RANGE

_ERRORS = {
    DIVIDED_BY_ZERO: MXNetError(DIVISION_BY_ZERO),
    BAD_INDEX: IndexOutOfRange(INDEX_OUT_OF_RANGE),
}

_LEAST_WORK = 1 << 8  # what any call costs

Frame = array.array  # of int64; see `arguments`
Action = Callable[[Frame, Sequence[np.ndarray]], None]


class _Stage(NamedTuple):
    """A step, with its action if it runs on the host, or else with the positions of its native calls."""

    step: Step
    on_host: Action | None
    calls: range


class Runner:
    """Holds nothing that belongs to a call, so any number of threads may use it at once."""

    def __init__(self, plan: Plan, donated: Mapping[int, int], target: CpuTarget, compile_inner: Compile) -> None:
        """`compile_inner` is for the graphs inside branches."""
        self._target, self._driver, self._compile_inner = target, driver(), compile_inner
        self._constants = plan.constants
        self._outputs = [(index, donated.get(index), _allocator(view)) for index, view in enumerate(plan.outputs)]
        self._donors = [donated[index] for index in sorted(donated)] if len(donated) == len(plan.outputs) else None
        views = (view for launch in plan.launches for view in (*launch.reads, *launch.writes))
        self._used_slots = 1 + max((view.buffer.slot for view in views if view.buffer is not None), default=ARENA)
        self._room = Room(self._used_slots, plan.arena_size)
        self._calls: list[NativeCall] = []
        self._stages = list(map(self._stage, plan.steps))
        self._is_native = all(stage.on_host is None for stage in self._stages)
        self._blank_frame = bytes(8 * (FIRST_SLOT + self._room.slots))
        self._keep: list[Frame] = []
        self._table = self._as_table([word for call in self._calls for word in self._entry(call)])
        self._team = self._gather_helpers()
        self._actions: list[Action] = []
        for native, group in itertools.groupby(self._stages, lambda stage: stage.on_host is None):
            stages = list(group)
            if native:
                self._actions.append(self._native_run(range(stages[0].calls.start, stages[-1].calls.stop)))
            self._actions += [stage.on_host for stage in stages if stage.on_host]

    def __call__(self, inputs: Sequence[np.ndarray], destinations: Mapping[int, np.ndarray] | None = None) -> list[Any]:
        if self._donors is not None:
            outputs = list(map(inputs.__getitem__, self._donors))
        else:
            given = destinations or ()
            outputs = [
                inputs[donor] if donor is not None else given[index] if index in given else allocate()
                for index, donor, allocate in self._outputs
            ]
        # A host step may be a user's code, and keep a view of the arena.
        size = self._room.arena_size
        arena = pool.take_arena(size) if self._is_native else pool.empty((size,), uint8)
        slots, frame = (arena, self._constants, *inputs, *outputs), Frame("q", self._blank_frame)
        if not self._driver.resolve(frame.buffer_info()[0], slots, self._used_slots, np.ndarray):
            plain = {index: np.asarray(array) for index, array in (destinations or {}).items()}
            return self(list(map(np.asarray, inputs)), plain)
        if watch.observer is not None:
            self._run_observed(frame, slots, watch.observer)
        else:
            for action in self._actions:
                action(frame, slots)
        if self._is_native:
            pool.give_back_arena(arena)
        return outputs

    def _run_observed(
        self, frame: Frame, slots: Sequence[np.ndarray], observer: Callable[[Step, int, int], None]
    ) -> None:
        for step, on_host, calls in self._stages:
            action, start = on_host or self._native_run(calls), time.perf_counter_ns()
            action(frame, slots)
            observer(step, start, time.perf_counter_ns())

    def _stage(self, step: Step) -> _Stage:
        first = len(self._calls)
        for launch in step.launches:
            calls = self._lower(launch)
            if calls is None:  # such a launch is the only one of its step
                assert isinstance(launch, HostLaunch)
                return _Stage(step, self._on_host(launch), range(0))
            self._calls += calls
        return _Stage(step, None, range(first, len(self._calls)))

    def _lower(self, launch: Launch) -> list[NativeCall] | None:
        if isinstance(launch, KernelLaunch):
            return [kernel_call(launch, self._target.threads)]
        if isinstance(launch, LibraryLaunch):
            calls, work = self._target.native_calls(launch), node_work(launch.node)
            return [call._replace(origin=launch.origin, work=work // len(calls)) for call in calls]
        assert isinstance(launch, HostLaunch)
        return native_loop(launch, self._room, self._target, self._lower) if is_loop(launch) else None

    def _on_host(self, launch: HostLaunch) -> Action:
        if not is_loop(launch):
            return host_step(launch, self._compile_inner)
        step = Runner(plan_step(launch, self._target), {}, self._target, self._compile_inner)
        return host_step(launch, lambda _: step)

    def _as_table(self, words: Sequence[int]) -> int:
        try:
            self._keep.append(table := Frame("q", words))
        except OverflowError:
            raise OutOfMemory("out of memory: an array has more bytes than 64 bits can count") from None
        return table.buffer_info()[0]

    def _entry(self, call: NativeCall) -> list[int]:
        assert 1 <= call.shares <= MOST_SHARES
        # What works wholly in place, as an optimizer does, never pauses for Ctrl-C: it would be left half done.
        work = 0 if self._donors is not None else max(call.work, _LEAST_WORK)
        return [call.function, self._as_table(call.words), call.units, call.shares, work]

    def _gather_helpers(self) -> int:
        helpers = threads.helpers(self._target.threads)
        if any(call.shares > 1 for call in self._calls):
            helpers.start(self._driver.serve)
        return helpers.address

    def _native_run(self, calls: range) -> Action:
        run, table, team, made = self._driver.run, self._table, self._team, self._calls
        start, stop = calls.start, calls.stop

        def run_natively(frame: Frame, _: Sequence[np.ndarray]) -> None:
            frame[POSITION] = start
            while frame[POSITION] < stop:
                run(table, stop, frame.buffer_info()[0], team)
                if frame[STATUS]:
                    raise blame(_ERRORS[frame[STATUS]], made[frame[POSITION] - 1].origin)

        return run_natively


def _allocator(view: View) -> Callable[[], np.ndarray]:
    shape, dtype = view.shape, view.dtype
    if 0 in shape or view.strides == dense_strides(shape):
        return pool.allocator(shape, dtype)
    order = order_of(view.strides)
    stored, inverse = tuple(shape[axis] for axis in order), [order.index(axis) for axis in range(len(shape))]
    allocate = pool.allocator(stored, dtype)
    return lambda: allocate().transpose(inverse)
