"""What `import *` and `dir` find in the packages whose submodules load on first use."""

import importlib

import pytest


@pytest.mark.parametrize(
    ("package", "names"),
    [
        ("mxnet", "gluon io init mod nd np optimizer cpu"),
        ("mxnet.gluon", "Trainer nn rnn loss"),
        ("mxnet.gluon.contrib", "estimator nn"),
        ("mxnet.contrib", "autograd quant text nd"),
        ("mxnet.ndarray", "random zeros relu NDArray"),
        ("mxnet.symbol", "Group var relu"),
    ],
)
def test_a_star_import_and_dir_find_the_submodules(package, names):
    module, imported = importlib.import_module(package), {}
    exec(f"from {package} import *", imported)
    assert set(names.split()) <= imported.keys() & set(dir(module))
    assert not hasattr(module, "absent")
