"""Tracing trees with a Gluon 2 block: a run on recording arrays for each signature, or else plain Python."""

import itertools
import linecache
import threading
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from glueball.backends import Device
from glueball.graph.node import Entry, Node, variables
from glueball.runtime.array import Spec
from glueball.runtime.recorder import Recorder, Unrecordable, places
from mxnet._api import API_2
from mxnet.context import Context
from mxnet.gluon.block._nesting import Opaque, fill, template_of
from mxnet.gluon.block._trace import Trace, input_names
from mxnet.name import NameManager
from mxnet.ndarray import NDArray

_LIBRARIES = ("mxnet", "glueball", "numpy", "contextlib")


class Signature(NamedTuple):
    """All that a recording knows of a call's arguments."""

    template: Any
    arrays: tuple[tuple[type[NDArray], Spec], ...]
    device: Device


def _node_namer() -> Callable[[str | None, str], str]:
    """Gluon 1 names a node after its block and operator. Gluon 2 only numbers them."""
    if not API_2:
        return lambda name, hint: NameManager.current.get(name, hint)
    numbers = itertools.count()
    return lambda name, hint: f"node_{next(numbers)}"


def record(block: Any, signature: Signature, examples: Sequence[NDArray] | None = None) -> Trace:
    """The graph of a call. Given `examples` of its arrays, it may hold shapes that depend on values."""
    inputs = [Node(None, name) for name in input_names(len(signature.arrays))]
    recorder = Recorder(signature.device, _node_namer(), None if examples is None else dict(zip(inputs, examples)))
    results: list[NDArray] = []
    with Context(*signature.device), recorder, block.name_scope():
        arrays = (recorder.array_for(Entry(node), spec, cls) for node, (cls, spec) in zip(inputs, signature.arrays))
        try:
            template = template_of(block._forward_arrays(fill(signature.template, arrays)), results)
        except Opaque as kind:
            recorder.refuse(f"returns a {kind}")
        heads = [recorder.entry_of(result) for result in results]
    needed = set(variables(heads))
    used = [captured for captured in recorder.captured.values() if captured.variable in needed]
    parameters = {node: owner for node, _, owner in used if owner is not None}
    constants = {node: array for node, array, owner in used if owner is None}
    if API_2:  # by path, as in `save_parameters`, so that `load_parameters` reads an export
        paths = {parameter: path for path, parameter in block._collect_params_with_prefix().items()}
        for node, parameter in parameters.items():
            node.name = paths.get(parameter, node.name)
    recorder.captured.clear()  # an array that the code kept must not keep these alive
    trace = Trace(heads, inputs, parameters, template, [type(result) for result in results], constants=constants)
    trace.prepare(signature.device)
    return trace


class Obstacle(NamedTuple):
    """Why a block runs as plain Python, and the line of the user's code at which that showed."""

    reason: str
    filename: str = ""
    line: int = 0
    is_lasting: bool = False  # it lies in the code, not in one call's arguments

    @classmethod
    def from_error(cls, error: Exception) -> "Obstacle":
        if isinstance(error, Unrecordable):
            reason, stack = str(error), error.places
        else:
            reason, stack = (
                f"cannot run without values ({error!r})",
                places(traceback.walk_tb(error.__traceback__))[::-1],
            )
        users = ((filename, line) for module, filename, line in stack if module.partition(".")[0] not in _LIBRARIES)
        return cls(reason, *next(users, ("", 0)), is_lasting=True)

    def __str__(self) -> str:
        source = linecache.getline(self.filename, self.line).strip()
        place = f" at {self.filename}:{self.line}" if self.filename else ""
        return f"its forward {self.reason}{place}" + (f": `{source}`" if source else "")


class _Reported(threading.local):
    obstacles: set[Obstacle] | None = None


_reported = _Reported()


def run_and_warn(block: Any, obstacle: Obstacle, run: Callable[[], Any]) -> Any:
    """`run()`, then a warning. Blocks below meet the same obstacle, and the innermost alone reports it.

    If the code fails with values too, the user gets that error and no warning.
    """
    outer = _reported.obstacles
    reported = _reported.obstacles = set() if outer is None else outer
    try:
        result = run()
    finally:
        _reported.obstacles = outer
    if obstacle not in reported:
        reported.add(obstacle)
        message = f"{type(block).__name__} {block.name!r} runs as plain Python, its children compiled: {obstacle}"
        if obstacle.filename:
            warnings.warn_explicit(message, UserWarning, obstacle.filename, obstacle.line)
        else:
            warnings.warn(message, stacklevel=2)
    return result
