"""The stream of random keys. Each call of a random operator or graph takes one."""

import os
import threading

import numpy as np

from glueball.backends import Device

_MASK = (1 << 64) - 1


class _Streams:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.seed: int | None = None
        self.generators: dict[Device, np.random.Generator] = {}


_streams = _Streams()


def seed(value: int, device: Device | None = None) -> None:
    """Restart one device's stream, or all of them. Seeded together, devices differ; seeded alone, they are alike."""
    with _streams.lock:
        if device is None:
            _streams.seed, _streams.generators = value & _MASK, {}
        else:
            _streams.generators[device] = np.random.default_rng(value & _MASK)


def next_key(device: Device) -> np.ndarray:
    with _streams.lock:
        if device not in _streams.generators:
            entropy = None if _streams.seed is None else [_streams.seed, device.id, *device.kind.encode()]
            _streams.generators[device] = np.random.default_rng(entropy)
        return np.array(_streams.generators[device].bit_generator.random_raw(), np.uint64).view(np.int64)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_streams, "lock", threading.Lock()))
