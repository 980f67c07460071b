"""The stream of random keys. Each call of a random operator or graph takes one."""

import numpy as np

from glueball.backends import Device
from glueball.core.forking import in_forked_child, lasting_lock

_MASK = (1 << 64) - 1


class _Streams:
    def __init__(self) -> None:
        self.lock = lasting_lock()
        self.seed: int | None = None
        self.generators: dict[Device, np.random.Generator] = {}
        self.seeded_alone: set[Device] = set()


_streams = _Streams()


def seed(value: int, device: Device | None = None) -> None:
    """Restart one device's stream, or all of them. Seeded together, devices differ; seeded alone, they are alike."""
    with _streams.lock:
        if device is None:
            _streams.seed, _streams.generators = value & _MASK, {}
        else:
            _streams.generators[device] = np.random.default_rng(value & _MASK)
            _streams.seeded_alone.add(device)


def next_key(device: Device) -> np.ndarray:
    with _streams.lock:
        if device not in _streams.generators:
            entropy = None if _streams.seed is None else [_streams.seed, device.id, *device.kind.encode()]
            _streams.generators[device] = np.random.default_rng(entropy)
        return np.array(_streams.generators[device].bit_generator.random_raw(), np.uint64).view(np.int64)


def _forget_unseeded() -> None:
    """Children would all draw their parent's numbers. Streams that were seeded go on, so that the program repeats."""
    if _streams.seed is None:
        _streams.generators = {device: _streams.generators[device] for device in _streams.seeded_alone}


in_forked_child(_forget_unseeded)
