"""Error types."""

from mxnet.base import MXNetError

__all__ = ["InternalError", "MXNetError"]


class InternalError(MXNetError):
    """A fault of the library, not of the program that uses it."""

    def __init__(self, msg: str) -> None:
        super().__init__(msg)
