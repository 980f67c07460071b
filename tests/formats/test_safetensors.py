import json

import numpy as np
import pytest
import safetensors.numpy

import mxnet as mx
from glueball.core.dtypes import BY_CODE
from support.manual.pages import ROOT, blocks_of


def test_every_dtype_both_ways(tmp_path):
    values = {dtype.name: np.arange(6).reshape(2, 3).astype(dtype) for dtype in BY_CODE}
    mx.nd.save(tmp_path / "ours.safetensors", {name: mx.nd.array(x, dtype=x.dtype) for name, x in values.items()})
    safetensors.numpy.save_file(values, tmp_path / "theirs")
    ours, theirs = mx.nd.load(tmp_path / "theirs"), safetensors.numpy.load_file(tmp_path / "ours.safetensors")
    for name, value in values.items():
        np.testing.assert_array_equal(ours[name].asnumpy(), value, strict=True)
        np.testing.assert_array_equal(theirs[name], value, strict=True)


def test_bfloat16_loads_as_float32():
    header = json.dumps({"x": {"dtype": "BF16", "shape": [2], "data_offsets": [0, 4]}}).encode()
    loaded = mx.nd.load_frombuffer(len(header).to_bytes(8, "little") + header + bytes([0xC0, 0x3F, 0x00, 0xC0]))
    np.testing.assert_array_equal(loaded["x"].asnumpy(), np.float32([1.5, -2]), strict=True)


def test_a_blocks_parameters(tmp_path):
    first, second, path = mx.gluon.nn.Dense(2, in_units=3), mx.gluon.nn.Dense(2), str(tmp_path / "net.safetensors")
    first.initialize()
    first.save_parameters(path)
    second.load_parameters(path)
    assert sorted(safetensors.numpy.load_file(path)) == ["bias", "weight"]
    assert (second.weight.data() == first.weight.data()).asnumpy().all()


def test_what_it_cannot_hold_leaves_the_earlier_file(tmp_path):
    path, x = tmp_path / "x.safetensors", mx.nd.ones((2, 2))
    mx.nd.save(path, {"x": x})
    for data, cause in ([x], "takes a dict"), ({"x": x.tostype("csr")}, "no sparse"), ({"__metadata__": x}, "keeps"):
        with pytest.raises(mx.MXNetError, match=cause):
            mx.nd.save(path, data)
    assert list(mx.nd.load(path)) == ["x"]
    with pytest.raises(mx.MXNetError, match="damaged or cut short"):
        mx.nd.load_frombuffer(path.read_bytes()[:-1])


@pytest.mark.parametrize(
    ("make", "endings"),
    [
        (lambda rnn: rnn.GRUCell(3, input_size=2), [""]),
        (lambda rnn: rnn.GRU(3, 2, input_size=2), ["_l0", "_l1"]),
        (lambda rnn: rnn.LSTM(3, input_size=2, projection_size=2, bidirectional=True), ["_l0", "_l0_reverse"]),
    ],
)
def test_the_manuals_recipe_gives_pytorchs_names_for_recurrent_layers(make, endings, tmp_path):
    recipe = next(one for one in blocks_of(ROOT / "docs" / "pytorch.md") if "def torch_name" in one.text)
    exec(recipe.text, defined := {})
    net = mx.gluon.Block()
    net.memory = make(mx.gluon.rnn)
    net.initialize()
    net.save_parameters(path := str(tmp_path / "net.safetensors"))
    stems = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"] + ["weight_hr"] * isinstance(net.memory, mx.gluon.rnn.LSTM)
    wanted = {f"memory.{stem}{ending}" for stem in stems for ending in endings}
    assert set(map(defined["torch_name"], mx.nd.load(path))) == wanted
