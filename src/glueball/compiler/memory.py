"""Memory planning: which buffers can be one, and where each lies in the call's arena."""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence

from glueball.compiler.plan import ARENA, Buffer, KernelLaunch, Launch, View

ALIGNMENT = 128  # a GPU's cache line, and two of a CPU's


def _same_elements(first: View, second: View) -> bool:
    alike = (first.shape, first.strides, first.offset) == (second.shape, second.strides, second.offset)
    return alike and first.dtype.itemsize == second.dtype.itemsize and not first.bound and not second.bound


def _may_replace(launch: Launch, written: View, source: Buffer) -> bool:
    """Whether `launch` can write `written` over a buffer that it may also read."""
    reads = [view for view in launch.reads if view.buffer is source]
    in_place = isinstance(launch, KernelLaunch) and launch.in_place
    return not reads or (in_place and all(_same_elements(view, written) for view in reads))


def _lifetimes(launches: Sequence[Launch]) -> tuple[dict[Buffer, int], dict[Buffer, int]]:
    """The first and the last launch that touch each buffer."""
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for index, launch in enumerate(launches):
        for view in (*launch.reads, *launch.writes):
            if view.buffer is not None:
                first.setdefault(view.buffer, index)
                last[view.buffer] = index
    return first, last


def write_over_inputs(launches: Sequence[Launch], donations: Mapping[Buffer, Buffer]) -> list[Buffer]:
    """Place each result in its donated input, if nothing reads that input afterwards. Returns those that are not.

    An input is also left alone until the last launch that can fail is over, so that an error loses nothing.
    """
    risky = max((index for index, launch in enumerate(launches) if launch.can_fail), default=-1)
    first, last = _lifetimes(launches)
    refused = []
    for result, donor in donations.items():
        if result not in first:  # it has no elements
            continue
        launch = launches[first[result]]
        written = next(view for view in launch.writes if view.buffer is result)
        if risky < first[result] >= last.get(donor, -1) and _may_replace(launch, written, donor):
            result.slot = donor.slot
        else:
            refused.append(result)
    return refused


def assign_arena(launches: Sequence[Launch]) -> int:
    """Give each temporary buffer its start. Returns the arena's size."""
    first, last = _lifetimes(launches)
    dying = defaultdict(list)
    for buffer, index in last.items():
        if buffer.slot == ARENA:
            dying[index].append(buffer)
    arena, placed = _Arena(), set()
    for index, launch in enumerate(launches):
        for view in launch.writes:
            if view.buffer is None or view.buffer.slot != ARENA or view.buffer in placed:
                continue
            buffer = view.buffer
            placed.add(buffer)
            # Writing over a dying operand keeps the data in the cache, and makes a residual's copy vanish.
            donors = (x for x in dying[index] if first[x] < index and x.size == buffer.size)
            donor = next((x for x in donors if _may_replace(launch, view, x)), None)
            if donor is None:
                buffer.start = arena.take(buffer.size)
            else:
                buffer.start = donor.start
                dying[index].remove(donor)
        for buffer in dying.pop(index, ()):
            arena.give_back(buffer.start, buffer.size)
    return arena.size


def is_idle_copy(launch: Launch) -> bool:
    """A copy whose two sides were planned into the same memory."""
    if not isinstance(launch, KernelLaunch) or len(launch.kernel.ops) != 2 or len(launch.reads) != 1:
        return False
    [source], [destination] = launch.reads, launch.writes
    assert source.buffer is not None and destination.buffer is not None
    same_start = (source.buffer.slot, source.buffer.start) == (destination.buffer.slot, destination.buffer.start)
    return same_start and _same_elements(source, destination)


class _Arena:
    """Best fit, with neighbouring holes joined."""

    def __init__(self) -> None:
        self.size = 0
        self._holes: list[tuple[int, int]] = []  # (length, start), sorted
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, size: int) -> int:
        size = _aligned(size)
        index = bisect.bisect_left(self._holes, (size, 0))
        if index < len(self._holes):
            length, start = self._holes[index]
            self._fill(start)
            self._open(start + size, start + length)
            return start
        start = self._start_of.get(self.size, self.size)  # a hole at the very end only needs to grow
        if start < self.size:
            self._fill(start)
        self.size = start + size
        return start

    def give_back(self, start: int, size: int) -> None:
        end = start + _aligned(size)
        if start in self._start_of:
            start = self._start_of[start]
            self._fill(start)
        if end in self._end_of:
            end = self._fill(end)
        self._open(start, end)

    def _open(self, start: int, end: int) -> None:
        if start < end:
            bisect.insort(self._holes, (end - start, start))
            self._end_of[start], self._start_of[end] = end, start

    def _fill(self, start: int) -> int:
        end = self._end_of.pop(start)
        del self._start_of[end], self._holes[bisect.bisect_left(self._holes, (end - start, start))]
        return end


def _aligned(size: int) -> int:
    return max(-(-size // ALIGNMENT), 1) * ALIGNMENT
