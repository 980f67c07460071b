"""From a model's steps to the operator graph and its parameters."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from glueball.core.dtypes import CODE_OF, float32, float64, is_float
from glueball.core.errors import MXNetError, require
from glueball.formats.files import Path, local_path
from glueball.formats.onnx_import.layers import LAYERS
from glueball.formats.onnx_import.reading import Declared, Model, load, read
from glueball.graph.node import Entry, Node, auxiliary_states, post_order
from glueball.ops import attributes, find_operator
from glueball.ops.onnx.programs import (
    SHAPE_READERS,
    Program,
    Step,
    sequences_from,
    to_text,
    values_needed,
    with_sources,
)

_LARGEST_INLINE = 64  # elements of a constant that is kept in its readers instead of among the parameters


class Imported(NamedTuple):
    heads: list[Entry]
    inputs: list[Node]  # all that the model declares, used or not
    arguments: dict[str, np.ndarray]
    states: dict[str, np.ndarray]
    types: dict[str, Declared]


def from_file(path: Path) -> Imported:
    model, name = load(path), local_path(path)
    try:
        return build(read(model, os.path.dirname(os.path.abspath(name))))
    except MXNetError as error:
        raise MXNetError(f"{name}: {error}") from None
    except (TypeError, ValueError, LookupError, AttributeError) as error:  # a field may hold anything
        raise MXNetError(f"{name}: this model is damaged, or is not valid ONNX: {error!r}") from error


def build(model: Model) -> Imported:
    builder = _Builder(model)
    for step in model.program.steps:
        builder.add(step)
    heads = [builder.entry(name) for name in model.program.outputs]
    nodes = post_order(heads)
    states = auxiliary_states(nodes)
    stored = {
        node: builder.constants[node.name] for node in nodes if not node.operator and node.name in builder.constants
    }
    arguments = {node.name: value for node, value in stored.items() if node not in states}
    kept_states = {node.name: value for node, value in stored.items() if node in states}
    return Imported(heads, builder.inputs, arguments, kept_states, model.types)


def _is_pure(step: Step) -> bool:
    return not step.rule.is_random and all(_is_pure(inner) for program in step.programs for inner in program.steps)


class _Builder:
    def __init__(self, model: Model) -> None:
        self.weights, self.constants, self.types = model.weights, dict(model.weights), dict(model.types)
        self.entries: dict[str, Entry] = {}
        self.names: set[str] = set()
        self.sources: dict[str, tuple[int, Step]] = {}  # each value's step, and that step's place in the model
        self.static: set[str] = set()  # the values that follow from shapes and constants alone
        self.sequences: set[str] = set()  # no node gives one; whoever reads it holds the steps that make it
        self.inputs = [self._input(name) for name in model.program.inputs]

    def _input(self, name: str) -> Node:
        dtype, shape = self.types.get(name, Declared())
        node = Node(None, name, {} if dtype is None else {"__dtype__": str(CODE_OF[dtype])})
        self.entries[name] = Entry(node)
        if shape == ():  # without NumPy's shapes, a scalar comes as (1,)
            step = Step("Reshape", 1, [name], [name], {"shape": []}, f"{name}_scalar")
            self.entries[name] = Entry(
                self._node(step, "_onnx", {"program": to_text(Program([name], [step], [name]))}, [name])
            )
        return node

    def _is_inline(self, name: str) -> bool:
        """Scalars, empty arrays, and small constants other than weights."""
        if (value := self.constants.get(name)) is None:
            return False
        is_weight = name in self.weights and is_float(value.dtype)
        return not value.ndim or not value.size or (value.size <= _LARGEST_INLINE and not is_weight)

    def _constant_step(self, name: str) -> Step:
        return Step("Constant", 1, [], [name], {"value": self.constants[name]}, name)

    def entry(self, name: str) -> Entry:
        if name not in self.entries:
            require(name in self.constants, f"the model reads {name!r} before any node gives it")
            value = self.constants[name]
            if self._is_inline(name):
                self._add_program(self._constant_step(name))
            else:
                attrs = {"__shape__": str(value.shape), "__dtype__": str(CODE_OF[value.dtype])}
                is_learned = name in self.weights and is_float(value.dtype)
                self.entries[name] = Entry(Node(None, name, attrs if is_learned else attrs | {"__lr_mult__": "0"}))
        return self.entries[name]

    def add(self, step: Step) -> None:
        if step.op == "Constant":
            self.constants[step.outputs[0]] = step.attrs["value"]
            return
        if step.op == "Identity" and step.inputs[0] in self.weights:  # how exporters store equal weights once
            self.weights[step.outputs[0]] = self.constants[step.outputs[0]] = self.weights[step.inputs[0]]
            return
        self.sources.update(dict.fromkeys(step.outputs, (len(self.sources), step)))
        if sequences := sequences_from(step, self.sequences):
            require(_is_pure(step), f"{step.op} (node {step.name!r}): a sequence of random draws is not supported")
            self.sequences.update(sequences)
        elif step.op in SHAPE_READERS or (_is_pure(step) and all(map(self._is_static, step.reads))):
            self.static.update(step.outputs)
        if len(sequences) < len(step.outputs) and not self._add_layer(step):
            self._add_program(step)

    def _is_static(self, name: str) -> bool:
        return name in self.constants or name in self.static

    def _declared(self, name: str) -> Declared:
        value = self.constants.get(name)
        return self.types.get(name, Declared()) if value is None else Declared(value.dtype, value.shape)

    def _node(self, step: Step, operator: str, attrs: dict[str, Any], inputs: Sequence[str]) -> Node:
        name = step.name
        while name in self.names:
            name = f"{name}_{len(self.names)}"
        self.names.add(name)
        texts = {key: attributes.to_text(value) for key, value in attrs.items()}
        return Node(find_operator(operator), name, texts, [self.entry(one) for one in inputs])

    def _add_layer(self, step: Step) -> bool:
        types = [self._declared(name) for name in step.inputs]
        is_plain = all(
            x.shape and 0 not in x.shape and x.dtype is not None and x.dtype == types[0].dtype for x in types
        )
        if step.op not in LAYERS or len(step.outputs) != 1 or not is_plain or types[0].dtype not in (float32, float64):
            return False
        if step.op == "BatchNormalization" and not all(name in self.weights for name in step.inputs[3:]):
            return False  # its statistics become auxiliary states, which are variables
        if layer := LAYERS[step.op](step, [x.shape or () for x in types]):
            self.entries[step.outputs[0]] = Entry(self._node(step, *layer, step.inputs))
        return layer is not None

    def _asked_for(self, step: Step) -> list[str]:
        return sorted(values_needed(step) | self.sequences.intersection(step.reads))

    def _prelude(self, step: Step) -> list[Step]:
        """The steps that give the sequences of `step`, and the values that it needs, as far as those are static."""
        pending, seen, found = [] if step.rule.on_host else self._asked_for(step), set(), {}
        while pending:
            if (name := pending.pop()) not in seen and (self._is_static(name) or name in self.sequences):
                seen.add(name)
                if name not in self.constants:
                    place, source = self.sources[name]
                    found[place] = source
                    is_computed = name in self.static and source.op not in SHAPE_READERS
                    pending += source.reads if is_computed else self._asked_for(source)
        steps = [found[place] for place in sorted(found)]
        read = dict.fromkeys(name for one in (*steps, step) for name in one.reads)
        inline = [x for x in read if x in self.constants and (x in seen or self._is_inline(x))]
        return [] if step.rule.on_host else [*map(self._constant_step, inline), *steps]

    def _add_program(self, step: Step) -> None:
        steps, outputs = (
            [*self._prelude(step), step],
            [name for name in step.outputs if name and name not in self.sequences],
        )
        inputs = Program([], steps, outputs).captured
        attrs: dict[str, Any] = {"program": to_text(Program(inputs, steps, outputs))}
        operator, needed = "_onnx_on_host" if step.rule.on_host else "_onnx", with_sources(steps)
        if not step.rule.on_host and needed.intersection(inputs):
            operator, attrs["by_value"] = "_onnx_by_value", tuple(at for at, x in enumerate(inputs) if x in needed)
        attrs |= self._hints(inputs, outputs, is_measured=operator != "_onnx")
        self.entries.update(zip(outputs, self._node(step, operator, attrs, inputs).outputs()))

    def _hints(self, inputs: Sequence[str], outputs: Sequence[str], is_measured: bool) -> dict[str, Any]:
        """What inference cannot find out alone. It takes a result's dtype for that of the first input."""
        dtypes = {str(self._declared(name).dtype) for name in outputs}
        ranks = {None if (shape := self._declared(name).shape) is None else len(shape) for name in outputs}
        obvious = [] if is_measured else [str(self._declared(name).dtype) for name in inputs[:1]]
        hints: dict[str, Any] = {}
        if len(dtypes) == 1 and dtypes.isdisjoint(["None", *obvious]):
            hints["dtype"] = dtypes.pop()
        if is_measured and len(ranks) == 1 and None not in ranks:
            hints["rank"] = ranks.pop()
        return hints
