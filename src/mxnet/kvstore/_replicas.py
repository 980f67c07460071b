"""How `Trainer` and `Module` use a store, to keep the copies of their weights equal."""

import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

from glueball.runtime.recorder import untracked
from mxnet.base import MXNetError
from mxnet.kvstore._arguments import Groups, Key
from mxnet.kvstore._asynchronous import AsynchronousStore
from mxnet.kvstore._compression import Residuals
from mxnet.kvstore._sums import copy_into, zeros_like
from mxnet.kvstore._synchronous import DistributedStore
from mxnet.kvstore.base import KVStoreBase, create
from mxnet.kvstore.kvstore import KVStore
from mxnet.ndarray import NDArray
from mxnet.optimizer import Updater


def store_for(kvstore: Any, compression_params: Mapping[str, Any] | None) -> Any:
    """The store that a `kvstore` argument stands for, or None."""
    if kvstore is None:
        return None
    if not isinstance(kvstore, (str, KVStoreBase)):
        raise TypeError(f"kvstore must be a name, a KVStoreBase or None, not {type(kvstore).__name__}")
    store = create(kvstore) if isinstance(kvstore, str) else kvstore
    if compression_params:
        if not hasattr(store, "set_gradient_compression"):
            raise MXNetError(f"the kvstore {type(store).__name__} does not offer gradient compression")
        store.set_gradient_compression(compression_params)
    return store


def is_idle(kvstore: Any, store: Any, contexts: int) -> bool:
    """Whether there is nothing for a store to do: no other context or worker, and no user who holds it."""
    return store is None or (isinstance(kvstore, str) and type(store) is KVStore and contexts <= 1)


def updates_on(store: Any, asked: bool | None, has_sparse_gradients: bool) -> bool:
    """What an `update_on_kvstore` argument comes to."""
    is_capable = store.is_capable(KVStoreBase.OPTIMIZER)
    if asked and not is_capable:
        raise ValueError(f"the kvstore {type(store).__name__} has no optimizer, so update_on_kvstore cannot be True")
    if isinstance(store, AsynchronousStore):
        if asked is not None and not asked:
            raise ValueError(f"{store.type} updates the weights where they are stored; leave out update_on_kvstore")
        return True
    if asked is not None:
        return bool(asked)
    return is_capable and not has_sparse_gradients and os.environ.get("MXNET_UPDATE_ON_KVSTORE", "1") != "0"


class Replicas:
    """Usually the store only sums gradients, and its values are the first context's weights themselves.

    With `delegates`, the store has weights of its own and updates them: `dist_async`, or a plug-in with an optimizer.
    """

    def __init__(self, store: Any, update_on_kvstore: bool) -> None:
        self.store, self._update_on_kvstore = store, update_on_kvstore
        self._is_plug_in = not isinstance(store, KVStore)
        self.delegates = update_on_kvstore and (self._is_plug_in or isinstance(store, AsynchronousStore))
        self.spans_job = isinstance(store, DistributedStore)
        self.rewritten: set[Key] = set()  # weights that the user has set since they were shared
        self._shared: dict[Key, None] = {}
        self._residuals: Residuals = {}

    def use(self, updater: Updater) -> None:
        if self.delegates:
            self.store.set_optimizer(updater.optimizer)
        elif self._update_on_kvstore:
            self.store._set_updater(updater)

    def share(self, weights: Groups) -> None:
        """Give the store the weights, and every worker those of rank 0."""
        firsts = {name: copies[0] for name, copies in weights.items()}
        with untracked():
            if self._is_plug_in:
                for name, copies in weights.items():
                    self.store.broadcast(name, copies[0], copies)
            elif not self.delegates:
                self.store._admit(firsts)
                for first, *others in weights.values() if self.spans_job else ():
                    copy_into(first, others)
            elif weights.keys() <= self._shared.keys():
                self.store._assign(firsts)
            else:
                self.store.broadcast(list(weights), list(firsts.values()), list(weights.values()))
        self._shared |= dict.fromkeys(weights)
        self.rewritten -= weights.keys()

    def begin_step(self, fresh: Collection[Key], weights_of: Callable[[Key], list[NDArray]]) -> list[Key]:
        """The keys that have a fresh gradient on any worker. Weights that any has rewritten are shared again."""
        keys = list(self._shared)
        counts = self.tally([*(name in fresh for name in keys), *(name in self.rewritten for name in keys)])
        if rewritten := {name: weights_of(name) for name, count in zip(keys, counts[len(keys) :]) if count}:
            self.share(rewritten)
        return [name for name, count in zip(keys, counts) if count]

    def tally(self, numbers: list[Any]) -> list[Any]:
        """Each number's sum over the workers that take their steps together."""
        return numbers if self._is_plug_in else self.store._tally(numbers)

    def whole_batch(self, size: int) -> int:
        """How many examples one update is made from, given this worker's."""
        return size * self.store.num_workers if self._is_plug_in else int(self.tally([size])[0])

    @property
    def waits_unseen(self) -> bool:
        """Whether other workers may wait for a gradient without this one being told."""
        return self._is_plug_in and self.store.num_workers > 1

    def totals(self, gradients: Groups) -> dict[Key, NDArray]:
        """Each gradient's sum over contexts and workers. The caller must not write to it."""
        if not self._is_plug_in:
            if type(self.store) is KVStore and not self.store._threshold:
                return {name: self.store._sum(arrays) for name, arrays in gradients.items()}
            return self.store._totals(gradients, self._residuals)
        totals = {}
        for position, (name, arrays) in enumerate(gradients.items()):
            sums = list(map(zeros_like, arrays))
            self.store.pushpull(name, arrays, out=sums, priority=-position)
            totals[name] = sums[0]
        return totals

    def delegate(self, gradients: Groups, weights_of: Callable[[Key], list[NDArray]]) -> None:
        """Have the store apply the gradients, and fetch the weights."""
        if not self._is_plug_in:
            self.store.pushpull(list(gradients), list(gradients.values()), list(map(weights_of, gradients)))
            return
        for position, (name, arrays) in enumerate(gradients.items()):
            self.store.pushpull(name, arrays, out=weights_of(name), priority=-position)
