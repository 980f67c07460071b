"""From steps to ONNX's messages and files."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from glueball.core.extents import Dim, Extent
from glueball.core.interrupts import interrupts_held
from glueball.core.tensor import Type
from glueball.formats.drafts import Draft
from glueball.formats.files import Path
from glueball.formats.onnx.export.native import OPSET
from glueball.formats.onnx.export.steps import Block, Value
from glueball.formats.onnx.library import load_onnx

IR_VERSION = 8  # the one that came with the opset; the library's newest is often ahead of the runtimes
LARGEST_EMBEDDED_BYTES = 2**31 - 2**26  # a protocol buffer holds 2 GB, of which the graph needs some
_SMALLEST_EXTERNAL_BYTES = 1024  # shape inference reads the small constants, and cannot if they lie outside
_ALIGNMENT = 4096  # lets runtimes map the weights into memory

Store = Callable[[np.ndarray], Mapping[str, Any]]


def _little_endian(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)


class Writer:
    """Writes a graph whose inputs, outputs and parameters have the `names` given; all others make way for those."""

    def __init__(self, block: Block, names: Mapping[Value, str]) -> None:
        self.onnx, self.block = load_onnx(), block
        self.constants = {value: value.array for value in reversed(block.prune()) if value.array is not None}
        self.names, self.taken, self.uses = dict(names), set(names.values()), Counter[str]()
        self.named_extents = {extent for _, (shape, _) in block.inputs for extent in shape if isinstance(extent, Dim)}

    def model(self, infer_shapes: bool = False, store: Store | None = None) -> Any:
        """The `ModelProto`. `store` takes the large constants, and says where it has put each."""
        onnx = self.onnx
        model = onnx.ModelProto(ir_version=IR_VERSION, producer_name="glueball")
        model.opset_import.add(domain="", version=OPSET)
        self._fill(model.graph, self.block, "main")
        for value, array in self.constants.items():
            tensor = model.graph.initializer.add(
                name=self._name(value), dims=array.shape, data_type=self._code(array.dtype)
            )
            if store is None or array.nbytes < _SMALLEST_EXTERNAL_BYTES:
                tensor.raw_data = _little_endian(array).tobytes()
                continue
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, entry in store(array).items():
                tensor.external_data.add(key=key, value=str(entry))
        return onnx.shape_inference.infer_shapes(model) if infer_shapes else model

    def save(self, path: Path, infer_shapes: bool = False) -> None:
        """Write the model, and beside it `<path>.data` if the constants do not fit. A failure leaves neither."""
        drafts: list[Draft] = []

        def store(array: np.ndarray) -> dict[str, Any]:
            data = drafts[0]
            data.write(bytes(-data.size % _ALIGNMENT))
            place = {"location": os.path.basename(data.name), "offset": data.size, "length": array.nbytes}
            data.write(_little_endian(array).data)  # type: ignore[arg-type]
            return place

        try:
            fits = sum(array.nbytes for array in self.constants.values()) <= LARGEST_EMBEDDED_BYTES
            with interrupts_held():
                drafts.append(Draft(path))
                if not fits:
                    drafts.insert(0, Draft(f"{drafts[0].name}.data"))
            drafts[-1].write(self.model(infer_shapes, None if fits else store).SerializeToString())
            Draft.publish(drafts)
        finally:
            for draft in drafts:
                draft.discard()

    def _name(self, value: Value | None) -> str:
        if value is None:
            return ""
        if value not in self.names:
            for count in itertools.count(self.uses[value.hint]):
                if (name := f"{value.hint}_{count}" if count else value.hint) not in self.taken:
                    break
            self.names[value], self.uses[value.hint] = name, count + 1
            self.taken.add(name)
        return self.names[value]

    def _code(self, dtype: np.dtype) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(dtype)

    def _declared(self, value: Value, declared: Type) -> Any:
        def spelled(extent: Extent) -> int | str | None:
            return (str(extent) if extent in self.named_extents else None) if isinstance(extent, Dim) else int(extent)

        shape = list(map(spelled, declared.shape))
        return self.onnx.helper.make_tensor_value_info(self._name(value), self._code(declared.dtype), shape)

    def _fill(self, graph: Any, block: Block, name: str) -> None:
        graph.name = name
        graph.input.extend(self._declared(*one) for one in block.inputs)
        for step in block.steps:
            outputs = list(map(self._name, step.outputs))
            node = graph.node.add(
                op_type=step.op_type, name=outputs[0], input=map(self._name, step.inputs), output=outputs
            )
            for key, value in step.attributes.items():
                if isinstance(value, Block):
                    attribute = node.attribute.add(name=key, type=self.onnx.AttributeProto.GRAPH)
                    self._fill(attribute.g, value, f"{node.name}/{key}")
                else:
                    plain = self._code(value) if isinstance(value, np.dtype) else value
                    node.attribute.append(self.onnx.helper.make_attribute(key, plain))
        graph.output.extend(self._declared(*one) for one in block.outputs)
