"""The table of ONNX operators: for each, a function whose parameters have the names of its inputs and attributes."""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np

from glueball.core.errors import MXNetError, require
from glueball.core.evaluation import evaluate_graph, without_markers
from glueball.core.extents import UnknownExtent
from glueball.core.graph import Graph, ancestors
from glueball.core.primitives.leaves import EXTENT
from glueball.core.tensor import INPUT, Tensor

Body = TypeVar("Body", bound=Callable[..., Any])

# An input that shapes the computation, such as Reshape's second. It arrives as a NumPy array or None.
# Older opsets have many of these as attributes, under the same names.
Value: TypeAlias = Annotated[Any, "value"]
# What a rule may ask about its node: the opset's version, and how many outputs are wanted.
_ABOUT_THE_NODE = ("opset", "outputs")


@dataclass(frozen=True)
class Rule:
    body: Callable[..., Any]
    is_random: bool = False
    on_host: bool = False  # it takes and gives NumPy arrays, and the results' shapes depend on their values
    gives_sequence: bool = False
    most_outputs: int | None = None
    first_opset: int = 1

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.body)

    @cached_property
    def value_positions(self) -> list[int]:
        return [at for at, one in enumerate(self.signature.parameters.values()) if one.annotation == Value]

    def bind(self, inputs: Sequence[Any], attrs: Mapping[str, Any], opset: int, outputs: int) -> inspect.BoundArguments:
        """The arguments of a call. What the rule does not know of is refused, so nothing is ignored."""
        parameters = self.signature.parameters
        require(self.most_outputs is None or outputs <= self.most_outputs, f"its output {outputs} is not supported")
        require(opset >= self.first_opset, f"its form in opset {opset} is not supported")
        for name, value in attrs.items():
            require(name in parameters, f"its attribute {name!r} is not supported")
            if typing.get_origin(choices := parameters[name].annotation) is Literal:
                require(value in typing.get_args(choices), f"{name}={value!r} is not supported")
        about = {name: fact for name, fact in zip(_ABOUT_THE_NODE, (opset, outputs)) if name in parameters}
        try:
            return self.signature.bind(*inputs, **attrs, **about)
        except TypeError as error:
            raise MXNetError(f"its inputs and attributes do not fit: {error}") from None

    def __call__(self, inputs: Sequence[Any], attrs: Mapping[str, Any], opset: int, outputs: int) -> list[Any]:
        call = self.bind(inputs, attrs, opset, outputs)
        for name, given in call.arguments.items():
            if self.signature.parameters[name].annotation == Value and given is not None:
                call.arguments[name] = value_of(given) if isinstance(given, Tensor) else np.asarray(given)
        results = self.body(*call.args, **call.kwargs)
        return list(results) if isinstance(results, (list, tuple)) else [results]


RULES: dict[str, Rule] = {}


def rule(*names: str, **facts: Any) -> Callable[[Body], Body]:
    """Register a function under ONNX's names for it. The keywords are the fields of `Rule`."""

    def register(body: Body) -> Body:
        RULES.update(dict.fromkeys(names, Rule(body, **facts)))
        return body

    return register


def value_of(x: Tensor) -> np.ndarray:
    """What a tensor holds that was computed from shapes and constants alone."""
    primitives = {node.primitive for node in ancestors([x])}
    if EXTENT in primitives:
        raise UnknownExtent("a shape")
    require(INPUT not in primitives, "it needs a value that is known only when the graph runs")
    with np.errstate(all="ignore"):
        return np.asarray(evaluate_graph(without_markers(Graph([], [x])), [])[0])


def ints(value: Any) -> list[int]:
    return [int(item) for item in np.ravel(value)]
