"""Exporting a symbol and its parameters to ONNX."""

import numbers
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glueball.core.dtypes import as_dtype
from glueball.core.errors import InvalidValue
from glueball.core.extents import Dim, Extent, Shape
from glueball.core.tensor import Type
from glueball.formats import symbol_json
from glueball.formats.files import Path, local_path, reading
from glueball.formats.onnx import export
from glueball.formats.onnx.library import load_onnx
from glueball.graph.roles import needed_variables
from mxnet import ndarray, symbol
from mxnet.gluon import ParameterDict
from mxnet.symbol.inference import listed
from mxnet.util import is_np_shape


class FixedAxisWarning(UserWarning):
    """An axis that was to stay free can have only one size."""


def get_operator_support(opset_version: int | None = None) -> list[str]:
    """The names of the operators that export. Models use opset 18, so there are none for an earlier `opset_version`."""
    if opset_version is not None and opset_version < export.OPSET:
        return []
    return export.supported_operators()


def export_model(
    sym: Any,
    params: Any,
    in_shapes: Sequence[Sequence[int]] | None = None,
    in_types: Any = np.float32,
    onnx_file_path: Path = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Sequence[Sequence[int | str | None]] | None = None,
    run_shape_inference: bool = False,
    input_type: Any = None,
    input_shape: Sequence[Sequence[int]] | None = None,
) -> Path:
    """Write a network's prediction as an ONNX model, and give `onnx_file_path` back.

    `sym` is a Symbol or a `-symbol.json` file. `params` is a `.params` file, a dict of arrays, or the pair
    (arg_params, aux_params). The other variables are the inputs, apart from the labels of loss heads: `in_shapes`
    has a shape for each, in the order of `sym.list_inputs()`, and `in_types` a dtype for each or one for all.
    `input_shape` and `input_type` are their older names.

    With `dynamic`, axes stay free: all that can, or those that `dynamic_input_shapes` marks with None or a name.
    `run_shape_inference` stores the shapes of intermediate values too, and `verbose` prints the inputs and the file.
    """
    load_onnx()
    np_shape = is_np_shape()
    if isinstance(sym, (str, os.PathLike)):
        sym, np_shape = _from_file(sym)
    if not isinstance(sym, symbol.Symbol):
        raise InvalidValue(f"sym must be a Symbol or the name of its file, not {type(sym).__name__}")
    if dynamic_input_shapes is not None and not dynamic:
        raise InvalidValue("dynamic_input_shapes takes effect only with dynamic=True")
    needed, given = needed_variables(sym._heads), _named_arrays(params)
    parameters = {name: _on_host(given[name]) for name in needed if name in given}
    shapes = in_shapes if input_shape is None else input_shape
    names = _input_names([name for name in dict.fromkeys(sym.list_inputs()) if name not in given], needed, shapes)
    shapes = [_fixed_shape(name, shape) for name, shape in zip(names, shapes or ())]
    if dynamic:
        patterns = [[None] * len(shape) for shape in shapes] if dynamic_input_shapes is None else dynamic_input_shapes
        shapes = list(map(_free_shape, names, shapes, _one_each(patterns, names, "dynamic_input_shapes")))
    dtypes = in_types if input_type is None else input_type
    dtypes = _one_each(dtypes, names, "in_types") if isinstance(dtypes, (list, tuple)) else [dtypes] * len(names)
    inputs = {
        name: Type(tuple(shape), as_dtype(dtype)) for name, shape, dtype in zip(names, shapes, dtypes) if name in needed
    }

    declared = export.save_model(onnx_file_path, sym._heads, inputs, parameters, np_shape, run_shape_inference)
    for name, (shape, dtype) in declared.items():
        if dynamic_input_shapes is not None and shape != inputs[name].shape:
            warnings.warn(f"the graph admits only the shape {shape} for the input {name!r}", FixedAxisWarning, 2)
        if verbose:
            print(f"input {name}: {dtype} {shape}", file=sys.stderr)
    if verbose:
        print(f"wrote {onnx_file_path}, with {len(parameters)} parameters", file=sys.stderr)
    return onnx_file_path


def _from_file(path: Path) -> tuple[symbol.Symbol, bool]:
    """The graph, and whether it has NumPy shapes: the caller or the file may ask for those."""
    if is_np_shape():
        return symbol.load(path), True
    with reading(path) as file:
        heads, np_shape = symbol_json.loads_as_saved(file.read(), local_path(path))
    return symbol.Symbol(heads), np_shape


def _named_arrays(params: Any) -> dict[str, Any]:
    if isinstance(params, (str, os.PathLike)):
        params = ndarray.load(params) or {}
    parts = params if isinstance(params, (list, tuple)) and len(params) == 2 else [params]
    if not all(isinstance(part, (Mapping, ParameterDict)) for part in parts):
        raise InvalidValue("params must be a file of named arrays, a dict of arrays, or (arg_params, aux_params)")
    return {name.removeprefix("arg:").removeprefix("aux:"): array for part in parts for name, array in part.items()}


def _on_host(array: Any) -> np.ndarray:
    if not hasattr(array, "asnumpy") and hasattr(array, "list_data"):  # a Gluon parameter
        array = array.list_data()[0]
    found = array.asnumpy() if hasattr(array, "asnumpy") else np.asarray(array)
    as_dtype(found.dtype)
    return found


def _input_names(unbound: list[str], needed: Sequence[str], shapes: Sequence[Any] | None) -> list[str]:
    """The variables that `shapes` are for. Shapes may be given for the labels too."""
    names = [name for name in unbound if name in needed]
    if not (shapes is None or isinstance(shapes, Sequence)):
        raise InvalidValue(f"in_shapes must be a list with a shape for each of: {listed(names)}")
    if shapes is not None and len(shapes) == len(unbound):
        return unbound
    _one_each(shapes or (), names, "in_shapes")
    return names


def _one_each(values: Sequence[Any], names: Sequence[str], argument: str) -> Sequence[Any]:
    if len(values) != len(names):
        raise InvalidValue(
            f"{argument} has {len(values)} entries, but needs one for each variable without a parameter: "
            + listed(names)
        )
    return values


def _fixed_shape(name: str, shape: Any) -> Shape:
    if not isinstance(shape, (list, tuple)) or not all(isinstance(x, numbers.Integral) and int(x) >= 0 for x in shape):
        raise InvalidValue(f"the shape of {name!r} must be a tuple of sizes, not {shape!r}; see dynamic_input_shapes")
    return tuple(map(int, shape))


def _free_shape(name: str, shape: Shape, pattern: Any) -> Shape:
    def extent(axis: int, marked: Any) -> Extent:
        if marked is None or marked == -1 or isinstance(marked, str):
            return Dim.named(marked if marked and isinstance(marked, str) else f"{name}_axis{axis}")
        return _fixed_shape(name, [marked])[0]

    if not isinstance(pattern, (list, tuple)) or len(pattern) != len(shape):
        raise InvalidValue(f"dynamic_input_shapes has {pattern!r} for {name!r}, which has {len(shape)} axes")
    return tuple(extent(axis, marked) for axis, marked in enumerate(pattern))
