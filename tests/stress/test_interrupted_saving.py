"""After Ctrl-C in a save, the folder holds all of the old files or all of the new, and nothing else."""

import gc

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from support.interrupting import survives_interrupts


def block(size):
    net = gluon.nn.Dense(size, in_units=2, prefix="dense_")
    net.initialize(mx.init.One())
    net.hybridize()
    with mx.autograd.record():
        result = net(mx.nd.ones((1, 2)))
    result.backward()
    return net


def trainer(size):
    made = gluon.Trainer(block(size).collect_params(), "adam")
    made.step(1)
    return made


def symbol(size):
    return mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=size, name="dense")


def module(size):
    made = mx.mod.Module(symbol(size), label_names=None)
    made.bind([("data", (1, 2))])
    made.init_params(mx.init.One())
    made.init_optimizer(optimizer="adam")
    made.forward(mx.io.DataBatch([mx.nd.ones((1, 2))]))
    made.backward([mx.nd.ones((1, size))])
    made.update()
    return made


def write_records(size, path):
    with mx.recordio.MXIndexedRecordIO(f"{path}.idx", f"{path}.rec", "w") as writer:
        for key in range(2):
            writer.write_idx(key, bytes(8 * size))


def export_onnx(made, path):
    pytest.importorskip("onnx")
    mx.onnx.export_model(made.symbol, made.get_params()[0], [(1, 2)], np.float32, f"{path}.onnx")


def save_safetensors(net, path):
    pytest.importorskip("safetensors")
    net.save_parameters(f"{path}.safetensors")


SAVERS = {
    "nd.save": (mx.nd.ones, lambda array, path: mx.nd.save(path, [array])),
    "npx.savez": (mx.np.ones, lambda array, path: mx.npx.savez(path, array)),
    "Symbol.save": (symbol, lambda made, path: made.save(path)),
    "save_parameters": (block, lambda net, path: net.save_parameters(path)),
    "safetensors": (block, save_safetensors),
    "export": (block, lambda net, path: net.export(path)),
    "Block.save": (block, lambda net, path: net.save(path)),
    "save_states": (trainer, lambda made, path: made.save_states(path)),
    "save_checkpoint": (module, lambda made, path: made.save_checkpoint(path, 0, save_optimizer_states=True)),
    "RecordIO": (int, write_records),
    "ONNX": (module, export_onnx),
}


@pytest.mark.parametrize("name", SAVERS)
def test_files_are_all_old_or_all_new(name, tmp_path):
    make, save = SAVERS[name]
    subject, path = make(3), str(tmp_path / "saved")

    def files():
        return {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    save(subject, path)
    new = files()
    save(make(2), path)
    old = files()

    def prepare():
        for file, content in old.items():
            (tmp_path / file).write_bytes(content)
        return None, lambda: save(subject, path)

    def check(_):
        if files().keys() != old.keys():
            gc.collect()
        assert files() in (old, new)
        save(subject, path)
        assert files() == new

    assert all(old[file] != new[file] for file in old)
    survives_interrupts(prepare, check, always=["publish", "__enter__"])
