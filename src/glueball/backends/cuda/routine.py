"""A plan as commands for a GPU. Runs of them are captured as CUDA graphs, and then cost the host one call."""

import itertools
import warnings
from collections.abc import Callable, Sequence

from glueball.backends.compiled import plan_for
from glueball.backends.cuda.array import DeviceArray
from glueball.backends.cuda.gpu import CUDA_ERRORS, DEFAULT_STREAM, CudaGraph, Gpu
from glueball.backends.cuda.host import HostStep, host_step
from glueball.backends.cuda.kernels.launch import Command, Placement, kernel_commands
from glueball.backends.cuda.kernels.windows import window_command
from glueball.backends.cuda.libraries import cublas, cudnn
from glueball.backends.cuda.loops import ALIGNED_SCRATCH, Loop
from glueball.backends.cuda.target import CONVOLUTIONS, CudaTarget
from glueball.backends.interface import Executable
from glueball.compiler.plan import ARENA, HostLaunch, KernelLaunch, Launch, LibraryLaunch
from glueball.core.errors import MXNetError
from glueball.core.graph import Graph
from glueball.core.primitives.loop import SCAN
from glueball.core.primitives.matmul import MATMUL

FEWEST_CAPTURED = 3  # commands; a graph costs as much to start as two kernels
GRAPHS_KEPT = 16


class _Replayed:
    """A graph holds addresses, so there is one for each set of them that has come twice. A training loop has few."""

    def __init__(self, gpu: Gpu, commands: Sequence[Command]) -> None:
        self._gpu, self._commands = gpu, commands
        self._graphs: dict[tuple[int, ...], CudaGraph | None] = {}
        self._frees = gpu.frees
        self._is_long = len(commands) >= FEWEST_CAPTURED or any(isinstance(command, Loop) for command in commands)

    def _enqueue(self, addresses: Sequence[int], stream: int) -> None:
        for command in self._commands:
            command(addresses, stream)

    def _captured(self, addresses: Sequence[int]) -> CudaGraph | None:
        try:
            return self._gpu.captured(lambda stream: self._enqueue(addresses, stream))
        except (MXNetError, *CUDA_ERRORS) as error:  # nothing has run yet
            warnings.warn(f"a plan runs without a CUDA graph, since capturing it failed: {error}", stacklevel=1)
            self._is_long = False
            return None

    def __call__(self, addresses: Sequence[int]) -> None:
        with self._gpu:
            if not self._is_long:
                self._enqueue(addresses, DEFAULT_STREAM)
                return
            if self._frees != self._gpu.frees:
                self._graphs, self._frees = {}, self._gpu.frees
            key, graphs = tuple(addresses), self._graphs
            graph = graphs[key] = (graphs.pop(key) or self._captured(addresses)) if key in graphs else None
            if graph is None:
                self._enqueue(addresses, DEFAULT_STREAM)
            else:
                graph.launch()
            if len(graphs) > GRAPHS_KEPT:
                del graphs[next(iter(graphs))]


class Routine:
    """Some launches of a plan whose arena has `arena_size` bytes. They need `total_size`, with scratch at the end."""

    def __init__(
        self,
        launches: Sequence[Launch],
        arena_size: int,
        target: CudaTarget,
        misaligned: frozenset[int],
        compile_inner: Callable[[Graph], Executable],
    ) -> None:
        self._target, self._placement, self._compile_inner = target, Placement(target.gpu, misaligned), compile_inner
        self.total_size = self._scratch = -(-arena_size // ALIGNED_SCRATCH) * ALIGNED_SCRATCH
        runs = [list(run) for _, run in itertools.groupby(launches, lambda launch: isinstance(launch, KernelLaunch))]
        generated = [[launch for launch in run if isinstance(launch, KernelLaunch)] for run in runs]
        self.commands: list[Command | HostStep] = []
        for run, commands in zip(runs, kernel_commands(generated, self._placement)):
            self.commands += commands or map(self._command, run)
        self._parts: list[Callable[[Sequence[int]], None]] = []
        for _, group in itertools.groupby(self.commands, lambda command: isinstance(command, HostStep)):
            members = list(group)
            queued = [command for command in members if not isinstance(command, HostStep)]
            self._parts += [step.run for step in members if isinstance(step, HostStep)] or [
                _Replayed(target.gpu, queued)
            ]

    def __call__(self, addresses: Sequence[int]) -> None:
        for part in self._parts:
            part(addresses)

    def _command(self, launch: Launch) -> Command | HostStep:
        target, placement = self._target, self._placement
        if isinstance(launch, HostLaunch):
            if launch.node.primitive is SCAN:
                return self._loop(launch)
            return host_step(launch, target.gpu, self._compile_inner)
        assert isinstance(launch, LibraryLaunch)
        if launch.node.primitive is MATMUL:
            return cublas.product_command(launch, target.gpu, target.settings.tf32)
        if launch.node.primitive not in CONVOLUTIONS:
            return window_command(launch, placement)
        command, size = cudnn.convolution_command(launch, placement, target.settings, (ARENA, self._scratch))
        self.total_size = max(self.total_size, self._scratch + size)
        return command

    def _loop(self, launch: HostLaunch) -> Command | HostStep:
        loop = Loop(launch, self._placement, self._scratch)
        _, plan = plan_for(loop.graph, loop.conventions, self._target)
        step = Routine(plan.launches, plan.arena_size, self._target, loop.misaligned, self._compile_inner)
        self.total_size = max(self.total_size, loop.arena + step.total_size)
        return loop.around(step, step.commands, DeviceArray.copy_of(self._target.gpu, plan.constants))
