"""The buffer and the view of each tensor in a plan."""

from collections.abc import Collection

import numpy as np

from glueball.compiler.layout import Layout
from glueball.compiler.plan import CONSTANTS, FIRST_INPUT, Buffer, View
from glueball.core.dtypes import DType, uint8
from glueball.core.primitives.leaves import CONSTANT, IOTA, constant
from glueball.core.tensor import Tensor


class Storage:
    """Inputs and outputs have slots of their own. A `donated` output starts out in the arena, like a temporary."""

    def __init__(self, layout: Layout, donated: Collection[int]) -> None:
        self.layout, self.tiling, graph = layout, layout.tiling, layout.graph
        self.inputs = [Buffer(tensor.nbytes, slot) for slot, tensor in enumerate(graph.inputs, FIRST_INPUT)]
        self._buffers = dict(zip(graph.inputs, self.inputs))
        self._constants = bytearray()
        for index, tensor in enumerate(graph.outputs):
            if index not in donated:
                self._buffer(layout.places[tensor].root).slot = FIRST_INPUT + len(graph.inputs) + index
        self.outputs = [self.view(tensor) for tensor in graph.outputs]

    def _buffer(self, root: Tensor) -> Buffer:
        if root not in self._buffers:
            self._buffers[root] = buffer = Buffer(root.nbytes)
            if root.primitive is CONSTANT:
                self._constants += bytes(-len(self._constants) % 8)
                buffer.slot, buffer.start = CONSTANTS, len(self._constants)
                self._constants += root.params["data"]
        return self._buffers[root]

    def view(self, tensor: Tensor) -> View:
        root, offset, strides = self.layout.places[tensor]
        return View(None if root.primitive is IOTA else self._buffer(root), tensor.dtype, tensor.shape, strides, offset)

    def number(self, value: float, dtype: DType) -> View:
        return View(self._buffer(constant(value, dtype)), dtype, (), ())

    def constants(self) -> np.ndarray:
        return np.frombuffer(self._constants or bytes(1), uint8).copy()
