"""Lowers a cluster of fused nodes to the loop IR."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from glueball.compiler.cost import element_cost
from glueball.compiler.domain import Domain, Mode, Tiling
from glueball.compiler.layout import COPY
from glueball.compiler.loops import EFFECTS, Access, Geometry, Kernel, Level, Op, Operand
from glueball.compiler.plan import Buffer, KernelLaunch, View
from glueball.compiler.strides import Order, broadcast_strides, dense_strides, row_major
from glueball.core.dtypes import NAME_OF
from glueball.core.extents import size_of
from glueball.core.primitives.indexing import GATHER
from glueball.core.primitives.reduction import Reduction
from glueball.core.tensor import Kind, Origin, Tensor

COSTLY = 20  # from this `element_cost` on, a value that two passes over a row need is kept, not computed twice


class _Builder:
    """Collects the ops of one kernel. Levels depend on the geometry, so they are filled in last."""

    def __init__(self, domain: Domain, view_of: Callable[[Tensor], View], inlined: Collection[Tensor] = ()) -> None:
        self.domain, self.view_of, self.inlined = domain, view_of, inlined
        self.values: dict[Tensor, int] = {}
        self.views: dict[View, int] = {}
        self.ops: dict[Op, int] = {}  # a dictionary, so that equal ops are one
        self.stages: list[int] = []
        self.partials: list[int] = []
        self.cost = 1

    def emit(self, op: Op, earliest: int = 0) -> int:
        stage = max([earliest, *(self.stages[arg] for arg in op.args)])
        op = op._replace(stage=stage)
        if op not in self.ops:
            self.ops[op] = len(self.ops)
            self.stages.append(stage + (op.code == "reduce"))
        return self.ops[op]

    def operand(self, view: View) -> int:
        view = view._replace(strides=broadcast_strides(view.strides, len(self.domain.shape)))
        return self.views.setdefault(view, len(self.views))

    def load(self, view: View, earliest: int = 0) -> int:
        return self.emit(Op("load", NAME_OF[view.dtype], operand=self.operand(view)), earliest)

    def store(self, view: View, value: int) -> int:
        return self.emit(Op("store", NAME_OF[view.dtype], (value,), operand=self.operand(view)))

    def value(self, tensor: Tensor) -> int:
        if tensor not in self.values:
            self.values[tensor] = self.compute(tensor) if tensor in self.inlined else self.load(self.view_of(tensor))
        return self.values[tensor]

    def compute(self, node: Tensor) -> int:
        self.cost += element_cost(node)
        if node.primitive is GATHER:
            operand = self.operand(_indexed(self.view_of(node.inputs[0]), node.params["axis"]))
            return self.emit(Op("gather", NAME_OF[node.dtype], (self.value(node.inputs[1]),), operand=operand))
        args = tuple(map(self.value, node.inputs))
        return args[0] if node.primitive is COPY else self.emit(Op(node.primitive.name, NAME_OF[node.dtype], args))

    def converted(self, value: int, dtype: str) -> int:
        return value if list(self.ops)[value].dtype == dtype else self.emit(Op("cast", dtype, (value,)))

    def geometry(self) -> Geometry:
        return self.domain.tiling.geometry(self.domain, [view.strides for view in self.views], self.partials)

    def finish(self, origin: Origin | None) -> KernelLaunch:
        geometry, views = self.geometry(), list(self.views)
        operands = [_classify(view, index, geometry, index in self.partials) for index, view in enumerate(views)]
        ops: list[Op] = []
        for op in self.ops:
            levels = [ops[arg].level for arg in op.args] + ([operands[op.operand].level] if op.operand >= 0 else [])
            level = max(levels)
            if op.code == "reduce":
                level = Level.ROW
            elif op.code == "scatter":
                level = Level.ELEMENT
            elif op.code == "store":
                level = max(level, Level.ROW)
            ops.append(op._replace(level=level))
        written = {op.operand for op in ops if op.code in EFFECTS}
        return KernelLaunch(
            reads=[view for index, view in enumerate(views) if index not in written and view.buffer is not None],
            writes=[views[index] for index in sorted(written)],
            origin=origin,
            kernel=Kernel(tuple(operands), tuple(ops), bool(geometry.middle)),
            geometry=geometry,
            operands=views,
            work=size_of(self.domain.shape) * (self.cost + 2 * len(views)),
            in_place=self.domain.mode is Mode.MAP,
        )


def _classify(view: View, index: int, geometry: Geometry, partial: bool) -> Operand:
    inner = geometry.inner.strides[index]
    if inner or any(axis.strides[index] for axis in geometry.middle):
        level = Level.ELEMENT
    else:
        level = Level.ROW if partial or any(axis.strides[index] for axis in geometry.outer) else Level.UNIFORM
    access = Access.CONTIGUOUS if inner == 1 else Access.STRIDED if inner else Access.REPEATED
    return Operand(NAME_OF[view.dtype], level, access, view.buffer is None)


def _indexed(table: View, axis: int) -> View:
    """A view whose `axis` follows computed indices instead of the loop."""
    strides = tuple(0 if index == axis else stride for index, stride in enumerate(table.strides))
    return table._replace(strides=strides, step=table.strides[axis], bound=table.shape[axis])


def scatter_launch(
    updates: View, indices: View, result: View, axis: int, tiling: Tiling, origin: Origin | None
) -> KernelLaunch:
    """Add `updates` to `result`. Indices may repeat, so one thread does it, in a fixed order."""
    builder = _Builder(Domain(updates.shape, row_major(len(updates.shape)), tiling), lambda _: updates)
    args = builder.load(updates), builder.load(indices)
    builder.emit(Op("scatter", NAME_OF[result.dtype], args, operand=builder.operand(_indexed(result, axis))))
    return replace(builder.finish(origin), work=0, in_place=False)


def copy_launch(source: View, destination: View, order: Order, tiling: Tiling, origin: Origin | None) -> KernelLaunch:
    builder = _Builder(Domain(destination.shape, order, tiling), lambda _: source)
    builder.store(destination, builder.converted(builder.load(source), NAME_OF[destination.dtype]))
    return builder.finish(origin)


def kernel_launches(
    members: Sequence[Tensor],
    domain: Domain,
    stored: Collection[Tensor],
    view_of: Callable[[Tensor], View],
    inlined: Collection[Tensor],
) -> list[KernelLaunch]:
    """One launch; or for a reduction that is split among threads, two. Members in `stored` are written to memory."""
    main = _Builder(domain, view_of, inlined)
    split = domain.mode in (Mode.COLUMNS, Mode.TOTAL)
    early = [node for node in members if not split or node.shape == domain.shape]
    spare = _SpareOutputs(main, members, stored)
    for node in early:
        spare.reload_operands(node)
        main.values[node] = _reduce(main, node) if node.kind is Kind.REDUCTION else main.compute(node)
        if node in stored:
            main.store(view_of(node), main.values[node])
    # An error in a kernel is blamed on the node that can cause one.
    suspects = [node for node in members if node.primitive is GATHER or node.primitive.name == "divide"]
    origin = (suspects or members)[0].origin
    if not split:
        return [main.finish(origin)]

    reductions = [node for node in members if node.kind is Kind.REDUCTION]
    partials = [_write_partials(main, node) for node in reductions]
    furthest = sum((axis.extent - 1) * axis.strides[main.partials[0]] for axis in main.geometry().outer)
    count = furthest // size_of(domain.kept) + 1
    last = _Builder(Domain(domain.kept, domain.order, domain.tiling), view_of, inlined)
    for node, (view, combiner) in zip(reductions, partials):
        assert view.buffer is not None
        view.buffer.size = count * node.size * view.dtype.itemsize
        operand = last.operand(view._replace(step=node.size, bound=count))
        total = last.emit(Op("fold", NAME_OF[view.dtype], operand=operand, combiner=combiner))
        last.values[node] = last.converted(total, NAME_OF[node.dtype])
        last.cost += count
    for node in members:
        if node.shape != domain.shape:
            if node.kind is not Kind.REDUCTION:
                last.values[node] = last.compute(node)
            if node in stored:
                last.store(view_of(node), last.values[node])
    return [main.finish(origin), last.finish(origin)]


def _accumulated(builder: _Builder, node: Tensor) -> tuple[int, str, str]:
    """A reduction's operand in the accumulator's dtype, that dtype, and the combiner."""
    assert isinstance(node.primitive, Reduction)
    dtype = NAME_OF[node.primitive.accumulator(node.dtype)]
    builder.cost += 2
    value, combiner = builder.value(node.inputs[0]), node.primitive.combiner
    if dtype != NAME_OF[node.dtype]:
        value = builder.emit(Op("cast", dtype, (value,), combiner=combiner))
    return value, dtype, combiner


def _reduce(builder: _Builder, node: Tensor) -> int:
    value, dtype, combiner = _accumulated(builder, node)
    return builder.converted(builder.emit(Op("reduce", dtype, (value,), combiner=combiner)), NAME_OF[node.dtype])


def _write_partials(builder: _Builder, node: Tensor) -> tuple[View, str]:
    assert isinstance(node.primitive, Reduction)
    value, dtype, combiner = _accumulated(builder, node)
    strides = dense_strides(node.shape, builder.domain.order)
    view = View(Buffer(0), node.primitive.accumulator(node.dtype), node.shape, strides)
    builder.partials.append(builder.operand(view))
    if builder.domain.mode is Mode.COLUMNS:
        builder.emit(Op("accumulate", dtype, (value,), operand=builder.partials[-1], combiner=combiner))
    else:
        builder.store(view, builder.emit(Op("reduce", dtype, (value,), combiner=combiner)))
    return view, combiner


class _SpareOutputs:
    """Lets a later pass over a row read a costly value back, from an output that is only written in the last pass.

    This is how softmax gets by with one `exp` for each element.
    """

    def __init__(self, builder: _Builder, members: Sequence[Tensor], stored: Collection[Tensor]) -> None:
        self._builder, self._stored = builder, stored
        self._stages: dict[Tensor, int] = {}
        for node in members:
            before = max((self._stages.get(source, 0) for source in node.inputs), default=0)
            self._stages[node] = before + (node.kind is Kind.REDUCTION)
        whole = [node for node in members if node.shape == builder.domain.shape]
        self._costly = {node for node in whole if element_cost(node) >= COSTLY}
        last = max(self._stages.values())
        self._spare = [node for node in whole if node in stored and self._stages[node] == last]
        self._members = members

    def reload_operands(self, node: Tensor) -> None:
        for source in node.inputs:
            if source in self._costly and self._stages[source] < self._stages[node] - (node.kind is Kind.REDUCTION):
                self._costly.remove(source)
                if self._is_read_in_own_pass_after(source, node):
                    continue
                home = source if source in self._stored else self._take_spare(source)
                if home is not None:
                    view = self._builder.view_of(home)
                    self._builder.store(view, self._builder.values[source])
                    self._builder.values[source] = self._builder.load(view, self._stages[source] + 1)

    def _is_read_in_own_pass_after(self, source: Tensor, node: Tensor) -> bool:
        later = self._members[self._members.index(node) :]
        own = self._stages[source]
        return any(source in x.inputs and self._stages[x] - (x.kind is Kind.REDUCTION) == own for x in later)

    def _take_spare(self, source: Tensor) -> Tensor | None:
        home = next((node for node in self._spare if node.dtype == source.dtype), None)
        if home is not None:
            self._spare.remove(home)
        return home
