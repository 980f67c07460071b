"""A loop on a GPU: its step is planned once, and enqueued for each item, so that a graph holds the whole of it."""

from collections.abc import Callable, Iterator, Sequence

from glueball.backends.cuda.array import DeviceArray
from glueball.backends.cuda.gpu import DEFAULT_STREAM
from glueball.backends.cuda.host import HostStep
from glueball.backends.cuda.kernels.launch import ALIGNMENT, Command, Placement, kernel_commands, spot_of
from glueball.backends.cuda.kernels.tiling import GRID_TILING
from glueball.backends.interface import Conventions
from glueball.compiler.kernels import copy_launch
from glueball.compiler.plan import ARENA, FIRST_INPUT, Buffer, HostLaunch, KernelLaunch, View
from glueball.compiler.simplify import simplify
from glueball.compiler.strides import dense_strides, row_major
from glueball.core.extents import size_of
from glueball.core.graph import Graph

ALIGNED_SCRATCH = 256


def _copy(source: View, destination: View) -> list[KernelLaunch]:
    order = row_major(len(source.shape))
    return [] if 0 in source.shape else [copy_launch(source, destination, order, GRID_TILING, None)]


class Loop:
    """The step reads items and constants where they lie, and writes into the stacks. Carries swap two places."""

    def __init__(self, launch: HostLaunch, placement: Placement, scratch: int) -> None:
        loop = launch.node.params["loop"]
        self._gpu, self.arena = placement.gpu, scratch  # the step's own arena comes after the loop's places
        results = {member.params["index"]: view for member, view in zip(launch.members[1:], launch.writes)}
        stacked = [index for index in results if index >= loop.carries]
        outputs = [loop.step.outputs[index] for index in (*range(loop.carries), *stacked)]
        self.graph = simplify(Graph(loop.step.inputs, outputs))

        carries, sequences, constants = loop.parts(launch.reads)
        length = sequences[0].shape[0]
        self._order = range(length)[:: -1 if loop.reverse else 1]
        places = [[self._place(view) for view in carries] for _ in range(2)]
        before = [copy for pair in zip(carries, places[0]) for copy in _copy(*pair)]
        after = [
            copy for at, view in enumerate(places[length % 2]) if at in results for copy in _copy(view, results[at])
        ]
        for views in (sequences, constants):
            for at, view in enumerate(views):
                if view.buffer is None:  # an iota has no memory for the step to read
                    views[at] = self._place(view)
                    before += _copy(view, views[at])
        self._before, self._after = kernel_commands([before, after], placement)

        def moving(view: View) -> tuple[View, int]:
            return view, view.strides[0] * view.dtype.itemsize

        read = [*map(moving, sequences), *((view, 0) for view in constants)]
        strides = [*(view.strides[1:] for view in sequences), *(view.strides for view in constants)]
        self.conventions = Conventions(strides=dict(enumerate(strides, loop.carries)))
        written = [moving(results[index]) for index in stacked]
        still = [[(view, 0) for view in views] for views in places]
        turns = [[*still[turn], *read, *still[1 - turn], *written] for turn in range(2)]
        self._turns = [[(*spot_of(view), step) for view, step in slots] for slots in turns]
        numbered = enumerate(turns[0], FIRST_INPUT)
        self.misaligned = frozenset(
            at for at, (view, step) in numbered if step % ALIGNMENT or not placement.is_aligned(view)
        )

    def _place(self, model: View) -> View:
        size = size_of(model.shape) * model.dtype.itemsize
        buffer = Buffer(size, ARENA, self.arena)
        self.arena += -(-size // ALIGNED_SCRATCH) * ALIGNED_SCRATCH
        return View(buffer, model.dtype, model.shape, dense_strides(model.shape))

    def around(
        self, step: Callable[[Sequence[int]], None], commands: Sequence[Command | HostStep], constants: DeviceArray
    ) -> Command | HostStep:
        """The loop over the step's routine. The host steers it if the step needs the host."""
        self._step, self._constants = step, constants
        self._commands = [command for command in commands if not isinstance(command, HostStep)]
        return self if len(self._commands) == len(commands) else HostStep(self._steer)

    def _iterations(self, addresses: Sequence[int]) -> Iterator[list[int]]:
        own = (addresses[ARENA] + self.arena, self._constants.address)
        for turn, index in enumerate(self._order):
            yield [*own, *[addresses[slot] + start + index * step for slot, start, step in self._turns[turn % 2]]]

    def __call__(self, addresses: Sequence[int], stream: int) -> None:
        for command in self._before:
            command(addresses, stream)
        for inner in self._iterations(addresses):
            for command in self._commands:
                command(inner, stream)
        for command in self._after:
            command(addresses, stream)

    def _steer(self, addresses: Sequence[int]) -> None:
        with self._gpu:
            for command in self._before:
                command(addresses, DEFAULT_STREAM)
        for inner in self._iterations(addresses):
            self._step(inner)
        with self._gpu:
            for command in self._after:
                command(addresses, DEFAULT_STREAM)
