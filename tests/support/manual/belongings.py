"""What a page takes its reader to have already, in small: a checkpoint, some photos, an old script."""

import importlib.util
import os
import shutil
from pathlib import Path

from support.manual.pages import ROOT

PHOTO = ROOT / "tests" / "data" / "fixtures" / "photo.jpg"


def checkpoint():
    import mxnet as mx
    from mxnet.gluon import nn

    net = nn.HybridSequential(prefix="")
    net.add(nn.Conv2D(8, 7, strides=4, activation="relu", prefix="conv_"), nn.GlobalAvgPool2D(prefix="pool_"))
    net.add(nn.Dense(1000, prefix="dense_"))
    net.initialize()
    net.hybridize()
    net(mx.nd.ones((1, 3, 16, 16)))
    net.export("model", epoch=42)
    shutil.copy(PHOTO, "photo.jpg")
    Path("synset.txt").write_text("".join(f"class {index}\n" for index in range(1000)))


def onnx_model():
    if importlib.util.find_spec("onnx"):
        import mxnet as mx

        checkpoint()
        mx.onnx.export_model("model-symbol.json", "model-0042.params", [(1, 3, 16, 16)], ["float32"], "model.onnx")


def photos():
    for kind in ("cat", "dog"):
        os.makedirs(f"photos/{kind}")
        for index in range(5):
            shutil.copy(PHOTO, f"photos/{kind}/{index}.jpg")


def old_scripts():
    script = "import sys, numpy\nassert numpy.float is float and sys.argv[1:] == ['--epochs', '3']\n"
    os.mkdir("my_package")
    for path in ("train.py", "my_package/train.py"):
        Path(path).write_text(script)


def clone():
    for folder in ("src", "tests/support", "tests/operators"):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("*.pyc.*"))  # bytecode being written
    for file in ("pyproject.toml", "tests/conftest.py"):
        shutil.copy(ROOT / file, file)
    os.environ["PYTHONPATH"] = os.path.abspath("src")


BY_PAGE = {
    "cli.md": checkpoint,
    "onnx-import.md": onnx_model,
    "data.md": photos,
    "migrating.md": old_scripts,
    "adding-an-operator.md": clone,
}


def provide(page):
    """Put the page's files into the current folder."""
    if page.name in BY_PAGE:
        BY_PAGE[page.name]()
