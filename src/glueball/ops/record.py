"""The operator record: names, typed attributes and a pure body over primitives, declared in one place."""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, TypeVar

from glueball.core import primitives as p
from glueball.core.errors import InvalidValue, MXNetError, OutOfMemory
from glueball.core.tensor import Origin, Tensor, attributed_to
from glueball.ops.attributes import Parser, parse_int, parse_scalar, parser_for
from glueball.ops.context import Trace, tracing

Body = TypeVar("Body", bound=Callable[..., Any])
REQUIRED: Any = inspect.Parameter.empty
NUMPY_PREFIXES = ("_np_", "_npi_", "_npx_")
# What an operator computes in under mixed precision: the low type; float32; float32 if one input has it; whatever its
# inputs have; or float32, for an operator that starts a backward pass with a gradient of its own.
Precision = Literal["low", "full", "widest", "own", "loss"]


class Attributes(SimpleNamespace):
    """An operator's parsed attributes, defaults included."""


class Attribute(NamedTuple):
    parse: Parser
    default: Any


class Updated:
    """What a body returns when it mutates: its outputs, and new values by input name.

    A variadic body passes `{position: value}` instead. The runtime writes the values back.
    """

    def __init__(self, outputs: Any, by_position: Mapping[int, Tensor] | None = None, /, **by_name: Tensor) -> None:
        self.outputs, self.by_position, self.by_name = outputs, dict(by_position or {}), by_name


class Traced(NamedTuple):
    outputs: list[Tensor]
    updates: dict[int, Tensor]  # by the position of the input


@dataclass(eq=False)
class Operator:
    """Positional parameters of `body` are the inputs (`*data` for any number), keyword-only ones the attributes.

    Every rule below that takes `at` gets the parsed `Attributes`.
    """

    names: tuple[str, ...]  # the first is what saved graphs call it; the others are aliases
    body: Callable[..., Any]
    # A count, the outputs' names, or `rule(at)` giving either.
    outputs: Any = 1
    # For each input that may be left out, `rule(at)` saying whether it is there.
    optional: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    # `rule(at)` giving the names of a variadic body's inputs, where attributes other than `num_args` set them.
    inputs: Callable[[Any], Sequence[str]] | None = None
    # The attribute that graphs keep a variadic operator's number of inputs in. The body need not declare it.
    count_attribute: str | None = None
    # `rule(at, *shapes)` giving {input name: shape} for weights and labels. It is asked once the first input has
    # a shape; the others may still be None.
    sizes: Callable[..., Mapping[str, Any]] | None = None
    # All inputs and outputs have one shape, so inference carries it in any direction.
    same_shape: bool = False
    # Inputs that a graph creates in a dtype other than the first input's: `rule(at, first_dtype)` giving a dict.
    dtypes: Callable[[Any, Any], Mapping[str, Any]] | None = None
    # The inputs that the body updates, or `rule(at)` giving them. Graphs list them as auxiliary states.
    mutates: Any = ()
    mutates_in: Literal["forward", "backward"] = "forward"
    # Inputs that a graph creates with an initializer of their own, as the text of its `__init__` annotation.
    initializers: Mapping[str, str] = field(default_factory=dict)
    # A 0-d result stays 0-d without NumPy shapes too, as those of the NumPy operators do.
    keeps_0d: bool = False
    # `measure(at, *numpy_inputs)` giving the extents that depend on values; see `context.free_extent`.
    measure: Callable[..., Sequence[int]] | None = None
    precision: Precision = "widest"
    # Values of attributes with which the precision is "full" instead.
    full_precision_if: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # Inputs, such as lengths, that "low" leaves alone.
    exact_inputs: Sequence[str] = ()

    @property
    def default_precision(self) -> Precision:
        """`precision`, or what the other rules imply: a subgraph is not converted, and states keep their dtypes."""
        if "subgraphs" in self.attributes:
            return "full"
        return "own" if self.precision == "widest" and self.mutates else self.precision

    @property
    def name(self) -> str:
        return self.names[0]

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.body).parameters.values())

    @cached_property
    def declared_inputs(self) -> tuple[str, ...]:
        return tuple(one.name for one in self.parameters if one.kind is one.POSITIONAL_OR_KEYWORD)

    @cached_property
    def is_variadic(self) -> bool:
        return any(one.kind is one.VAR_POSITIONAL for one in self.parameters)

    @cached_property
    def takes_any_attribute(self) -> bool:
        """The body has `**attributes`, which arrive as text."""
        return any(one.kind is one.VAR_KEYWORD for one in self.parameters)

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        declared = (one for one in self.parameters if one.kind is one.KEYWORD_ONLY)
        return {one.name: Attribute(parser_for(one.annotation), one.default) for one in declared}

    @cached_property
    def scalars(self) -> tuple[str, ...]:
        return tuple(name for name, attribute in self.attributes.items() if attribute.parse is parse_scalar)

    def parse(self, given: Mapping[str, Any]) -> Attributes:
        """Typed attributes from Python values or texts. None stands for the default; `__names__` are annotations."""
        parsed = {name: attribute.default for name, attribute in self.attributes.items()}
        for name, value in given.items():
            if name in self.attributes:
                parsed[name] = self.parse_one(name, value)
            elif name == self.count_attribute:
                parsed[name] = self.parse_one(name, value, Attribute(parse_int, None))
            elif name.startswith("__") and name.endswith("__"):
                continue
            elif self.takes_any_attribute:
                parsed[name] = str(value)
            else:
                self._report_unknown(name)
        for name, value in parsed.items():
            if value is REQUIRED:
                raise MXNetError(f"{self.name}: the attribute {name!r} is required")
        return Attributes(**parsed)

    def _report_unknown(self, name: str) -> None:
        """An error; but MXNet's operators without attributes took any, and libraries pass some, so those only warn."""
        if self.attributes or self.name.startswith(NUMPY_PREFIXES):
            known = ", ".join(self.attributes) or "none"
            raise MXNetError(f"{self.name}: there is no attribute {name!r}; its attributes are: {known}")
        warnings.warn(f"{self.name} has no attributes, so {name!r} has no effect", stacklevel=2)

    def parse_one(self, name: str, value: Any, attribute: Attribute | None = None) -> Any:
        attribute = attribute or self.attributes[name]
        try:
            return attribute.parse(value)
        except ValueError as error:
            if value is None or (isinstance(value, str) and value == "None"):
                return attribute.default
            raise InvalidValue(f"{self.name}: the attribute {name!r} must be {error}, not {value!r}") from None

    def input_names(self, at: Attributes, count: int = 0) -> Sequence[str]:
        """The inputs that these attributes call for. `count` is how many a variadic call was given."""
        if self.inputs:
            return self.inputs(at)
        named = [name for name in self.declared_inputs if name not in self.optional or self.optional[name](at)]
        if not self.is_variadic:
            return named
        count = getattr(at, self.count_attribute or "", None) or count
        return [*named, *(f"arg{index}" for index in range(count - len(named)))]

    def checked_input_names(self, at: Attributes, count: int, title: str) -> Sequence[str]:
        """`input_names`, for a call with `count` inputs. `title` opens the error if that is the wrong number."""
        names = self.input_names(at, count)
        if len(names) != count:
            raise MXNetError(f"{title}: expected {len(names)} inputs ({', '.join(names)}), but got {count}")
        if not count and self.declared_inputs and (self.is_variadic or self.declared_inputs[0] not in self.optional):
            raise MXNetError(f"{title}: expected at least one input")
        return names

    def output_names(self, at: Attributes) -> Sequence[str]:
        outputs = self.outputs(at) if callable(self.outputs) else self.outputs
        if not isinstance(outputs, int):
            return outputs
        return ["output"] if outputs == 1 else [f"output{index}" for index in range(outputs)]

    def mutated_inputs(self, at: Attributes) -> Sequence[str]:
        return self.mutates(at) if callable(self.mutates) else self.mutates

    def trace(self, trace: Trace, inputs: Sequence[Tensor], at: Attributes, node_name: str = "") -> Traced:
        """Run the body on abstract tensors. Its errors come back naming the operator and the inputs."""
        title = f"{self.name} (node {node_name!r})" if node_name else self.name
        names = self.checked_input_names(at, len(inputs), title)
        keywords = {name: value for name, value in vars(at).items() if name != self.count_attribute}
        if self.count_attribute in self.attributes:
            keywords[self.count_attribute] = len(inputs)
        with tracing(trace), attributed_to(Origin(self.name, node_name)):
            for name in self.scalars:
                if not isinstance(keywords[name], Tensor):
                    keywords[name] = p.constant(keywords[name])
            try:
                if self.is_variadic:
                    result = self.body(*inputs, **keywords)
                else:
                    result = self.body(**dict(zip(names, inputs)), **keywords)
            except MXNetError as error:
                listed = ", ".join(f"{name} {x.shape} {x.dtype}" for name, x in zip(names[:8], inputs))
                raise type(error)(f"{title}: {error}" + (f". Inputs: {listed}" if inputs else "")) from None
            except MemoryError as error:  # in a table of constants
                raise OutOfMemory(f"{title}: out of memory: {error}") from None
            except OverflowError:
                raise InvalidValue(f"{title}: an attribute or a size is too large for its type") from None
            return self._collect(result, names, trace)

    def _collect(self, result: Any, names: Sequence[str], trace: Trace) -> Traced:
        updates: dict[int, Tensor] = {}
        if isinstance(result, Updated):
            updates = result.by_position | {names.index(name): value for name, value in result.by_name.items()}
            result = result.outputs
        outputs = [p.cast(x, x.dtype) for x in ([result] if isinstance(result, Tensor) else result)]  # none is weak
        if not (trace.mode.np_shape or self.keeps_0d or self.name.startswith(NUMPY_PREFIXES)):
            outputs = [x if x.ndim else p.reshape(x, (1,)) for x in outputs]
        return Traced(outputs, updates)


OPERATORS: dict[str, Operator] = {}


def operator(*names: str, **rules: Any) -> Callable[[Body], Body]:
    """Register a body under its name and aliases. The keywords are the fields of `Operator`."""

    def register(body: Body) -> Body:
        record = Operator(names, body, **rules)
        for name in names:
            if OPERATORS.setdefault(name, record) is not record:
                raise ValueError(f"the operator {name} is registered twice")
        return body

    return register


def find_operator(name: str) -> Operator:
    if name not in OPERATORS:
        raise MXNetError(f"there is no operator named {name!r}")
    return OPERATORS[name]
