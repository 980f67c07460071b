"""Quantizing a Gluon block."""

import contextlib
import inspect
import re
from collections.abc import Sequence
from typing import Any

from glueball.graph.node import post_order
from mxnet import autograd, ndarray
from mxnet.contrib._models import Names, block_of, model_of, names_in
from mxnet.contrib.quantization._calibration import as_array, batches_of
from mxnet.contrib.quantization._symbols import CPU, calibrated_model
from mxnet.gluon import HybridBlock, SymbolBlock
from mxnet.util import is_np_array


def _input_counts(network: HybridBlock) -> tuple[int, int | None]:
    """How many inputs it needs, and how many it takes at most."""
    if isinstance(network, SymbolBlock):
        return len(network._input_names), len(network._input_names)
    if network._is_gluon2:
        declared = list(inspect.signature(network.forward).parameters.values())
    else:  # `F` comes first, and the block's own parameters come by name
        _, *declared = inspect.signature(network.hybrid_forward).parameters.values()
        declared = [one for one in declared if one.name not in network._reg_params]
    named = [one for one in declared if one.kind <= one.POSITIONAL_OR_KEYWORD]
    is_variadic = any(one.kind is one.VAR_POSITIONAL for one in declared)
    return sum(one.default is one.empty for one in named), None if is_variadic else len(named)


def _sample_inputs(network: HybridBlock, calib_data: Any, data_shapes: Sequence[Any] | None, ctx: Any) -> list[Any]:
    """Arrays to trace the network with. What follows its inputs in a batch, such as a label, is left out."""
    needed, most = _input_counts(network)
    if described := data_shapes or getattr(calib_data, "provide_data", None):
        samples = [ndarray.zeros(one[1], ctx, getattr(one, "dtype", "float32")) for one in described[:most]]
    elif calib_data is not None:
        # After a single input, a batch more likely holds a label than an optional input.
        count = 1 if needed < 2 else most or needed
        first = next(batches_of(calib_data, [f"data{number}" for number in range(count)], ()), {})
        samples = [as_array(x).as_in_context(ctx) for x in first.values()]
    else:
        raise ValueError("quantizing a network needs data_shapes or calib_data, to learn its inputs from")
    if not samples:
        raise ValueError("calib_data holds no examples")
    return [x.as_np_ndarray() for x in samples] if is_np_array() else samples


def _matches(pattern: str, name: str) -> bool:
    """MXNet 1.9 looks for the text itself, and 2.0 takes it as a regular expression."""
    with contextlib.suppress(re.error):
        if re.search(pattern, name):
            return True
    return pattern in name


def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: Names = None,
    exclude_layers_match: Names = None,
    exclude_operators: Names = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Any = CPU,
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> SymbolBlock:
    """`quantize_model` for a block, as a new `SymbolBlock` on `ctx`. The network itself is only hybridized.

    `exclude_layers_match` holds parts of the layers' names, or regular expressions. A batch starts with the network's
    inputs. If it needs one only, but is to get optional ones too, describe them all in `data_shapes`.
    """
    if not isinstance(network, HybridBlock):
        raise TypeError(f"only a HybridBlock can be quantized, not a {type(network).__name__}")
    if calib_data is not None and not hasattr(calib_data, "reset") and iter(calib_data) is calib_data:
        raise ValueError("calib_data is read twice, so it cannot be a generator; pass a list or a DataLoader")
    homes = (parameter.list_ctx()[0] for parameter in network.collect_params().values())
    network.hybridize()
    with autograd.pause():
        network(*_sample_inputs(network, calib_data, data_shapes, next(homes, ctx)))
    model = model_of(network)
    patterns = names_in(exclude_layers_match, "exclude_layers_match")
    matched = [node.name for node in post_order(model.graph._heads) if any(_matches(x, node.name) for x in patterns)]
    graph, args, auxs = calibrated_model(
        model.graph, model.arg_params, model.aux_params, batches_of(calib_data, model.input_names, ()),
        num_calib_examples, ctx=ctx, excluded_sym_names=[*names_in(exclude_layers, "exclude_layers"), *matched],
        excluded_op_names=exclude_operators, calib_mode=calib_mode, quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode, quantize_granularity=quantize_granularity,
        LayerOutputCollector=LayerOutputCollector, logger=logger,
    )  # fmt: skip
    block = block_of(model, graph, args | auxs, ctx)
    block.collect_params().setattr("grad_req", "null")
    return block


def quantize_net(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    exclude_layers: Names = None,
    exclude_layers_match: Names = None,
    exclude_operators: Names = None,
    calib_data: Any = None,
    data_shapes: Sequence[Any] | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Any = CPU,
    logger: Any = None,
) -> SymbolBlock:
    """`quantize_net_v2`, with one scale for each weight."""
    return quantize_net_v2(
        network, quantized_dtype, quantize_mode, "tensor-wise", exclude_layers, exclude_layers_match, exclude_operators,
        calib_data, data_shapes, calib_mode, num_calib_examples, ctx, logger=logger,
    )  # fmt: skip
