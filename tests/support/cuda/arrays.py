"""CuPy's arrays on the simulator. NumPy computes, but only calls that the installed CuPy would take are let through."""

import contextlib
import ctypes
import functools
from types import SimpleNamespace

import cupy
import numpy as np

from support.cuda.signatures import signature_of


class Array(np.lib.mixins.NDArrayOperatorsMixin):
    """Like CuPy's, it never turns into a NumPy array by itself, and does not mix with one."""

    simulator = None

    def __init__(self, values, owner):
        self._values, self._owner = values, owner

    @classmethod
    def over(cls, shape, dtype, pointer, strides=None):
        """CuPy's constructor. `pointer` is an owner, its first address and size, and an offset."""
        (start, size, owner), offset = pointer
        cls.simulator.require_owned(start, size)
        return cls(np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(start), offset, strides), owner)

    @classmethod
    def holding(cls, values):
        values = np.asarray(values)
        address = cls.simulator.malloc(size := max(values.nbytes, 1))
        array = cls.over(values.shape, values.dtype, ((address, size, _Allocation(cls.simulator, address)), 0))
        array._values[...] = values
        return array

    def __array__(self, *_, **__):
        raise TypeError("CuPy refuses an implicit conversion to a NumPy array")

    def __array_function__(self, function, _, arguments, keywords):
        theirs = getattr(cupy.linalg if "linalg" in function.__module__ else cupy, function.__name__)
        return _call(theirs, function, *arguments, **keywords)

    def __array_ufunc__(self, function, method, *arguments, **keywords):
        assert method == "__call__"
        return _call(getattr(cupy, function.__name__), function, *arguments, **keywords)

    def __getattr__(self, name):
        theirs, ours = getattr(cupy.ndarray, name), getattr(np.ndarray, name)
        return functools.partial(_call, theirs, ours, self) if callable(ours) else getattr(self._values, name)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._values.ctypes.data)

    def get(self):
        return self._values.copy()

    def __getitem__(self, key):
        return _wrapped(self._values[_unwrapped(key)], [self])

    def __setitem__(self, key, values):
        self._values[_unwrapped(key)] = _unwrapped(values)

    def __len__(self):
        return len(self._values)

    def __bool__(self):
        return bool(self._values)

    def __int__(self):
        return int(self._values)


class _Allocation:
    def __init__(self, simulator, address):
        self._simulator, self._address = simulator, address

    def __del__(self):
        self._simulator.forget(self._address)


def _unwrapped(value):
    assert not isinstance(value, np.ndarray), "CuPy refuses an operand on the host"
    if isinstance(value, tuple):
        return tuple(map(_unwrapped, value))
    return value._values if isinstance(value, Array) else value


def _wrapped(result, operands):
    if isinstance(result, tuple):
        return tuple(_wrapped(part, operands) for part in result)
    viewed = [x for x in operands if isinstance(x, Array) and np.may_share_memory(result, x._values)]
    return Array(result, viewed[0]._owner) if viewed else Array.holding(result)


def _call(theirs, ours, *arguments, **keywords):
    if not isinstance(theirs, cupy.ufunc):
        signature_of(theirs).bind(*arguments, **keywords)
    with np.errstate(all="ignore"):
        return _wrapped(ours(*_unwrapped(arguments), **keywords), arguments)


class Module:
    """Stands for the module `cupy`."""

    ndarray, asarray = Array.over, Array.holding
    cuda = SimpleNamespace(
        Stream=SimpleNamespace(null=contextlib.nullcontext()),
        UnownedMemory=lambda ptr, size, owner, device_id: (ptr, size, owner),
        MemoryPointer=lambda memory, offset: (memory, offset),
        memory=cupy.cuda.memory,
    )

    def __getattr__(self, name):
        return functools.partial(_call, getattr(cupy, name), getattr(np, name))
