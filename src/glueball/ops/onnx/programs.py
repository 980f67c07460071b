"""Short lists of ONNX nodes: how they are traced, and the JSON that a saved graph keeps them in."""

import base64
import contextlib
import functools
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import as_dtype
from glueball.core.errors import InvalidValue, MXNetError, require
from glueball.core.tensor import Tensor
from glueball.ops.onnx.rules import RULES, Rule, value_of

SHAPE_READERS = ("Shape", "Size", "SequenceLength")


class Step(NamedTuple):
    """One ONNX node. An input or output that is left out has the name ""."""

    op: str
    opset: int
    inputs: list[str]
    outputs: list[str]
    attrs: dict[str, Any]
    name: str = ""

    @property
    def rule(self) -> Rule:
        require(self.op in RULES, f"the ONNX operator {self.op} is not supported")
        return RULES[self.op]

    @property
    def programs(self) -> list["Program"]:
        return [attr for attr in self.attrs.values() if isinstance(attr, Program)]

    @property
    def reads(self) -> list[str]:
        """The inputs, and what the step's subgraphs take from around them."""
        captured = (name for program in self.programs for name in program.captured)
        return [name for name in dict.fromkeys([*self.inputs, *captured]) if name]


class Program(NamedTuple):
    inputs: list[str]
    steps: list[Step]
    outputs: list[str]

    @property
    def captured(self) -> list[str]:
        own = {*self.inputs, *(name for step in self.steps for name in step.outputs)}
        read = (*(name for step in self.steps for name in step.reads), *self.outputs)
        return [name for name in dict.fromkeys(read) if name not in own]

    def trace(self, arguments: Sequence[Tensor], outer: Mapping[str, Tensor] | None = None) -> list[Tensor]:
        require(len(arguments) == len(self.inputs), f"expected {len(self.inputs)} inputs, but got {len(arguments)}")
        scope = {**(outer or {}), **dict(zip(self.inputs, arguments))}
        for step in self.steps:
            with blaming(step):
                scope.update(zip(step.outputs, _traced(step, scope)))
        require(scope.keys() >= set(self.outputs), "no step gives one of the program's outputs")
        return [scope[name] for name in self.outputs]


@contextlib.contextmanager
def blaming(step: Step) -> Iterator[None]:
    """Rules do not check all that a model could get wrong, so Python's and NumPy's complaints count as theirs."""
    try:
        yield
    except (MXNetError, ValueError, IndexError, KeyError, TypeError, AttributeError, ArithmeticError) as error:
        raise MXNetError(f"ONNX's {step.op}: {error}") from None


def _traced(step: Step, scope: Mapping[str, Tensor]) -> list[Tensor]:
    inputs: list[Any] = [scope[name] if name else None for name in step.inputs]
    if step.rule.on_host:
        arrays = [None if x is None else value_of(x) for x in inputs]
        return [p.constant(x, x.dtype) for x in step.rule(arrays, step.attrs, step.opset, len(step.outputs))]
    closures = {key: functools.partial(x.trace, outer=scope) for key, x in step.attrs.items() if isinstance(x, Program)}
    results = step.rule(inputs, step.attrs | closures, step.opset, len(step.outputs))
    require(len(results) >= len(step.outputs), f"it has {len(results)} results for {len(step.outputs)} outputs")
    return [p.cast(x, x.dtype) if isinstance(x, Tensor) else x for x in results]  # none is weak


def values_needed(step: Step) -> set[str]:
    """The names of which tracing `step` needs the values, and not only the types."""
    if step.rule.on_host:
        return set(step.reads)
    needed = {name for at, name in enumerate(step.inputs) if at in step.rule.value_positions}
    for program in step.programs:
        # A loop's first output is its condition. What a body needs of a carry, it needs of the round before too.
        wanted, known = set(program.outputs[:1] if step.op == "Loop" else ()), -1
        sources = dict(zip(reversed(program.inputs), reversed(step.inputs)))
        following = dict(zip(program.inputs[step.op == "Loop" :], program.outputs))
        while known < len(wanted):
            known = len(wanted)
            wanted = with_sources(program.steps, wanted | {following[x] for x in wanted if x in following})
        needed |= wanted.intersection(program.captured) | {sources[name] for name in wanted if name in sources}
    return needed - {""}


def with_sources(steps: Sequence[Step], names: Iterable[str] = ()) -> set[str]:
    """All names of which `steps` need the values, if those of `names` are wanted."""
    wanted = set(names)
    for step in reversed(steps):
        wanted |= values_needed(step)
        if step.op not in SHAPE_READERS and wanted.intersection(step.outputs):
            wanted.update(step.reads)
    return wanted


def sequences_from(step: Step, known: Collection[str]) -> list[str]:
    """The outputs of `step` that are sequences, if those in `known` are."""
    if step.op == "If":
        arm, inner = step.attrs["then_branch"], set(known)
        for one in arm.steps:
            inner.update(sequences_from(one, inner))
        return [name for name, source in zip(step.outputs, arm.outputs) if source in inner]
    if step.op in ("Identity", "Loop"):
        sources = step.inputs[2:] if step.op == "Loop" else step.inputs
        return [name for name, source in zip(step.outputs, sources) if name and source in known]
    return step.outputs if step.rule.gives_sequence else []


def _plain(value: Any) -> Any:
    if isinstance(value, Program):
        steps = [[x.op, x.opset, x.inputs, x.outputs, {k: _plain(v) for k, v in x.attrs.items()}] for x in value.steps]
        return {"inputs": value.inputs, "steps": steps, "outputs": value.outputs}
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "data": base64.b64encode(value.tobytes()).decode()}
    return value


def _revived(fields: dict[str, Any]) -> Any:
    if fields.keys() == {"inputs", "steps", "outputs"}:
        return Program(fields["inputs"], [Step(*step) for step in fields["steps"]], fields["outputs"])
    if fields.keys() == {"dtype", "shape", "data"}:
        return np.frombuffer(base64.b64decode(fields["data"]), as_dtype(fields["dtype"])).reshape(fields["shape"])
    return fields


def to_text(program: Program) -> str:
    return json.dumps(_plain(program), separators=(",", ":"))


@functools.lru_cache(maxsize=4096)
def from_text(text: str) -> Program:
    try:
        program = json.loads(text, object_hook=_revived)
    except (ValueError, TypeError, RecursionError):
        program = None
    if not isinstance(program, Program):
        raise InvalidValue("the attribute 'program' is not one that the ONNX importer wrote")
    return program
