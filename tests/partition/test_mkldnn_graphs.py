from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from support.partitioners import nodes_of

FIXTURES = Path(__file__).parent / "fixtures"


def load(name):
    return mx.sym.load(str(FIXTURES / f"{name}-symbol.json")), mx.nd.load(str(FIXTURES / f"{name}.params"))


def fused_in(graph):
    return [node["op"] for node in nodes_of(graph) if node["op"].startswith("_sg_mkldnn_")]


@pytest.mark.parametrize("name", ["convolutions", "attention"])
def test_what_mxnet_fused_gives_its_outputs(name, route):
    graph, arrays = load(name)
    plain = graph.get_backend_symbol("MKLDNN")
    assert len(fused_in(graph)) >= 3 and not fused_in(plain)
    for one in (graph, mx.sym.load_json(graph.tojson()), plain):
        for index, output in enumerate(one.eval(**arrays)):
            np.testing.assert_allclose(output.asnumpy(), arrays[f"output{index}"].asnumpy(), rtol=1e-4, atol=1e-5)


def test_shapes_and_states_are_known_through_the_fused_nodes():
    graph, arrays = load("convolutions")
    states = graph.list_auxiliary_states()
    assert sorted(states) == [f"norm_{layer}_moving_{what}" for layer in "ab" for what in ("mean", "var")]
    shapes = graph.infer_shape(data=arrays["data"].shape)[0]
    assert shapes == [arrays[name].shape for name in graph.list_arguments()]
