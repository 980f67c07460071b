"""The optional `onnx` package."""

from typing import Any


def load_onnx() -> Any:
    try:
        import onnx
    except ImportError as error:
        raise ImportError(f"this needs the onnx package ({error}); run: pip install 'glueball[onnx]'") from error
    return onnx
