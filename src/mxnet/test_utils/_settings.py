"""What a test runs under: its context, environment variables, standard error and retries."""

import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from mxnet.context import Context, current_context, num_gpus
from mxnet.runtime import Features

__all__ = [
    *("default_context", "default_device", "default_dtype", "list_gpus", "set_default_context", "set_default_device"),
    *("discard_stderr", "environment", "has_tvm_ops", "is_aarch64_run", "is_cd_run", "is_op_runnable", "retry"),
]


def default_context() -> Context:
    return current_context()


def set_default_context(ctx: Context) -> None:
    """Make `ctx` the current context of this thread."""
    Context.default_ctx = ctx


default_device, set_default_device = default_context, set_default_context


def default_dtype() -> type:
    return np.float32


def list_gpus() -> range:
    return range(num_gpus())


def is_aarch64_run() -> bool:
    return platform.machine() == "aarch64"


def is_cd_run() -> bool:
    """Whether the environment says, with CD_JOB=1, that this run builds a release."""
    return os.environ.get("CD_JOB") == "1"


def has_tvm_ops() -> bool:
    return Features().is_enabled("TVM_OP")


def is_op_runnable() -> bool:
    """Whether the operators that some builds of MXNet left to TVM run on the current context."""
    return current_context().device_type != "gpu" or not has_tvm_ops()


def _assign(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def environment(*args: Any) -> Iterator[None]:
    """Set environment variables for a scope: a name and a value, or a dictionary. The value None unsets one."""
    wanted = dict([args]) if len(args) == 2 else args[0] if len(args) == 1 else None
    if not isinstance(wanted, Mapping):
        raise ValueError(f"environment takes a name and a value, or a dictionary of them, not {args!r}")
    before = {name: os.environ.get(name) for name in wanted}
    try:
        _assign(wanted)
        yield
    finally:
        _assign(before)


@contextmanager
def discard_stderr() -> Iterator[None]:
    """A scope in which all that the process writes to its standard error is dropped."""
    sys.stderr.flush()
    kept = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(kept, 2)
        os.close(kept)


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that gives a test up to `n` attempts to pass its assertions."""
    if n < 1:
        raise ValueError(f"a test needs at least one attempt, not {n}")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def patient(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                try:
                    return test(*args, **kwargs)
                except AssertionError as failure:
                    print(f"{test.__name__} is run again after: {failure}")
            return test(*args, **kwargs)

        return patient

    return decorate
