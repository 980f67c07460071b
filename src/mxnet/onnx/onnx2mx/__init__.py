"""ONNX models as Symbols and Gluon blocks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from glueball.formats.files import Path
from glueball.formats.onnx_import import building, reading
from glueball.graph.node import Entry
from mxnet import ndarray
from mxnet.context import cpu
from mxnet.gluon import SymbolBlock
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

__all__ = ["get_model_metadata", "import_model", "import_to_gluon"]


def _arrays(values: Mapping[str, np.ndarray]) -> dict[str, NDArray]:
    return {name: ndarray.array(value, cpu(), value.dtype) for name, value in values.items()}


def import_model(model_file: Path) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """The graph, arguments and auxiliary states of an ONNX model. Inputs and weights keep their names."""
    imported = building.from_file(model_file)
    return Symbol(imported.heads), _arrays(imported.arguments), _arrays(imported.states)


def import_to_gluon(model_file: Path, ctx: Any = None) -> SymbolBlock:
    """An ONNX model as a block that takes the model's inputs in order, with its parameters on `ctx`."""
    return _as_block(building.from_file(model_file), ctx)


def _as_block(imported: building.Imported, ctx: Any) -> SymbolBlock:
    block = SymbolBlock(Symbol(imported.heads), [Symbol([Entry(node)]) for node in imported.inputs])
    block.params.load_dict(_arrays(imported.arguments | imported.states), ctx, cast_dtype=True, dtype_source="saved")
    for parameter in block.params.values():
        if parameter.var().attr("__lr_mult__") == "0":  # a constant of the model
            parameter.grad_req = "null"
    return block


def get_model_metadata(model_file: Path) -> dict[str, list[tuple[str, tuple[int, ...]]]]:
    """The names and shapes under "input_tensor_data" and "output_tensor_data". A free extent is 0."""

    def listed(values: Mapping[str, reading.Declared]) -> list[tuple[str, tuple[int, ...]]]:
        return [(name, tuple(n if isinstance(n, int) else 0 for n in x.shape or ())) for name, x in values.items()]

    inputs, outputs = reading.interface(reading.load(model_file).graph)
    return {"input_tensor_data": listed(inputs), "output_tensor_data": listed(outputs)}
