"""From an ONNX file to a flat list of steps. An operator without a rule is replaced by the function that defines it."""

import contextlib
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from glueball.core.errors import MXNetError, require
from glueball.formats.files import Path, local_path, reading
from glueball.formats.onnx.library import load_onnx
from glueball.ops.onnx.element_types import NARROW, dtype_of
from glueball.ops.onnx.programs import Program, Step
from glueball.ops.onnx.rules import RULES

_STANDARD = ("", "ai.onnx")
_MOST_LISTED = 8
_TYPE_GIVERS = {"CastLike": 1, "QuantizeLinear": 2, "BitCast": 0}  # the position of the input whose type matters
_DEEPEST_FUNCTION = 32
_LARGEST_FOR_INFERENCE = 1024  # elements; ONNX's inference needs only the values that are shapes


class Declared(NamedTuple):
    """What the model says of a value. An extent is a number, a name or None."""

    dtype: np.dtype | None = None
    shape: tuple[int | str | None, ...] | None = None


class Model(NamedTuple):
    program: Program
    weights: dict[str, np.ndarray]
    types: dict[str, Declared]


def load(path: Path) -> Any:
    """The model in a file, without the weights that it keeps in other files."""
    onnx = load_onnx()
    from google.protobuf.message import DecodeError

    with reading(path) as file, contextlib.suppress(DecodeError):
        model = onnx.load_model_from_string(file.read())
        if model.HasField("graph") and model.graph.output:
            return model
    raise MXNetError(f"{local_path(path)}: this is not an ONNX model, or it is cut short")


def declared(type_proto: Any) -> Declared:
    tensor, dtype = type_proto.tensor_type, None
    with contextlib.suppress(MXNetError):
        dtype = dtype_of(tensor.elem_type)
    extents = tuple(d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in tensor.shape.dim)
    return Declared(dtype, extents if tensor.HasField("shape") else None)


def interface(graph: Any) -> tuple[dict[str, Declared], dict[str, Declared]]:
    """The inputs that are not weights, and the outputs."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {one.name: declared(one.type) for one in graph.input if one.name not in weights}
    return inputs, {one.name: declared(one.type) for one in graph.output}


def read(model: Any, folder: str = "") -> Model:
    """`folder` holds the model's external data."""
    return _Reader(model, folder).read()


def _versions(imports: Iterable[Any]) -> dict[str, int]:
    return {"" if one.domain in _STANDARD else one.domain: one.version for one in imports}


class _Reader:
    def __init__(self, model: Any, folder: str) -> None:
        self.onnx, self.model, self.folder = load_onnx(), model, folder
        self.functions = {(one.domain, one.name, one.overload): one for one in model.functions}
        self.types: dict[str, Any] = {}
        self.refusals: list[str] = []
        self.calls = itertools.count()

    def read(self) -> Model:
        graph = self._with_inferred_types()
        require(not self.model.graph.sparse_initializer, "sparse initializers are not supported")
        inputs, outputs = interface(self.model.graph)
        self._note_types(graph)
        steps = self._steps(graph.node, _versions(self.model.opset_import), ())
        for name in (name for name, one in (inputs | outputs).items() if one.dtype is None):
            kind = self.types.get(name) and self.types[name].WhichOneof("value")
            if kind and (kind != "tensor_type" or self.types[name].tensor_type.elem_type):
                what = self.onnx.helper.printable_type(self.types[name]) if kind == "tensor_type" else kind
                self.refusals.append(f"the value {name!r}: its type, {what}, is not supported")
        if self.refusals:
            more = [f"and {len(self.refusals) - _MOST_LISTED} more"] * (len(self.refusals) > _MOST_LISTED)
            raise MXNetError("\n  ".join(["the model cannot be imported:", *self.refusals[:_MOST_LISTED], *more]))
        weights = {tensor.name: self._array(tensor) for tensor in self.model.graph.initializer}
        program = Program(list(inputs), steps, [one.name for one in graph.output])
        return Model(program, weights, {name: declared(one) for name, one in self.types.items()})

    def _with_inferred_types(self) -> Any:
        """ONNX infers on a serialized copy, so the large weights stay behind."""
        helper, graph = self.onnx.helper, self.model.graph
        small = [x for x in graph.initializer if np.prod(x.dims) <= _LARGEST_FOR_INFERENCE and not x.external_data]
        inputs = {one.name: one for one in graph.input}
        inputs |= {x.name: helper.make_tensor_value_info(x.name, x.data_type, x.dims) for x in graph.initializer}
        light = helper.make_graph(graph.node, "", inputs.values(), graph.output, small, value_info=graph.value_info)
        model = helper.make_model(light, opset_imports=self.model.opset_import, functions=self.model.functions)
        with contextlib.suppress(self.onnx.shape_inference.InferenceError, self.onnx.checker.ValidationError):
            model = self.onnx.shape_inference.infer_shapes(model)
        return model.graph

    def _note_types(self, graph: Any) -> None:
        self.types.update((one.name, one.type) for one in (*graph.value_info, *graph.output, *graph.input))
        make_type = self.onnx.helper.make_tensor_type_proto
        self.types.update((x.name, make_type(x.data_type, x.dims)) for x in graph.initializer)

    def _array(self, tensor: Any) -> np.ndarray:
        try:
            array = self.onnx.numpy_helper.to_array(tensor, self.folder)
            return array.astype(dtype_of(tensor.data_type), copy=False)
        except (MXNetError, ValueError, TypeError, OSError, self.onnx.checker.ValidationError) as error:
            raise MXNetError(f"the tensor {tensor.name!r} cannot be read: {error}") from None

    def _steps(self, nodes: Iterable[Any], versions: Mapping[str, int], callers: tuple[str, ...]) -> list[Step]:
        steps = []
        for node in nodes:
            is_standard = node.domain in _STANDARD
            name = node.name or next(filter(None, node.output), "")
            title = f"{node.op_type if is_standard else f'{node.domain}.{node.op_type}'} (node {name!r})"
            try:
                if is_standard and node.op_type in RULES:
                    steps.append(self._step(node, name, versions, callers))
                else:
                    require(len(callers) < _DEEPEST_FUNCTION, "its function calls itself")
                    function, defaults = self._function(node, versions)
                    body = self._inlined(function, node, defaults, f"{name}/{next(self.calls)}/")
                    steps += self._steps(body, {**versions, **_versions(function.opset_import)}, (*callers, title))
            except MXNetError as error:
                self.refusals.append(
                    f"{callers[0]}, through {node.op_type}: {error}" if callers else f"{title}: {error}"
                )
            if callers:
                self._infer(node, versions)
        return steps

    def _step(self, node: Any, name: str, versions: Mapping[str, int], callers: tuple[str, ...]) -> Step:
        # `consumed_inputs` was a hint about memory in the first opsets.
        attrs = {x.name: self._attribute(x, versions, callers) for x in node.attribute if x.name != "consumed_inputs"}
        if node.op_type == "Constant" and len(attrs) == 1:
            [(key, value)] = attrs.items()
            kinds = {"value_float": np.float32, "value_int": np.int64}
            attrs = {"value": np.array(value, kinds[key.rstrip("s")])} if key.rstrip("s") in kinds else attrs
        if node.op_type == "Cast":
            dtype_of(attrs.get("to", 1))
        inputs, outputs = _without_trailing_gaps(node.input), _without_trailing_gaps(node.output)
        step = self._with_narrow_type(Step(node.op_type, versions.get("", 1), inputs, outputs, attrs, name))
        step.rule.bind(step.inputs, step.attrs, step.opset, len(outputs))
        return step

    def _with_narrow_type(self, step: Step) -> Step:
        """A tensor does not show that it stands for a narrow type, so a node that takes after one is told the type."""
        position = _TYPE_GIVERS.get(step.op, len(step.inputs))
        found = self.types.get(step.inputs[position]) if position < len(step.inputs) else None
        if found is None or (code := found.tensor_type.elem_type) not in NARROW:
            return step
        require(step.op != "BitCast", "the bits of this type cannot be read")
        if step.op == "CastLike":
            return step._replace(op="Cast", inputs=step.inputs[:1], attrs=step.attrs | {"to": code})
        return step._replace(attrs=step.attrs | {"output_dtype": code})

    def _attribute(self, attribute: Any, versions: Mapping[str, int], callers: tuple[str, ...]) -> Any:
        value = self.onnx.helper.get_attribute_value(attribute)
        if isinstance(value, self.onnx.GraphProto):
            self._note_types(value)
            weights = [Step("Constant", 1, [], [x.name], {"value": self._array(x)}) for x in value.initializer]
            steps = [*weights, *self._steps(value.node, versions, callers)]
            return Program(list(interface(value)[0]), steps, [one.name for one in value.output])
        if isinstance(value, self.onnx.TensorProto):
            return self._array(value)
        if isinstance(value, list):
            return [item.decode(errors="replace") if isinstance(item, bytes) else item for item in value]
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _schema(self, node: Any, versions: Mapping[str, int]) -> tuple[Any, int]:
        domain = "" if node.domain in _STANDARD else node.domain
        try:
            return self.onnx.defs.get_schema(node.op_type, versions[domain], domain), versions[domain]
        except (KeyError, self.onnx.defs.SchemaError):
            raise MXNetError("this operator is not supported") from None

    def _function(self, node: Any, versions: Mapping[str, int]) -> tuple[Any, dict[str, Any]]:
        """The definition of a node's operator, and the defaults of its attributes."""
        if function := self.functions.get((node.domain, node.op_type, node.overload)):
            return function, {attribute.name: attribute for attribute in function.attribute_proto}
        schema, version = self._schema(node, versions)
        offered = schema.function_opset_versions or schema.context_dependent_function_opset_versions
        require(offered, "this operator is not supported")
        chosen = max((one for one in offered if one <= version), default=min(offered))
        if schema.function_opset_versions:
            text = schema.get_function_with_opset_version(chosen)
        else:
            types = [self.types.get(name, self.onnx.TypeProto()).SerializeToString() for name in node.input]
            text = schema.get_context_dependent_function_with_opset_version(chosen, node.SerializeToString(), types)
        function = self.onnx.FunctionProto.FromString(text)
        require(function.node, "ONNX has no definition of it for these inputs and attributes")
        return function, {name: one.default_value for name, one in schema.attributes.items() if one.default_value.type}

    def _inlined(self, function: Any, call: Any, defaults: Mapping[str, Any], prefix: str) -> list[Any]:
        """The function's nodes, on the call's values and attributes. Its own values get `prefix`."""
        attributes = {**defaults, **{attribute.name: attribute for attribute in call.attribute}}
        names = {"": "", **dict(itertools.zip_longest(function.input, call.input, fillvalue=""))}
        names |= {inner: outer for inner, outer in zip(function.output, call.output) if outer}

        def rename(nodes: Iterable[Any]) -> None:
            for node in nodes:
                node.name = node.name and prefix + node.name
                for values in (node.input, node.output):
                    values[:] = [names.get(name, prefix + name) for name in values]
                for attribute in list(node.attribute):
                    if attribute.ref_attr_name in attributes:
                        own_name = attribute.name
                        attribute.CopyFrom(attributes[attribute.ref_attr_name])
                        attribute.name = own_name
                    elif attribute.ref_attr_name:
                        node.attribute.remove(attribute)
                    elif attribute.HasField("g"):
                        graph = attribute.g
                        for value in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
                            value.name = names.get(value.name, prefix + value.name)
                        rename(graph.node)

        copy = self.onnx.FunctionProto.FromString(function.SerializeToString())
        rename(copy.node)
        return list(copy.node)

    def _infer(self, node: Any, versions: Mapping[str, int]) -> None:
        """Types inside a function, which the definitions of the functions that it calls may depend on."""
        errors = (self.onnx.shape_inference.InferenceError, self.onnx.checker.ValidationError)
        with contextlib.suppress(MXNetError, KeyError, ValueError, *errors):
            known = {name: self.types[name] for name in node.input if name}
            found = self.onnx.shape_inference.infer_node_outputs(self._schema(node, versions)[0], node, known)
            self.types.update({name: one for name, one in found.items() if name not in self.types})


def _without_trailing_gaps(names: Iterable[str]) -> list[str]:
    listed = list(names)
    while listed and not listed[-1]:
        listed.pop()
    return listed
