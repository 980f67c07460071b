"""Operators written in Python, and the list of all operators."""

import functools
import typing
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from glueball.ops import OPERATORS, custom, find_operator
from glueball.ops.attributes import to_text
from glueball.ops.record import REQUIRED
from glueball.runtime.dispatch import clear_programs
from mxnet._frontend.custom import PropDefinition

__all__ = [
    "CustomOp",
    "CustomOpProp",
    "OperatorArguments",
    "get_all_registered_operators",
    "get_operator_arguments",
    "register",
]

Prop = TypeVar("Prop", bound=type)


class CustomOp:
    """The computation of an operator of your own. What `forward` keeps on `self` is there for its `backward`."""

    def forward(self, is_train: bool, req: list[str], in_data: list[Any], out_data: list[Any], aux: list[Any]) -> None:
        """Fill `out_data` from `in_data`, with `assign`. Outputs start as zeros, and `aux` may be changed."""

    def backward(
        self,
        req: list[str],
        out_grad: list[Any],
        in_data: list[Any],
        out_data: list[Any],
        in_grad: list[Any],
        aux: list[Any],
    ) -> None:
        """Fill `in_grad` from `out_grad`, with `assign`. Gradients start as zeros."""

    def assign(self, dst: Any, req: str, src: Any) -> None:
        """Write `src` to `dst`, add it, or do nothing, as `req` asks."""
        if req in ("write", "inplace"):
            dst[...] = src
        elif req == "add":
            dst[...] = dst + src
        elif req != "null":
            raise ValueError(f"req must be 'write', 'inplace', 'add' or 'null', not {req!r}")


class CustomOpProp:
    """The description of an operator of your own. A subclass's constructor gets the call's keywords, as text.

    An operator without `need_top_grad` is a loss, whose gradient does not depend on `out_grad`.
    """

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        return ["data"]

    def list_outputs(self) -> list[str]:
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        return []

    def infer_shape(self, in_shape: list[Any]) -> Any:
        """The shapes of the arguments, outputs and states. By default each output is shaped like the first input."""
        return in_shape, [in_shape[0] for _ in self.list_outputs()], []

    def infer_type(self, in_type: list[Any]) -> Any:
        """`infer_shape`, for dtypes. By default outputs and states take the first input's."""
        return self._like(in_type, in_type[0] if in_type else "float32")

    def infer_storage_type(self, in_stype: list[str]) -> Any:
        """Never asked: an operator of your own gets dense arrays, and gives dense ones."""
        return self._like(in_stype, "default")

    def infer_storage_type_backward(
        self, ograd_stype: Any, in_stype: Any, out_stype: Any, igrad_stype: Any, aux_stype: Any
    ) -> Any:
        """Never asked: gradients are dense too."""
        return tuple(["default"] * len(part) for part in (ograd_stype, in_stype, out_stype, igrad_stype, aux_stype))

    def declare_backward_dependency(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        """A hint at what `backward` reads. It is given everything."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Any, in_shapes: list[Any], in_dtypes: list[Any]) -> CustomOp:
        """The `CustomOp` for inputs of these shapes and dtypes."""
        return CustomOp()

    def _like(self, inputs: list[Any], rest: Any) -> tuple[list[Any], ...]:
        return inputs, [rest] * len(self.list_outputs()), [rest] * len(self.list_auxiliary_states())


def register(reg_name: str) -> Callable[[Prop], Prop]:
    """A decorator that makes a `CustomOpProp` subclass callable as `Custom(..., op_type=reg_name)`."""

    def define(prop_class: Prop) -> Prop:
        custom.define(reg_name, functools.partial(PropDefinition, reg_name, prop_class))
        clear_programs()  # calls of an earlier operator of this name have been traced
        return prop_class

    return define


def get_all_registered_operators() -> list[str]:
    """Every operator's names and aliases."""
    return sorted(OPERATORS)


class OperatorArguments(NamedTuple):
    narg: int
    names: Sequence[str]
    types: Sequence[str]


def _type_text(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return "{" + ", ".join(map(repr, sorted(arguments, key=str))) + "}"
    if origin is typing.Annotated:
        return "float" if arguments[0] in (Any, int | float) else _type_text(arguments[0])
    if origin is tuple:
        return "Shape(tuple)" if arguments[0] in (int, int | None) else f"tuple of <{_type_text(arguments[0])}>"
    if type(None) in arguments:
        return " or ".join("None" if one is type(None) else _type_text(one) for one in arguments)
    return {bool: "boolean", str: "string"}.get(annotation) or annotation.__name__


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """An operator's inputs and attributes, each with a description of its type."""
    described = {}
    for parameter in find_operator(op_name).parameters:
        if parameter.kind is parameter.KEYWORD_ONLY:
            need = "required" if parameter.default is REQUIRED else f"optional, default={to_text(parameter.default)}"
            described[parameter.name] = f"{_type_text(parameter.annotation)}, {need}"
        elif parameter.kind is not parameter.VAR_KEYWORD:
            described[parameter.name] = "NDArray-or-Symbol" + "[]" * (parameter.kind is parameter.VAR_POSITIONAL)
    return OperatorArguments(len(described), list(described), list(described.values()))
