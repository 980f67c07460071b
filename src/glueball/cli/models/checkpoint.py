"""A model in any of the forms that the command line accepts."""

import glob
import json
import os
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import mxnet as mx
from glueball.core.errors import require
from glueball.formats import safetensors_files, symbol_json
from glueball.formats.files import reading
from glueball.formats.onnx_import import building
from glueball.formats.onnx_import.reading import read_file
from glueball.graph.node import Entry, Node, post_order, variables
from mxnet.visualization import _Network

# What `convert` keeps in a safetensors file's metadata, so that the checkpoint can be made again.
GRAPH_KEY, STATES_KEY = "mxnet_symbol", "mxnet_auxiliary_states"
_GRAPH_SUFFIX = "-symbol.json"
_NUMBERED = re.compile(r"(.*)-(\d{4,})\.params", re.DOTALL)


@dataclass
class Checkpoint:
    """A graph, arrays, or both. The arrays' names have no "arg:" or "aux:"; `states` lists those of the second kind."""

    files: list[str] = field(default_factory=list)
    heads: list[Entry] = field(default_factory=list)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    states: list[str] = field(default_factory=list)
    np_shape: bool = False
    declared_shapes: dict[str, Any] = field(default_factory=dict)  # of inputs; None is a free extent

    @property
    def symbol(self) -> mx.sym.Symbol:
        require(self.heads, f"{self.files[0]} holds arrays but no graph, and no PREFIX-symbol.json lies beside it")
        return mx.sym.Symbol(self.heads)

    @property
    def variables(self) -> list[Node]:
        return variables(self.symbol._heads)

    @property
    def labels(self) -> set[str]:
        """The variables that only loss heads read, and that a prediction does not depend on."""
        roles = [(entry.node, role) for node in post_order(self.heads) for entry, role in _roles(node)]
        others = {node.name for node, role in roles if role != "label"}
        return {node.name for node, _ in roles if node.operator is None} - others - set(self.arrays)

    @property
    def inputs(self) -> list[str]:
        """Without arrays, the weights are told from the inputs by their roles and names."""
        with mx.np_shape(self.np_shape):
            is_whole = self.arrays or self.declared_shapes
            weights = set(self.arrays) if is_whole else {node.name for node in _Network(self.symbol, None).weights}
        hidden = weights | self.labels
        return list(dict.fromkeys(node.name for node in self.variables if node.name not in hidden))

    def require_weights(self) -> None:
        needed = {node.name for node in self.variables} - self.labels - set(self.inputs)
        require(self.arrays or not needed, f"{self.files[0]} has no weights: there is no PREFIX-NNNN.params beside it")

    def read_graph(self, text: str | bytes, source: str) -> None:
        self.heads = symbol_json.loads(text, False, source)
        header = json.loads(text).get("attrs")
        if isinstance(header, dict) and header.get("is_np_shape") == ["int", 1]:
            self.np_shape, self.heads = True, symbol_json.loads(text, True, source)

    def read_arrays(self, path: str) -> None:
        loaded = mx.nd.load(path)
        for key, array in loaded.items() if isinstance(loaded, dict) else enumerate(loaded):
            name = re.sub("^(arg|aux):", "", str(key))
            require(name not in self.arrays, f"{path}: two arrays have the name {name!r}")
            self.arrays[name] = array.asnumpy()
            self.states += [name] if str(key).startswith("aux:") else []
        self.files.append(path)
        with reading(path) as file:
            metadata = safetensors_files.read_metadata(file) if safetensors_files.is_safetensors(file) else {}
        if GRAPH_KEY in metadata:
            self.read_graph(metadata[GRAPH_KEY], path)
        self.states += json.loads(metadata.get(STATES_KEY, "[]"))


def _roles(node: Node) -> list[tuple[Entry, str]]:
    """Only a loss head's label is one that prediction can do without."""
    is_head = node.operator is not None and node.operator.name.endswith("Output")
    return [(entry, role if is_head else "") for entry, role in zip(node.inputs, node.input_names())]


def graph_file_beside(params_file: str) -> str:
    numbered = _NUMBERED.fullmatch(params_file)
    return (numbered[1] if numbered else params_file.removesuffix(".params")) + _GRAPH_SUFFIX


def _params_file(prefix: str, epoch: int | None) -> str | None:
    found = (_NUMBERED.fullmatch(path) for path in glob.glob(f"{glob.escape(prefix)}-*.params"))
    epochs = {int(match[2]): match[0] for match in found if match and match[1] == prefix}
    listed = ", ".join(map(str, sorted(epochs))) or "none"
    require(epoch is None or epoch in epochs, f"{prefix} has no epoch {epoch}; its epochs are: {listed}")
    if not epochs:
        return f"{prefix}.params" if os.path.isfile(f"{prefix}.params") else None
    return epochs[max(epochs) if epoch is None else epoch]


def _from_onnx(path: str) -> Checkpoint:
    model = read_file(path)
    imported = building.build(model)
    shapes = {name: model.types[name].shape for name in model.program.inputs}
    declared = {name: x and tuple(n if isinstance(n, int) else None for n in x) for name, x in shapes.items()}
    arrays = imported.arguments | imported.states
    return Checkpoint([path], imported.heads, arrays, list(imported.states), declared_shapes=declared)


def load(path: str, epoch: int | None = None) -> Checkpoint:
    checkpoint = Checkpoint()
    params_file: str | None = path
    if os.path.isfile(path) and not path.endswith(".json"):
        require(epoch is None, f"--epoch goes with a prefix, and {path} is one file")
        if path.lower().endswith(".onnx"):
            return _from_onnx(path)
        graph_file = graph_file_beside(path)
    else:
        graph_file = path if path.endswith(".json") else path + _GRAPH_SUFFIX
        params_file = _params_file(graph_file.removesuffix(_GRAPH_SUFFIX).removesuffix(".json"), epoch)
        is_there = params_file or os.path.isfile(graph_file)
        require(is_there, f"{path}: there is no such file, and no checkpoint with this prefix")
    if os.path.isfile(graph_file):
        with reading(graph_file) as file:
            checkpoint.read_graph(file.read(), graph_file)
        checkpoint.files.append(graph_file)
    if params_file:
        checkpoint.read_arrays(params_file)
    return checkpoint
