"""The switch that libraries read to learn whether mixed precision is on."""

from typing import Any, NoReturn

from mxnet.base import MXNetError

_amp_initialized = False


def init(*args: Any, **kwargs: Any) -> NoReturn:
    raise MXNetError("automatic mixed precision is not supported; run in float32, or cast the network to float16")
