"""The Symbol class, and variables."""

import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Self

from glueball.core.dtypes import CODE_OF, as_dtype
from glueball.graph.inference import Inference
from glueball.graph.node import Entry, Node, auxiliary_states, post_order, variables
from glueball.ops.attributes import to_text
from glueball.runtime.state import state
from mxnet._frontend.fluent import add_fluent_methods
from mxnet._frontend.symbolic import Heads, annotations, apply
from mxnet.base import numeric_types


def _binary(with_symbol: str, with_scalar: str, swapped: bool = False) -> Callable[..., Any]:
    def method(self: "Symbol", other: Any) -> Any:
        if isinstance(other, Symbol):
            return apply(with_symbol, type(self), *((other, self) if swapped else (self, other)))
        if isinstance(other, numeric_types):
            return apply(with_scalar, type(self), self, scalar=other)
        raise TypeError(f"a Symbol combines with a Symbol or a number, not with {type(other).__name__}")

    return method


class Symbol(Heads):
    """One or more outputs of an operator graph."""

    __slots__ = ()
    __array_priority__ = 1000.0

    # The aliases chosen here give the nodes the names that MXNet gives them.
    __add__ = __radd__ = _binary("_Plus", "_PlusScalar")
    __mul__ = __rmul__ = _binary("_Mul", "_MulScalar")
    __sub__, __rsub__ = _binary("_Minus", "_MinusScalar"), _binary("_Minus", "_RMinusScalar", swapped=True)
    __truediv__, __rtruediv__ = _binary("_Div", "_DivScalar"), _binary("_Div", "_RDivScalar", swapped=True)
    __mod__, __rmod__ = _binary("_Mod", "_ModScalar"), _binary("_Mod", "_RModScalar", swapped=True)
    __pow__, __rpow__ = _binary("_Power", "_PowerScalar"), _binary("_Power", "_rpower_scalar", swapped=True)
    __eq__ = _binary("_equal", "_equal_scalar")
    __ne__ = _binary("_not_equal", "_not_equal_scalar")
    __gt__ = _binary("_greater", "_greater_scalar")
    __ge__ = _binary("_greater_equal", "_greater_equal_scalar")
    __lt__ = _binary("_lesser", "_lesser_scalar")
    __le__ = _binary("_lesser_equal", "_lesser_equal_scalar")
    __hash__ = Heads.__hash__

    def __neg__(self) -> Self:
        return self * -1.0

    def __abs__(self) -> Self:
        return apply("abs", type(self), self)

    def __bool__(self) -> NoReturn:
        raise TypeError("a Symbol has no value, so it cannot decide an `if`; use F.where or F.contrib.cond")

    def __len__(self) -> int:
        return len(self._heads)

    def __iter__(self) -> Iterator[Self]:
        return (type(self)([entry]) for entry in self._heads)

    def __getitem__(self, index: int | str | slice) -> Self:
        """One output by position or name, or a group of them."""
        if isinstance(index, slice):
            return type(self)(self._heads[index])
        if isinstance(index, str):
            names = self.list_outputs()
            if names.count(index) != 1:
                raise ValueError(f"there are {names.count(index)} outputs named {index!r}")
            index = names.index(index)
        return type(self)([self._heads[index]])

    def __repr__(self) -> str:
        listed = self.name or f"group [{', '.join(entry.node.name for entry in self._heads)}]"
        return f"<{type(self).__name__} {listed}>"

    @property
    def name(self) -> str | None:
        """The node's name; None for a group of several nodes."""
        return self._heads[0].node.name if len({entry.node for entry in self._heads}) == 1 else None

    def _partition(self) -> tuple[list[Node], list[Node]]:
        """The arguments and the auxiliary states."""
        nodes = post_order(self._heads)
        states = auxiliary_states(nodes)
        return [x for x in nodes if x.operator is None and x not in states], [x for x in nodes if x in states]

    def list_arguments(self) -> list[str]:
        return [node.name for node in self._partition()[0]]

    def list_auxiliary_states(self) -> list[str]:
        return [node.name for node in self._partition()[1]]

    def list_inputs(self) -> list[str]:
        return [node.name for node in variables(self._heads)]

    def list_outputs(self) -> list[str]:
        return [node.output_names()[index] for node, index in self._heads]

    def get_internals(self) -> Self:
        """A group of every node's outputs."""
        return type(self)([entry for node in post_order(self._heads) for entry in node.outputs()])

    def _infer(self, shapes: dict[str, Any], dtypes: dict[str, Any], with_dtypes: bool = True) -> Inference:
        """Inference from the shapes and dtypes of some variables, by name."""
        inference = Inference(self._heads, state.mode)
        named = variables(self._heads)
        return inference.solve(
            {node: inference.read_shape(shapes[node.name]) for node in named if node.name in shapes},
            {node: as_dtype(dtypes[node.name]) for node in named if node.name in dtypes},
            with_dtypes,
        )

    def astype(self, dtype: Any, **kwargs: Any) -> Self:
        return apply("cast", type(self), self, dtype=dtype, **kwargs)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...  # the fluent methods


add_fluent_methods(Symbol, lambda: importlib.import_module("mxnet.symbol"))

STORAGE_CODES = {"default": 0, "row_sparse": 1, "csr": 2}


def var(
    name: str,
    attr: dict[str, str] | None = None,
    shape: Any = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """An input of a graph. Further keywords are annotations, and must be written `__like_this__`."""
    if not isinstance(name, str):
        raise TypeError(f"a variable's name must be a string, not {type(name).__name__}")
    for key in kwargs:
        if not (key.startswith("__") and key.endswith("__")):
            raise ValueError(f"the annotation {key!r} must start and end with two underscores")
    known = {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else CODE_OF[as_dtype(dtype)],
        "__init__": init if init is None or isinstance(init, str) else init.dumps(),
        "__storage_type__": None if stype is None else STORAGE_CODES[stype],
    }
    given = {key: to_text(value) for key, value in (known | kwargs).items() if value is not None}
    return Symbol([Entry(Node(None, name, annotations(attr) | given))])


Variable = var


def Group(symbols: Iterable[Symbol], create_fn: type[Symbol] = Symbol) -> Symbol:
    """One symbol with the outputs of all."""
    symbols = list(symbols)
    if not symbols or not all(isinstance(symbol, Symbol) for symbol in symbols):
        raise TypeError("Group takes a list of symbols, and at least one")
    return create_fn([entry for symbol in symbols for entry in symbol._heads])
