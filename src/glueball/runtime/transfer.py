"""Arrays between memories: operators refuse to mix them, and a copy takes its gradient back where it came from."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from glueball.backends import Device, backend_for
from glueball.backends.interface import address_of
from glueball.core.errors import MXNetError
from glueball.runtime import postponed
from glueball.runtime.array import Array, Spec
from glueball.runtime.state import state
from glueball.runtime.tape import Step, live_entry

A = TypeVar("A", bound=Array)


def is_reachable(array: Array, device: Device) -> bool:
    """Whether work on `device` can read the array where it is."""
    return array._spec.backend.memory == backend_for(device).memory


def overlap(first: Array, second: Array) -> bool:
    """Whether the two have a byte in common."""
    starts, sizes = zip(*((address_of(x._data), x._data.nbytes) for x in (first, second)))
    return is_reachable(first, second._spec.device) and max(starts) < min(map(sum, zip(starts, sizes)))


def require_reachable(arrays: Sequence[Array], device: Device, label: str) -> None:
    for position, array in enumerate(arrays):
        if not is_reachable(array, device):
            raise MXNetError(
                f"{label} runs on {device}, but its input {position} is on {array._spec.device}: "
                "all inputs must live on the same context; move them with as_in_context"
            )


def transfer(array: Array, device: Device, cls: type[A]) -> A:
    """A copy on `device`, recorded if autograd is recording."""
    if postponed.tasks:
        spec = Spec.of(array._spec.shape, array._spec.dtype, device)
        if promised := postponed.later_call(lambda: [transfer(array, device, cls)], [array], [spec], cls):
            return promised[0]
    copy = cls._empty(array._spec.shape, array._spec.dtype, device)
    copy._data[...] = array._data
    if state.recording and (source := live_entry(array)):
        copy._entry = (_Transfer([source], [copy._spec], [array]), 0)
    return copy


class _Transfer(Step):
    __slots__ = ()

    def pull_back(self, cotangents: list[Array], destinations: Mapping[int, Array]) -> Sequence[Any]:
        return [transfer(cotangents[0], self.inputs[0]._spec.device, Array)]
