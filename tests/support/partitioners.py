"""Back ends for the tests of the Graph Partition API."""

import json
from typing import ClassVar

import glueball
import mxnet as mx


def nodes_of(symbol):
    """The operators of the saved graph."""
    return [node for node in json.loads(symbol.tojson())["nodes"] if node["op"] != "null"]


def operators_of(symbol):
    """Their names, with a list for each subgraph."""
    return [
        [inner["op"] for inner in node["subgraphs"][0]["nodes"] if inner["op"] != "null"]
        if "subgraphs" in node
        else node["op"]
        for node in nodes_of(symbol)
    ]


@glueball.register_partitioner("gather")
class Gather:
    """Takes the operators or nodes that are named, or else all."""

    def __init__(self, names=None):
        self.names = names

    def supports(self, node):
        return self.names is None or node.op in self.names or node.name in self.names


@glueball.register_partitioner("outside")
class Outside(Gather):
    """Runs its subgraphs itself, and notes the shapes that it compiled for."""

    compiled: ClassVar[list] = []

    def __init__(self, names=None, offset=0):
        super().__init__(names)
        self.offset = offset

    def compile(self, subgraph, shapes, dtypes):
        self.compiled.append(shapes)

        def run(*arrays):
            named = {name: mx.nd.array(x, dtype=x.dtype) for name, x in zip(subgraph.list_inputs(), arrays)}
            return [output.asnumpy() + self.offset for output in subgraph.eval(**named)]

        return run


@glueball.register_pass("fold_norms")
def fold_norms(graph):
    """Folds each BatchNorm into the dense layer before it."""
    for node in graph.nodes:
        if node.op == "BatchNorm" and (layer := graph.producer(node.inputs[0])).op == "FullyConnected":
            weight, bias, gamma, beta, mean, var = (graph.params[x.name] for x in layer.inputs[1:] + node.inputs[1:])
            scale = (1 if node.attrs["fix_gamma"] else gamma) / (var + node.attrs["eps"]) ** 0.5
            names = f"{node.name}_folded_weight", f"{node.name}_folded_bias"
            graph.params.update(zip(names, (weight * scale.reshape(-1, 1), (bias - mean) * scale + beta)))
            graph.replace(
                node.outputs[0], mx.sym.FullyConnected(layer.inputs[0], *map(mx.sym.var, names), **layer.attrs)
            )
