"""The Symbol class."""

import importlib
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Self

from glueball.formats import symbol_json
from glueball.formats.files import Path, replacing
from glueball.graph.inference import Inference
from glueball.graph.node import (
    HIDDEN_KEYS,
    Entry,
    Node,
    auxiliary_states,
    post_order,
    stored_key,
    substitute,
    variables,
)
from glueball.graph.rewrites import without_amp_casts
from glueball.runtime.state import state
from mxnet._frontend.fluent import add_fluent_methods
from mxnet._frontend.symbolic import Heads, apply
from mxnet._partition.symbols import optimize_symbol
from mxnet.base import MXNetError, NotImplementedForSymbol, numeric_types
from mxnet.context import Context, current_context
from mxnet.executor import Executor
from mxnet.symbol import binding, inference
from mxnet.symbol.text import describe


def _binary(with_symbol: str, with_scalar: str, swapped: bool = False) -> Callable[..., Any]:
    def method(self: "Symbol", other: Any) -> Any:
        if isinstance(other, Symbol):
            return apply(with_symbol, type(self), *((other, self) if swapped else (self, other)))
        if isinstance(other, numeric_types):
            return apply(with_scalar, type(self), self, scalar=other)
        raise TypeError(f"a Symbol combines with a Symbol or a number, not with {type(other).__name__}")

    return method


def _needs_values(name: str) -> Callable[..., NoReturn]:
    def method(self: "Symbol", *args: Any, **kwargs: Any) -> NoReturn:
        """Not for a Symbol, which has no values: only an NDArray can do this."""
        raise NotImplementedForSymbol(method, None, *args)

    method.__name__ = name
    return method


def _listed_attrs(node: Node) -> dict[str, str]:
    """A node's attributes and annotations, with the hidden keys under both spellings."""
    return node.attrs | {key: node.attrs[stored_key(key)] for key in HIDDEN_KEYS if stored_key(key) in node.attrs}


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
        raise NotImplementedForSymbol(self.__bool__, "`if`; use F.where or F.contrib.cond")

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
        if not isinstance(index, numbers.Integral):
            raise TypeError(f"a Symbol is indexed by an output's position or name, not by {type(index).__name__}")
        if not -len(self._heads) <= int(index) < len(self._heads):
            raise IndexError(f"there is no output {index} among {len(self._heads)}")
        return type(self)([self._heads[index]])

    def __call__(self, *args: "Symbol", name: str | None = None, **kwargs: "Symbol") -> Self:
        """A copy in which variables, chosen by position or by name, are replaced by other symbols."""
        if args and kwargs:
            raise TypeError("give the symbols to compose with by position or by name, not both")
        if not all(isinstance(symbol, Symbol) and len(symbol._heads) == 1 for symbol in (*args, *kwargs.values())):
            raise TypeError("a variable can only be replaced by a Symbol with one output")
        inputs = variables(self._heads)
        if len(args) > len(inputs):
            raise MXNetError(f"the symbol has {len(inputs)} variables, but {len(args)} replacements were given")
        inference.require_names(kwargs, inputs)
        chosen = dict(zip(inputs, args)) | {node: kwargs[node.name] for node in inputs if node.name in kwargs}
        heads = substitute(self._heads, {node: symbol._heads[0] for node, symbol in chosen.items()})
        if name and self._heads[0].node not in chosen:
            heads[0].node.name = name
        return type(self)(heads)

    def __copy__(self) -> Self:
        """Copies are deep, so that annotating one leaves the other alone."""
        return type(self)(substitute(self._heads, {}))

    def __deepcopy__(self, memo: Any) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None,), {"handle": self.tojson(remove_amp_cast=False)}  # as MXNet pickles it

    def __setstate__(self, pickled: dict[str, str]) -> None:
        self._heads = symbol_json.loads(pickled["handle"], state.mode.np_shape, "a pickled Symbol")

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
        """The names of the variables, less the auxiliary states, in the order that `bind` takes them."""
        return [node.name for node in self._partition()[0]]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the variables that operators update themselves, such as BatchNorm's statistics."""
        return [node.name for node in self._partition()[1]]

    def list_inputs(self) -> list[str]:
        """The names of all variables."""
        return [node.name for node in variables(self._heads)]

    def list_outputs(self) -> list[str]:
        """The names of the outputs, such as "fc1_output"."""
        return [node.output_name(index) for node, index in self._heads]

    def get_internals(self) -> Self:
        """A group of every node's outputs."""
        return type(self)([entry for node in post_order(self._heads) for entry in node.outputs()])

    def get_children(self) -> Self | None:
        """A group of the inputs of this symbol's nodes; None if it has only variables."""
        children = [entry for node in dict.fromkeys(entry.node for entry in self._heads) for entry in node.inputs]
        return type(self)(children) if children else None

    def attr(self, key: str) -> str | None:
        """The text of one attribute or annotation of this symbol's node."""
        return None if self.name is None else self._heads[0].node.attrs.get(stored_key(key))

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """The attributes and annotations of this symbol's node."""
        if recursive:
            raise DeprecationWarning("list_attr(recursive=True) is gone; call attr_dict()")
        return _listed_attrs(self._heads[0].node)

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """`list_attr` of every node that has any, by the node's name."""
        found: dict[str, dict[str, str]] = {}
        for node in post_order(self._heads):
            if node.attrs:
                found.setdefault(node.name, {}).update(_listed_attrs(node))
        return found

    def _set_attr(self, **kwargs: str) -> None:
        if self.name is None:
            raise MXNetError("a group of several nodes cannot be annotated")
        if not all(isinstance(value, str) for value in kwargs.values()):
            raise ValueError("annotations must be strings")
        self._heads[0].node.name = kwargs.pop("name", self.name)
        self._heads[0].node.set_attrs({stored_key(key): value for key, value in kwargs.items()})

    def _gen_atomic_symbol(self) -> Self:
        """This symbol's operator and attributes on fresh variables, ready to be called with other inputs."""
        node = self._heads[0].node
        return type(self)(node.with_inputs([Entry(Node(None, name)) for name in node.input_names()]).outputs())

    def _infer(self, shapes: dict[str, Any], dtypes: dict[str, Any], with_dtypes: bool = True) -> Inference:
        """Inference from the shapes and dtypes of some variables, by name."""
        return inference.solve(self._heads, shapes, dtypes, with_dtypes)

    def infer_shape(self, *args: Any, **kwargs: Any) -> Any:
        """The shapes of the arguments, outputs and auxiliary states, from those of some arguments.

        If one cannot be told, it warns and returns three Nones. Names that the symbol lacks are passed over,
        so one set of shapes serves every part of a network.
        """
        return inference.shapes_of(self, args, kwargs, partial=False)

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> Any:
        """`infer_shape`, as far as it gets. Unknown is 0 or (), and with NumPy shapes -1 or None."""
        return inference.shapes_of(self, args, kwargs, partial=True)

    def infer_type(self, *args: Any, **kwargs: Any) -> Any:
        """`infer_shape`, for dtypes."""
        return inference.dtypes_of(self, args, kwargs, partial=False)

    def infer_type_partial(self, *args: Any, **kwargs: Any) -> Any:
        """`infer_type`, with None for what cannot be told."""
        return inference.dtypes_of(self, args, kwargs, partial=True)

    def bind(
        self,
        ctx: Context,
        args: Any,
        args_grad: Any = None,
        grad_req: Any = "write",
        aux_states: Any = None,
        group2ctx: dict[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """An executor over the given arrays. Each collection is a list in the symbol's order, or a dict by name.

        Only arguments with an array in `args_grad` get gradients. `shared_exec` is a hint that is not needed:
        all executors draw their working memory from one pool.
        """
        return binding.bind(self, ctx, args, args_grad, grad_req, aux_states, group2ctx)

    _bind = bind  # MXNet 2's name

    def simple_bind(
        self,
        ctx: Context,
        grad_req: Any = "write",
        type_dict: dict[str, Any] | None = None,
        stype_dict: dict[str, str] | None = None,
        group2ctx: dict[str, Context] | None = None,
        shared_arg_names: Iterable[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> Executor:
        """An executor over new arrays of zeros, sized from the shapes in `kwargs`.

        The arguments in `shared_arg_names`, their gradients and the auxiliary states are those of `shared_exec`.
        Other arrays reuse the memory in `shared_buffer` where it is large enough, and are otherwise added to it.
        """
        allocator = binding.Allocator(ctx, group2ctx, shared_arg_names, shared_exec, shared_buffer)
        return binding.simple_bind(self, allocator, grad_req, kwargs, type_dict, stype_dict)

    _simple_bind = simple_bind  # MXNet 2's name

    def eval(self, ctx: Context | None = None, **kwargs: Any) -> list[Any]:
        """The outputs for these arrays, by variable name."""
        return self.bind(ctx or current_context(), kwargs, aux_states=kwargs).forward()

    def optimize_for(
        self,
        backend: str,
        args: dict[str, Any] | None = None,
        aux: dict[str, Any] | None = None,
        ctx: Context | None = None,
        shape_dict: dict[str, Any] | None = None,
        type_dict: dict[str, Any] | None = None,
        stype_dict: dict[str, str] | None = None,
        skip_infer: bool = False,
        **kwargs: Any,
    ) -> Self:
        """A copy that a registered partitioner or graph pass has worked on, with `kwargs` as its options.

        It sees the shapes and dtypes that follow from the arrays in `args` and `aux` and from the three dicts that
        describe other variables; with `skip_infer`, none. The parameters that a pass adds or drops are added to
        `args` and `aux`, or removed from them. What it adds is put on `ctx`, if that is given.
        """
        described = shape_dict or {}, type_dict or {}, stype_dict or {}
        return type(self)(optimize_symbol(self._heads, backend, kwargs, args, aux, ctx, described, skip_infer))

    def get_backend_symbol(self, backend: str) -> Self:
        """`optimize_for`, without arrays or options."""
        return self.optimize_for(backend)

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The text of a `-symbol.json` file; by default without the casts that mixed precision added."""
        heads = without_amp_casts(self._heads) if remove_amp_cast else self._heads
        return symbol_json.dumps(heads, state.mode.np_shape)

    def save(self, fname: Path, remove_amp_cast: bool = True) -> None:
        """Write `tojson` to a file. If that fails, an earlier file of the name stays whole."""
        with replacing(fname) as file:
            file.write(self.tojson(remove_amp_cast).encode())

    def debug_str(self) -> str:
        """Every node with its inputs and attributes."""
        return describe(self._heads)

    def gradient(self, wrt: Any) -> NoReturn:
        """Not offered, as in MXNet 1.9.1: gradients come from `Executor.backward` and `autograd`."""
        raise MXNetError("a gradient is not available as a Symbol; bind the symbol and call backward")

    def astype(self, dtype: Any = None, **kwargs: Any) -> Self:
        """The elements in another dtype."""
        return apply("cast", type(self), self, dtype=dtype, **kwargs)

    def as_nd_ndarray(self) -> "Symbol":
        """The same outputs as an `mx.sym` symbol."""
        return self

    def as_np_ndarray(self) -> "Symbol":
        """The same outputs, with the methods and arithmetic of `mx.np`."""
        return importlib.import_module("mxnet.symbol.numpy")._Symbol(self._heads)

    # A symbol has no memory to share, so `inplace` changes nothing; it is there for code written for arrays.
    def expand_dims(self, axis: int, inplace: bool = False, **kwargs: Any) -> Self:
        """The output with a new axis of extent 1."""
        return apply("expand_dims", type(self), self, axis=axis, **kwargs)

    def flatten(self, inplace: bool = False, **kwargs: Any) -> Self:
        """A matrix with one row for each index of the first axis."""
        return apply("flatten", type(self), self, **kwargs)

    def squeeze(self, axis: Any = None, inplace: bool = False, **kwargs: Any) -> Self:
        """The output without the given axes of extent 1, or all of them."""
        return apply("squeeze", type(self), self, axis=axis, **kwargs)

    def diag(self, k: int = 0, **kwargs: Any) -> Self:
        """The diagonal `k` above the main one; or for a vector, the matrix with it on that diagonal."""
        return apply("diag", type(self), self, k=k, **kwargs)

    as_in_context = _needs_values("as_in_context")
    asnumpy = _needs_values("asnumpy")
    asscalar = _needs_values("asscalar")
    backward = _needs_values("backward")
    copy = _needs_values("copy")
    detach = _needs_values("detach")
    wait_to_read = _needs_values("wait_to_read")

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...  # the fluent methods


add_fluent_methods(Symbol, lambda: importlib.import_module("mxnet.symbol"))
