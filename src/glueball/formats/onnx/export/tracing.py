"""From the operator graph to tensors, with symbolic extents and with ONNX's own operators where they fit."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from glueball.core import primitives as p
from glueball.core.dtypes import float16, float32, is_float
from glueball.core.errors import MXNetError
from glueball.core.extents import Dim, Extent, UnknownExtent, is_known, learning, open_equations
from glueball.core.graph import ancestors
from glueball.core.tensor import Kind, Origin, Tensor, Type, attributed_to, placeholder
from glueball.formats.onnx.export.native import FREE_AXIS_RULES, LAYER_RULES, OPERATOR_RULES, NoConversion, native
from glueball.graph.inference import Inference, has_open_rank
from glueball.graph.node import Entry, Node, post_order
from glueball.graph.roles import LOSS_HEADS
from glueball.ops.context import Mode, Trace, tracing

_KEEPS_NO_STATE = "it changes {!r} in place, and an ONNX model keeps no state; make that an input, not a parameter"


class Traced(NamedTuple):
    variables: dict[str, Tensor]
    outputs: list[Tensor]
    intermediates: list[Tensor]  # every node's outputs, some of which are needed only for their extents
    key: Tensor | None  # of the random numbers
    updates: dict[str, Tensor]  # the new values of the variables that operators change in place


def refusal(origin: Origin | None, cause: Exception) -> MXNetError:
    """The error that names the operator which cannot be exported, its node and the reason."""
    reason = str(cause)
    if isinstance(cause, UnknownExtent):
        reason = f"it needs the value of a free extent ({cause}); give that axis a fixed size"
    title = f"{origin.operator} (node {origin.name!r})" if origin else "the graph"
    return MXNetError(f"{title} cannot be exported to ONNX: {reason}")


def trace_graph(heads: Sequence[Entry], types: Mapping[str, Type], stored: Collection[str], mode: Mode) -> Traced:
    """Trace a `prediction`, again and again while the operators tell more about its unknown extents."""
    tracer = _Tracer(heads, types, stored, mode)
    while True:
        with learning() as facts:
            equations = open_equations()
            try:
                traced = tracer.run()
            except MXNetError:
                if tracer.learn(facts, equations):
                    continue
                raise
        if not tracer.learn(facts, equations):
            tracer.check_settled()
            return traced


class _Tracer:
    def __init__(self, heads: Sequence[Entry], types: Mapping[str, Type], stored: Collection[str], mode: Mode) -> None:
        self.stored = set(stored)  # the variables that are parameters
        self.heads, self.nodes, self.types, self.mode = heads, post_order(heads), types, mode
        self.free = {extent for shape, _ in types.values() for extent in shape if isinstance(extent, Dim)}
        self.open: dict[Dim, Origin] = {}  # extents that an attribute leaves to consumers, such as a state's batch
        self.solved: dict[Dim, Extent] = {}
        self.completed = self._completed_ranks()
        self.updates: dict[Node, Tensor] = {}

    def _completed_ranks(self) -> dict[Node, Node]:
        """For each node like `zeros(())`, a twin with the shape that its consumers give it."""
        lacking = [node for node in self.nodes if has_open_rank(node, self.mode)]
        if not lacking:
            return {}
        shapes = {node: self.types[node.name].shape for node in self.nodes if node.operator is None}
        found = Inference(self.heads, self.mode).solve(shapes, {}, with_dtypes=False).shapes
        spelled = {node: str(tuple(extent or 0 for extent in found.get(Entry(node), ()))) for node in lacking}
        return {node: Node(node.operator, node.name, node.attrs | {"shape": shape}) for node, shape in spelled.items()}

    def learn(self, facts: Mapping[Dim, int], equations: Sequence[Extent]) -> bool:
        """Whether there was news."""
        news: dict[Dim, Extent] = {dim: size for dim, size in facts.items() if dim in self.free or dim in self.open}
        for difference in equations if self.open else ():
            involved = difference.unknowns() & self.open.keys() if isinstance(difference, Dim) else set()
            if len(involved) == 1:
                [dim] = involved
                for rest in (dim - difference, dim + difference):
                    if is_known(rest) or rest.unknowns() <= self.free:
                        news.setdefault(dim, rest)
        if news.keys() & self.free:  # what was expressed in the free extents is out of date
            self.solved = {dim: size for dim, size in self.solved.items() if is_known(size)}
            news = {dim: size for dim, size in news.items() if is_known(size)}
        self.solved |= news
        return bool(news)

    def check_settled(self) -> None:
        for dim, origin in self.open.items():
            if dim not in self.solved:
                raise refusal(origin, NoConversion("its shape is incomplete, and nothing that uses it completes it"))

    def run(self) -> Traced:
        variables = {
            name: placeholder([self.solved.get(extent, extent) for extent in shape], dtype)
            for name, (shape, dtype) in self.types.items()
        }
        trace, values = Trace(self.mode), dict[Node, list[Tensor]]()
        trace.translate, self.updates = _translated, {}
        for node in self.nodes:
            if node.operator is None:
                values[node] = [variables[node.name]]
                continue
            origin = Origin(node.operator.name, node.name)
            try:
                with attributed_to(origin):
                    inputs = [self.updates.get(x, values[x][index]) for x, index in node.inputs]
                    values[node] = self._outputs(node, inputs, trace, origin)
            except (NoConversion, UnknownExtent) as cause:
                raise refusal(origin, cause) from None
        outputs = [values[node][index] for node, index in self.heads]
        updates = {node.name: value for node, value in self.updates.items()}
        return Traced(variables, outputs, list(itertools.chain(*values.values())), trace.key, updates)

    def _outputs(self, node: Node, inputs: list[Tensor], trace: Trace, origin: Origin) -> list[Tensor]:
        operator, attributes, asked = node.operator, self.completed.get(node, node).parsed, itertools.count()
        assert operator is not None

        def next_free_extent() -> Extent:
            if operator.measure:
                return Dim.named()
            dim = Dim.named(f"?{node.serial}.{next(asked)}")
            self.open[dim] = origin
            return self.solved.get(dim, dim)

        trace.next_free_extent = next_free_extent
        if operator.name in LOSS_HEADS and operator.sizes:
            inputs = [*inputs, p.full(operator.sizes(attributes, inputs[0].shape, None)["label"], 0, inputs[0].dtype)]
        try:
            outputs, changes = operator.trace(trace, inputs, attributes, node.name)
        except UnknownExtent:
            if operator.name not in FREE_AXIS_RULES:
                raise
            return [FREE_AXIS_RULES[operator.name](attributes, *inputs)]
        for position, value in changes.items() if operator.mutates_in == "forward" else ():
            if (target := node.inputs[position].node).operator is None:
                if target.name in self.stored:
                    raise NoConversion(_KEEPS_NO_STATE.format(target.name))
                self.updates[target] = value
        translated = _translated(trace, node, inputs, outputs)
        return _remeasured(outputs, inputs) if translated is outputs and not operator.same_shape else translated


def _translated(trace: Trace, node: Node, inputs: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    """What takes the place of the outputs that a node's body gave, in the graph itself or in a subgraph."""
    operator = node.operator
    assert operator is not None
    origin, floats = Origin(operator.name, node.name), {x.dtype for x in inputs if is_float(x.dtype)}
    is_layer = floats in ({float32}, {float16}) and inputs[0].dtype in floats
    rule = OPERATOR_RULES.get(operator.name) or (LAYER_RULES.get(operator.name) if is_layer else None)
    try:
        with tracing(trace), attributed_to(origin):
            direct = rule(node.parsed, outputs, *inputs) if rule else None
    except (NoConversion, UnknownExtent) as cause:
        raise refusal(origin, cause) from None
    return [direct] if isinstance(direct, Tensor) else direct or outputs


def _remeasured(outputs: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
    """Where two free extents broadcast, either may turn out to be the 1, so only the result tells its extent."""
    if all(is_known(*x.shape) for x in outputs):
        return outputs
    doubtful = set()
    for node in ancestors(outputs, set(inputs)):
        if node not in inputs and (node.kind is Kind.ELEMENTWISE or node.primitive.name == "matmul"):
            shapes = [x.shape[::-1][0 if node.kind is Kind.ELEMENTWISE else 2 :] for x in node.inputs]
            for meeting in itertools.zip_longest(*shapes):
                dims = {extent for extent in meeting if isinstance(extent, Dim)}
                doubtful |= dims if len(dims) > 1 else set()

    def relabelled(x: Tensor) -> Tensor:
        shape = tuple(Dim.named() if extent in doubtful else extent for extent in x.shape)
        return x if shape == x.shape else native("Identity", [x], (shape, x.dtype))

    return list(map(relabelled, outputs))
