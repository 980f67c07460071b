"""Shape and dtype inference on the operator graph, forwards and backwards, from the operators' bodies alone.

A body runs on tensors whose unknown extents are symbolic. What it makes agree pins inputs down, and what
consumers know about its outputs is solved back through its extent arithmetic.
"""

import heapq
import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from glueball.core.dtypes import BY_CODE, DType, float32, is_float
from glueball.core.errors import MXNetError
from glueball.core.extents import Dim, Extent, Shape, UnknownExtent, agree_shapes, is_known, learning
from glueball.core.tensor import Type, placeholder
from glueball.graph.node import Entry, Node, post_order
from glueball.ops import Operator
from glueball.ops.attributes import literal
from glueball.ops.context import Mode, Trace, tracing
from glueball.ops.record import NUMPY_PREFIXES

PartialShape = tuple[int | None, ...]  # None is an unknown extent; an unknown rank has no shape at all

_PROBED_RANKS = (2, 1, 3, 4, 5)


def has_open_rank(node: Node, mode: Mode) -> bool:
    """Without 0-d arrays, `zeros(())` and its like take their whole shape from their consumers."""
    if node.inputs or mode.np_shape or node.operator is None or node.operator.name.startswith(NUMPY_PREFIXES):
        return False
    return getattr(node.parsed, "shape", None) == ()


def _declared_dtype(node: Node) -> DType | None:
    declared = getattr(node.parsed, "dtype", None)
    return None if isinstance(declared, str) else declared  # "bfloat16" names values, not an array's dtype


class Inference:
    """What is known about each entry. `solve` iterates to a fixed point."""

    def __init__(self, heads: Sequence[Entry], mode: Mode) -> None:
        self.nodes = post_order(heads)
        self.mode = mode
        self.shapes: dict[Entry, PartialShape] = {}
        self.dtypes: dict[Entry, DType] = {}
        self.free_extents: dict[Node, dict[int, int]] = {}
        self._changed: list[Entry] = []
        self._twins: dict[Entry, list[Entry]] = {}
        self._traced: dict[Hashable, list[Type]] = {}  # unrolled networks repeat a few signatures
        self._probed: dict[Hashable, list[DType]] = {}
        self._position = {node: index for index, node in enumerate(self.nodes)}
        self._readers: dict[Entry, list[int]] = {}
        for index, node in enumerate(self.nodes):
            for entry in node.inputs:
                self._readers.setdefault(entry, []).append(index)

    def solve(self, shapes: Mapping[Node, Any], dtypes: Mapping[Node, DType], with_dtypes: bool = True) -> "Inference":
        """Start from these variables and from the `__shape__` and `__dtype__` annotations of the others."""
        for node in self.nodes:
            if node in shapes:
                self._learn_shape(Entry(node), shapes[node], node)
            elif "__shape__" in node.attrs and node.operator is None:
                self._learn_shape(Entry(node), self.read_shape(literal(node.attrs["__shape__"])), node)
            if node in dtypes:
                self.dtypes[Entry(node)] = dtypes[node]
            elif node.operator is None and (code := int(node.attrs.get("__dtype__", -1))) >= 0:
                self.dtypes[Entry(node)] = BY_CODE[code]
        self._iterate(self._visit_shapes)
        if with_dtypes:
            self._iterate(self._visit_dtypes)
        return self

    def tie(self, first: Entry, second: Entry) -> None:
        """Declare, before solving, that two entries have one shape, as a loop's old and new states do."""
        self._twins.setdefault(first, []).append(second)
        self._twins.setdefault(second, []).append(first)

    def read_shape(self, shape: Any) -> PartialShape | None:
        """A shape as MXNet spells it, where 0 (or -1 with NumPy shapes) is unknown."""
        shape = (shape,) if isinstance(shape, int) else shape
        if shape is None or (not self.mode.np_shape and not shape):
            return None
        return tuple(int(extent) if extent >= (0 if self.mode.np_shape else 1) else None for extent in shape)

    def completed(self, node: Node) -> Node:
        """A node that makes an array from nothing, with what was inferred in its `shape` attribute."""
        shape, inferred = getattr(node.parsed, "shape", None), self.shapes.get(Entry(node))
        if node.inputs or shape is None or inferred is None or None in inferred or inferred == shape:
            return node
        return Node(node.operator, node.name, node.attrs | {"shape": str(inferred)})

    def default_dtypes(self, dtype: DType) -> None:
        """Give `dtype` to the first variable that has none, infer what follows, and so on to the last."""
        for node in self.nodes:
            if node.operator is None and Entry(node) not in self.dtypes:
                self.dtypes[Entry(node)] = dtype
                self._iterate(self._visit_dtypes, self._readers.get(Entry(node), ()))

    def _iterate(self, visit: Callable[[Node, Operator], None], start: Iterable[int] | None = None) -> None:
        """Sweep forwards and backwards in turn, over the nodes whose entries have become better known.

        News that lies behind a sweep waits for the next one, so a node with many neighbours hears them all at once.
        """
        waiting = set(range(len(self.nodes)) if start is None else start)
        direction = 1
        while waiting:
            queue = sorted(direction * index for index in waiting)
            while queue:
                current = direction * heapq.heappop(queue)
                waiting.remove(current)
                node = self.nodes[current]
                self._changed.clear()
                if node.operator is not None:
                    visit(node, node.operator)
                for entry in self._changed:
                    for index in (self._position[entry.node], *self._readers.get(entry, ())):
                        # What a node said of its own outputs is no news to it, unless they are still incomplete.
                        settled = entry.node is node and index == current and None not in self.shapes.get(entry, ())
                        if index not in waiting and not settled:
                            waiting.add(index)
                            if direction * (index - current) >= 0:
                                heapq.heappush(queue, direction * index)
            direction = -direction

    def _learn_shape(self, entry: Entry, shape: Sequence[Extent] | None, user: Node) -> None:
        old = self.shapes.get(entry)
        if shape is None or shape is old:
            return
        new = tuple(None if isinstance(extent, Dim) else extent for extent in shape)
        if old is not None:
            if len(old) != len(new) or any(None not in (a, b) and a != b for a, b in zip(old, new)):
                title = f"{user.operator.name} (node {user.name!r})" if user.operator else user.name
                raise MXNetError(f"{title}: the shape of {entry.name!r} must be {_spell(new)}, but it is {_spell(old)}")
            new = tuple(b if a is None else a for a, b in zip(old, new))
        if new != old:
            self.shapes[entry] = new
            self._changed.append(entry)
            for twin in self._twins.get(entry, ()):
                self._learn_shape(twin, new, user)

    def _symbolic(self, entry: Entry) -> Shape | None:
        return _with_dims(self.shapes.get(entry))

    def _sized_by_rule(self, node: Node, operator: Operator, shapes: list[Shape | None]) -> dict[int, Shape]:
        if operator.sizes is None or not shapes or (shapes[0] is None and not node.subgraphs):
            return {}
        try:
            with tracing(Trace(self.mode)):
                sized = operator.sizes(node.parsed, *shapes)
        except UnknownExtent:
            return {}
        except MXNetError as error:
            raise MXNetError(f"{operator.name} (node {node.name!r}): {error}") from None
        return {at: sized[name] for at, name in enumerate(node.input_names()) if sized.get(name) is not None}

    def _visit_shapes(self, node: Node, operator: Operator) -> None:
        outputs = node.outputs()
        if operator.same_shape:
            for entry in (*node.inputs, *outputs[1:]):
                self._learn_shape(outputs[0], self.shapes.get(entry), node)
            for entry in (*node.inputs, *outputs[1:]):
                self._learn_shape(entry, self.shapes.get(outputs[0]), node)
        for position, sized in self._sized_by_rule(node, operator, [self._symbolic(x) for x in node.inputs]).items():
            self._learn_shape(node.inputs[position], sized, node)
        if has_open_rank(node, self.mode) or any(entry not in self.shapes for entry in node.inputs):
            return
        shapes: list[Any] = [self._symbolic(entry) for entry in node.inputs]
        free: list[Extent] = []
        with learning() as facts:
            results = self._trace_for_shapes(node, operator, shapes, free)
            for entry, result in zip(outputs, results):
                self._learn_shape(entry, result.shape, node)
                agree_shapes(result.shape, self._symbolic(entry) or (), "")
        for entry, shape in zip(node.inputs, shapes):
            if not is_known(*shape):
                self._learn_shape(entry, [facts.get(extent, extent) for extent in shape], node)
        if operator.measure is None:
            self.free_extents.setdefault(node, {}).update((i, facts[dim]) for i, dim in enumerate(free) if dim in facts)

    def _trace_for_shapes(
        self, node: Node, operator: Operator, shapes: Sequence[Shape], free: list[Extent]
    ) -> list[Type]:
        """Shapes do not depend on dtypes, so a body that refuses the guessed ones is asked again with the usual."""
        dtypes = self._guess_dtypes(node, operator)
        try:
            results = self._trace(node, operator, shapes, dtypes, free)
        except MXNetError as error:
            special = operator.dtypes(node.parsed, float32) if operator.dtypes else {}
            free.clear()
            try:
                return self._trace(node, operator, shapes, [special.get(x, float32) for x in node.input_names()], free)
            except MXNetError:
                raise error from None
        if not node.inputs or node.inputs[0] in self.dtypes:
            for entry, result in zip(node.outputs(), results):
                self.dtypes.setdefault(entry, result.dtype)
        return results

    def _trace(
        self, node: Node, operator: Operator, shapes: Sequence[Shape], dtypes: Sequence[DType], free: list[Extent]
    ) -> list[Type]:
        """The outputs, or none if they cannot be told yet. `free` receives the free extents that the body took."""
        signature = (operator, *node.given.items(), *shapes, *dtypes)
        if signature in self._traced:
            return self._traced[signature]

        def next_free_extent() -> Extent:
            free.append(self.free_extents.get(node, {}).get(len(free), Dim.named()))
            return free[-1]

        trace = Trace(self.mode)
        trace.next_free_extent = next_free_extent
        try:
            outputs = operator.trace(trace, list(map(placeholder, shapes, dtypes)), node.parsed, node.name).outputs
        except UnknownExtent:
            return []
        results = [output.type for output in outputs]
        if not free and all(is_known(*shape) for shape in shapes):
            self._traced[signature] = results
        return results

    def _guess_dtypes(self, node: Node, operator: Operator) -> list[DType]:
        """The inputs' dtypes, where those not known follow the record's rule or else a known one."""
        known = [self.dtypes.get(entry) for entry in node.inputs]
        found = [dtype for dtype in known if dtype is not None]
        leads = found and (known[0] is not None or operator.same_shape or operator.is_variadic)
        first = next(filter(is_float, found), found[0] if leads else float32)  # indices say nothing of the data
        special = operator.dtypes(node.parsed, first) if operator.dtypes else {}
        return [special.get(name, first) if dtype is None else dtype for name, dtype in zip(node.input_names(), known)]

    def _learn_dtype(self, entry: Entry, dtype: DType) -> None:
        if entry not in self.dtypes:
            self.dtypes[entry] = dtype
            self._changed.append(entry)

    def _visit_dtypes(self, node: Node, operator: Operator) -> None:
        outputs = node.outputs()
        if node.inputs and all(entry not in self.dtypes for entry in node.inputs):
            declared = _declared_dtype(node)
            if declared is not None:
                self._learn_dtype(outputs[0], declared)
            elif outputs[0] in self.dtypes:
                self._learn_dtype(node.inputs[0], self.dtypes[outputs[0]])
            return
        only_indices = not any(is_float(self.dtypes[entry]) for entry in node.inputs if entry in self.dtypes)
        alike = operator.same_shape or operator.is_variadic
        if node.inputs and only_indices and node.inputs[0] not in self.dtypes and not alike:
            return
        dtypes = self._guess_dtypes(node, operator)
        for entry, dtype in zip(node.inputs, dtypes):
            self._learn_dtype(entry, dtype)
        signature = (operator, *node.given.items(), *map(self.shapes.get, node.inputs), *dtypes)
        found = self._probed.get(signature) or self._probed.setdefault(signature, self._probe(node, operator, dtypes))
        declared = _declared_dtype(node)
        fallback = declared if declared is not None else [*dtypes, float32][0]
        for entry, dtype in zip(outputs, found or itertools.repeat(fallback)):
            self._learn_dtype(entry, dtype)

    def _probe(self, node: Node, operator: Operator, dtypes: Sequence[DType]) -> list[DType]:
        """The outputs' dtypes. Where shapes are missing, the body runs on the first rank that it accepts."""
        known = [self._symbolic(entry) for entry in node.inputs]
        complete = all(shape is not None for shape in known)
        for rank in _PROBED_RANKS:
            guess = tuple(Dim.named() for _ in range(rank))
            shapes: list[Any] = [guess if shape is None else shape for shape in known]
            try:
                sized = {} if complete else self._sized_by_rule(node, operator, shapes[:1] + known[1:])
                shapes = [_with_dims(sized.get(position, shape)) for position, shape in enumerate(shapes)]
                return [result.dtype for result in self._trace(node, operator, shapes, dtypes, [])]
            except MXNetError:
                if complete:
                    raise
        return []


def _with_dims(shape: Sequence[Extent | None] | None) -> Shape | None:
    return None if shape is None else tuple(Dim.named() if extent is None else extent for extent in shape)


def _spell(shape: PartialShape) -> str:
    return str(shape).replace("None", "?")
