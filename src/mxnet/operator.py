"""Operators written in Python, and the list of all operators."""

import ctypes
import functools
import itertools
import typing
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from glueball.ops import OPERATORS, custom, find_operator
from glueball.ops.attributes import to_text
from glueball.ops.record import REQUIRED
from glueball.runtime.dispatch import clear_programs
from mxnet._frontend.custom import PropDefinition
from mxnet._frontend.symbolic import apply
from mxnet.base import NDArrayHandle
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol

__all__ = [
    "CustomOp",
    "CustomOpProp",
    "NDArrayOp",
    "NumpyOp",
    "OperatorArguments",
    "PythonOp",
    "get_all_registered_operators",
    "get_operator_arguments",
    "register",
]
# `from mxnet.operator import *` gave these too, which are what it takes to read a monitor's handle.
__all__ += ["NDArray", "NDArrayHandle", "ctypes"]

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
        """The names of the inputs."""
        return ["data"]

    def list_outputs(self) -> list[str]:
        """The names of the outputs."""
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the inputs that get no gradient, and that the operator may change."""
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


class PythonOp:
    """The forerunner of `CustomOp`: one object describes the operator and computes it. By default it is the identity.

    A graph that uses one runs only in the process that made the object.
    """

    _numbers = itertools.count()

    def __init__(self, need_top_grad: bool = True) -> None:
        warnings.warn(f"{type(self).__name__}: PythonOp is deprecated; write a CustomOp instead", stacklevel=2)
        self.need_top_grad_ = need_top_grad

    def __call__(self, *args: Any, **kwargs: Any) -> Symbol:
        return self.get_symbol(*args, **kwargs)

    def get_symbol(self, *args: Any, **kwargs: Any) -> Symbol:
        """A symbol that applies this object to the inputs, which are given by position or by name."""
        op_type = f"{type(self).__name__}_{next(self._numbers)}"
        custom.define(op_type, functools.partial(PropDefinition, op_type, self._as_prop()))
        return apply("Custom", Symbol, *args, op_type=op_type, **kwargs)

    def forward(self, in_data: list[Any], out_data: list[Any]) -> None:
        """Fill the arrays of `out_data` from `in_data`."""
        out_data[0][...] = in_data[0]

    def backward(self, out_grad: list[Any], in_data: list[Any], out_data: list[Any], in_grad: list[Any]) -> None:
        """Fill the arrays of `in_grad`. Without `need_top_grad`, `out_grad` is empty."""
        in_grad[0][...] = out_grad[0] if out_grad else 1

    def infer_shape(self, in_shape: list[Any]) -> Any:
        """The shapes of the arguments and of the outputs."""
        return in_shape, [in_shape[0]]

    def list_arguments(self) -> list[str]:
        return ["data"]

    def list_outputs(self) -> list[str]:
        return ["output"]

    def need_top_grad(self) -> bool:
        """Whether `backward` reads the outputs' gradients, which that of a loss does not."""
        return self.need_top_grad_

    def _run(self, method: Callable[..., None], filled: str, **arrays: list[Any]) -> None:
        """Call `forward` or `backward`, which fills the list of that name."""
        method(**arrays)

    def _as_prop(self) -> type[CustomOpProp]:
        older = self

        class Computation(CustomOp):
            def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
                older._run(older.forward, "out_data", in_data=in_data, out_data=out_data)

            def backward(self, req: Any, out_grad: Any, in_data: Any, out_data: Any, in_grad: Any, aux: Any) -> None:
                given = {"out_grad": out_grad if older.need_top_grad() else [], "in_data": in_data}
                older._run(older.backward, "in_grad", **given, out_data=out_data, in_grad=in_grad)

        class Description(CustomOpProp):
            list_arguments, list_outputs, infer_shape = older.list_arguments, older.list_outputs, older.infer_shape

            def create_operator(self, ctx: Any, in_shapes: list[Any], in_dtypes: list[Any]) -> CustomOp:
                return Computation()

        Computation.__name__ = Description.__name__ = type(self).__name__  # errors name the user's class
        return Description


class NDArrayOp(PythonOp):
    """A `PythonOp` on NDArrays."""

    def declare_backward_dependency(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        """A hint at what `backward` reads. It is given everything."""
        return [*(out_grad if self.need_top_grad() else ()), *in_data, *out_data]


class NumpyOp(PythonOp):
    """A `PythonOp` on NumPy arrays."""

    def _run(self, method: Callable[..., None], filled: str, **arrays: list[Any]) -> None:
        copies = {name: [array.asnumpy() for array in group] for name, group in arrays.items()}
        results = list(copies[filled])
        method(**copies)
        for array, result in zip(arrays[filled], results):
            array[...] = result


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
