"""`glueball.detect_nan`: names the first operator whose result holds a NaN.

Before a graph runs, a twin of it runs that gives only one flag for each operator's result. So fusion hides nothing,
the search works on any device, and the real results keep their bits.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from glueball.backends.interface import Conventions, Data
from glueball.compiler.simplify import simplify
from glueball.core import primitives as p
from glueball.core.dtypes import float32, is_float
from glueball.core.errors import MXNetError
from glueball.core.graph import Graph
from glueball.core.tensor import INPUT, Tensor
from glueball.runtime.route import executable_for
from glueball.runtime.watching import Job, Watcher, watchers


class NanFound(MXNetError, FloatingPointError):
    """An operator's result holds a NaN."""


class _Probe:
    """Counts the NaNs in a job's inputs, and in every value that leaves an operator."""

    def __init__(self, job: Job) -> None:
        self.job, graph = job, job.graph
        delivered = set(graph.outputs[: job.conventions.private_from])
        # Within an operator, a NaN may be computed on purpose and then not chosen.
        leaving = [
            node
            for node in graph.nodes
            if node in delivered or any(x is not None and x.origin is not node.origin for x in graph.readers[node])
        ]
        self.values = [x for x in (*graph.inputs, *leaving) if is_float(x.dtype) and x.size and not x.results]
        self.count: Callable[..., list[Data]] | None = None
        if any(x.primitive is not INPUT for x in self.values):
            counts = [p.reshape(p.reduce_sum(p.cast(p.is_nan(x), float32)), (1,)) for x in self.values]
            twin = simplify(Graph(graph.inputs, [p.concatenate(counts, 0)]))
            self.count = executable_for(twin, Conventions(strides=job.conventions.strides), job.device, job.threshold)

    def check(self, inputs: Sequence[Data]) -> None:
        counts = np.asarray(self.count(inputs)[0]) if self.count else np.zeros(0)
        spoiled = {self.values[index]: int(counts[index]) for index in np.flatnonzero(counts)}
        for value in spoiled:
            if value.primitive is not INPUT:
                raise NanFound(self._describe(value, spoiled))

    def _describe(self, value: Tensor, spoiled: Mapping[Tensor, int]) -> str:
        origin = value.origin
        title = self.job.title if origin is None else origin.operator + f" (node {origin.name!r})" * bool(origin.name)
        if self.job.is_backward:
            title = f"in backward, the gradient of {title}"
        extent = f"{spoiled[value]:,} of {value.size:,} elements, shape {value.shape}"
        if origin is not None and origin.operator != self.job.title:
            extent += f", in {self.job.title}"
        if (given := next((x for x in _operands(value) if x in spoiled), None)) is not None:
            return f"{title} passed on NaN ({extent}) that was already in its input of shape {given.shape}"
        return f"{title} produced NaN ({extent})"


def _operands(value: Tensor) -> Iterator[Tensor]:
    """What the operator that made `value` made it from."""
    seen, pending = {value}, [value]
    while pending:
        for source in pending.pop().inputs:
            if source.primitive is INPUT or source.origin is not value.origin:
                yield source
            elif source not in seen:
                seen.add(source)
                pending.append(source)


class _Detector(Watcher):
    def __init__(self) -> None:
        self.thread = threading.get_ident()

    def run(
        self, job: Job, inputs: Sequence[Data], destinations: Mapping[int, Data], proceed: Callable[[], list[Data]]
    ) -> list[Data]:
        if threading.get_ident() == self.thread:
            if _Probe not in job.notes:
                job.notes[_Probe] = _Probe(job)
            job.notes[_Probe].check(inputs)
        return proceed()


@contextmanager
def detect_nan() -> Iterator[None]:
    """Within the `with` statement, the first operator whose result holds a NaN raises an `MXNetError` that names it.

    It sees into hybridized blocks, executors, backward and optimizer updates, on the calling thread. The error comes
    before the call writes anything. Every call is computed twice, so a `CustomOp` is also called twice.
    """
    watchers.add(detector := _Detector())
    try:
        yield
    finally:
        watchers.remove(detector)
