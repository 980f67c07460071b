"""SymbolBlock: a graph as a block."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from glueball.core.dtypes import BY_CODE, float32
from glueball.graph.inference import Inference
from glueball.graph.node import Entry, Node, auxiliary_states, post_order, substitute
from glueball.runtime.state import state
from mxnet import symbol
from mxnet._api import API_2
from mxnet.gluon._shared import is_numpy, makes_numpy, some_of
from mxnet.gluon.block import _symbolic
from mxnet.gluon.block._hybrid import HybridBlock
from mxnet.gluon.block._nesting import _flatten, fill, leaves, without_nones
from mxnet.gluon.block._trace import Trace
from mxnet.gluon.parameter import ParameterDict
from mxnet.symbol import Symbol

_DENSE = ("0", "-1")  # the storage codes for "default" and "undefined"


class SymbolBlock(HybridBlock):
    """A block that computes `outputs` from the variables `inputs`; their other variables are its parameters.

    With `params` it shares those of the same names, as when it picks features from inside a network.
    """

    def __init__(self, outputs: Any, inputs: Any, params: ParameterDict | None = None) -> None:
        super().__init__()
        self._prefix, self._params = "", ParameterDict("", params)
        if isinstance(outputs, (list, tuple)) and len(outputs) == 1:
            [outputs] = outputs
        variables, self._in_format = _flatten(list(inputs) if isinstance(inputs, Symbol) else inputs, "input")
        results, self._out_format = _flatten(outputs, "output")
        self._outputs: list[Symbol] = [result for result in results if result is not None]
        if not all(isinstance(one, Symbol) for one in (*variables, *self._outputs)):
            raise TypeError("the inputs and outputs of a SymbolBlock must be symbols")
        input_nodes = [node for variable in variables for node, _ in variable._heads]
        if computed := [node.name for node in input_nodes if node.operator is not None]:
            raise AssertionError(f"the inputs of a SymbolBlock must be variables, and {some_of(computed)} is computed")
        self._input_names = [node.name for node in input_nodes]
        self._declare_parameters(input_nodes)
        start = 0 if API_2 else len(os.path.commonprefix(list(self._params)))
        self._reg_params = {name[start:]: parameter for name, parameter in self._params.items()}

    def _declare_parameters(self, inputs: Sequence[Node]) -> None:
        heads = self._heads
        nodes = post_order(heads)
        variables = [node for node in nodes if node.operator is None]
        if sparse := [node.name for node in variables if node.attrs.get("__storage_type__", "0") not in _DENSE]:
            raise AssertionError(f"a SymbolBlock takes dense variables only, not {some_of(sparse)}")
        # Dtypes may be declared on the inputs that were passed, which are other nodes than a loaded graph's.
        declared = Inference([Entry(node) for node in inputs], state.mode).solve({}, {}).dtypes
        by_name = {entry.node.name: dtype for entry, dtype in declared.items()}
        known = {node: by_name[node.name] for node in variables if node.name in by_name}
        dtypes = Inference(heads, state.mode).solve({}, known).dtypes if known else {}
        states = auxiliary_states(nodes)
        for node in sorted(variables, key=lambda node: node in states):
            if node.name not in self._input_names and self._params._find(node.name) is None:
                dtype = dtypes.get(Entry(node)) or _declared_dtype(node)
                grad_req = "null" if node in states else "write"
                parameter = self._params.get(node.name, grad_req=grad_req, dtype=dtype.type, allow_deferred_init=True)
                parameter._var = Symbol([Entry(Node(None, node.name, node.attrs))])  # these may tell its shape

    @staticmethod
    def imports(
        symbol_file: Any,
        input_names: str | Sequence[str],
        param_file: Any = None,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> "SymbolBlock":
        """The block that `export` or `Module.save_checkpoint` wrote. Without `param_file` it must be initialized."""
        graph = symbol.load(os.fspath(symbol_file))
        names = [input_names] if isinstance(input_names, str) else list(input_names)
        block = SymbolBlock(graph.as_np_ndarray() if makes_numpy() else graph, [symbol.var(name) for name in names])
        if param_file is not None:
            try:
                block.params.load(param_file, ctx, allow_missing, ignore_extra, cast_dtype=True, dtype_source="saved")
            except AssertionError as error:
                error.add_note(f"Every variable outside input_names={names} is taken for a parameter, labels too.")
                raise
        return block

    def __repr__(self) -> str:
        graph = Symbol(self._heads)
        return f"{type(self).__name__}(\n{graph} : {len(self._input_names)} -> {len(graph._heads)}\n)"

    def cast(self, dtype: Any) -> None:
        """Convert the parameters to `dtype`. Those of batch normalization do not go below float32."""
        self._clear_cached_op()
        is_half = np.dtype(dtype) == np.float16
        norms = [node for node in post_order(self._heads) if node.operator and "BatchNorm" in node.operator.name]
        kept_wide = {entry.node.name for node in norms for entry in node.inputs[1:]} if is_half else ()
        for name, parameter in self._params.items():
            parameter.cast("float32" if name in kept_wide else dtype)

    @property
    def _heads(self) -> list[Entry]:
        return [entry for output in self._outputs for entry in output._heads]

    def _trace_for_export(self) -> Trace:
        return self._trace_symbols((), self._in_format)

    def _call_with_arrays(self, args: tuple[Any, ...]) -> Any:
        """There is no Python to run, so the graph serves whether or not the block is hybridized."""
        bound = self._traces._bind_symbolic(self, args)
        trace, arrays, device = self._traces.for_backends(self, bound) if self._backends else bound
        return trace.run(arrays, device, self._operator_hook)

    def _with_inputs(self, inputs: Sequence[Entry], numpy: bool) -> list[Symbol]:
        """The outputs of a copy of the graph, on these inputs and the parameters' own variables."""
        if len(inputs) != len(self._input_names):
            raise ValueError(f"this SymbolBlock takes {some_of(self._input_names)}, but got {len(inputs)} inputs")
        heads = self._heads
        by_name = {name: parameter.var()._heads[0] for name, parameter in self._params.items()}
        by_name |= dict(zip(self._input_names, inputs))
        replaced = substitute(heads, {node: by_name[node.name] for node in post_order(heads) if node.operator is None})
        as_numpy = [numpy or is_numpy(output) for output in self._outputs for _ in output._heads]
        return [Symbol([entry]).as_np_ndarray() if np else Symbol([entry]) for entry, np in zip(replaced, as_numpy)]

    def _forward_symbols(self, args: Sequence[Any]) -> Any:
        symbols = [leaf for leaf in leaves(args) if isinstance(leaf, Symbol)]
        outputs = self._with_inputs([entry for one in symbols for entry in one._heads], is_numpy(symbols[0]))
        return fill(without_nones(self._out_format), iter(outputs))

    def _trace_symbols(self, args: tuple[Any, ...], in_format: Any) -> Trace:
        inputs = [Node(None, name) for name in self._input_names]
        numpy = any(is_numpy(leaf) for leaf in leaves(args) if leaf is not None)
        outputs = self._with_inputs([Entry(node) for node in inputs], numpy)
        return _symbolic.trace_of(self, _symbolic.Traced(inputs, outputs, self._out_format))


def _declared_dtype(node: Node) -> np.dtype:
    code = int(node.attrs.get("__dtype__", -1))
    return BY_CODE[code] if 0 <= code < len(BY_CODE) else float32
