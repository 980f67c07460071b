"""HybridBlock: a block that runs as plain Python or as a compiled graph."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from glueball.core.interrupts import interrupts_held
from glueball.graph.casting import with_casts
from glueball.graph.node import Entry, Node, variables
from glueball.graph.rewrites import without_amp_casts
from glueball.ops.mixed_precision import process
from glueball.runtime.compiled_graph import CompiledGraph
from glueball.runtime.state import state
from mxnet import ndarray, symbol
from mxnet._api import API_2
from mxnet._frontend.idle_heads import mark_idle
from mxnet._partition.registry import Request
from mxnet.base import MXNetError
from mxnet.context import current_context
from mxnet.gluon._shared import first_call, is_numpy, some_of
from mxnet.gluon.block import _symbolic
from mxnet.gluon.block._backends import inputs_of_forward
from mxnet.gluon.block._base import Block
from mxnet.gluon.block._cache import TraceCache
from mxnet.gluon.block._nesting import leaves
from mxnet.gluon.block._recording import Obstacle, run_and_warn
from mxnet.gluon.block._trace import OperatorHook, Trace
from mxnet.gluon.parameter import DeferredInitializationError, Parameter, ParameterDict
from mxnet.gluon.parameter._dictionary import write_arrays
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.util import is_np_array, np_array, np_shape


def _definition_depth(cls: type, method: str) -> int:
    """How far up the bases a method was written. `use_np` copies wrapped ones into subclasses, which do not count."""
    function = inspect.unwrap(getattr(cls, method))
    owners = [at for at, base in enumerate(cls.__mro__) if inspect.unwrap(vars(base).get(method, type)) is function]
    return max(owners, default=0)


class MixedOperandsError(ValueError, TypeError):
    """A call had both arrays and symbols. Gluon 1 raises the first base for that, and Gluon 2 the second."""


def first_operand(block: Block, args: Sequence[Any]) -> Any:
    """The first array or symbol among nested arguments, or None. A call cannot have both."""
    if len(args) == 1 and isinstance(args[0], (NDArray, Symbol)):
        return args[0]
    operands = [leaf for leaf in leaves(args) if isinstance(leaf, (NDArray, Symbol))]
    if len({isinstance(operand, Symbol) for operand in operands}) > 1:
        raise MixedOperandsError(f"{type(block).__name__} was given both arrays and symbols")
    return operands[0] if operands else None


class HybridBlock(Block):
    """A block that `hybridize()` can compile. Its children are HybridBlocks too.

    A Gluon 1 block defines `hybrid_forward(self, F, x, ..., **parameters)`, where `F` is `mx.nd` or `mx.sym`.
    A Gluon 2 block defines `forward(self, x, ...)` on arrays, and `infer_shape` if it has deferred parameters.
    """

    _is_gluon2: ClassVar[bool] = False
    _backends: tuple[Request, ...] = ()  # what partitions or rewrites its graphs, in order
    _inline_limit = 2

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._is_gluon2 = _definition_depth(cls, "forward") < _definition_depth(cls, "hybrid_forward")

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self._active = False
        self._traces = TraceCache()
        self._in_format: Any = None
        self._out_format: Any = None
        self._operator_hook: OperatorHook | None = None

    def __setstate__(self, fields: dict[str, Any]) -> None:
        super().__setstate__(fields | {"_traces": TraceCache()})

    def register_child(self, block: Block, name: str | None = None) -> None:
        if isinstance(block, Block) and not isinstance(block, HybridBlock):
            raise ValueError(
                f"the children of a HybridBlock must be HybridBlocks, and {type(block).__name__} is not one; "
                "in place of Sequential, use HybridSequential"
            )
        super().register_child(block, name)

    def hybridize(
        self,
        active: bool = True,
        backend: str | None = None,
        clear: bool = True,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        partition_if_dynamic: bool = True,
        **kwargs: Any,
    ) -> None:
        """Compile the tree at its next call, or with `active=False` run all of it as plain Python again.

        `backend` names a partitioner or graph pass for the graph, and `kwargs` are its options. Unless `clear` is
        false, graphs that were traced before are dropped, with their back ends. `autograd.get_symbol` shows a graph of
        more than `inline_limit` operators as one node. The other arguments tuned MXNet's executor; every plan here
        has static memory and shapes, so they change nothing.
        """
        if API_2 and isinstance(backend, bool):  # by position, Gluon 2 has only hints after `active`
            backend, clear = None, True
        if kwargs and backend is None:
            raise TypeError(f"hybridize: {some_of(kwargs)} would be options of a backend, but none is given")
        added = () if backend is None else (Request.checked(backend, kwargs),)
        self._active, self._inline_limit = bool(active), inline_limit
        self._backends = (*(() if clear else self._backends), *(one for one in added if not one.is_native))
        if clear:
            self._clear_cached_op()
        super().hybridize(active, **({} if clear else {"clear": False}))

    def optimize_for(
        self,
        x: Any,
        *args: Any,
        backend: str | None = None,
        clear: bool = False,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        """`hybridize`, and trace and partition for these inputs at once, so that `export` can follow without a call."""
        before = self._backends
        self.hybridize(True, backend=backend, clear=clear, inline_limit=inline_limit, **kwargs)
        try:
            self._compiled_for(*inputs_of_forward(self, (x, *args)))
        except Exception:
            self._backends = before  # or every later call would fail in the same way
            raise

    def _clear_cached_op(self) -> None:
        """Drop this block's graphs, and those that it is a part of."""
        self._traces.clear()
        self._traces.has_warned = False
        self._dependents.invalidate()

    def cast(self, dtype: Any) -> None:
        self._clear_cached_op()
        super().cast(dtype)

    def register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        """While hybridized, call `callback(array's name, operator's name, array)` for each operator's outputs.

        With `monitor_all` it sees their inputs too. The names are bytes, or under `MXNET_API=2` strings.
        Operators then run one at a time, unfused.
        """
        self._operator_hook = None if callback is None else OperatorHook(callback, monitor_all)
        super().register_op_hook(callback, monitor_all)

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        """The block's computation, with operators from `F`. Parameters that are attributes arrive as keywords."""
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward or forward")

    def _evaluate_call(self, args: tuple[Any, ...]) -> Any:
        if API_2 and not is_np_array() and is_numpy(first_operand(self, args)):  # Gluon 2's layers all `use_np`
            with np_shape(), np_array():
                return self._evaluate_call(args)
        if not self._is_gluon2:
            return self.forward(*args)
        if isinstance(first_operand(self, args), Symbol):
            return self.forward(*args) if _symbolic.inferring.block is None else _symbolic.stand_in_for_call(self, args)
        return self._call_with_arrays(args)

    def forward(self, x: Any, *args: Any) -> Any:
        """`hybrid_forward` on arrays or symbols; or the compiled graph, if the block is hybridized."""
        args = (x, *args)
        first = first_operand(self, args)
        if first is None:
            raise ValueError(
                f"{type(self).__name__} needs an MXNet array or a symbol among its arguments, but the first is a "
                f"{type(x).__module__}.{type(x).__name__}; mx.nd.array converts other arrays"
            )
        if isinstance(first, Symbol):
            return self._forward_symbols(args)
        # A Gluon 2 block gets here only through super().forward, once its call has been dispatched.
        return self._hybrid_forward_arrays(args) if self._is_gluon2 else self._call_with_arrays(args)

    def _call_with_arrays(self, args: tuple[Any, ...]) -> Any:
        if state.recorder is not None:
            with self.name_scope():
                return self._forward_arrays(args)
        if not self._active:
            return self._forward_arrays(args)
        bound = self._traces.bind(self, args)
        if not isinstance(bound, Obstacle):
            return bound[0].run(bound[1], bound[2], self._operator_hook)
        if self._traces.has_warned:
            result = self._forward_arrays(args)
        else:
            result = run_and_warn(self, bound, lambda: self._forward_arrays(args))
        self._traces.remember(bound)
        if state.recording:
            mark_idle(leaves(result))
        return result

    def _forward_arrays(self, args: tuple[Any, ...]) -> Any:
        """The user's code, on arrays."""
        if not self._is_gluon2:
            return self._hybrid_forward_arrays(args)
        first = first_operand(self, args)
        with current_context() if first is None else first.context:
            self._initialize_deferred(self._reg_params.values(), args)
            return self.forward(*args)

    def _hybrid_forward_arrays(self, args: tuple[Any, ...]) -> Any:
        ctx = first_operand(self, args).context
        with ctx:
            try:
                parameters = {name: parameter.data(ctx) for name, parameter in self._reg_params.items()}
            except DeferredInitializationError:
                self._initialize_deferred(self._reg_params.values(), args)
                parameters = {name: parameter.data(ctx) for name, parameter in self._reg_params.items()}
            return self.hybrid_forward(ndarray, *args, **parameters)

    def _forward_symbols(self, args: Sequence[Any]) -> Any:
        parameters = {name: parameter.var() for name, parameter in self._reg_params.items()}
        with self.name_scope():
            return self.hybrid_forward(symbol, *args, **parameters)

    def _trace_symbols(self, args: tuple[Any, ...], in_format: Any) -> Trace:
        traced = _symbolic.run_on_symbols(self, args)
        trace = _symbolic.trace_of(self, traced)
        self._in_format, self._out_format = in_format, traced.out_format
        return trace

    def _compiled_for(self, *inputs: Any) -> tuple[CompiledGraph, list[NDArray]]:
        """The graph that these inputs would run if the block were hybridized, and an array for each variable."""
        # A block that is not hybridized may yet be edited, so it keeps no graph.
        bound = (self._traces if self._active else TraceCache()).bind(self, inputs)
        if isinstance(bound, Obstacle):
            raise MXNetError(f"{type(self).__name__} {self.name!r} cannot be compiled whole: {bound}")
        return bound[0].graph, bound[1]

    def _graph_for_inference(self, args: Sequence[Any]) -> tuple[list[Entry], dict[Node, Any], dict[Node, Parameter]]:
        """The outputs, the array of each input, and the parameters."""
        arrays = [leaf for leaf in leaves(args) if isinstance(leaf, NDArray)]
        trace = self._traces.symbolic
        if trace is not None and len(trace.inputs) == len(arrays):
            return trace.graph.heads, dict(zip(trace.inputs, arrays)), trace.parameters
        traced = _symbolic.trace_for_inference(self, args)
        free = [node for node in variables(traced.heads) if node not in traced.inputs]
        return traced.heads, dict(zip(traced.inputs, arrays)), _symbolic.parameters_of(self, free)

    def infer_shape(self, *args: Any) -> None:
        """Complete the parameters' shapes from these inputs. A Gluon 2 block overrides it to set them itself."""
        if self._is_gluon2 and type(self).hybrid_forward is HybridBlock.hybrid_forward:
            if unknown := [name for name, parameter in self._reg_params.items() if not parameter._has_full_shape]:
                raise RuntimeError(f"{type(self).__name__} must define infer_shape, to complete {some_of(unknown)}")
            return
        with first_call:
            heads, arrays, parameters = self._graph_for_inference(args)
            shapes = _symbolic.infer(heads, arrays, parameters, dtypes=False).shapes
            for node, parameter in parameters.items():
                if not parameter._has_full_shape and Entry(node) in shapes:
                    parameter.shape = [extent or 0 for extent in shapes[Entry(node)]]
            if unknown := [parameter.name for parameter in parameters.values() if not parameter._has_full_shape]:
                raise ValueError(f"the shapes of {some_of(unknown)} do not follow from the inputs; give them in full")

    def infer_type(self, *args: Any) -> None:
        """Give the parameters the dtypes that these inputs call for."""
        with first_call:
            heads, arrays, parameters = self._graph_for_inference(args)
            for parameter, dtype in _symbolic.inferred_dtypes(heads, arrays, parameters).items():
                parameter.cast(dtype.type)

    def _trace_for_export(self) -> Trace:
        return self._traces.for_export(self)

    def export(self, path: Any, epoch: int = 0, remove_amp_cast: bool = True) -> tuple[Any, Any]:
        """Write `path-symbol.json` and `path-NNNN.params`, for `SymbolBlock.imports`, and return their names.

        The block must be hybridized, and have been called. The input is named "data", or several "data0", "data1" …
        If `path` is None, nothing is written, and the Symbol and the dictionary of arrays are returned.
        """
        _, graph, arrays = self._traces.optimized.for_export(self, self._trace_for_export()).exported()
        if process.policy and not remove_amp_cast:  # `amp.init` casts as a graph runs, so the graph has no casts yet
            graph = type(graph)(with_casts(graph._heads, process.policy, state.mode, {})[0])
        if path is None:
            return type(graph)(without_amp_casts(graph._heads)) if remove_amp_cast else graph, arrays
        graph_file, arrays_file = f"{os.fspath(path)}-symbol.json", f"{os.fspath(path)}-{epoch:04d}.params"
        with interrupts_held():  # a new graph may not fit old parameters
            graph.save(graph_file, remove_amp_cast=remove_amp_cast)
            write_arrays(arrays_file, arrays)
        return graph_file, arrays_file
