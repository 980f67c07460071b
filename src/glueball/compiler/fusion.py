"""Decides which nodes share a kernel: one sweep along the edges, then one among readers of the same array."""

from collections.abc import Callable
from typing import NamedTuple

from glueball.compiler.domain import Domain, Mode, Tiling
from glueball.compiler.layout import Layout
from glueball.compiler.strides import Order
from glueball.core.extents import size_of
from glueball.core.grouping import Group, Grouping, Refusal
from glueball.core.primitives.indexing import GATHER
from glueball.core.tensor import SELECT, Kind, Tensor

LARGEST_KERNEL = 96  # nodes; beyond this, LLVM's time and the spilled registers outweigh one more trip to memory
LARGEST_INLINED_SCALAR = 12  # nodes


class Cluster(NamedTuple):
    """Nodes that run as one step. Without a domain it is a single node that is no kernel, with its selections."""

    members: list[Tensor]
    domain: Domain | None


def _domain_of(node: Tensor, order: Order, tiling: Tiling) -> Domain:
    if node.kind is not Kind.REDUCTION:
        return Domain(node.shape, order, tiling)
    shape, axes = node.inputs[0].shape, node.params["axes"]
    moving = [axis for axis in order if shape[axis] != 1]
    if moving[-1] not in axes:
        return Domain(shape, order, tiling, axes, Mode.COLUMNS)
    split = tiling.splits_rows(node.size, size_of(shape[axis] for axis in axes), len(axes) == len(shape))
    return Domain(shape, order, tiling, axes, Mode.TOTAL if split else Mode.ROWS)


def _joined(first: Domain, second: Domain) -> Domain | str:
    """Legality of shapes: the domain of the union, or why there is none."""
    if first.axes and second.axes:
        alike = (first.shape, first.axes, first.mode) == (second.shape, second.axes, second.mode)
        return first if alike else "they reduce over different axes"
    leader, other = (second, first) if second.axes else (first, second)
    return leader if other.shape in (leader.shape, leader.kept) else "they loop over different shapes"


class Fusion:
    """`clusters` are the steps in running order. `refusals` tells, by (producer, consumer), why an edge was not fused.

    `inlined` are scalars such as a cast learning rate, which belong to no cluster: each kernel computes its own.
    """

    def __init__(self, layout: Layout, fusible: Callable[[Tensor], bool]) -> None:
        self._layout, self._fusible = layout, fusible
        self._grouping: Grouping[Tensor] = Grouping()
        self._domains: dict[Group[Tensor], Domain] = {}
        self.refusals: dict[tuple[Tensor, Tensor], str] = {}
        self.inlined = self._find_inlined_scalars()
        for node in layout.graph.nodes:
            if node not in self.inlined and layout.places[node].root.kind is not Kind.LEAF:
                self._add(node)
        self._merge_siblings()
        scheduled = (group for group in self._grouping.schedule() if group.members[0].kind is not Kind.VIEW)
        self.clusters = [Cluster(group.members, self._domains.get(group)) for group in scheduled]

    def _find_inlined_scalars(self) -> set[Tensor]:
        sizes: dict[Tensor, int] = {}
        for node in self._layout.graph.nodes:
            if node.shape or node.kind is not Kind.ELEMENTWISE or not self._fusible(node):
                continue
            readers = self._layout.graph.readers[node]
            if all(x is not None and x.kind is Kind.ELEMENTWISE and self._fusible(x) for x in readers):
                at_hand = all(x in sizes or self._layout.places[x].root.kind is Kind.LEAF for x in node.inputs)
                size = 1 + sum(sizes.get(source, 0) for source in node.inputs)
                if at_hand and size <= LARGEST_INLINED_SCALAR:
                    sizes[node] = size
        return set(sizes)

    def _add(self, node: Tensor) -> None:
        group_of = self._grouping.group_of
        sources = [source for source in dict.fromkeys(node.inputs) if source in group_of]
        group = self._grouping.add(node, sources)
        if node.primitive is SELECT:
            self._grouping.merge(group_of[node.inputs[0]], group)
        elif self._fusible(node):
            self._domains[group] = _domain_of(node, self._layout.loop_orders[node], self._layout.tiling)
            producers = [source for source in sources if group_of[source] in self._domains]
            for source in producers:  # all bars first: one merge may bring the other producers along
                if reason := self._needs_memory(source, node):
                    self._grouping.bar(group_of[source], group)
                    self.refusals[source, node] = reason
            for source in sorted(producers, key=lambda tensor: (-tensor.size, -tensor.serial)):
                if (source, node) not in self.refusals and (reason := self._merge(group_of[source], group_of[node])):
                    self.refusals[source, node] = reason

    def _needs_memory(self, source: Tensor, node: Tensor) -> str | None:
        """Legality of one edge: why `node` cannot take the value of `source` from a register."""
        if node.primitive is GATHER and source is node.inputs[0]:
            return "a gather reads at arbitrary positions"
        domain = self._domains[self._grouping.group_of[source]]
        if node.kind is Kind.REDUCTION or source.shape == node.shape:
            return None
        if source.shape == domain.kept and node.shape == domain.shape:
            return None if domain.mode is Mode.ROWS else "the reduction spans all threads, and must finish first"
        return "the value is broadcast, and would be computed once for each copy"

    def _merge(self, first: Group[Tensor], second: Group[Tensor]) -> str | None:
        """Merge two groups, or say why not."""
        if first is second:
            return None
        if second in first.barred:
            return "another value between them has to pass through memory"
        domain = _joined(self._domains[first], self._domains[second])
        if isinstance(domain, str):
            return domain
        if len(first.members) + len(second.members) > LARGEST_KERNEL:
            return f"the kernel would exceed {LARGEST_KERNEL} primitives"
        union = self._grouping.merge(first, second)
        if isinstance(union, Refusal):
            return union.value
        del self._domains[first], self._domains[second]
        self._domains[union] = domain
        return None

    def _merge_siblings(self) -> None:
        """Kernels that stream the same array, such as the two sums of a variance, read it once."""
        group_of = self._grouping.group_of
        for source, readers in self._layout.graph.readers.items():
            if len(readers) < 2 or source.size == 1:
                continue
            streaming = [x for x in readers if x is not None and group_of.get(x) in self._domains]
            streaming = [x for x in streaming if self._domains[group_of[x]].shape == source.shape]
            for index, reader in enumerate(streaming):
                for earlier in streaming[max(index - 2, 0) : index]:
                    # Far-apart readers stay apart: one's result would wait in memory for all that lies between.
                    if group_of[earlier].level == group_of[reader].level:
                        self._merge(group_of[earlier], group_of[reader])
