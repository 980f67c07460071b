"""Chooses how each tensor lies in memory, and inserts a copy wherever strides cannot give what is needed.

Libraries state their needs, element-wise nodes follow their operands, and so channels-last spreads from the
convolutions through a whole network without a transpose.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from glueball.compiler.epilogue import epilogue_of
from glueball.compiler.strides import (
    Order,
    Strides,
    broadcast_strides,
    dense_strides,
    normalized,
    order_of,
    row_major,
    through_region,
    through_view,
)
from glueball.compiler.target import Target
from glueball.core.graph import Graph
from glueball.core.primitives.elementwise import Elementwise
from glueball.core.primitives.movement import CONCATENATE, OVERWRITE
from glueball.core.tensor import Kind, Tensor, attributed_to

COPY = Elementwise("copy", np.array, kinds="fiub")


class Place(NamedTuple):
    """Where a tensor's elements are: in the memory of `root`, the nearest tensor that is not a view."""

    root: Tensor
    offset: int
    strides: Strides


class Layout:
    """`graph`, with copies added. No two of its outputs share a root, and none shares one with an input."""

    def __init__(self, graph: Graph, target: Target, strides: Mapping[int, Strides], private_from: int | None) -> None:
        self.places: dict[Tensor, Place] = {}
        self.loop_orders: dict[Tensor, Order] = {}  # in which a kernel best visits a node's elements
        self._target, self.tiling = target, target.tiling
        self._copies: dict[tuple[Tensor, Order], Tensor] = {}
        for position, tensor in enumerate(graph.inputs):
            given = normalized(tensor.shape, strides[position]) if position in strides else dense_strides(tensor.shape)
            self.places[tensor] = Place(tensor, 0, given)
        public = graph.outputs[:private_from]
        self._row_major = set(public)
        placed = graph.rewrite(self._place)
        taken: set[Tensor] = set()
        outputs = [self._as_output(x, index < len(public), taken) for index, x in enumerate(placed.outputs)]
        self.graph = Graph(graph.inputs, outputs)
        for node in reversed(self.graph.nodes):
            for part, corner in self._parts_of(node):
                self._place_within(node, part, corner)

    def _parts_of(self, node: Tensor) -> Iterable[tuple[Tensor, Sequence[int]]]:
        """What a node only joins or pads, each with the index of its first element."""
        if node.primitive is CONCATENATE:
            axis = node.params["axis"]
            starts = itertools.accumulate((part.shape[axis] for part in node.inputs), initial=0)
            return [(part, (0,) * axis + (start,)) for part, start in zip(node.inputs, starts)]
        if node.primitive is OVERWRITE and not any(self.places[node.inputs[0]].strides):
            return [(node.inputs[1], node.params["starts"])] if set(node.params["steps"]) == {1} else []
        return []

    def _place_within(self, whole: Tensor, part: Tensor, corner: Sequence[int]) -> None:
        """Have `part` written where it is wanted, if its innermost axis stays dense."""
        root, offset, strides = self.places[whole]
        can_move = part.params.get("fills_regions") or part.primitive is CONCATENATE
        is_private = can_move and self.graph.readers[part] == [whole] and whole.inputs.count(part) == 1
        if is_private and strides[self.loop_orders[part][-1]] == 1:
            self.places[part] = Place(root, *through_region(offset, strides, corner, part.shape, (1,) * part.ndim))

    def _store(self, node: Tensor, order: Order, loop_order: Order | None = None) -> Tensor:
        self.places[node] = Place(node, 0, dense_strides(node.shape, order))
        self.loop_orders[node] = order if loop_order is None else loop_order
        return node

    def _copy(self, source: Tensor, order: Order) -> Tensor:
        return self._store(COPY.bind(source), order)  # in its own order: scattered loads cost less than stores

    def _shared_copy(self, source: Tensor, order: Order) -> Tensor:
        if (source, order) not in self._copies:
            self._copies[source, order] = self._copy(source, order)
        return self._copies[source, order]

    def _followed(self, node: Tensor, operands: list[Tensor]) -> Order:
        """The order of the operands that move along the most axes; among those, an unusual one wins."""
        best, best_rank = row_major(node.ndim), (0, False)
        for operand in operands:
            strides = broadcast_strides(self.places[operand].strides, node.ndim)
            order = order_of(strides)
            rank = (len(strides) - strides.count(0), order != row_major(node.ndim))
            if rank > best_rank:
                best, best_rank = order, rank
        return best

    def _place(self, old: Tensor, inputs: list[Tensor]) -> Tensor:
        if old.kind is Kind.VIEW:
            return self._place_view(old, inputs[0])
        if self._target.has_library_call(old):
            read = len(inputs) - epilogue_of(old).residual  # the residual is copied into the result first
            for position, source in enumerate(inputs[:read]):
                if (order := self._target.operand_order(old, position, self.places[source].strides)) is not None:
                    inputs[position] = self._shared_copy(source, order)
            return self._store(old.with_inputs(inputs), self._target.result_order(old))
        node = old.with_inputs(inputs)
        if node.kind in (Kind.ELEMENTWISE, Kind.REDUCTION) or node.primitive in (CONCATENATE, OVERWRITE):
            order = self._followed(node, inputs)
            return self._store(node, row_major(node.ndim) if old in self._row_major else order, order)
        return self._store(node, row_major(node.ndim))

    def _place_view(self, old: Tensor, source: Tensor) -> Tensor:
        found = through_view(old, *self.places[source][1:]) if old.size else (0, (0,) * old.ndim)
        if found is None:
            source = self._shared_copy(source, row_major(source.ndim))
            found = 0, dense_strides(old.shape)
        node = old.with_inputs([source])
        self.places[node] = Place(self.places[source].root, *found)
        return node

    def _as_output(self, tensor: Tensor, public: bool, taken: set[Tensor]) -> Tensor:
        root, offset, strides = self.places[tensor]
        order = row_major(tensor.ndim) if public else order_of(strides)
        fills_root = offset == 0 and tensor.size == root.size and strides == dense_strides(tensor.shape, order)
        if not fills_root or root.kind is Kind.LEAF or root in taken:
            with attributed_to(tensor.origin):
                tensor = root = self._copy(tensor, order)
        taken.add(root)
        return tensor
