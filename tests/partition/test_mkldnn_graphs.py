import json
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from support.onnx_runs import run, session_of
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


QUANTIZED = [
    "convolutions-tensor",
    "convolutions-channel",
    "convolutions-plain",
    "attention-tensor",
    "attention-channel",
]


def quantized_nodes(name):
    """Each quantized node that MXNet fused, as a graph by itself, with its inputs and outputs there."""
    saved = json.loads((FIXTURES / f"{name}-symbol.json").read_text())
    values, starts = mx.nd.load(str(FIXTURES / f"{name}.params")), saved["node_row_ptr"]
    for index, node in enumerate(saved["nodes"]):
        if node["op"].startswith("_sg_mkldnn_"):
            inputs = {
                f"x{at}": values[starts[source] + output] for at, (source, output, _) in enumerate(node["inputs"])
            }
            outputs = values[starts[index] : starts[index + 1]]
            nodes = [{"op": "null", "name": one, "inputs": []} for one in inputs]
            nodes.append(node | {"inputs": [[at, 0] for at in range(len(inputs))]})
            alone = {"nodes": nodes, "heads": [[len(inputs), at] for at in range(len(outputs))]}
            yield mx.sym.load_json(json.dumps(alone)), inputs, outputs


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_nodes_give_the_codes_that_mxnet_gave(name):
    for graph, inputs, expected in quantized_nodes(name):
        for got, due in zip(graph.eval(**inputs), expected, strict=True):
            assert (got.shape, got.dtype) == (due.shape, due.dtype)
            reach = abs(due.asnumpy()).max()
            allowed = 1e-4 * reach if due.dtype == np.float32 else 1
            if due.dtype == np.int32 and "conv" in graph.name:  # on signed data, oneDNN had only 7 bits of each weight
                allowed = reach / 64
            np.testing.assert_allclose(got.asnumpy().astype(float), due.asnumpy(), atol=allowed, err_msg=graph.name)


@pytest.mark.parametrize("name", QUANTIZED)
def test_a_whole_quantized_network_gives_mxnets_outputs(name):
    graph, values = load(name)
    inside = dict(zip(graph.get_internals().list_outputs(), values, strict=True))
    block = mx.gluon.SymbolBlock(graph, mx.sym.var("data"))
    block.collect_params().load_dict(inside, ignore_extra=True, cast_dtype=True, dtype_source="saved")
    outputs = block(inside["data"])
    for got, output in zip(outputs if len(graph) > 1 else [outputs], graph.list_outputs(), strict=True):
        due = inside[output].asnumpy()
        np.testing.assert_allclose(got.asnumpy(), due, atol=abs(due).max() * 4 / 127)  # a few steps of the codes


@pytest.mark.parametrize("name", ["convolutions-float", "attention-float", "convolutions-channel", "attention-tensor"])
def test_what_mxnet_2_fused_gives_its_outputs(name, tmp_path):
    with mx.np_shape():
        graph, arrays = load(f"onednn-{name}")
        due, data = arrays.pop("output").asnumpy(), arrays.pop("data")
        allowed = abs(due).max() * (1e-5 if name.endswith("float") else 4 / 127)
        for one in (graph, mx.sym.load_json(graph.tojson()), graph.get_backend_symbol("ONEDNN")):
            np.testing.assert_allclose(one.eval(data=data, **arrays)[0].asnumpy(), due, atol=allowed)
        path = mx.onnx.export_model(graph, arrays, [data.shape], onnx_file_path=tmp_path / "model.onnx")
        np.testing.assert_allclose(run(session_of(path), data.asnumpy())[0], due, atol=allowed)
