"""Back ends as symbols and executors use them."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from glueball.core.dtypes import as_dtype
from glueball.formats.params import STORAGE_CODES
from glueball.graph.inference import Inference
from glueball.graph.node import Entry, Node, auxiliary_states, post_order, variables
from glueball.runtime.state import state
from mxnet._partition.registry import Request
from mxnet._partition.running import optimize, run_partitioner
from mxnet._partition.views import Known, Types
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.ndarray import NDArray

Arrays = dict[str, NDArray] | None


def _checked(arrays: Any, what: str) -> dict[str, NDArray]:
    if not (arrays is None or isinstance(arrays, dict)):
        raise TypeError(f"{what} must be a dict of arrays by name, not a {type(arrays).__name__}")
    for name, array in (arrays or {}).items():
        if not isinstance(array, NDArray):
            raise TypeError(f"{what} must hold NDArrays, but {name} is a {type(array).__name__}")
    return arrays or {}


def optimize_symbol(
    heads: Sequence[Entry],
    backend: str,
    options: Mapping[str, Any],
    args: Arrays,
    aux: Arrays,
    ctx: Context | None,
    described: tuple[dict[str, Any], dict[str, Any], dict[str, str]],
    skip_infer: bool,
) -> list[Entry]:
    """`Symbol.optimize_for`. `args` and `aux` change only once nothing can fail any more."""
    request, (shapes, dtypes, stypes) = Request.checked(backend, options), described
    if wrong := [stype for stype in stypes.values() if stype not in STORAGE_CODES]:
        raise ValueError(f"stype_dict must hold {', '.join(STORAGE_CODES)}, not {wrong[0]!r}")
    known = Known(dict(shapes), {name: as_dtype(dtype) for name, dtype in dtypes.items()}, dict(stypes))
    names = {node.name for node in variables(heads)}
    for argument, mapping in zip(("shape_dict", "type_dict", "stype_dict"), described):
        if strays := [name for name in mapping if name not in names]:
            warnings.warn(f"{argument} has no effect for {strays}: the symbol has no such variable", stacklevel=3)
    given = {name: x for name, x in (_checked(args, "args") | _checked(aux, "aux")).items() if name in names}
    result = optimize(heads, request, given, known, not skip_infer)
    states = {node.name for node in auxiliary_states(post_order(result.heads))}
    changed = {name: array for name, array in result.params.items() if array is not given.get(name)}
    changed = {name: array.as_in_context(ctx) if ctx else array for name, array in changed.items()}
    for name in changed:
        if (aux if name in states else args) is None:
            raise MXNetError(f"{backend!r} adds {name!r}; pass a dict as {'aux' if name in states else 'args'} for it")
    for arrays, holds_states in ((args, False), (aux, True)):
        if arrays is not None:
            for name in arrays.keys() & (given.keys() - result.params.keys()):
                del arrays[name]
            arrays.update({name: array for name, array in changed.items() if (name in states) == holds_states})
    return result.heads


def partitioned_by_environment(heads: Sequence[Entry], arrays: Mapping[Node, NDArray]) -> Sequence[Entry]:
    """The graph that an executor runs: partitioned by `MXNET_SUBGRAPH_BACKEND`, if that names a partitioner."""
    name = os.environ.get("MXNET_SUBGRAPH_BACKEND") or "NONE"
    if name == "NONE" or Request(name, {}).is_native:
        return heads
    try:
        request = Request.checked(name, {})
    except (MXNetError, TypeError) as error:
        raise MXNetError(f"MXNET_SUBGRAPH_BACKEND (NONE turns it off): {error}") from None
    if request.is_pass:
        raise MXNetError(f"MXNET_SUBGRAPH_BACKEND must name a partitioner; run the pass {name!r} with optimize_for")
    found = Inference(heads, state.mode._replace(training=False)).solve(
        {node: array.shape for node, array in arrays.items()}, {node: x._spec.dtype for node, x in arrays.items()}
    )
    known = Known({}, {}, {node.name: array.stype for node, array in arrays.items()})
    return run_partitioner(heads, request, known, Types(found.shapes, found.dtypes))
