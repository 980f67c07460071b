"""A model in any of the forms that the command line accepts."""

import contextlib
import glob
import json
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

import mxnet as mx
from glueball.core.errors import MXNetError, require
from glueball.formats import safetensors_files, symbol_json
from glueball.formats.files import reading
from glueball.formats.onnx_import import building
from glueball.graph.node import Entry, Node, post_order, variables
from glueball.graph.roles import likely_weights, needed_variables
from mxnet.symbol.inference import listed

# What `convert` keeps in a safetensors file's metadata, so that the checkpoint can be made again.
GRAPH_KEY, STATES_KEY = "mxnet_symbol", "mxnet_auxiliary_states"
_GRAPH_SUFFIX = "-symbol.json"
# All of Gluon's parameters have both. The first alone may come from an AttrScope, which marks the data too.
_PARAMETER_MARKS = {"__lr_mult__", "__dtype__"}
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
    fed: Collection[str] = ()  # what the user describes is an input, even if it looks like a weight or a label

    @property
    def symbol(self) -> mx.sym.Symbol:
        require(self.heads, f"{self.files[0]} holds arrays but no graph, and no PREFIX-symbol.json lies beside it")
        return mx.sym.Symbol(self.heads)

    @property
    def variables(self) -> list[Node]:
        return variables(self.symbol._heads)

    @cached_property
    def labels(self) -> set[str]:
        """The variables that a prediction does not depend on."""
        return {node.name for node in self.variables} - set(needed_variables(self.heads)) - set(self.arrays)

    @cached_property
    def missing_weights(self) -> list[str]:
        """The variables without an array that look like weights."""
        likely = likely_weights(post_order(self.heads))
        weights = (node.name for node in self.variables if node in likely or node.attrs.keys() >= _PARAMETER_MARKS)
        others = {*self.arrays, *self.declared_shapes, *self.fed, *self.labels}
        return list(dict.fromkeys(name for name in weights if name not in others))

    @cached_property
    def inputs(self) -> list[str]:
        hidden = {*self.arrays, *self.missing_weights, *self.labels.difference(self.fed)}
        return list(dict.fromkeys(node.name for node in self.variables if node.name not in hidden))

    def require_weights(self) -> None:
        if not self.missing_weights:
            return
        require(self.arrays, f"{self.files[0]} has no weights: there is no PREFIX-NNNN.params beside it")
        strays = sorted(self.arrays.keys() - {node.name for node in self.variables})
        advice = "If that is an input, give it a --shape or an --input by name"
        if strays:
            advice = f"It has {listed(strays, 3)}; a graph goes with the file of `export`, not of `save_parameters`"
        raise MXNetError(f"{self.files[-1]} has no array for {listed(self.missing_weights, 3)}. {advice}")

    def read_graph(self, text: str | bytes, source: str) -> None:
        self.heads, self.np_shape = symbol_json.loads_as_saved(text, source)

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
        self.states += _names_in(metadata.get(STATES_KEY, "[]"), path)


def _names_in(text: str, path: str) -> list[str]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(names := json.loads(text), list) and all(isinstance(name, str) for name in names):
            return names
    raise MXNetError(f"{path}: its metadata {STATES_KEY!r} is not a list of names")


def graph_file_beside(params_file: str) -> str:
    numbered = _NUMBERED.fullmatch(params_file)
    return (numbered[1] if numbered else params_file.removesuffix(".params")) + _GRAPH_SUFFIX


def epochs_of(graph_file: str) -> dict[int, str]:
    """The numbered files of weights that go with a graph."""
    prefix = _prefix(graph_file)
    found = (_NUMBERED.fullmatch(path) for path in glob.glob(f"{glob.escape(prefix)}-*.params"))
    return {int(match[2]): match[0] for match in found if match and match[1] == prefix}


def _prefix(graph_file: str) -> str:
    return graph_file.removesuffix(_GRAPH_SUFFIX).removesuffix(".json")


def _params_file(graph_file: str, epoch: int | None) -> str | None:
    prefix, epochs = _prefix(graph_file), epochs_of(graph_file)
    known = ", ".join(map(str, sorted(epochs))) or "none"
    require(epoch is None or epoch in epochs, f"{prefix} has no epoch {epoch}; its epochs are: {known}")
    if not epochs:
        return f"{prefix}.params" if os.path.isfile(f"{prefix}.params") else None
    return epochs[max(epochs) if epoch is None else epoch]


def _models_in(folder: str) -> str:
    graphs = glob.glob(os.path.join(glob.escape(folder), f"*{_GRAPH_SUFFIX}"))
    return f", such as {listed(sorted(map(_prefix, graphs)), 3)}" if graphs else ""


def _from_onnx(path: str) -> Checkpoint:
    imported = building.from_file(path)
    shapes = {node.name: imported.types[node.name].shape for node in imported.inputs}
    declared = {name: x and tuple(n if isinstance(n, int) else None for n in x) for name, x in shapes.items()}
    arrays = imported.arguments | imported.states
    return Checkpoint([path], imported.heads, arrays, list(imported.states), declared_shapes=declared)


def load(path: str, epoch: int | None = None, fed: Collection[str] = ()) -> Checkpoint:
    checkpoint = Checkpoint(fed=fed)
    params_file: str | None = path
    if os.path.isfile(path) and not path.endswith(".json"):
        require(epoch is None, f"--epoch goes with a prefix, and {path} is one file")
        if path.lower().endswith(".onnx"):
            return _from_onnx(path)
        graph_file = graph_file_beside(path)
    else:
        graph_file = path if path.endswith(".json") else path + _GRAPH_SUFFIX
        params_file = _params_file(graph_file, epoch)
        is_there = params_file or os.path.isfile(graph_file)
        if not is_there and os.path.isdir(path):
            raise MXNetError(f"{path} is a folder; name a model in it{_models_in(path)}")
        require(is_there, f"{path}: there is no such file, and no checkpoint with this prefix")
    if os.path.isfile(graph_file):
        try:
            with reading(graph_file) as file:
                checkpoint.read_graph(file.read(), graph_file)
        except MXNetError as error:  # such as a Custom operator, which only its own program registers
            advice = f"\nTo inspect or convert the arrays alone, copy {params_file} away from the graph"
            raise MXNetError(f"{error}{advice * bool(params_file)}") from None
        checkpoint.files.append(graph_file)
    if params_file:
        checkpoint.read_arrays(params_file)
    return checkpoint
