"""`dist_async`: each key lives on one rank, where a thread applies pushes as they arrive."""

import copy
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from glueball.formats.files import Path
from glueball.runtime.recorder import untracked
from mxnet.base import MXNetError
from mxnet.context import cpu
from mxnet.kvstore._arguments import Groups, Key
from mxnet.kvstore._compression import packed, unpacked
from mxnet.kvstore._job import patiently
from mxnet.kvstore._sums import Parcel
from mxnet.kvstore._synchronous import DistributedStore
from mxnet.kvstore.kvstore import KVStore
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer, Updater, state_files

_REQUEST, _REPLY = 1, 2
_SETTINGS = ("lr", "wd", "rescale_grad", "clip_gradient")  # programs change these as they go, so pushes carry them


class Signs(NamedTuple):
    """A compressed gradient, fit to be sent."""

    codes: np.ndarray
    shape: tuple[int, ...]
    threshold: Any  # a NumPy scalar of the gradient's dtype

    @classmethod
    def of(cls, signs: NDArray, threshold: Any) -> "Signs":
        flat = np.asarray(signs._data).reshape(-1)
        return cls(packed(np.pad(flat, (0, -flat.size % 4))), signs.shape, signs._spec.dtype.type(threshold))

    def opened(self, ctx: Any) -> NDArray:
        values = unpacked(self.codes)[: np.prod(self.shape, dtype=int)].astype(self.threshold.dtype) * self.threshold
        return Parcel(values.reshape(self.shape), None, self.shape).opened(ctx)


class Shard:
    """The keys that one rank keeps, in host memory. Each method is a request that any rank may make."""

    def __init__(self) -> None:
        self.store = KVStore()
        self.lock = threading.Lock()

    def answer(self, request: str, *arguments: Any) -> Any:
        with self.lock, untracked():
            return getattr(self, request)(*arguments)

    def assign(self, parcels: Mapping[Key, Parcel]) -> None:
        self.store._admit({name: parcel.opened(cpu()).copy() for name, parcel in parcels.items()})

    def push(self, parcels: Mapping[Key, Parcel | Signs], settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            setattr(self.store._updater.optimizer, name, value)
        self.store._apply({name: parcel.opened(cpu()).copy() for name, parcel in parcels.items()})

    def read(self, keys: Iterable[Key]) -> dict[Key, Parcel]:
        """Copies, because later pushes change the values while these are on their way."""
        return {name: Parcel.of(value.copy()) for name, value in self.store._read(keys).items()}

    def read_rows(self, wanted: Mapping[Key, np.ndarray]) -> dict[Key, Parcel]:
        return {name: self.store._read_rows(name, rows) for name, rows in wanted.items()}

    def states(self) -> bytes:
        return self.store._optimizer_states(dump_optimizer=True)


class AsynchronousStore(DistributedStore):
    """Only `init`, `set_optimizer` and `load_optimizer_states` wait for the other workers' programs."""

    def __init__(self, kind: str) -> None:
        super().__init__(kind)
        job = self._job
        if job.mpi.Query_thread() < job.mpi.THREAD_MULTIPLE:
            raise MXNetError(f"{kind} needs an MPI library that was initialized with MPI_THREAD_MULTIPLE")
        job.agree(f"creates a {kind} store")
        self._comm, self._shard = job.comm.Dup(), Shard()
        self._owners: dict[Key, int] = {}
        self._loads = [0] * job.size
        self._asking, self._closing = threading.Lock(), threading.Event()
        self._server = threading.Thread(target=self._serve, name="kvstore shard", daemon=True)
        self._server.start()
        job.on_leaving.append(self._close)

    def _close(self) -> None:
        self._closing.set()
        self._server.join()

    def _serve(self) -> None:
        status = self._job.mpi.Status()
        try:
            while patiently(lambda: self._closing.is_set() or self._comm.iprobe(tag=_REQUEST, status=status)):
                if self._closing.is_set():
                    return
                request = self._comm.recv(source=status.source, tag=_REQUEST)
                self._reply(status.source, self._outcome(request))
        except BaseException:  # without this thread, the other ranks would wait for ever
            self._job.abort(*sys.exc_info())

    def _reply(self, rank: int, outcome: Any) -> None:
        sending = self._comm.isend(outcome, rank, _REPLY)
        patiently(lambda: sending.test()[0])

    def _outcome(self, request: tuple[Any, ...]) -> Any:
        try:
            return self._shard.answer(*request)
        except Exception as error:
            return MXNetError(f"the shard on rank {self.rank} failed to {request[0]}: {error!r}")

    def _ask(self, requests: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        """Each rank's answer to its request. The shards work at the same time."""
        with self._asking:
            remote = [rank for rank in requests if rank != self.rank]
            sending = [self._comm.isend(requests[rank], rank, _REQUEST) for rank in remote]
            answers = {self.rank: self._outcome(requests[self.rank])} if self.rank in requests else {}
            status = self._job.mpi.Status()
            for _ in remote:  # in the order that they come, since a shard serves nobody until its reply is taken
                patiently(lambda: self._comm.iprobe(tag=_REPLY, status=status))
                answers[status.source] = self._comm.recv(source=status.source, tag=_REPLY)
            for request in sending:
                request.wait()
        for answer in answers.values():
            if isinstance(answer, MXNetError):
                raise answer
        return answers

    def _ask_owners(self, request: str, by_key: Mapping[Key, Any], *arguments: Any) -> dict[Key, Any]:
        shares: dict[int, dict[Key, Any]] = {}
        for name, item in by_key.items():
            shares.setdefault(self._owners[name], {})[name] = item
        answers = self._ask({rank: (request, share, *arguments) for rank, share in shares.items()})
        return {name: item for answer in answers.values() for name, item in (answer or {}).items()}

    def _admit(self, values: Mapping[Key, NDArray]) -> None:
        self._take_first_ranks(values)
        for name, array in sorted(values.items(), key=lambda item: -item[1].size):
            owner = self._owners[name] = self._loads.index(min(self._loads))
            self._loads[owner] += array.size
            self._shapes[name] = array.shape
        self._shard.answer("assign", {name: Parcel.of(x) for name, x in values.items() if self._is_mine(name)})
        self._barrier()

    def _is_mine(self, key: Key) -> bool:
        return self._owners[key] == self.rank

    def _assign(self, values: Mapping[Key, NDArray]) -> None:
        """Replace stored values, without the other workers."""
        self._ask_owners("assign", {name: Parcel.of(array) for name, array in values.items()})

    def _read(self, keys: Iterable[Key]) -> dict[Key, NDArray]:
        return {name: parcel.opened(cpu()) for name, parcel in self._ask_owners("read", dict.fromkeys(keys)).items()}

    def _read_rows(self, key: Key, rows: np.ndarray) -> Any:
        return self._ask_owners("read_rows", {key: rows})[key]

    def _push(self, groups: Groups) -> None:
        if self._updater is None:
            raise MXNetError(f"{self._kind} applies each push as it arrives, so call set_optimizer first")
        exact, signs = self._outgoing(groups, self._residuals)
        parcels: dict[Key, Any] = {name: Parcel.of(array) for name, array in exact.items()}
        parcels |= {name: Signs.of(array, self._threshold) for name, array in signs.items()}
        names = _SETTINGS if isinstance(self._updater, Updater) else ()
        self._ask_owners("push", parcels, {name: getattr(self._updater.optimizer, name) for name in names})

    def _set_updater(self, updater: Callable[[Any, Any, Any], None]) -> None:
        self._job.agree("sets an optimizer")
        self._updater = updater
        with self._shard.lock:
            self._shard.store._updater = Updater(_twin(updater.optimizer)) if isinstance(updater, Updater) else updater
        self._barrier()

    def _optimizer_states(self, dump_optimizer: bool) -> bytes:
        merged = Updater(_twin(self._stateful_updater().optimizer))
        counts = merged.optimizer._all_index_update_counts.setdefault(0, {})
        for rank, content in self._ask(dict.fromkeys(range(self.num_workers), ("states",))).items():
            states, optimizer = state_files.loads(content)
            assert optimizer is not None
            owned = {name for name, owner in self._owners.items() if owner == rank}
            merged.states |= {name: state for name, state in states.items() if name in owned}
            counts |= {name: count for name, count in optimizer._index_update_count.items() if name in owned}
            merged.optimizer.num_update = max(merged.optimizer.num_update, optimizer.num_update)
        return merged.get_states(dump_optimizer)

    def load_optimizer_states(self, fname: Path) -> None:
        self._stateful_updater()
        self._job.agree("loads optimizer states")
        with self._shard.lock:
            self._shard.store.load_optimizer_states(fname)
            loaded = self._shard.store._updater.optimizer
            for name in _SETTINGS:
                setattr(self._updater.optimizer, name, getattr(loaded, name))
        self._barrier()


def _twin(optimizer: Optimizer) -> Optimizer:
    """A copy for the shard's thread, which still follows the parameters' multipliers."""
    twin = copy.deepcopy(optimizer)
    twin.param_dict = optimizer.param_dict
    return twin
