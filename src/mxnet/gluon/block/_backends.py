"""A block's traces after its partitioners and graph passes have worked on them."""

import inspect
import warnings
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from glueball.backends import Device
from glueball.graph.node import Entry, Node, substitute, variables
from glueball.graph.partitioning import unused_name
from glueball.runtime.array import Spec, stamps_of
from glueball.runtime.recorder import suspended
from mxnet._partition.registry import Request
from mxnet._partition.running import optimize
from mxnet._partition.views import Known
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.gluon._shared import first_call
from mxnet.gluon.block._trace import Trace
from mxnet.ndarray import NDArray

SIGNATURES_PER_BLOCK = 32

Specs = tuple[Spec, ...]  # of a call's inputs


class _Result(NamedTuple):
    trace: Trace
    backends: tuple[Request, ...]
    kept: list[int]  # for each input and parameter of this trace, its position among the original's variables
    consumed: list[int]  # the positions of the parameters that a pass took out, and may have made others from
    stamps: list[Hashable]  # of those

    def is_current(self, backends: tuple[Request, ...], arrays: Sequence[NDArray]) -> bool:
        return backends is self.backends and stamps_of(arrays[at] for at in self.consumed) == self.stamps


class OptimizedTraces:
    """Back ends see shapes and values, so they run again for new shapes, and when what a pass consumed has changed."""

    def __init__(self) -> None:
        self._results: dict[Hashable, _Result] = {}
        self._latest: tuple[Specs, Device] | None = None

    def bind(
        self, backends: tuple[Request, ...], trace: Trace, arrays: list[NDArray], device: Device
    ) -> tuple[Trace, list[NDArray], Device]:
        specs = tuple([array._spec for array in arrays[: len(trace.inputs)]])
        self._latest = specs, device
        result = self._result(backends, trace, specs, arrays, device)
        return result.trace, [*[arrays[at] for at in result.kept], *result.trace.constants.values()], device

    def for_export(self, block: Any, trace: Trace) -> Trace:
        """The trace as the back ends leave it for the latest call's inputs."""
        if not block._backends:
            return trace
        if self._latest is None:
            raise AssertionError(f"{block.name!r} has not been partitioned yet: call it once, or use optimize_for")
        specs, device = self._latest
        trace.prepare(device)
        absent: list[Any] = [None] * len(specs)  # only the inputs' specs are needed
        return self._result(block._backends, trace, specs, trace.arrays(absent, device), device).trace

    def _result(
        self, backends: tuple[Request, ...], trace: Trace, specs: Specs, arrays: Sequence[NDArray], device: Device
    ) -> _Result:
        key = trace, specs, device
        result = self._results.get(key)
        if result is None or not result.is_current(backends, arrays):
            with first_call, suspended(), Context(*device):
                result = self._results[key] = _optimized(backends, trace, specs, arrays, device)
                if len(self._results) > SIGNATURES_PER_BLOCK:
                    del self._results[next(iter(self._results))]
        return result


def _optimized(
    backends: tuple[Request, ...], trace: Trace, specs: Specs, arrays: Sequence[NDArray], device: Device
) -> _Result:
    originals, count, taken = trace.graph.variables, len(trace.inputs), set[str]()
    names = [unused_name(node.name, taken) for node in originals]  # Gluon 2 calls many parameters just "weight"
    heads = substitute(trace.graph.heads, {x: Entry(Node(None, name, x.attrs)) for x, name in zip(originals, names)})
    known = Known({}, {}, {})
    for name, spec in zip(names, specs):
        known.shapes[name], known.dtypes[name], known.stypes[name] = spec.shape, spec.dtype, spec.stype
    params = dict(zip(names[count:], arrays[count:]))
    for request in backends:
        heads, params = optimize(heads, request, params, known)
    if bound := [name for name in names[:count] if name in params]:
        raise MXNetError(f"a graph pass gave a value to {bound[0]!r}, which is an input of the block")

    node_of = {node.name: node for node in variables(heads)}
    unchanged = [at for at in range(count, len(names)) if params.get(names[at]) is arrays[at]]
    kept = [at for at in unchanged if originals[at] in trace.parameters]
    parameters = {node_of[names[at]]: trace.parameters[originals[at]] for at in kept}
    constants = {node_of[name]: x.as_in_context(Context(*device)) for name, x in params.items()}
    constants = {node: array for node, array in constants.items() if node not in parameters}
    inputs = [node_of.get(name) or Node(None, name) for name in names[:count]]
    consumed = sorted(set(range(count, len(names))).difference(unchanged))
    optimized = Trace(heads, inputs, parameters, trace.template, trace.classes, constants=constants)
    return _Result(optimized, backends, [*range(count), *kept], consumed, stamps_of(arrays[at] for at in consumed))


def warn_of_inner_backends(block: Any) -> None:
    for member in block._walk():
        if member is not block and (backends := getattr(member, "_backends", ())):
            warnings.warn(
                f"the backend {backends[0].name!r} of {member.name!r} has no effect while it is compiled as a part of "
                f"{block.name!r}; give the backend to that block, or do not hybridize it",
                stacklevel=2,
            )


def inputs_of_forward(block: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """MXNet's `optimize_for` let surplus arguments pass if the block had been called before, and scripts give some."""
    parameters = inspect.signature(block.forward).parameters.values()
    most = sum(one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD) for one in parameters)
    if len(args) <= most or block._traces.latest is None or any(one.kind is one.VAR_POSITIONAL for one in parameters):
        return args
    warnings.warn(
        f"{type(block).__name__} takes {most} inputs, so the other {len(args) - most} are not used", stacklevel=3
    )
    return args[:most]
