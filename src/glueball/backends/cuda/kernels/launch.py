"""Turns kernel launches into commands. Independent launches of one kernel become one: the multi-tensor update."""

import array
import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from cupy.cuda import driver

from glueball.backends.cuda.gpu import Gpu
from glueball.backends.cuda.kernels.job import ALIGNMENT, Job, Schema, Variant, jobs_for, number_count
from glueball.backends.cuda.kernels.nvrtc import functions_for
from glueball.backends.cuda.kernels.render import render
from glueball.compiler.plan import KernelLaunch, View

PARAMETER_BYTES = 4096
FEWEST_JOINED = 4  # fewer launches are not worth another variant of their kernel

# `command(addresses, stream)` starts work on the memory at each slot's address. The caller holds the GPU.
Command: TypeAlias = Callable[[Sequence[int], int], None]
Spot: TypeAlias = tuple[int, int]  # a slot, and the bytes from its address

_source_of = functools.lru_cache(4096)(render)


class Placement(NamedTuple):
    """What is known about a call's memory before its addresses are."""

    gpu: Gpu
    misaligned: frozenset[int]  # the slots that need not start at a multiple of `ALIGNMENT`

    def is_aligned(self, view: View, size: int = ALIGNMENT) -> bool:
        slot, start = spot_of(view)
        return slot not in self.misaligned and not start % size


def spot_of(view: View) -> Spot:
    assert view.buffer is not None
    return view.buffer.slot, view.buffer.start + view.offset * view.dtype.itemsize


def launcher(function: int, blocks: int, block: tuple[int, int], parameter: bytes, spots: dict[int, Spot]) -> Command:
    """A kernel with one parameter, in which the 8-byte word at each key of `spots` is that address."""
    words = array.array("q", parameter)
    pointer = ctypes.c_void_p(words.buffer_info()[0])
    patches, parameters = [(word, *spot) for word, spot in spots.items()], ctypes.addressof(pointer)

    def launch(addresses: Sequence[int], stream: int, _: object = pointer) -> None:
        for word, slot, start in patches:
            words[word] = addresses[slot] + start
        driver.launchKernel(function, blocks, 1, 1, block[0], block[1], 1, 0, stream, parameters, 0)

    return launch


def padded(numbers: Sequence[int], index: str) -> bytes:
    content = array.array("i" if index == "int32" else "q", numbers).tobytes()
    return content + bytes(-len(content) % 8)


@functools.lru_cache(1024)
def _job_bytes(variant: Variant) -> int:
    return 8 * (len(variant.kernel.operands) + 1) + len(padded([0] * number_count(variant), variant.offsets))


def _overlap(views: Sequence[View], others: Sequence[View]) -> bool:
    return any(
        a.slot == b.slot and a.start < b.start + b.size and b.start < a.start + a.size
        for a in (view.buffer for view in views)
        for b in (view.buffer for view in others)
        if a is not None and b is not None
    )


def _independent(job: Job, others: Sequence[Job]) -> bool:
    own = job.launch
    return not any(
        _overlap(own.writes, [*other.launch.reads, *other.launch.writes]) or _overlap(own.reads, other.launch.writes)
        for other in others
    )


def _batches(jobs: Sequence[Job]) -> list[list[Job]]:
    """A job joins one of the last few batches if that has its kernel, and nothing from there on is in its way."""
    batches: list[list[Job]] = []
    for job in jobs:
        home = None
        for batch in reversed(batches[-3:] if job.variant.schema is Schema.MAP else []):
            if not _independent(job, batch):
                break
            if batch[0].variant == job.variant and (len(batch) + 1) * _job_bytes(job.variant) <= PARAMETER_BYTES:
                home = batch
                break
        if home is None:
            batches.append(home := [])
        home.append(job)
    apart = [[batch] if len(batch) >= FEWEST_JOINED else [[job] for job in batch] for batch in batches]
    # Each block searches the list for its job, so the jobs with the most blocks go first.
    return [sorted(batch, key=lambda job: -job.blocks) for pieces in apart for batch in pieces]


def _variant(batch: Sequence[Job]) -> Variant:
    variant = batch[0].variant
    return variant._replace(jobs=PARAMETER_BYTES // _job_bytes(variant)) if len(batch) > 1 else variant


def _command(batch: Sequence[Job], function: int, gpu: Gpu) -> Command:
    variant, parameter, spots = _variant(batch), b"", {}
    for job in batch:
        for at, view in enumerate(job.launch.operands, len(parameter) // 8):
            if view.buffer is not None:
                spots[at] = spot_of(view)
        # An iota's "address" is its first value.
        parameter += padded([*(view.offset for view in job.launch.operands), gpu.status.address], "int64")
        parameter += padded(job.numbers, variant.offsets)
    parameter = parameter.ljust(variant.jobs * _job_bytes(variant), b"\0")
    return launcher(function, sum(job.blocks for job in batch), batch[0].block, parameter, spots)


def kernel_commands(runs: Sequence[Sequence[KernelLaunch]], placement: Placement) -> list[list[Command]]:
    """The commands for each run of consecutive launches. A plan brings all its runs, to have them compiled at once."""
    gpu = placement.gpu

    def jobs_of(launch: KernelLaunch) -> list[Job]:
        return jobs_for(launch, placement.is_aligned, lambda: gpu.status.tag_for(launch.origin))

    batched = [_batches([job for launch in run for job in jobs_of(launch)]) for run in runs]
    functions = iter(functions_for(gpu, [_source_of(_variant(batch)) for run in batched for batch in run]))
    return [[_command(batch, next(functions), gpu) for batch in run] for run in batched]
