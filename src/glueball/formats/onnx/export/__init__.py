"""ONNX export. `to_model` and `save_model` convert a graph.

An operator that ONNX has too becomes that one. Every other is traced to primitives, each of which has a rule.
An extent may be a `Dim.named(...)`, which stays free unless the graph admits only one value for it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glueball.core.errors import MXNetError
from glueball.core.tensor import Type
from glueball.formats.files import Path
from glueball.formats.onnx.export import (
    arithmetic,
    detection,
    distributions,
    factorizations,
    host_steps,
    images,
    layers,
    linalg,
    movement,
    recurrent,
    regions,
    resampling,
    sampling,
    special,
    windows,
)
from glueball.formats.onnx.export.emitter import Emitter
from glueball.formats.onnx.export.native import OPSET
from glueball.formats.onnx.export.steps import Block, Value
from glueball.formats.onnx.export.support import supported_operators
from glueball.formats.onnx.export.tracing import trace_graph
from glueball.formats.onnx.export.writing import Writer
from glueball.graph.node import Entry
from glueball.graph.roles import needed_variables, prediction
from glueball.ops.context import Mode

Parameters = Mapping[str, np.ndarray]


def to_model(heads: Sequence[Entry], inputs: Mapping[str, Type], parameters: Parameters, np_shape: bool = False) -> Any:
    """The `onnx.ModelProto` that predicts as the graph does. It takes `inputs`, and gives `heads`, in their order.

    After those come the new values of the inputs that an operator changes in place.
    Every variable but the labels of loss heads must be among `inputs` or `parameters`. An `MXNetError` names the
    operator and the node that cannot be converted.
    """
    return Writer(*_translate(heads, inputs, parameters, np_shape)).model()


def save_model(
    path: Path,
    heads: Sequence[Entry],
    inputs: Mapping[str, Type],
    parameters: Parameters,
    np_shape: bool = False,
    infer_shapes: bool = False,
) -> dict[str, Type]:
    """`to_model`, to a file; the weights of a model over 2 GB go to `<path>.data`. Gives the inputs as declared."""
    block, names = _translate(heads, inputs, parameters, np_shape)
    Writer(block, names).save(path, infer_shapes)
    return {names[value]: declared for value, declared in block.inputs}


def _translate(
    heads: Sequence[Entry], inputs: Mapping[str, Type], parameters: Parameters, np_shape: bool
) -> tuple[Block, dict[Value, str]]:
    if not heads:
        raise MXNetError("a graph without outputs cannot be exported to ONNX")
    stored = [name for name in needed_variables(heads) if name not in inputs]
    if lacking := [name for name in stored if name not in parameters]:
        raise MXNetError(f"these variables are neither inputs nor parameters: {', '.join(lacking)}")
    types = {name: Type(tuple(shape), np.dtype(dtype)) for name, (shape, dtype) in inputs.items()}
    types |= {name: Type(parameters[name].shape, parameters[name].dtype) for name in stored}
    traced = trace_graph(prediction(heads), types, stored, Mode(training=False, np_shape=np_shape))

    emitter = Emitter()
    names = {emitter.add_input(traced.variables[name], name): name for name in inputs}
    for name in stored:
        emitter.values[traced.variables[name]] = value = Value(name, parameters[name])
        names[value] = name
    if traced.key is not None:
        [emitter.values[traced.key]] = emitter.emit([sampling.fresh_key()])
    emitter.survey(traced.intermediates)
    emitter.add_outputs([*traced.outputs, *traced.updates.values()])
    taken = set(names.values())
    output_names = [*map(_output_name, heads), *(f"{name}_updated" for name in traced.updates)]
    for (value, _), name in zip(emitter.block.outputs, output_names):
        while name in taken:
            name += "_output"
        names[value] = name
        taken.add(name)
    return emitter.block, names


def _output_name(head: Entry) -> str:
    """As MXNet's exporter named it: after the node, with the position if that is not its main output."""
    node, position = head
    is_main = node.output_count() == 1 or node.output_name(position) == f"{node.name}_output"
    return (node.name or "output") + ("" if is_main else str(position))
