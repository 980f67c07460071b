"""The environment variables that choose among the libraries' algorithms. They are read when a plan is made."""

import os
from typing import NamedTuple

from glueball.core.errors import MXNetError


class Settings(NamedTuple):
    tf32: bool  # float32 products may round their operands to 10 bits, and run on the tensor cores
    cudnn: bool
    autotune: bool
    deterministic: bool


def _switch(name: str, default: bool) -> bool:
    value = os.environ.get(name, "").lower()
    if value not in ("", "0", "1", "2", "on", "off", "true", "false"):
        raise MXNetError(f"{name} must be 1 or 0, not {value!r}")
    return value not in ("0", "off", "false") if value else default


def current_settings() -> Settings:
    deterministic = _switch("MXNET_ENFORCE_DETERMINISM", False)
    return Settings(
        tf32=_switch("GLUEBALL_TF32", _switch("MXNET_CUDA_TENSOR_OP_MATH_ALLOW_CONVERSION", False)),
        cudnn=_switch("GLUEBALL_CUDNN", True),
        autotune=_switch("MXNET_CUDNN_AUTOTUNE_DEFAULT", True) and not deterministic,
        deterministic=deterministic,
    )
