"""The optional packages `onnx` and `onnxruntime`."""

import importlib
from typing import Any


def _load(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except ImportError as error:
        raise ImportError(f"this needs the {package} package ({error}); run: pip install 'glueball[onnx]'") from error


def load_onnx() -> Any:
    return _load("onnx")


def load_onnx_runtime() -> Any:
    return _load("onnxruntime")
