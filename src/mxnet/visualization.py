"""A Symbol as a table or as a drawing."""

import collections
import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from glueball.graph.node import Entry, Node, auxiliary_states, post_order
from glueball.graph.roles import likely_weights
from mxnet.symbol import Symbol
from mxnet.symbol.inference import is_complete, listed

__all__ = ["plot_network", "print_summary"]

_INPUT_COLOUR, _USUAL_COLOUR = "#b8e0d2", "#e4e4e4"
_COLOURS = {
    **dict.fromkeys(["Convolution", "Deconvolution", "FullyConnected", "Embedding", "RNN"], "#f4a988"),
    **dict.fromkeys(["BatchNorm", "LayerNorm", "InstanceNorm", "GroupNorm", "LRN"], "#cdc1e8"),
    **dict.fromkeys(["Activation", "LeakyReLU", "relu", "sigmoid", "tanh"], "#faeaa0"),
    **dict.fromkeys(["Pooling", "UpSampling"], "#a5c8e8"),
}
# The attributes worth showing in a box, and how.
_CAPTIONS = {
    "act_type": "{}",
    "pool_type": "{}",
    "kernel": "kernel {}",
    "stride": "stride {}",
    "num_filter": "{} filters",
    "num_hidden": "{} units",
    "op_type": "{}",
}


class _Network:
    """A graph's nodes, with their shapes as far as they can be told, and its weights told apart from its inputs."""

    def __init__(self, symbol: Symbol, shape: Mapping[str, Any] | None, dtype: Mapping[str, Any] | None = None) -> None:
        if not isinstance(symbol, Symbol):
            raise TypeError(f"symbol must be a Symbol, not {type(symbol).__name__}")
        self.nodes, self.has_shapes = post_order(symbol._heads), shape is not None
        self.found = symbol._infer(dict(shape or {}), dict(dtype or {}), with_dtypes=dtype is not None)
        variables = [node for node in self.nodes if node.operator is None]
        if self.has_shapes and (unknown := [node.name for node in variables if self.size(node) is None]):
            raise ValueError(f"the shapes of {listed(unknown)} cannot be inferred from {shape}")
        self.states = auxiliary_states(self.nodes)
        roles = [(entry.node, role) for node in self.nodes if node.inputs for entry, role in self._inputs_of(node)]
        self.labels = {node for node, role in roles if node.operator is None and role == "label"}
        self.weights = self.states | {node for node in likely_weights(self.nodes) if node.name not in (shape or ())}

    @staticmethod
    def _inputs_of(node: Node) -> list[tuple[Entry, str]]:
        return list(zip(node.inputs, node.input_names()))

    def size(self, variable: Node) -> int | None:
        shape: Any = self.found.shapes.get(Entry(variable))
        return math.prod(shape) if is_complete(shape) else None

    def example_shape(self, entry: Entry) -> str:
        """The shape without the batch's axis; empty if no shapes were given."""
        shape = self.found.shapes.get(entry) if self.has_shapes else None
        return "x".join(str(extent or "?") for extent in (shape or ())[int(entry.node not in self.weights) :])


def _kind(node: Node) -> str:
    return "null" if node.operator is None else node.operator.name


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Any] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print each layer's output shape, parameter count and inputs. `shape` has the inputs' shapes, by name.

    `positions` are the columns' right edges, as fractions of the line or in characters. A shared weight counts where
    it is first used, and one whose size cannot be told shows as "?".
    """
    network = _Network(symbol, shape)
    if len(positions) != 4:
        raise ValueError(f"the table has 4 columns, but positions has {len(positions)} entries")
    edges = [int(edge * line_length if positions[-1] <= 1 else edge) for edge in positions]
    widths = [stop - start for start, stop in itertools.pairwise([0, *edges])]

    def row(*cells: str) -> str:
        return "".join(cell[: width - 1].ljust(width) for cell, width in zip(cells, widths))

    def count(sizes: Sequence[int | None]) -> str:
        known = sum(filter(None, sizes))
        return str(known) if None not in sizes else f"{known}+?" if known else "?"

    hidden, uncounted = network.weights | network.labels, network.weights - network.states
    layers, all_sizes = [], []
    for node in (node for node in network.nodes if node not in hidden):
        own = uncounted.intersection(entry.node for entry in node.inputs)
        uncounted -= own
        sizes = [network.size(weight) for weight in own]
        all_sizes += sizes
        first, *others = [entry.node.name for entry in node.inputs if entry.node not in hidden] or [""]
        lines = [row(f"{node.name}({_kind(node)})", network.example_shape(Entry(node)), count(sizes), first)]
        layers.append("\n".join([*lines, *(row("", "", "", name) for name in others)]))

    thin, thick = "_" * line_length, "=" * line_length
    heading = row("Layer (type)", "Output Shape", "Param #", "Previous Layer")
    print(thin, heading, thick, f"\n{thin}\n".join(layers), thick, f"Total params: {count(all_sizes)}", thin, sep="\n")


def _caption(node: Node) -> list[str]:
    if node.operator is None:
        return [node.name]
    details = [form.format(node.attrs[key]) for key, form in _CAPTIONS.items() if key in node.attrs]
    return [node.name, _kind(node), *([", ".join(details)] if details else [])]


def plot_network(
    symbol: Symbol,
    title: str = "plot",
    save_format: str = "pdf",
    shape: Mapping[str, Any] | None = None,
    dtype: Mapping[str, Any] | None = None,
    node_attrs: Mapping[str, str] | None = None,
    hide_weights: bool = True,
) -> Any:
    """The graph as a `graphviz.Digraph`. Given the inputs' `shape` or `dtype` by name, the edges show theirs.

    `node_attrs` are Graphviz attributes for all nodes.
    """
    try:
        import graphviz
    except ImportError as error:
        raise ImportError("plot_network needs the graphviz package: pip install graphviz") from error

    def as_text(*lines: str) -> str:
        """Graphviz would read backslashes, entities and <markup> in a name."""
        return graphviz.nohtml(r"\n".join(graphviz.escape(line).replace("&", "&amp;") for line in lines))

    network = _Network(symbol, shape, dtype)
    shown = [node for node in network.nodes if not (hide_weights and node in network.weights)]
    if repeated := [name for name, uses in collections.Counter(node.name for node in shown).items() if uses > 1]:
        # Programs filter this warning by MXNet's wording.
        warnings.warn(
            f"There are multiple variables with the same name in your graph: {listed(repeated)}", stacklevel=2
        )

    drawing = graphviz.Digraph(graphviz.escape(title), format=save_format, graph_attr={"rankdir": "BT"})
    identifiers = {node: f"node{number}" for number, node in enumerate(shown)}  # a name may repeat, or hold a colon
    for node, identifier in identifiers.items():
        if node.operator is None:
            style = {"shape": "oval", "fillcolor": _INPUT_COLOUR}
        else:
            style = {"shape": "box", "fillcolor": _COLOURS.get(_kind(node), _USUAL_COLOUR)}
        drawing.node(
            identifier, **{"label": as_text(*_caption(node)), "style": "filled", **style, **(node_attrs or {})}
        )
        for entry in (entry for entry in node.inputs if entry.node in identifiers):
            found = network.found.dtypes.get(entry) if dtype is not None else None
            label = f"{network.example_shape(entry)} {'' if found is None else found.name}".strip()
            drawing.edge(identifiers[entry.node], identifier, label or None)
    return drawing
