"""From a symbol and what the user gives to the arrays of an Executor."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from glueball.core.dtypes import DType, float32
from glueball.graph.node import Entry, Node, post_order
from glueball.runtime.sparse.graphs import StorageTypes
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.executor import Executor, part_of, zeros
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol import inference

_REQUESTS = ("write", "add", "null")


def _arranged(given: Any, nodes: Sequence[Node], what: str, optional: bool = False) -> list[Any]:
    """One array for each node, from a list or a dict. If they are `optional`, None stands in for those left out."""
    if isinstance(given, Mapping):
        if not optional and (missing := [node.name for node in nodes if node.name not in given]):
            raise ValueError(f"{what} has no array for {inference.listed(missing)}")
        given = [given.get(node.name) for node in nodes]
    if not isinstance(given, (list, tuple)):
        raise TypeError(f"{what} must be a list or a dict of arrays, not {type(given).__name__}")
    if len(given) != len(nodes):
        names = inference.listed(node.name for node in nodes)
        raise ValueError(f"{what} must hold {len(nodes)} arrays ({names}), not {len(given)}")
    for node, array in zip(nodes, given):
        if not (isinstance(array, NDArray) or (optional and array is None)):
            raise TypeError(f"{what} must hold NDArrays, but {node.name} is a {type(array).__name__}")
    return list(given)


def _requests(grad_req: Any, arguments: Sequence[Node]) -> list[str]:
    if isinstance(grad_req, Mapping):
        requests = [grad_req.get(node.name, "null") for node in arguments]
    else:
        requests = [grad_req] * len(arguments) if isinstance(grad_req, str) else list(grad_req)
    if len(requests) != len(arguments):
        raise ValueError(f"grad_req must have an entry for each of {len(arguments)} arguments, not {len(requests)}")
    if wrong := [request for request in requests if request not in _REQUESTS]:
        raise ValueError(f"grad_req must be 'write', 'add' or 'null', not {wrong[0]!r}")
    return requests


def _output_contexts(symbol: Any, ctx: Context, group2ctx: Mapping[str, Context] | None) -> list[Context]:
    if not isinstance(ctx, Context):
        raise TypeError(f"ctx must be a context such as mx.cpu(), not {type(ctx).__name__}")
    return [(group2ctx or {}).get(entry.node.attrs.get("__ctx_group__", ""), ctx) for entry in symbol._heads]


def bind(
    symbol: Any, ctx: Context, args: Any, args_grad: Any, grad_req: Any, aux_states: Any, group2ctx: Any
) -> Executor:
    arguments, states = symbol._partition()
    return Executor(
        symbol,
        ctx,
        _arranged(args, arguments, "args"),
        _arranged({} if args_grad is None else args_grad, arguments, "args_grad", optional=True),
        _requests(grad_req, arguments),
        _arranged({} if aux_states is None else aux_states, states, "aux_states"),
        _output_contexts(symbol, ctx, group2ctx),
        group2ctx,
    )


class Allocator:
    """Where `simple_bind` gets its arrays: from another executor, from a shared buffer, or new."""

    def __init__(
        self,
        ctx: Context,
        group2ctx: Mapping[str, Context] | None,
        shared_names: Iterable[str] | None,
        shared_exec: Executor | None,
        buffer: dict[str, NDArray] | None,
    ) -> None:
        self.ctx, self.group2ctx = ctx, group2ctx or {}
        self.shared_names, self.buffer = set(shared_names or ()), buffer
        self.shared: dict[str, Mapping[str, Any]] = {"argument": {}, "gradient": {}, "state": {}}
        if shared_exec is not None:
            self.shared = {
                "argument": shared_exec.arg_dict,
                "gradient": shared_exec.grad_dict,
                "state": shared_exec.aux_dict,
            }

    def contexts(self, heads: Sequence[Entry]) -> dict[Node, Context]:
        """The nodes that `group2ctx` places. One without a group of its own goes where it is first used."""
        placed: dict[Node, Context] = {}
        for node in reversed(post_order(heads)) if self.group2ctx else ():
            if ctx := self.group2ctx.get(node.attrs.get("__ctx_group__", ""), placed.get(node)):
                placed[node] = ctx
                placed.update((entry.node, ctx) for entry in node.inputs)
        return placed

    def array(self, role: str, name: str, shape: tuple[int, ...], dtype: DType, ctx: Context, stype: str) -> NDArray:
        if role == "state" or name in self.shared_names:
            found = self.shared[role].get(name)
            if found is not None and (found.shape, found.dtype) != (shape, dtype):
                raise MXNetError(f"{name} is {shape} {dtype} here, but {found.shape} {found.dtype} in shared_exec")
            return zeros(shape, dtype, ctx, stype) if found is None else found
        if self.buffer is None or stype != "default":
            return zeros(shape, dtype, ctx, stype)
        key = name if role == "argument" else f"grad of {name}"
        found = self.buffer.get(key)
        if found is None or found.size < math.prod(shape) or found.dtype != dtype:
            found = self.buffer[key] = zeros(shape, dtype, ctx)
        return part_of(found, shape)


def _declared(variable: Node) -> str:
    return {"1": "row_sparse", "2": "csr"}.get(variable.attrs.get("__storage_type__", ""), "default")


def simple_bind(
    symbol: Any,
    allocator: Allocator,
    grad_req: Any,
    shapes: Mapping[str, Any],
    dtypes: Mapping[str, Any] | None,
    stypes: Mapping[str, str] | None,
) -> Executor:
    arguments, states = symbol._partition()
    output_contexts = _output_contexts(symbol, allocator.ctx, allocator.group2ctx)
    if dtypes is None:  # the inputs are float32 whatever the weights are
        dtypes = {node.name: float32 for node in arguments if node.name in shapes and "__dtype__" not in node.attrs}
    found = inference.solve(symbol._heads, shapes, dtypes)
    found.default_dtypes(float32)
    if missing := [x.name for x in (*arguments, *states) if not inference.is_complete(found.shapes.get(Entry(x)))]:
        given = ", ".join(f"{name}={shape}" for name, shape in shapes.items()) or "no shapes"
        raise MXNetError(f"simple_bind cannot infer the shapes of {inference.listed(missing)} from {given}")
    contexts = allocator.contexts(symbol._heads)

    storage = StorageTypes(symbol._heads, {x: (stypes or {}).get(x.name, _declared(x)) for x in (*arguments, *states)})
    gradient_stypes = storage.of_gradients()

    def allocate(role: str, node: Node) -> NDArray:
        stype = gradient_stypes[node] if role == "gradient" else storage.of(Entry(node))
        shape: Any = found.shapes[Entry(node)]
        ctx = contexts.get(node, allocator.ctx)
        return allocator.array(role, node.name, shape, found.dtypes[Entry(node)], ctx, stype)

    requests = _requests(grad_req, arguments)
    return Executor(
        symbol,
        allocator.ctx,
        [allocate("argument", node) for node in arguments],
        [None if request == "null" else allocate("gradient", node) for node, request in zip(arguments, requests)],
        requests,
        [allocate("state", node) for node in states],
        output_contexts,
        allocator.group2ctx,
    )
