"""Steps that the host steers: CuPy evaluates a primitive on the GPU where it can, and else NumPy does on copies."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from glueball.backends.cpu.interpreter import blame, evaluator, quiet
from glueball.backends.cuda import plain
from glueball.backends.cuda.array import DeviceArray, byte_strides
from glueball.backends.cuda.gpu import Gpu
from glueball.backends.cuda.kernels.launch import spot_of
from glueball.backends.interface import Device, Executable, host_step_of
from glueball.compiler.plan import HostLaunch, View
from glueball.core.errors import MXNetError
from glueball.core.graph import Graph
from glueball.core.primitives.branch import BRANCH


class HostStep(NamedTuple):
    """No graph can capture it. It runs without the GPU's lock, since it may compile, or run a user's code."""

    run: Callable[[Sequence[int]], None]


def as_array(gpu: Gpu, view: View, addresses: Sequence[int]) -> DeviceArray:
    """It is valid for as long as the call that `addresses` belong to."""
    if 0 in view.shape:
        return DeviceArray(gpu, None, 0, view.shape, view.dtype)
    if view.buffer is None:
        moves = (index * stride for index, stride in zip(np.indices(view.shape, sparse=True), view.strides))
        return DeviceArray.copy_of(gpu, np.asarray(sum(moves, view.offset), view.dtype))
    slot, start = spot_of(view)
    return DeviceArray(gpu, None, addresses[slot] + start, view.shape, view.dtype, byte_strides(view))


def host_step(launch: HostLaunch, gpu: Gpu, compile_inner: Callable[[Graph], Executable]) -> HostStep:
    node, selected = launch.node, [member.params["index"] for member in launch.members[1:]]
    planned = functools.cache(compile_inner)  # at the first call, since many arms never run

    def evaluate(arrays: list[DeviceArray]) -> Any:
        if node.primitive is BRANCH:
            return planned(node.params["choice"].arms[arrays[0].item()])([x.dense() for x in arrays[1:]])
        if (result := plain.evaluate(node, arrays)) is not None:
            return result
        values = [np.asarray(array) for array in arrays]  # outside the handler: these raise earlier kernels' errors
        outer, host_step_of.device = host_step_of.device, Device("gpu", gpu.index)
        try:
            return quiet().run(evaluator(node), *values)
        except (MXNetError, MemoryError) as error:
            raise blame(error, launch.origin) from error.__cause__
        finally:
            host_step_of.device = outer

    def run(addresses: Sequence[int]) -> None:
        result = evaluate([as_array(gpu, view, addresses) for view in launch.reads])
        for view, value in zip(launch.writes, [result[index] for index in selected] or [result]):
            as_array(gpu, view, addresses)[...] = value

    return HostStep(run)
