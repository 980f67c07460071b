"""Runs a plan on a GPU: finds the memory for a call, and starts the plan's commands on it without waiting."""

import functools
import operator
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from glueball.backends.cuda.array import DeviceArray, byte_strides
from glueball.backends.cuda.host import HostStep
from glueball.backends.cuda.kernels.launch import ALIGNMENT
from glueball.backends.cuda.memory import SMALLEST_BLOCK, pool_of
from glueball.backends.cuda.routine import Routine
from glueball.backends.cuda.target import CudaTarget
from glueball.backends.interface import Conventions, Executable
from glueball.backends.watch import watch
from glueball.compiler.plan import FIRST_INPUT, Launch, Plan
from glueball.core.extents import size_of
from glueball.core.graph import Graph

_ALL_ALIGNED: frozenset[int] = frozenset()


class Runner:
    def __init__(
        self, plan: Plan, conventions: Conventions, target: CudaTarget, compile_inner: Callable[[Graph], Executable]
    ) -> None:
        self._gpu, self._pool, self._plan = target.gpu, pool_of(target.gpu), plan
        self._constants = DeviceArray.copy_of(self._gpu, plan.constants)

        @functools.cache
        def routine_for(misaligned: frozenset[int], step: int | None = None) -> Routine:
            launches: Sequence[Launch] = plan.launches if step is None else plan.steps[step].launches
            return Routine(launches, plan.arena_size, target, misaligned, compile_inner)

        self._routine_for, self._routine = routine_for, routine_for(_ALL_ALIGNED)
        self._needs_host = any(isinstance(command, HostStep) for command in self._routine.commands)
        self._staged: dict[int, tuple[DeviceArray, bytes]] = {}

        # What backward saves lives and dies together. In one block, it gives a graph one address to depend on.
        self._private: list[tuple[Any, ...]] = []
        self._outputs, self._private_size = [], 0
        for index, view in enumerate(plan.outputs):
            size = size_of(view.shape) * view.dtype.itemsize
            if conventions.private_from is None or index < conventions.private_from:
                self._outputs.append((conventions.donated.get(index), size, view.shape, view.dtype))
                continue
            self._private.append((self._private_size, view.shape, view.dtype, byte_strides(view)))
            self._private_size += -(-size // SMALLEST_BLOCK) * SMALLEST_BLOCK

    def __call__(self, inputs: Sequence[Any], destinations: Mapping[int, DeviceArray] | None = None) -> list[Any]:
        outputs = self._allocate(inputs, destinations or {})
        addresses = [0, self._constants.address, *[getattr(x, "address", -1) for x in (*inputs, *outputs)]]
        if -1 not in addresses:
            self._run(addresses)
        elif self._needs_host or watch.observer is not None:
            copies = {at: DeviceArray.copy_of(self._gpu, x) for at, x in self._from_host(inputs, addresses)}
            self._run([copies[at].address if at in copies else address for at, address in enumerate(addresses)])
        else:
            self._run_staged(inputs, addresses)
        return outputs

    def _allocate(self, inputs: Sequence[Any], given: Mapping[int, DeviceArray]) -> list[DeviceArray]:
        gpu, take, outputs = self._gpu, self._pool.take, []
        for index, (donor, size, shape, dtype) in enumerate(self._outputs):
            if donor is not None:
                outputs.append(inputs[donor])
            elif index in given:
                outputs.append(given[index])
            else:
                block = take(size)
                outputs.append(DeviceArray(gpu, block, block.address, shape, dtype))
        if self._private:
            block = take(self._private_size)
            outputs += [DeviceArray(gpu, block, block.address + start, *rest) for start, *rest in self._private]
        return outputs

    @staticmethod
    def _from_host(inputs: Sequence[Any], addresses: Sequence[int]) -> list[tuple[int, np.ndarray]]:
        """The slots and values of learning rates, random keys and their like."""
        found, slot = [], 0
        for _ in range(addresses.count(-1)):
            slot = addresses.index(-1, slot + 1)
            found.append((slot, inputs[slot - FIRST_INPUT]))
        return found

    def _run_staged(self, inputs: Sequence[Any], addresses: list[int]) -> None:
        """Values from the host go to places of the plan's own, so its graphs stay valid when they change."""
        routine = self._routine_at([address for address in addresses if address >= 0], addresses)
        with self._gpu:  # until the work that reads them is in the stream
            for slot, value in self._from_host(inputs, addresses):
                place, known = self._staged.get(slot) or (DeviceArray.empty(self._gpu, value.shape, value.dtype), b"")
                if (content := value.tobytes()) != known:
                    self._gpu.upload_bytes(place.address, content)
                self._staged[slot], addresses[slot] = (place, content), place.address
            self._start(routine, addresses)

    def _routine_at(self, known: Sequence[int], addresses: Sequence[int]) -> Routine:
        if not functools.reduce(operator.or_, known) % ALIGNMENT:
            return self._routine
        return self._routine_for(_misaligned(addresses))

    def _run(self, addresses: list[int]) -> None:
        if watch.observer is None:
            self._start(self._routine_at(addresses, addresses), addresses)
        else:
            self._run_observed(addresses, watch.observer)

    def _start(self, routine: Routine, addresses: list[int]) -> None:
        if routine.total_size:
            arena = self._pool.take(routine.total_size)
            addresses[0] = arena.address
        routine(addresses)

    def _run_observed(self, addresses: list[int], observer: Callable[..., None]) -> None:
        routines = [self._routine_for(_misaligned(addresses), step) for step in range(len(self._plan.steps))]
        arena = self._pool.take(max((routine.total_size for routine in routines), default=0))
        addresses[0] = arena.address
        self._gpu.synchronize()
        for step, routine in zip(self._plan.steps, routines):
            start = time.perf_counter_ns()
            routine(addresses)
            self._gpu.synchronize()
            observer(step, start, time.perf_counter_ns())


def _misaligned(addresses: Sequence[int]) -> frozenset[int]:
    """Only a view, such as `x[1:]`, can start anywhere."""
    return frozenset(slot for slot, address in enumerate(addresses) if address > 0 and address % ALIGNMENT)
