"""Shape and dtype inference as Symbol offers it: by variable name, with MXNet's marks for the unknown."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from glueball.core.dtypes import as_dtype
from glueball.graph.inference import Inference, PartialShape
from glueball.graph.node import Entry, Node
from glueball.runtime.state import state
from mxnet.base import MXNetError


def listed(names: Iterable[str], most: int = 10) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def require_names(given: Iterable[str], variables: Iterable[Node]) -> None:
    names = dict.fromkeys(node.name for node in variables)
    if unknown := [name for name in given if name not in names]:
        raise MXNetError(f"the symbol has no variable named {listed(unknown)}; its variables are: {listed(names)}")


def solve(
    heads: Sequence[Entry], shapes: Mapping[str, Any], dtypes: Mapping[str, Any], with_dtypes: bool = True
) -> Inference:
    """A shape or dtype of None says nothing."""
    found = Inference(heads, state.mode)
    named = [node for node in found.nodes if node.operator is None]
    return found.solve(
        {node: found.read_shape(shapes[node.name]) for node in named if shapes.get(node.name) is not None},
        {node: as_dtype(dtypes[node.name]) for node in named if dtypes.get(node.name) is not None},
        with_dtypes,
    )


def is_complete(shape: PartialShape | None) -> bool:
    return shape is not None and None not in shape


def spelled(shape: PartialShape | None) -> tuple[int, ...] | None:
    """A partial shape as MXNet gives it to users."""
    np_shape = state.mode.np_shape
    if shape is None:
        return None if np_shape else ()
    return tuple((-1 if np_shape else 0) if extent is None else extent for extent in shape)


def _question(symbol: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[dict[str, Any], list[list[Entry]]]:
    """What is given, by name, and the entries to answer for: arguments, outputs and auxiliary states."""
    arguments, states = symbol._partition()
    if args and kwargs:
        raise ValueError("give the known arguments by position or by name, not both")
    if len(args) > len(arguments):
        raise MXNetError(f"the symbol has {len(arguments)} arguments, but {len(args)} were described")
    given = kwargs or {node.name: value for node, value in zip(arguments, args)}
    return given, [[Entry(node) for node in arguments], symbol._heads, [Entry(node) for node in states]]


def _give_up(what: str, missing: Sequence[Entry]) -> tuple[None, None, None]:
    names = listed(node.output_name(index) for node, index in missing)
    warnings.warn(f"cannot infer the {what} of {names}; give more of them", stacklevel=4)
    return None, None, None


def shapes_of(symbol: Any, args: Sequence[Any], kwargs: dict[str, Any], partial: bool) -> Any:
    given, groups = _question(symbol, args, kwargs)
    for name, shape in given.items():
        if shape is not None and not isinstance(shape, tuple):
            raise TypeError(f"the shape of {name} must be a tuple, not {type(shape).__name__}")
    shapes = solve(symbol._heads, given, {}, with_dtypes=False).shapes
    missing = [entry for entry in (*groups[0], *groups[2], *groups[1]) if not is_complete(shapes.get(entry))]
    if missing and not partial:
        return _give_up("shapes", missing)
    return tuple([spelled(shapes.get(entry)) for entry in group] for group in groups)


def dtypes_of(symbol: Any, args: Sequence[Any], kwargs: dict[str, Any], partial: bool) -> Any:
    given, groups = _question(symbol, args, kwargs)
    dtypes = solve(symbol._heads, {}, given).dtypes
    missing = [entry for entry in (*groups[0], *groups[2], *groups[1]) if entry not in dtypes]
    if missing and not partial:
        return _give_up("dtypes", missing)
    return tuple([dtypes[entry].type if entry in dtypes else None for entry in group] for group in groups)
