"""The public operators, as their records define them."""

from mxnet._frontend.imperative import apply
from mxnet.ndarray import sparse
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.register import populate
from mxnet.ndarray.updates import *  # noqa: F403  (they stand in for the plain operators)


def cast_storage(data: NDArray, stype: str, out: NDArray | None = None, name: str | None = None) -> NDArray:
    """A copy of the array in the storage type `stype`."""
    if stype == "default":
        return apply("cast_storage", NDArray, data, stype=stype, out=out, name=name)
    result = sparse.cast_storage(data, stype)
    return result if out is None else result.copyto(out)


__all__ = populate(globals(), "")
