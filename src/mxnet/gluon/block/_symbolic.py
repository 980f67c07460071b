"""Tracing Gluon 1 blocks: one run of `hybrid_forward` on symbols, which serves every shape."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from glueball.core.dtypes import DType
from glueball.graph.inference import Inference
from glueball.graph.node import Entry, Node, substitute, variables
from glueball.runtime.state import state
from mxnet import autograd, ndarray, symbol
from mxnet.context import current_context
from mxnet.gluon._shared import array_class, is_numpy, some_of
from mxnet.gluon.block._nesting import _flatten, leaves, map_leaves, without_nones
from mxnet.gluon.block._trace import Trace, input_names
from mxnet.gluon.parameter import Parameter
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol


class Traced(NamedTuple):
    inputs: list[Node]
    outputs: list[Symbol]  # without the Nones
    out_format: Any

    @property
    def heads(self) -> list[Entry]:
        return [entry for output in self.outputs for entry in output._heads]


def like(model: Any, variable: Symbol) -> Symbol:
    return variable.as_np_ndarray() if is_numpy(model) else variable


def run_on_symbols(block: Any, args: Sequence[Any], annotate: bool = False) -> Traced:
    """Call `hybrid_forward` with a variable for each array. `annotate` gives those the arrays' shapes and dtypes."""
    count = sum(isinstance(leaf, (NDArray, Symbol)) for leaf in leaves(args))
    names, inputs = iter(input_names(count)), []

    def to_variable(leaf: Any) -> Any:
        if not isinstance(leaf, (NDArray, Symbol)):
            return leaf
        variable = _annotated(next(names), leaf) if annotate else like(leaf, symbol.var(next(names)))
        inputs.append(variable._heads[0].node)
        return variable

    flat, out_format = _flatten(block._forward_symbols(map_leaves(to_variable, args)), "output")
    if any(isinstance(output, NDArray) for output in flat):
        raise TypeError(f"{type(block).__name__}.hybrid_forward returned an array when given symbols; use F, not mx.nd")
    return Traced(inputs, [output for output in flat if output is not None], out_format)


def _annotated(name: str, array: Any) -> Symbol:
    return like(array, symbol.var(name, shape=array.shape, dtype=array.dtype))


def parameters_of(block: Any, nodes: Iterable[Node]) -> dict[Node, Parameter]:
    """The parameter of the tree that each variable stands for, where there is one."""
    by_name = dict(block.collect_params().items())
    every = [*by_name.values(), *block._collect_params_with_prefix().values()]
    by_node = {one._var._heads[0].node: one for one in every if one._var is not None}
    found = {node: by_node.get(node) or by_name.get(node.name) for node in nodes}
    return {node: parameter for node, parameter in found.items() if parameter is not None}


def trace_of(block: Any, traced: Traced) -> Trace:
    heads = traced.heads
    free = [node for node in variables(heads) if node not in traced.inputs]
    parameters = parameters_of(block, free)
    if unknown := [node.name for node in free if node not in parameters]:
        raise AssertionError(
            f"the graph of {block.name!r} needs {some_of(unknown)}, which are neither its inputs nor its parameters; "
            "an operator may lack an argument, or a block that is called may not be a child"
        )
    computed = {node: one for node, one in parameters.items() if type(one).data is not Parameter.data}
    stored = {node: one for node, one in parameters.items() if node not in computed}
    classes = [array_class(is_numpy(output)) for output in traced.outputs for _ in output._heads]
    return Trace(heads, traced.inputs, stored, without_nones(traced.out_format), classes, computed=computed)


def infer(
    heads: Sequence[Entry], arrays: Mapping[Node, Any], parameters: Mapping[Node, Parameter], dtypes: bool
) -> Any:
    """Inference from arrays and the parameters' shapes. With `dtypes`, from their dtypes too."""
    shapes = {node: array.shape for node, array in arrays.items()}
    for node, parameter in parameters.items():
        if parameter._shape:
            shapes[node] = tuple(extent if extent > 0 else None for extent in parameter._shape)
    known = {node: array._spec.dtype for node, array in arrays.items()}
    return Inference(heads, state.mode).solve(shapes, known, with_dtypes=dtypes)


class _Inferring(threading.local):
    block: Any = None  # the block whose parameters' shapes are being inferred


inferring = _Inferring()


def trace_for_inference(block: Any, args: Sequence[Any]) -> Traced:
    outer, inferring.block = inferring.block, block
    try:
        return run_on_symbols(block, args, annotate=True)
    finally:
        inferring.block = outer


def stand_in_for_call(block: Any, args: Sequence[Any]) -> Any:
    """A Gluon 2 block cannot take symbols. For inference, variables of its results' shapes do as well."""
    root, inferring.block = inferring.block, None
    heads = [leaf._heads[0] for leaf in leaves(args) if isinstance(leaf, Symbol)]
    inference = infer(heads, {}, parameters_of(root, variables(heads)), dtypes=True)

    def to_zeros(leaf: Any) -> Any:
        if not isinstance(leaf, Symbol):
            return leaf
        shape = inference.shapes.get(leaf._heads[0])
        if shape is None or None in shape:
            raise ValueError(f"the shape of an input of {block.name!r} cannot be inferred")
        zeros = ndarray.zeros(shape, current_context(), inference.dtypes.get(leaf._heads[0]))
        return zeros.as_np_ndarray() if is_numpy(leaf) else zeros

    try:
        with autograd.pause():
            result = block._forward_arrays(tuple(map_leaves(to_zeros, args)))
    finally:
        inferring.block = root
    return map_leaves(lambda leaf: _annotated(block.name, leaf) if isinstance(leaf, NDArray) else leaf, result)


def inferred_dtypes(
    heads: Sequence[Entry], arrays: Mapping[Node, Any], parameters: Mapping[Node, Parameter]
) -> dict[Parameter, DType]:
    """The dtypes that follow from the inputs' alone, whatever the parameters have now."""
    bare = {node: Entry(Node(None, node.name)) for node in parameters} | {node: Entry(node) for node in arrays}
    renamed = {bare[node].node: parameter for node, parameter in parameters.items()}
    dtypes = infer(substitute(heads, bare), arrays, renamed, dtypes=True).dtypes
    return {parameter: dtypes[Entry(node)] for node, parameter in renamed.items() if Entry(node) in dtypes}
