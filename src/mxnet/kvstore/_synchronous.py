"""`dist_sync`: every rank holds every value, and applies the same sums to it."""

from collections.abc import Mapping, Sequence

import numpy as np

from mxnet.kvstore import _job
from mxnet.kvstore._arguments import Groups, Key
from mxnet.kvstore._compression import Residuals, is_compressible, signs_of
from mxnet.kvstore._exchange import described, exchange_of
from mxnet.kvstore.kvstore import KVStore
from mxnet.ndarray import NDArray


class DistributedStore(KVStore):
    """A store that spans a job."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        self._job = _job.join()
        self._exchange = exchange_of(self._job)

    @property
    def rank(self) -> int:
        return self._job.rank

    @property
    def num_workers(self) -> int:
        return self._job.size

    def _barrier(self) -> None:
        self._job.agree("waits at a barrier")

    def _take_first_ranks(self, values: Mapping[Key, NDArray]) -> None:
        self._job.agree(f"initializes keys of a {self._kind} store", described(values))
        self._exchange.broadcast(values)

    def _outgoing(self, groups: Groups, residuals: Residuals) -> tuple[dict[Key, NDArray], dict[Key, NDArray]]:
        """The sums over this process's contexts: those that travel exactly, and the signs of the others."""
        exact, signs = {}, {}
        for name, arrays in groups.items():
            total = self._sum(arrays)
            if self._threshold and is_compressible(total):
                signs[name] = signs_of(total, self._threshold, residuals, name)
            else:
                exact[name] = total
        return exact, signs


class SynchronousStore(DistributedStore):
    """All ranks push the same keys in the same order, and a push returns once all have made it."""

    def _admit(self, values: Mapping[Key, NDArray]) -> None:
        self._take_first_ranks(values)
        super()._admit(values)

    def _tally(self, numbers: Sequence[float]) -> Sequence[float]:
        self._job.agree("takes a training step", [f"counts {len(numbers)} things for it"])
        totals = np.array(numbers, np.float64)
        self._job.comm.Allreduce(self._job.mpi.IN_PLACE, totals)
        return totals.tolist()

    def _totals(self, groups: Groups, residuals: Residuals) -> dict[Key, NDArray]:
        exact, signs = self._outgoing(groups, residuals)
        action = f"pushes with the threshold {self._threshold}" if self._threshold else "pushes"
        self._job.agree(action, described(exact | signs))
        totals = self._exchange.sums(exact)
        totals |= {name: count * self._threshold for name, count in self._exchange.sums_of_signs(signs).items()}
        return {name: totals[name] for name in groups}
