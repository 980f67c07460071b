"""The store of one process, which the distributed ones extend."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from glueball.backends import collectives
from glueball.formats.files import Path, local_path, reading, replacing
from glueball.runtime.recorder import untracked
from mxnet.base import MXNetError
from mxnet.kvstore._arguments import Groups, Key, grouped
from mxnet.kvstore._compression import Residuals, is_compressible, signs_of, threshold_in
from mxnet.kvstore._sums import copy_into, rows_of, sum_of
from mxnet.kvstore.base import KVStoreBase, is_optimizer_capability
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer, Updater

__all__ = ["KVStore"]


class KVStore(KVStoreBase):
    """Arrays under integer or string keys. Made by `mx.kv.create`.

    Each method takes one key, with an array or a list of arrays; or a list of keys, with one such entry for each.
    `priority` is a hint for a scheduler. Calls here run in the order that they are made.
    """

    def __init__(self, kind: str = "local") -> None:
        self._kind = kind
        self._values: dict[Key, NDArray] = {}
        self._shapes: dict[Key, tuple[int, ...]] = {}
        self._updater: Any = None
        self._threshold: float | None = None
        self._residuals: Residuals = {}

    @property
    def type(self) -> str:
        return self._kind

    @property
    def rank(self) -> int:
        return 0

    @property
    def num_workers(self) -> int:
        return 1

    def is_capable(self, capability: str) -> bool:
        return is_optimizer_capability(capability)

    def init(self, key: Any, value: Any) -> None:
        """Store a copy of `value` under a new key. In a job, all workers call this, and rank 0's value counts."""
        groups = grouped(key, value)
        if len({isinstance(name, str) for name in (*groups, *self._shapes)}) > 1:
            raise MXNetError("a store's keys are all integers or all strings")
        if taken := [name for name in groups if name in self._shapes]:
            raise MXNetError(f"the key {taken[0]!r} is initialized already")
        with untracked():
            self._admit({name: arrays[0].as_nd_ndarray().copy() for name, arrays in groups.items()})

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sum `value` over contexts and workers. The optimizer applies the sum; without one, it replaces the value."""
        groups = self._fitting(key, value, "value")
        with untracked():
            self._push(groups)

    def pull(self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        """Copy the stored value into `out`. Sparse arrays in `out` are left alone, unless `ignore_sparse` is false."""
        groups = self._fitting(key, out, "out")
        if ignore_sparse:
            groups = {name: [x for x in arrays if x.stype == "default"] for name, arrays in groups.items()}
        with untracked():
            for name, stored in self._read([name for name in groups if groups[name]]).items():
                copy_into(stored, groups[name])

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """`push`, then `pull` into `out`, or back into `value`."""
        out = value if out is None else out
        self._fitting(key, out, "out")  # first, so that a refused call changes nothing
        self.push(key, value, priority)
        self.pull(key, out, priority, ignore_sparse=False)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """`init`, then `pull` into `out`."""
        self.init(key, value)
        self.pull(key, out, priority, ignore_sparse=False)

    def row_sparse_pull(self, key: Any, out: Any = None, priority: int = 0, row_ids: Any = None) -> None:
        """Make each row-sparse array in `out` hold only its `row_ids` of the value. One array of ids may serve all."""
        groups = self._fitting(key, out, "out")
        if isinstance(key, (list, tuple)) and isinstance(row_ids, NDArray):
            row_ids = [row_ids] * len(key)
        wanted = []
        for name, ids in grouped(key, row_ids, "row_ids").items():
            if len(ids) not in (1, len(groups[name])):
                raise ValueError(f"the key {name!r} has {len(ids)} arrays of row_ids for {len(groups[name])} in out")
            for at, target in enumerate(groups[name]):
                if target.stype != "row_sparse":
                    raise MXNetError(f"row_sparse_pull fills row-sparse arrays, but out for {name!r} is {target.stype}")
                rows = np.unique(ids[at % len(ids)].asnumpy().astype(np.int64))
                if len(rows) and not 0 <= rows[0] <= rows[-1] < target.shape[0]:
                    raise MXNetError(f"{name!r} has {target.shape[0]} rows, but row_ids span {rows[0]} to {rows[-1]}")
                if target is not self._values.get(name):  # a module's own table must keep its other rows
                    wanted.append((name, rows, target))
        with untracked():
            for name, rows, target in wanted:
                copy_into(self._read_rows(name, rows).opened(target.context), [target])

    def set_gradient_compression(self, compression_params: Mapping[str, Any]) -> None:
        """With `{"type": "2bit", "threshold": 0.5}`, dense values are pushed as -threshold, 0 or +threshold.

        Each sender keeps what is left over, and adds it to its next push.
        """
        self._threshold = threshold_in(compression_params)

    def set_optimizer(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"set_optimizer takes an Optimizer, not {optimizer!r}")
        self._set_updater(Updater(optimizer))

    def _set_updater(self, updater: Callable[[Any, Any, Any], None]) -> None:
        """Have `push` call `updater(key, total, stored)`, which changes `stored` in place."""
        self._updater = updater

    def save_optimizer_states(self, fname: Path, dump_optimizer: bool = False) -> None:
        states = self._optimizer_states(dump_optimizer)
        with replacing(fname) as file:
            file.write(states)

    def load_optimizer_states(self, fname: Path) -> None:
        updater = self._stateful_updater()
        with reading(fname) as file:
            states = file.read()
        parameters = updater.optimizer.param_dict
        try:
            updater.set_states(states)
        except MXNetError as error:
            raise MXNetError(f"{local_path(fname)}: {error}") from None
        updater.optimizer.param_dict = parameters

    def _barrier(self) -> None:
        """Wait until every worker has made this call."""

    def _stateful_updater(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError("the store has no optimizer states; call set_optimizer first")
        return self._updater

    def _optimizer_states(self, dump_optimizer: bool) -> bytes:
        return self._stateful_updater().get_states(dump_optimizer)

    def _fitting(self, key: Any, value: Any, what: str) -> Groups:
        groups = grouped(key, value, what)
        for name, arrays in groups.items():
            if name not in self._shapes:
                raise MXNetError(f"the key {name!r} is not initialized; call init or broadcast first")
            if wrong := [array.shape for array in arrays if array.shape != self._shapes[name]]:
                raise MXNetError(f"the key {name!r} has the shape {self._shapes[name]}, but {what} has {wrong[0]}")
        return groups

    # The distributed stores replace the methods from here on.

    def _admit(self, values: Mapping[Key, NDArray]) -> None:
        """Take these very arrays as the stored values."""
        self._values.update(values)
        self._shapes.update({name: array.shape for name, array in values.items()})

    def _read(self, keys: Iterable[Key]) -> dict[Key, NDArray]:
        return {name: self._values[name] for name in keys}

    def _read_rows(self, key: Key, rows: np.ndarray) -> Any:
        return rows_of(self._values[key], rows)

    def _tally(self, numbers: Sequence[float]) -> Sequence[float]:
        """Each number's sum over the workers."""
        return numbers

    def _totals(self, groups: Groups, residuals: Residuals) -> dict[Key, NDArray]:
        """Each key's sum over contexts and workers, as a new array."""
        totals = {}
        for name, arrays in groups.items():
            if (step := self._threshold) and all(map(is_compressible, arrays)):
                total = self._sum([signs_of(x, step, residuals, (name, at)) for at, x in enumerate(arrays)]) * step
            else:
                total = self._sum(arrays)
            totals[name] = total.copy() if len(arrays) == 1 else total
        return totals

    def _sum(self, arrays: Sequence[NDArray]) -> NDArray:
        """The sum over this process's contexts."""
        first = arrays[0]
        if self._kind == "nccl" and len(arrays) > 1 and all(array.stype == "default" for array in arrays):
            ring = collectives.among_devices(tuple(array._spec.device for array in arrays))
            if ring is not None and all(ring.accepts(x._spec.dtype) and x.dtype == first.dtype for x in arrays):
                total = NDArray._empty(first.shape, first._spec.dtype, first._spec.device)
                ring.sum_into([array._data for array in arrays], total._data)
                return total
        return sum_of(arrays)

    def _push(self, groups: Groups) -> None:
        self._apply(self._totals(groups, self._residuals))

    def _apply(self, totals: Mapping[Key, NDArray]) -> None:
        if self._updater is None:
            self._values.update(totals)
            return
        by_context: dict[Any, list[tuple[Key, NDArray, NDArray]]] = {}
        for name, total in totals.items():
            stored = self._values[name]
            total = total.as_in_context(stored.context).astype(stored.dtype, copy=False)
            by_context.setdefault(stored.context, []).append((name, total, stored))
        for calls in by_context.values():
            for call in [zip(*calls)] if isinstance(self._updater, Updater) else calls:  # an Updater fuses them
                self._updater(*call)
