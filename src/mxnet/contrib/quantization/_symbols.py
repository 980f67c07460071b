"""Quantizing a symbol with its parameters."""

import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any

from glueball.core.errors import InvalidValue
from glueball.core.tensor import Type
from glueball.graph import quantizing
from glueball.graph.embedding import unpacked
from glueball.graph.mkldnn import is_float_fusion
from glueball.graph.node import Node, post_order
from glueball.ops import find_operator
from glueball.runtime.rows import host
from mxnet import ndarray, symbol
from mxnet.context import cpu
from mxnet.contrib._models import Arrays, Names, names_in, require_nodes
from mxnet.contrib.quantization._calibration import Collector, batches_of, entropy_ranges, observe
from mxnet.symbol import Symbol

CPU = cpu()
NARROWEST_GROUP = 16  # filters; narrower groups run no faster in int8

_CHOICES = {
    "calib_mode": ("none", "naive", "entropy", "customize"),
    "quantized_dtype": ("auto", "int8", "uint8"),
    "quantize_mode": ("full", "smart"),
    "quantize_granularity": ("tensor-wise", "channel-wise"),
}


def _check(**choices: Any) -> None:
    for name, value in choices.items():
        if value not in _CHOICES[name]:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, _CHOICES[name]))}, not {value!r}")


def _as_symbol(sym: Any) -> Symbol:
    sym = symbol.load(os.fspath(sym)) if isinstance(sym, (str, os.PathLike)) else sym
    if not isinstance(sym, Symbol):
        raise TypeError(f"the model must be a Symbol or the name of its file, not a {type(sym).__name__}")
    return sym


def _gains_speed(node: Node) -> bool:
    groups = getattr(node.parsed, "num_group", 1) if node.operator else 1
    return groups == 1 or node.parsed.num_filter // groups >= NARROWEST_GROUP


def quantize_graph(
    sym: Any,
    arg_params: Arrays,
    aux_params: Arrays,
    ctx: Any = CPU,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Any = None,
    logger: Any = None,
) -> tuple[Symbol, Arrays, Arrays, Any]:
    """The first half of `quantize_model`: the graph, its parameters, and a collector (None if there is no calibration).

    Show the collector the float32 graph's values, as an executor's monitor callback with `monitor_all=True`, and then
    call `calib_graph`. With `calib_mode="customize"` it is `LayerOutputCollector`: an object whose
    `collect(name, array)` fills its `min_max_dict`.
    """
    sym, calib_mode = _as_symbol(sym), calib_mode or "none"
    _check(calib_mode=calib_mode, quantized_dtype=quantized_dtype)
    _check(quantize_mode=quantize_mode, quantize_granularity=quantize_granularity)
    if (calib_mode == "customize") != (LayerOutputCollector is not None):
        raise ValueError("calib_mode='customize' and LayerOutputCollector go together")
    nodes = require_nodes(
        type(sym)([*sym._heads, *unpacked(sym._heads, is_float_fusion)]), excluded_sym_names, "the excluded layers"
    )
    operators = set(map(find_operator, names_in(excluded_op_names, "the excluded operators")))

    def is_chosen(node: Node) -> bool:
        is_excluded = node.name in nodes or node.operator in operators
        return not is_excluded and (quantize_mode == "full" or _gains_speed(node))

    options = quantizing.Options(quantized_dtype, quantize_granularity == "channel-wise")
    types = {name: Type(array.shape, array._spec.dtype) for name, array in arg_params.items()}
    weights = {name: host(array) for name, array in arg_params.items() if array.stype == "default"}
    heads, arrays = quantizing.quantize_products(sym._heads, types, weights, is_chosen, options)
    params = arg_params | {name: ndarray.array(value, ctx, value.dtype) for name, value in arrays.items()}
    used = {node.name: params[node.name] for node in post_order(heads) if not node.operator and node.name in params}
    names, collector = quantizing.names_to_calibrate(heads), LayerOutputCollector
    if calib_mode in ("naive", "entropy"):
        collector = Collector(names, keeps_histograms=calib_mode == "entropy")
    if logger:
        logger.info("Quantized the products that read %d values: %s", len(names), ", ".join(names))
    return type(sym)(heads), used, dict(aux_params), collector


def calib_graph(
    qsym: Symbol,
    arg_params: Arrays,
    aux_params: Arrays,
    collector: Any,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    logger: Any = logging,
) -> tuple[Symbol, Arrays, Arrays]:
    """The second half of `quantize_model`: the graph of `quantize_graph` with the ranges that the collector found.

    `arg_params` are those that `quantize_graph` returned, or those that it was given. The dtypes of the bytes were
    settled there; `quantized_dtype` tells entropy calibration how many levels they have.
    """
    _check(calib_mode=calib_mode or "none", quantized_dtype=quantized_dtype)
    heads = qsym._heads
    if calib_mode not in (None, "none"):
        is_entropy = calib_mode == "entropy"
        ranges = entropy_ranges(collector.hist_dict, quantized_dtype) if is_entropy else collector.min_max_dict
        unseen = [name for name in quantizing.names_to_calibrate(heads) if name not in ranges]
        if unseen and calib_mode != "customize":
            raise InvalidValue(f"the collector has nothing for {calib_mode} calibration of {', '.join(unseen)}")
        heads = quantizing.with_ranges(heads, ranges)
        for name, (low, high) in ranges.items() if logger else ():
            logger.debug("%s is quantized from %g to %g", name, low, high)
    wanted = dict.fromkeys(qsym.list_arguments())
    params = dict(arg_params)
    for name, weight in arg_params.items():
        if f"{name}_quantize" in wanted and f"{name}_quantize" not in params:
            arrays = quantizing.weight_arrays(name, host(weight), per_channel=f"{name}_quantize_scale" in wanted)
            params |= {key: ndarray.array(value, weight.context, value.dtype) for key, value in arrays.items()}
    return type(qsym)(heads), {name: params[name] for name in wanted if name in params}, dict(aux_params)


def calibrated_model(
    sym: Any,
    arg_params: Arrays,
    aux_params: Arrays,
    batches: Iterable[Any],
    most_examples: int | None,
    **options: Any,
) -> tuple[Symbol, Arrays, Arrays]:
    """Both halves, and the calibration between them. `options` are those of `quantize_graph`."""
    sym, logger = _as_symbol(sym), options["logger"]
    qsym, args, auxs, collector = quantize_graph(sym, arg_params, aux_params, **options)
    names = quantizing.names_to_calibrate(qsym._heads)
    if collector is None or not names:
        return qsym, args, auxs
    examples = observe(
        sym._heads, arg_params | aux_params, batches, set(names), collector, most_examples, options["ctx"]
    )
    if logger:
        logger.info("Calibrated on %d examples", examples)
    return calib_graph(qsym, args, auxs, collector, options["calib_mode"], options["quantized_dtype"], logger)


def quantize_model(
    sym: Any,
    arg_params: Arrays,
    aux_params: Arrays,
    data_names: Sequence[str] = ("data",),
    label_names: Sequence[str] | None = ("softmax_label",),
    ctx: Any = CPU,
    excluded_sym_names: Names = None,
    excluded_op_names: Names = None,
    calib_mode: str | None = "entropy",
    calib_data: Any = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Any = None,
) -> tuple[Symbol, Arrays, Arrays]:
    """A graph whose convolutions and dense layers multiply bytes, with its arguments and auxiliary states.

    `calib_mode` sets the range of each layer's input: "naive" takes the extremes seen on `calib_data`, "entropy" clips
    rare large values, and "none" finds the extremes in every call. `quantized_dtype="auto"` gives uint8 to inputs that
    are never negative. `quantize_mode="smart"` leaves out the grouped convolutions that would be no faster.
    "channel-wise" granularity gives each filter a scale of its own.
    """
    return calibrated_model(
        sym, arg_params, aux_params, batches_of(calib_data, data_names, label_names or ()), num_calib_examples,
        ctx=ctx, excluded_sym_names=excluded_sym_names, excluded_op_names=excluded_op_names, calib_mode=calib_mode,
        quantized_dtype=quantized_dtype, quantize_mode=quantize_mode, quantize_granularity=quantize_granularity,
        logger=logger,
    )  # fmt: skip


quantize_model_mkldnn = quantize_model  # the fusions that it added are the compiler's work in every graph
