"""`glueball predict` and `explain` with `--device gpu`."""

import json

import numpy as np

import mxnet as mx
from glueball.cli import main


def test_predict_and_explain(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, no_bias=True, name="dense"))
    mx.model.save_checkpoint("net", 0, net, {"dense_weight": mx.nd.arange(12).reshape(3, 4) / 9}, {})
    np.save("x.npy", np.eye(2, 4))

    def ask(line):
        assert main([*line.split(), "net", "--input", "x.npy", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    got, wanted = (ask(f"predict --device {device}")["outputs"][0]["values"] for device in ("gpu", "cpu"))
    np.testing.assert_allclose(got, wanted, rtol=1e-3)
    plan = ask("explain --device gpu")
    assert plan["device"] == "gpu(0)" and "dense" in [node["name"] for step in plan["steps"] for node in step["nodes"]]
