"""Converting a trained float32 model, so that it runs in mixed precision wherever it is loaded."""

from collections.abc import Collection, Mapping
from typing import Any

from glueball.graph.casting import with_casts
from glueball.graph.node import post_order
from glueball.ops.mixed_precision import Policy
from glueball.runtime.state import state
from mxnet import ndarray
from mxnet._frontend.device_keyword import takes_device
from mxnet.contrib._models import Arrays, Names, block_of, model_of, names_in, require_nodes
from mxnet.contrib.amp._policy import Conditions, policy_for
from mxnet.symbol import Symbol


def _converted(
    sym: Symbol, policy: Policy, excluded: Names, narrowed: Collection[str], params: Mapping[str, Any]
) -> tuple[Symbol, set[str]]:
    if not isinstance(sym, Symbol):
        raise TypeError(f"mixed precision converts a Symbol, not a {type(sym).__name__}")
    excluded = require_nodes(sym, excluded, "excluded_sym_names")
    known = {name: array._spec.dtype for name, array in params.items()}
    heads, stored_low = with_casts(sym._heads, policy, state.mode, known, excluded, narrowed)
    return type(sym)(heads), stored_low


def convert_symbol(
    sym: Symbol,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    data_names: Names = None,
    cast_optional_params: bool = False,
) -> Symbol:
    """A copy of the graph with casts. Save it with `remove_amp_cast=False`, or they are left out again.

    The three lists of operators override those operators' own classes, and the nodes in `excluded_sym_names` compute
    in float32. With `cast_optional_params`, variables that are only read in `target_dtype` are declared to have it,
    except for `data_names`.
    """
    policy = policy_for(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    narrowed = set(sym.list_inputs()) - set(names_in(data_names, "data_names")) if cast_optional_params else ()
    return _converted(sym, policy, excluded_sym_names, narrowed, {})[0]


def convert_model(
    sym: Symbol,
    arg_params: Arrays,
    aux_params: Arrays,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> tuple[Symbol, Arrays, Arrays]:
    """`convert_symbol`, with new dicts of parameters in the dtypes that the converted graph declares."""
    policy = policy_for(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    params = {**arg_params, **aux_params}
    graph, stored_low = _converted(sym, policy, excluded_sym_names, params if cast_optional_params else (), params)
    cast = params | {name: ndarray.amp_cast(params[name].as_nd_ndarray(), dtype=policy.target) for name in stored_low}
    return graph, {name: cast[name] for name in arg_params}, {name: cast[name] for name in aux_params}


@takes_device
def convert_hybrid_block(
    block: Any,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    ctx: Any = None,
    cast_optional_params: bool = False,
) -> Any:
    """`convert_model` for a hybridized block that has been called, as a new `SymbolBlock`.

    Its parameters are copies, on `ctx` or else where the block's are.
    """
    model = model_of(block)
    options = (target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names, cast_optional_params)
    graph, args, auxs = convert_model(model.graph, model.arg_params, model.aux_params, target_dtype, *options)
    return block_of(model, graph, args | auxs, ctx)


def convert_bucketing_module(
    bucketing_mod: Any,
    target_dtype: Any = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> Any:
    """`convert_model` for every bucket, also those yet to be made, as a new module that is still to be bound."""
    if not bucketing_mod.params_initialized:
        raise ValueError("the BucketingModule must have its parameters before it is converted")
    excluded_sym_names = names_in(excluded_sym_names, "excluded_sym_names")
    params, default_key = bucketing_mod.get_params(), bucketing_mod._default_bucket_key

    def convert(graph: Symbol, excluded: Names) -> tuple[Symbol, Arrays, Arrays]:
        lists = (target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded)
        return convert_model(graph, *params, target_dtype, *lists, cast_optional_params)  # type: ignore[call-arg]

    def generate(key: Any) -> tuple[Any, ...]:
        graph, *names = bucketing_mod._sym_gen(key)
        present = {node.name for node in post_order(graph._heads)}  # a short bucket lacks some nodes
        return convert(graph, present.intersection(excluded_sym_names))[0], *names

    graph, args, auxs = convert(bucketing_mod._default.symbol, excluded_sym_names)
    options = bucketing_mod._options
    return type(bucketing_mod).load_dict({default_key: graph}, generate, default_key, args, auxs, **options)
