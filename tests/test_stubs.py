"""The type stubs that a wheel gets, against the live modules and through a type checker."""

import ast
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mxnet as mx
from mxnet import _stubs


def declarations(body):
    return {node.name: node for node in body if isinstance(node, (ast.FunctionDef, ast.ClassDef))}


@pytest.mark.parametrize("module", [mx.nd.op, mx.nd.contrib, mx.sym.linalg, mx.npx], ids=lambda one: one.__name__)
def test_each_operator_has_its_arguments_and_its_text(module):
    declared = declarations(ast.parse(_stubs.stub_of(module)).body)
    live = {name: one for name, one in vars(module).items() if getattr(one, "__module__", None) == module.__name__}
    operators = {name: one for name, one in live.items() if hasattr(one, "_operator")}
    assert len(operators) > 10
    for name, function in operators.items():
        arguments = {node.arg for node in ast.walk(declared[name].args) if isinstance(node, ast.arg)}
        assert arguments == set(inspect.signature(function).parameters)
        assert ast.get_docstring(declared[name]) == inspect.getdoc(function)


def test_a_class_has_the_methods_that_it_got_at_import():
    array = declarations(ast.parse(_stubs.stub_of(sys.modules["mxnet.ndarray.ndarray"])).body)["NDArray"]
    assert {"asnumpy", "sum", "__add__", "__radd__"} <= declarations(array.body).keys()


PROGRAM = """
import mxnet as mx

x = mx.nd.relu(mx.nd.array([1], device=mx.cpu()))
reveal_type(x)
reveal_type(mx.sym.Convolution(mx.sym.var("x"), kernel=(3, 3), num_filter=8))
reveal_type(mx.gluon.nn.Dense(3))
mx.npx.softmax(mx.np.tanh(x.sum(axis=0) + 1), axis=0)
mx.nd.rleu(x)
mx.nd.contrib.box_nms("boxes")
mx.sym.Pooling(kernel="3")
"""


def test_a_type_checker_sees_the_operators_and_finds_mistakes(tmp_path):
    shutil.copytree(Path(mx.__file__).parent, tmp_path / "mxnet", ignore=shutil.ignore_patterns("__pycache__"))
    _stubs.write_stubs(tmp_path)
    (tmp_path / "program.py").write_text(PROGRAM)
    # Other packages are left unread, which halves the time.
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent", f"--cache-dir={os.devnull}"]
    command = [sys.executable, "-m", "mypy", *options, "program.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r'Revealed type is ".*\.(\w+)"', report) == ["NDArray", "Symbol", "Dense"]
    mistakes = re.findall(r"program.py:(\d+): error: .*\[(.*)\]", report)
    assert mistakes == [("9", "attr-defined"), ("10", "arg-type"), ("11", "arg-type")]
