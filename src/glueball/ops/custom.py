"""`Custom`: an operator that a user wrote in Python, run as a host step."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import DType, int64
from glueball.core.errors import MXNetError, require
from glueball.core.extents import Shape, agree_shapes
from glueball.core.tensor import Tensor, Type, current_origin
from glueball.ops import context
from glueball.ops.record import Updated, operator


class Session(Protocol):
    """One use of a definition, for one signature."""

    def forward(self, *inputs_and_states: np.ndarray) -> list[np.ndarray]:
        """A ticket that stands for this call, then the outputs, then the new states."""

    def backward(self, ticket: np.ndarray, *cotangents_inputs_outputs_states: np.ndarray) -> list[np.ndarray]:
        """A gradient for each input."""


class Definition(Protocol):
    """What the front end makes of a user's description of an operator, for one set of attributes."""

    arguments: Sequence[str]
    outputs: Sequence[str]
    states: Sequence[str]

    def shapes(self, arguments: Sequence[Shape | None]) -> tuple[list[Any], list[Any]]:
        """The shapes of the arguments and states, and of the outputs; None for one that is not told."""

    def dtypes(self, arguments: Sequence[DType]) -> tuple[list[DType], list[DType]]:
        """`shapes`, for dtypes."""

    def session(self, inputs: Sequence[Type], outputs: Sequence[Type], training: bool, in_graph: bool) -> Session:
        """`in_graph` tells a graph's node, which keeps its operator object between calls, from a single call."""


_factories: dict[str, Callable[[Mapping[str, str]], Definition]] = {}


def define(op_type: str, factory: Callable[[Mapping[str, str]], Definition]) -> None:
    _factories[op_type] = factory
    _cached_definition.cache_clear()


@functools.lru_cache(1024)
def _cached_definition(op_type: str, **attributes: str) -> Definition:
    require(op_type in _factories, f"no operator is registered as {op_type!r}; see mx.operator.register")
    return _factories[op_type](attributes)


def _definition(at: Any) -> Definition:
    return _cached_definition(**vars(at))


def _input_names(at: Any) -> list[str]:
    return [*_definition(at).arguments, *_definition(at).states]


def _concrete(shapes: Sequence[Shape | None]) -> list[Shape | None]:
    """Users' shape functions compute with plain integers, so an unknown extent postpones them."""
    return [None if shape is None else tuple(map(int, shape)) for shape in shapes]


def _sizes(at: Any, *shapes: Shape | None) -> dict[str, Any]:
    definition = _definition(at)
    return dict(zip(_input_names(at), definition.shapes(_concrete(shapes[: len(definition.arguments)]))[0]))


def _dtypes(at: Any, first: DType) -> dict[str, DType]:
    definition = _definition(at)
    return dict(zip(_input_names(at), definition.dtypes([first] * len(definition.arguments))[0]))


def _no_second_order(*_: Any) -> NoReturn:
    raise MXNetError("Custom: the gradient of an operator written in Python cannot be differentiated again")


@operator(
    "Custom",
    "_npi_Custom",
    inputs=_input_names,
    outputs=lambda at: _definition(at).outputs,
    mutates=lambda at: _definition(at).states,
    sizes=_sizes,
    dtypes=_dtypes,
    precision="full",
)
def custom(*data: Tensor, op_type: str, **attributes: str) -> Updated:
    """The operator that `mx.operator.register(op_type)` names. Further keywords reach its `CustomOpProp` as text."""
    definition = _cached_definition(op_type=op_type, **attributes)
    arguments, states = data[: len(definition.arguments)], data[len(definition.arguments) :]
    input_shapes, output_shapes = definition.shapes(_concrete([x.shape for x in arguments]))
    for name, x, shape in zip((*definition.arguments, *definition.states), data, input_shapes):
        agree_shapes(x.shape, x.shape if shape is None else shape, f"{name} must have the shape that {op_type} infers")
    require(None not in output_shapes, f"{op_type}.infer_shape must give a shape for every output")
    output_types = list(map(Type, output_shapes, definition.dtypes([x.dtype for x in arguments])[1]))
    origin = current_origin()  # only a graph's nodes have names
    session = definition.session(
        [x.type for x in data], output_types, context.is_training(), bool(origin and origin.name)
    )
    count = len(output_types)

    def gradient(cotangents: list[Tensor], results: list[Tensor], *inputs: Tensor) -> list[Tensor | None]:
        given = inputs[: len(arguments)]
        operands = [results[0], *cotangents[1 : 1 + count], *given, *results[1:]]
        found = p.host_call(session.backward, operands, [x.type for x in given], _no_second_order) if given else []
        return [*found, *[None] * len(states)]

    results = p.host_call(session.forward, data, [((), int64), *output_types, *[x.type for x in states]], gradient)
    return Updated(results[1 : 1 + count], dict(enumerate(results[1 + count :], len(arguments))))
