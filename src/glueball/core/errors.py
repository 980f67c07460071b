"""The errors that users see."""


class MXNetError(RuntimeError):
    """An operator, a graph or a file could not be used as asked."""


class InvalidValue(MXNetError, ValueError):
    """An attribute or an element lies outside what the operator accepts."""


class IndexOutOfRange(MXNetError, IndexError):
    """An index or an axis points outside its array."""


class OutOfMemory(MXNetError, MemoryError):
    """An array does not fit into the memory that is left."""


def require(condition: object, rule: str) -> None:
    """Refuse the call unless `condition` holds. The caller's operator and shapes are added to `rule` later."""
    if not condition:
        raise MXNetError(rule)
