"""From tensors to ONNX steps: constants are folded, equal nodes merged, and the rest expanded by their rules."""

import functools
import math
import operator
from collections import ChainMap
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import boolean, int64
from glueball.core.errors import MXNetError
from glueball.core.extents import Dim, Formula, UnknownExtent, is_known
from glueball.core.graph import Graph
from glueball.core.primitives.branch import BRANCH
from glueball.core.primitives.custom import CUSTOM_GRADIENT, HOST_CALL, STOP_GRADIENT
from glueball.core.primitives.leaves import CONSTANT, EXTENT
from glueball.core.primitives.loop import SCAN
from glueball.core.tensor import SELECT, Tensor, Type, attributed_to, placeholder
from glueball.formats.onnx.export.native import NATIVE, PRIMITIVE_RULES, NoConversion, floor_quotient, native
from glueball.formats.onnx.export.steps import Block, Step, Value
from glueball.formats.onnx.export.tracing import refusal

_SMALL_BYTES = 1024  # folding may make a constant of this size out of less
_FORMULAS: dict[str, Any] = {"//": floor_quotient, "min": p.minimum, "max": p.maximum}


def _sources(node: Tensor) -> Sequence[Tensor]:
    """The inputs that the value depends on, which those of a gradient rule are not."""
    if node.primitive is SELECT and node.inputs[0].primitive is CUSTOM_GRADIENT:
        return [node.inputs[0].inputs[node.params["index"]]]
    return node.inputs


def _missing(roots: Iterable[Tensor], done: Container[Tensor]) -> list[Tensor]:
    found, pending = set(), list(roots)
    while pending:
        node = pending.pop()
        if node not in found and node not in done:
            found.add(node)
            pending += _sources(node)
    return sorted(found, key=operator.attrgetter("serial"))


def _folded(node: Tensor, inputs: list[Value]) -> Any:
    """The constant that the node comes to, or None. A constant is never blown up."""
    types = node.results or [node.type]
    arrays = [value.array for value in inputs if value.array is not None]
    if len(arrays) < len(inputs) or node.primitive.evaluate is None or node.primitive in (SCAN, BRANCH):
        return None
    if not all(is_known(*shape) for shape, _ in types):
        return None
    size = sum(math.prod(shape) * dtype.itemsize for shape, dtype in types)
    if node.primitive is not CONSTANT and size > sum(array.nbytes for array in arrays) + _SMALL_BYTES:
        return None
    try:
        with np.errstate(all="ignore"):
            found = node.primitive.evaluate(*arrays, **node.params)
    except UnknownExtent:  # in a parameter, such as a slice's start
        return None
    except MXNetError as error:
        raise NoConversion(str(error)) from None
    hint = inputs[int(np.argmax([array.size for array in arrays]))].hint if inputs else "constant"
    values = [Value(hint, np.asarray(x, dtype)) for x, (_, dtype) in zip(found if node.results else [found], types)]
    return values if node.results else values[0]


class Emitter:
    """Fills one `Block`. That of a body sees all that the emitter around it has made."""

    def __init__(self, outer: "Emitter | None" = None) -> None:
        self.block = Block()
        # A tensor with several results has a list of values.
        self.values: ChainMap[Tensor, Any] = outer.values.new_child() if outer else ChainMap()
        self._merged: ChainMap[Any, Any] = outer._merged.new_child() if outer else ChainMap()
        self._constants: dict[Any, Any] = outer._constants if outer else {}
        self._padded: set[Value | None] = set()
        self._carriers: ChainMap[Dim, tuple[Tensor, int]] = outer._carriers.new_child() if outer else ChainMap()

    def add_input(self, tensor: Tensor, name: str) -> Value:
        self.values[tensor] = value = Value(name)
        self.block.inputs.append((value, tensor.type))
        self._note_carrier(tensor)
        return value

    def add_outputs(self, tensors: Sequence[Tensor]) -> None:
        """Each output is the result of a step of this block, and of its own, as ONNX demands."""
        values = self.emit(tensors)
        unclaimed = {value for step in self.block.steps for value in step.outputs}
        unclaimed -= {value for value, _ in self.block.outputs}
        for tensor, value in zip(tensors, values):
            if value not in unclaimed:
                [value] = self._step("Identity", [value], value.hint, 1, {})
            unclaimed.discard(value)
            self.block.outputs.append((value, tensor.type))

    def survey(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        """What is still to be emitted for `tensors`. It notes where extents that depend on values can be read."""
        missing = _missing(tensors, self.values)
        for node in missing:
            if node.primitive is SELECT and node.inputs[0].primitive in (NATIVE, HOST_CALL):
                self._note_carrier(node)
        return missing

    def _note_carrier(self, tensor: Tensor) -> None:
        for axis, extent in enumerate(tensor.shape):
            if isinstance(extent, Dim):
                self._carriers.setdefault(extent, (tensor, axis))

    def emit(self, tensors: Sequence[Tensor]) -> list[Value]:
        for node in self.survey(tensors):
            if node not in self.values:  # an extent may have called for it early
                try:
                    with attributed_to(node.origin):
                        self.values[node] = self._value_of(node, [self.values[x] for x in _sources(node)])
                except (NoConversion, UnknownExtent) as cause:
                    raise refusal(node.origin, cause) from None
        return [self.values[tensor] for tensor in tensors]

    def _value_of(self, node: Tensor, inputs: list[Any]) -> Any:
        if node.primitive is SELECT and node.inputs[0].primitive is not CUSTOM_GRADIENT:
            return inputs[0][node.params["index"]]
        if node.primitive in (SELECT, STOP_GRADIENT):
            return inputs[0]
        key = (node.primitive, *inputs, *node.params.items())
        found = self._constants.get(key) or self._merged.get(key)
        if found is None and (found := _folded(node, inputs)) is not None:
            self._constants[key] = found
        elif found is None:
            found = self._merged[key] = self._expanded(node, inputs)
        return found

    def _expanded(self, node: Tensor, inputs: list[Value]) -> Any:
        hint = (node.origin and node.origin.name) or "value"
        if node.primitive is NATIVE:
            operands: list[Value | None] = list(inputs)
            for position in node.params["omitted"]:
                operands.insert(position, None)
            attributes = {name: _fixed(value) for name, value in node.params["attributes"]}
            return self._step(node.params["op_type"], operands, hint, len(node.params["types"]), attributes)
        if node.primitive is SCAN:
            return self._loop(node, inputs, hint)
        if node.primitive is BRANCH:
            choice = node.params["choice"]
            arms = {"then_branch": choice.when_true, "else_branch": choice.when_false}
            bodies = {name: self._arm(graph, inputs[1:]) for name, graph in arms.items()}
            return self._step("If", inputs[:1], hint, len(choice.when_true.outputs), bodies)
        if node.primitive is EXTENT:
            return self.emit([p.cast(self._computed_extent(node.params["extent"]), node.dtype)])[0]
        if node.primitive.name not in PRIMITIVE_RULES:
            raise NoConversion(f"ONNX has nothing that computes its {node.primitive.name!r}")
        result = PRIMITIVE_RULES[node.primitive.name](node, *node.inputs, **node.params)
        return self.emit(result) if node.results else self.emit([result])[0]

    def _step(
        self, op_type: str, inputs: Sequence[Value | None], hint: str, count: int, attributes: Mapping[str, Any]
    ) -> list[Value]:
        if op_type in ("MaxPool", "AveragePool") and inputs[0] in self._padded:
            # Up to 1.24, ONNX Runtime would merge the two, though a pooling's own padding is not zeros.
            inputs = self._step("Max", [inputs[0], inputs[0]], hint, 1, {})
        outputs = [Value(f"{hint}/{op_type}") for _ in range(count)]
        if op_type == "Pad" or (op_type in ("Cast", "Identity") and inputs[0] in self._padded):
            self._padded.update(outputs)
        self.block.steps.append(Step(op_type, list(inputs), outputs, dict(attributes)))
        return outputs

    def _computed_extent(self, extent: Dim) -> Tensor:
        terms = []
        for names, factor in extent.terms.items():
            factors = [*map(self._unknown, names), *([p.constant(factor, int64)] if factor != 1 or not names else [])]
            terms.append(functools.reduce(operator.mul, factors))
        return functools.reduce(operator.add, terms)

    def _unknown(self, name: str) -> Tensor:
        if isinstance(name, Formula):
            return _FORMULAS[name.function](*(p.constant(extent, int64) for extent in name.operands))
        if Dim.named(name) not in self._carriers:
            raise NoConversion("the extent of its result cannot be computed in ONNX")
        tensor, axis = self._carriers[Dim.named(name)]
        return native(
            "Gather", [native("Shape", [tensor], ((tensor.ndim,), int64)), p.constant(axis, int64)], ((), int64)
        )

    def _arm(self, graph: Graph, inputs: list[Value]) -> Block:
        inner = Emitter(self)
        inner.values.update(zip(graph.inputs, inputs))
        inner.add_outputs(graph.outputs)
        return inner.block

    def _loop(self, node: Tensor, inputs: list[Value], hint: str) -> list[Value]:
        loop = node.params["loop"]
        carries, sequences, constants = loop.parts(node.inputs)
        length = p.constant(sequences[0].shape[0], int64)
        trips, forever = self.emit([length, p.constant(True, boolean)])
        inner = Emitter(self)
        turn, running, *states = (
            placeholder(*one) for one in (Type((), int64), Type((), boolean), *(x.type for x in carries))
        )
        for tensor in (turn, running, *states):
            inner.add_input(tensor, f"{hint}/carried")
        index = length - 1 - turn if loop.reverse else turn
        items = [native("Gather", [x, index], (x.shape[1:], x.dtype)) for x in sequences]
        inner.add_outputs([running, *loop.body.inline([*states, *items, *constants])])
        operands = [trips, forever, *inputs[: loop.carries]]
        values = self._step("Loop", operands, hint, len(loop.body.outputs), {"body": inner.block})
        results = [placeholder(*one) for one in node.results or ()]
        self.values.update(zip(results, values))
        stacks = [p.flip(x, 0) if loop.reverse else x for x in results[loop.carries :]]
        return self.emit([*results[: loop.carries], *stacks])


def _fixed(attribute: Any) -> Any:
    """An attribute cannot hold a free extent: `int` raises `UnknownExtent` for one."""
    if isinstance(attribute, tuple):
        return [_fixed(item) for item in attribute]
    return int(attribute) if isinstance(attribute, Dim) else attribute
