"""What every store offers, and finding one by its name."""

import builtins
import warnings
from typing import Any, ClassVar, TypeVar

from glueball.formats.files import Path
from glueball.runtime.recorder import untracked
from mxnet.base import MXNetError
from mxnet.kvstore._arguments import grouped
from mxnet.kvstore._sums import copy_into, sum_of

__all__ = ["KVStoreBase", "create"]

Registered = TypeVar("Registered", bound=type)

_LOCAL = ("local", "device", "nccl", "local_update_cpu", "local_allreduce_cpu", "local_allreduce_device")
_SYNCHRONOUS = ("dist_sync", "dist_device_sync", "dist_sync_device", "dist")
_ASYNCHRONOUS = ("dist_async", "dist_device_async", "dist_async_device")


class KVStoreBase:
    """The interface of a plug-in. `Trainer` and `Module` call it with one key at a time, and a list of arrays."""

    OPTIMIZER: ClassVar[str] = "optimizer"
    kv_registry: ClassVar[dict[str, builtins.type]] = {}

    @staticmethod
    def register(klass: Registered) -> Registered:
        """A class decorator that lets `create` find a store by its class's name, in any case."""
        if not isinstance(klass, builtins.type):
            raise TypeError(f"register takes a class, not {klass!r}")
        name = klass.__name__.lower()
        if (earlier := KVStoreBase.kv_registry.get(name)) is not None:
            warnings.warn(f"the kvstore {name!r} of {earlier.__module__} is replaced", stacklevel=2)
        KVStoreBase.kv_registry[name] = klass
        return klass

    def _lacks(self, member: str) -> NotImplementedError:
        return NotImplementedError(f"{builtins.type(self).__name__} does not define {member}")

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Write rank 0's `value` to `out`, on every worker."""
        raise self._lacks("broadcast")

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Sum `value` over contexts and workers, and write the result to `out`, or back to `value`."""
        raise self._lacks("pushpull")

    def is_capable(self, capability: str) -> bool:
        """Whether the store has a capability. The only one is `OPTIMIZER`: it can apply the updates itself."""
        raise self._lacks("is_capable")

    def set_optimizer(self, optimizer: Any) -> None:
        """From now on, what is pushed is a gradient, and `optimizer` applies it to the stored value."""
        raise self._lacks("set_optimizer")

    def save_optimizer_states(self, fname: Path, dump_optimizer: bool = False) -> None:
        """Save the states, such as momenta. `dump_optimizer` adds the optimizer, with its rates and counts."""
        raise self._lacks("save_optimizer_states")

    def load_optimizer_states(self, fname: Path) -> None:
        """Continue from what `save_optimizer_states` wrote."""
        raise self._lacks("load_optimizer_states")

    @property
    def type(self) -> str:
        """The name that `create` knows it by."""
        raise self._lacks("type")

    @property
    def rank(self) -> int:
        """This worker's number, from 0."""
        raise self._lacks("rank")

    @property
    def num_workers(self) -> int:
        raise self._lacks("num_workers")


def is_optimizer_capability(capability: str) -> bool:
    if capability.lower() != KVStoreBase.OPTIMIZER:
        raise ValueError(f"there is no capability {capability!r}; the only one is {KVStoreBase.OPTIMIZER!r}")
    return True


@KVStoreBase.register
class TestStore(KVStoreBase):
    """The smallest plug-in: one worker, which stores nothing and has no optimizer."""

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        with untracked():
            for name, (source, *_) in grouped(key, value).items():
                copy_into(source, grouped(key, out)[name])

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        targets = grouped(key, value if out is None else out)
        with untracked():
            for name, total in [(name, sum_of(arrays)) for name, arrays in grouped(key, value).items()]:
                copy_into(total, targets[name])

    @staticmethod
    def is_capable(capability: str) -> bool:
        return not is_optimizer_capability(capability)

    @property
    def type(self) -> str:
        return "teststore"

    @property
    def rank(self) -> int:
        return 0

    @property
    def num_workers(self) -> int:
        return 1


def create(name: str = "local") -> Any:
    """A new store, built in or registered.

    "local", "device" and "nccl" span the contexts of this process. "dist_sync", "dist_device_sync" and "dist_async"
    also span the processes that `mpiexec` started, each of which makes this call.
    """
    if not isinstance(name, str):
        raise TypeError(f"a kvstore's name is a string, not {type(name).__name__}")
    name = name.lower()
    if name in KVStoreBase.kv_registry:
        return KVStoreBase.kv_registry[name]()
    if name in _LOCAL:
        from mxnet.kvstore.kvstore import KVStore

        return KVStore(name)
    if name in _SYNCHRONOUS:
        from mxnet.kvstore._synchronous import SynchronousStore

        return SynchronousStore(name)
    if name in _ASYNCHRONOUS:
        from mxnet.kvstore._asynchronous import AsynchronousStore

        return AsynchronousStore(name)
    known = ", ".join([*_LOCAL[:3], *_SYNCHRONOUS[:2], _ASYNCHRONOUS[0], *KVStoreBase.kv_registry])
    raise MXNetError(f"there is no kvstore named {name!r}; choose from {known}")
