"""Host steps: a primitive without a kernel runs through NumPy, on views of the plan's memory."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.backends.cpu.interpreter import blame, evaluator, quiet
from glueball.compiler.plan import HostLaunch, Launch, View
from glueball.core.errors import MXNetError
from glueball.core.graph import Graph
from glueball.core.primitives.branch import BRANCH
from glueball.core.primitives.loop import SCAN
from glueball.core.tensor import Tensor

Compile = Callable[[Graph], Callable[[Sequence[np.ndarray]], list[np.ndarray]]]


def _as_array(view: View, slots: Sequence[np.ndarray]) -> np.ndarray:
    if 0 in view.shape:
        return np.empty(view.shape, view.dtype)
    if view.buffer is None:
        end = view.offset + sum((extent - 1) * max(stride, 0) for extent, stride in zip(view.shape, view.strides))
        memory, start = np.arange(end + 1, dtype=view.dtype), 0
    else:
        memory, start = slots[view.buffer.slot].ravel("K"), view.buffer.start
    size = view.dtype.itemsize
    return np.ndarray(view.shape, view.dtype, memory, start + view.offset * size, [s * size for s in view.strides])


def _with_inner_plans(node: Tensor, compile_inner: Compile) -> Callable[..., Any]:
    """Python only steers a loop or a branch; what it repeats or chooses is planned once."""
    if node.primitive is SCAN:
        return functools.partial(evaluator(node), step=compile_inner(node.params["loop"].step))
    if node.primitive is BRANCH:
        planned = functools.cache(compile_inner)  # at the first call, since many arms never run
        arms = [functools.partial(lambda arm, inputs: planned(arm)(inputs), arm) for arm in node.params["choice"].arms]
        return functools.partial(evaluator(node), arms=arms)
    return evaluator(node)


def host_step(launch: Launch, compile_inner: Compile) -> Callable[[Any, Sequence[np.ndarray]], None]:
    assert isinstance(launch, HostLaunch)
    evaluate = _with_inner_plans(launch.node, compile_inner)
    reads, writes, origin = launch.reads, launch.writes, launch.origin
    selected = [member.params["index"] for member in launch.members[1:]]

    def run_on_host(_: Any, slots: Sequence[np.ndarray]) -> None:
        try:
            result = quiet().run(evaluate, *[_as_array(view, slots) for view in reads])
        except (MXNetError, MemoryError) as error:
            raise blame(error, origin) from error.__cause__
        for view, value in zip(writes, [result[index] for index in selected] or [result]):
            _as_array(view, slots)[...] = value

    return run_on_host
