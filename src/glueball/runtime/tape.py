"""The nodes of the autograd tape. An array on the tape has an entry: (node, output index)."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from glueball.runtime.array import Array, Spec

_serials = itertools.count()


class Leaf:
    """A variable: where its gradient goes, and whether it is written or added.

    `gradient` is an `Array`, or a row-sparse array with `_accept_rows(rows: SparseRows | Array, add: bool)`.
    """

    __slots__ = ("fresh", "gradient", "request")
    released = False

    def __init__(self, gradient: Any, request: str) -> None:
        self.gradient, self.request = gradient, request
        self.fresh = False  # set by backward; a trainer clears it, and so notices a stale gradient


class Step:
    """One recorded call. `sources` has the entry of each input, or None where no gradient is wanted."""

    __slots__ = ("inputs", "released", "serial", "sources", "specs")
    takes_rows = False  # `pull_back` may be given `SparseRows` as they are
    can_add = False  # whether it takes destinations whose request is "add", and adds to them

    def __init__(self, sources: Sequence[Any], specs: Sequence[Spec], inputs: Sequence[Array]) -> None:
        self.sources, self.specs, self.inputs = sources, specs, inputs
        self.serial = next(_serials)
        self.released = False

    def pull_back(self, cotangents: list[Array], destinations: Mapping[int, Array]) -> Sequence[Any]:
        """An `Array`, `SparseRows` or None for each input. It may write to, and return, that input's destination."""
        raise NotImplementedError

    def ignores(self, output: int) -> bool:
        """Whether no gradient passes through this output, as through a list of indices."""
        return False

    def release(self) -> None:
        self.sources = self.inputs = ()
        self.released = True


def live_entry(array: Array) -> Any:
    """The array's entry. One from a graph that backward has released counts as a constant."""
    entry = array._entry
    return None if entry is None or entry[0].released else entry


def live_entries(arrays: Sequence[Array]) -> list[Any]:
    return [None if (entry := array._entry) is None or entry[0].released else entry for array in arrays]


def mark_variable(array: Array, gradient: Any, request: str) -> None:
    if request not in ("write", "add", "null"):
        raise ValueError(f"grad_req must be 'write', 'add' or 'null', not {request!r}")
    array._entry = None if request == "null" else (Leaf(gradient, request), 0)


def leaf_of(array: Array) -> Leaf | None:
    return array._entry[0] if array._entry is not None and isinstance(array._entry[0], Leaf) else None
