"""Loops on the CPU: the step is planned once, and the native driver repeats it."""

from collections.abc import Callable, Sequence

from glueball.backends.cpu.llvm.arguments import FIRST_SLOT, ZERO
from glueball.backends.cpu.llvm.driver import driver
from glueball.backends.cpu.native import NativeCall
from glueball.compiler.kernels import copy_launch
from glueball.compiler.memory import ALIGNMENT
from glueball.compiler.plan import ARENA, CONSTANTS, FIRST_INPUT, Buffer, HostLaunch, Launch, Plan, View
from glueball.compiler.planner import make_plan
from glueball.compiler.strides import dense_strides, row_major
from glueball.compiler.target import Target
from glueball.core.primitives.loop import SCAN, Loop
from glueball.core.tensor import Tensor

Assignment = tuple[int, int, int]  # frame[first] = frame[second] + third


def is_loop(launch: Launch) -> bool:
    return isinstance(launch, HostLaunch) and launch.node.primitive is SCAN


def plan_step(launch: HostLaunch, target: Target) -> Plan:
    """The plan for one step of a loop that has been through `prepare_loops`."""
    return make_plan(launch.node.params["loop"].body, target, {}, {}, None)


class Room:
    """The slots and the memory that loops add to those of a call. The memory follows the plan's arena."""

    def __init__(self, slots: int, arena_size: int) -> None:
        self.slots, self.arena_size = slots, arena_size
        self._top = arena_size

    def new_slots(self, count: int) -> int:
        self.slots += count
        return self.slots - count

    def take(self, size: int) -> Buffer:
        buffer = Buffer(size, ARENA, self._top)
        self._top += -(-size // ALIGNMENT) * ALIGNMENT
        self.arena_size = max(self.arena_size, self._top)
        return buffer

    def give_back_from(self, buffer: Buffer) -> None:
        self._top = buffer.start


def native_loop(
    launch: HostLaunch, room: Room, target: Target, lower: Callable[[Launch], list[NativeCall] | None]
) -> list[NativeCall] | None:
    """The calls that run a whole loop, or None if it needs Python. `lower` tells that of any other launch.

    The step's plan gets slots of its own in the frame. Between steps, those of the sequences and stacks move on by an
    item, and the two of each carry change places, so nothing is copied.
    """
    if any(0 in view.shape for view in (*launch.reads, *launch.writes)):
        return None
    node, plan = launch.node, plan_step(launch, target)
    loop: Loop = node.params["loop"]
    length, first_output = node.inputs[loop.carries].shape[0], FIRST_INPUT + len(node.inputs)
    base = room.new_slots(first_output + len(plan.outputs) + 2)
    counter, spare = FIRST_SLOT + room.slots - 2, FIRST_SLOT + room.slots - 1
    for buffer in {view.buffer for one in plan.launches for view in (*one.reads, *one.writes)} - {None}:
        buffer.slot += base  # type: ignore[union-attr]

    def word(slot: int) -> int:
        return FIRST_SLOT + base + slot

    def pointed_at(slot: int, buffer: Buffer, skipped: int = 0) -> Assignment:
        return word(slot), FIRST_SLOT + buffer.slot, buffer.start + skipped

    def dense(buffer: Buffer, like: View | Tensor) -> View:
        return View(buffer, like.dtype, like.shape, dense_strides(like.shape))

    def copy(source: View, destination: View) -> Launch:
        return copy_launch(source, destination, row_major(len(source.shape)), target.tiling, launch.origin)

    arena = room.take(plan.arena_size)
    start = [(counter, ZERO, length), pointed_at(ARENA, arena), (word(CONSTANTS), ZERO, plan.constants.ctypes.data)]
    advance: list[Assignment] = [(counter, counter, -1)]
    before: list[Launch] = []
    after: list[Launch] = []

    def walk(slot: int, whole: View, item_bytes: int) -> None:
        assert whole.buffer is not None
        first = whole.offset * whole.dtype.itemsize + loop.reverse * (length - 1) * item_bytes
        start.append(pointed_at(slot, whole.buffer, first))
        advance.append((word(slot), word(slot), -item_bytes if loop.reverse else item_bytes))

    written = {member.params["index"]: view for member, view in zip(launch.members[1:], launch.writes)}
    for at, (tensor, view) in enumerate(zip(node.inputs, launch.reads)):
        if at < loop.carries or view.buffer is None or view.strides != dense_strides(view.shape):
            before.append(copy(view, view := dense(room.take(tensor.nbytes), tensor)))
        is_sequence = 0 <= at - loop.carries < loop.sequences
        walk(FIRST_INPUT + at, view, tensor.nbytes // length if is_sequence else 0)
    for at, tensor in enumerate(loop.body.outputs):
        if at >= loop.carries:
            walk(first_output + at, written[at], tensor.nbytes)
            continue
        old, new = word(FIRST_INPUT + at), word(first_output + at)
        start.append(pointed_at(first_output + at, room.take(tensor.nbytes)))
        advance += [(spare, old, 0), (old, new, 0), (new, spare, 0)]
        if at in written:
            after.append(copy(dense(Buffer(tensor.nbytes, old - FIRST_SLOT), tensor), written[at]))

    parts = [[lower(one) for one in launches] for launches in (before, plan.launches, after)]
    room.give_back_from(arena)
    if any(None in part for part in parts):
        return None
    first, step, last = ([call for calls in part for call in calls or ()] for part in parts)
    return [*first, _steer(start, ZERO, 0, plan.constants), *step, _steer(advance, counter, len(step) + 1), *last]


def _steer(assignments: Sequence[Assignment], counter: int, distance: int, keep: object = None) -> NativeCall:
    """Make the assignments, and go back by `distance` calls unless the frame's word `counter` is then 0."""
    words = [counter, distance, len(assignments), *(word for assignment in assignments for word in assignment)]
    return NativeCall(driver().steer, words, keep=keep)
