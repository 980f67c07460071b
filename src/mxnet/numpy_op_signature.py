"""Finding the `mx.np` or `mx.npx` function that stands for an operator. Only programs import it, by MXNet's name."""

import importlib
from collections.abc import Callable
from typing import Any

_MODULES = {"_np_": "mxnet.numpy", "_npx_": "mxnet.numpy_extension"}


def _get_builtin_op(op_name: str) -> Callable[..., Any] | None:
    for prefix, module in _MODULES.items():
        if op_name.startswith(prefix):
            return getattr(importlib.import_module(module), op_name.removeprefix(prefix), None)
    return None
