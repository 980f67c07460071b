"""Abstract tensors, the nodes of the primitive graph, and the primitives that make them."""

import enum
import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from glueball.core.dtypes import DType
from glueball.core.extents import Extent, Shape, size_of
from glueball.core.interrupts import undisturbed


class Kind(enum.Enum):
    """What the compiler may assume about a primitive."""

    LEAF = enum.auto()  # has no inputs
    ELEMENTWISE = enum.auto()  # an element depends on the same element of each broadcast input
    VIEW = enum.auto()  # strides over its input
    REDUCTION = enum.auto()  # folds `axes`, which stay with extent 1
    MARKER = enum.auto()  # its input, with another gradient
    OPAQUE = enum.auto()


class Type(NamedTuple):
    shape: Shape
    dtype: DType


@dataclass(frozen=True, eq=False)
class Origin:
    """The use of an operator that a tensor was traced for."""

    operator: str
    name: str = ""


PRIMITIVES: dict[str, "Primitive"] = {}


class Primitive:
    """One operation that knows its result's type, its value and its gradient.

    `infer(*tensors, **params)` gives a `Type`, or a list of them for several results.
    `evaluate(*arrays, **params)` is the portable implementation and the oracle for fast ones. It leaves its
    inputs alone, and only a view's may return their memory.
    `gradient(cotangent, result, *tensors, **params)` gives a tensor or None for each input. With several
    results, the first two are lists.
    """

    def __init__(
        self,
        name: str,
        infer: Callable[..., Any],
        evaluate: Callable[..., Any] | None,
        gradient: Callable[..., Sequence["Tensor | None"]] | None = None,
        kind: Kind = Kind.OPAQUE,
    ) -> None:
        self.name, self.infer, self.evaluate, self.gradient, self.kind = name, infer, evaluate, gradient, kind
        PRIMITIVES[name] = self

    def bind(self, *inputs: "Tensor", **params: Any) -> "Tensor":
        """A node of this primitive. Parameters are hashable."""
        return Tensor(self, inputs, params, *self.infer(*inputs, **params))

    def bind_several(self, *inputs: "Tensor", **params: Any) -> list["Tensor"]:
        """The results of a primitive that has several: selections from one node that holds them all."""
        types = tuple(Type(*found) for found in self.infer(*inputs, **params))
        bundle = Tensor(self, inputs, params, (), types[0].dtype, types)
        return [SELECT.bind(bundle, index=index) for index in range(len(types))]

    def __call__(self, *operands: Any, **params: Any) -> "Tensor":
        return self.bind(*operands, **params)

    def __repr__(self) -> str:
        return self.name


class _Tracing(threading.local):
    origin: Origin | None = None


_tracing = _Tracing()
_serials = itertools.count()


def current_origin() -> Origin | None:
    """What a tensor that is made now would remember."""
    return _tracing.origin


class attributed_to:
    """Tensors made inside the `with` statement remember `origin`. A class, because every rewritten node enters one."""

    __slots__ = ("_origin", "_outer")

    def __init__(self, origin: Origin | None) -> None:
        self._origin = origin

    def __enter__(self) -> None:
        self._outer, _tracing.origin = _tracing.origin, self._origin

    @undisturbed
    def __exit__(self, *_: object) -> None:
        _tracing.origin = self._outer


def _binary(name: str, swapped: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def method(self: "Tensor", other: Any) -> "Tensor":
        return PRIMITIVES[name](other, self) if swapped else PRIMITIVES[name](self, other)

    return method


class Tensor:
    """An immutable node: a primitive applied to other tensors. It has a type and no data.

    Arithmetic and ordering are overloaded; `==` stays identity, so tensors can key dictionaries.
    A `weak` tensor is a scalar that, like a Python number, takes the dtype of what it meets.
    """

    __slots__ = ("dtype", "inputs", "origin", "params", "primitive", "results", "serial", "shape", "weak")
    __array_ufunc__ = None  # so that `numpy_scalar * tensor` comes here

    def __init__(
        self,
        primitive: Primitive,
        inputs: tuple["Tensor", ...],
        params: dict[str, Any],
        shape: Shape,
        dtype: DType,
        results: tuple[Type, ...] | None = None,
    ) -> None:
        self.primitive = primitive
        self.inputs = inputs
        self.params = params
        self.shape = shape
        self.dtype = dtype
        self.results = results
        self.weak = False
        self.origin = _tracing.origin
        self.serial = next(_serials)  # inputs are older, so sorting by it is a topological order

    def with_inputs(self, inputs: Sequence["Tensor"]) -> "Tensor":
        """The same operation on other inputs of the same types."""
        twin = Tensor(self.primitive, tuple(inputs), self.params, self.shape, self.dtype, self.results)
        twin.origin = self.origin
        return twin

    @property
    def kind(self) -> Kind:
        return self.primitive.kind

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Extent:
        return size_of(self.shape)

    @property
    def nbytes(self) -> int:
        return size_of(self.shape) * self.dtype.itemsize

    @property
    def type(self) -> Type:
        return Type(self.shape, self.dtype)

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", swapped=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", swapped=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", swapped=True)
    __mod__, __rmod__ = _binary("modulo"), _binary("modulo", swapped=True)
    __pow__, __rpow__ = _binary("power"), _binary("power", swapped=True)
    __and__, __rand__ = _binary("bitwise_and"), _binary("bitwise_and", swapped=True)
    __or__, __ror__ = _binary("bitwise_or"), _binary("bitwise_or", swapped=True)
    __xor__, __rxor__ = _binary("bitwise_xor"), _binary("bitwise_xor", swapped=True)
    __lt__, __gt__ = _binary("less"), _binary("less", swapped=True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", swapped=True)

    def __neg__(self) -> "Tensor":
        return PRIMITIVES["negative"](self)

    def __invert__(self) -> "Tensor":
        return PRIMITIVES["bitwise_not"](self)

    def __bool__(self) -> bool:
        raise TypeError("a traced tensor has no value to branch on; use `where`, or test `is None`")

    def __repr__(self) -> str:
        return f"<{self.primitive.name} {self.dtype.name}{list(self.shape)}>"


INPUT = Primitive("input", lambda shape, dtype: (shape, dtype), None, kind=Kind.LEAF)
SELECT = Primitive("select", lambda bundle, index: bundle.results[index], lambda bundle, index: bundle[index])


def placeholder(shape: Sequence[Extent], dtype: DType, weak: bool = False) -> Tensor:
    """An input of a graph."""
    tensor = Tensor(INPUT, (), {}, tuple(shape), dtype)
    tensor.weak = weak
    return tensor
