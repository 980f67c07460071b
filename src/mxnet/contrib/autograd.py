"""The first form of `mx.autograd`, in which recording and training were one switch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from glueball.core.interrupts import undisturbed
from mxnet import autograd, ndarray
from mxnet.autograd import mark_variables

__all__ = [
    "TrainingStateScope",
    "backward",
    "compute_gradient",
    "grad",
    "grad_and_loss",
    "mark_variables",
    "set_is_training",
    "test_section",
    "train_section",
]

Positions = int | Sequence[int] | None


def set_is_training(is_train: bool) -> bool:
    """Switch recording and training together. Returns whether it was training before."""
    autograd.set_recording(is_train)
    return autograd.set_training(is_train)


class TrainingStateScope:
    """`set_is_training` for the length of a `with` statement."""

    def __init__(self, enter_state: bool) -> None:
        self._wanted = enter_state

    def __enter__(self) -> None:
        self._scope = autograd.record() if self._wanted else autograd.pause()
        self._scope.__enter__()

    @undisturbed
    def __exit__(self, *error: Any) -> None:
        self._scope.__exit__(*error)


def train_section() -> TrainingStateScope:
    return TrainingStateScope(True)


def test_section() -> TrainingStateScope:
    return TrainingStateScope(False)


def backward(outputs: Any, out_grads: Any = None, retain_graph: bool = False) -> None:
    """`mx.autograd.backward`."""
    autograd.backward(outputs, out_grads, retain_graph)


def compute_gradient(outputs: Any) -> None:
    """`backward` with gradients of 1."""
    autograd.backward(outputs)


def grad_and_loss(func: Callable[..., Any], argnum: Positions = None) -> Callable[..., Any]:
    """A function that returns the gradients of `func` for the arguments at `argnum`, by default all, and its result."""

    @functools.wraps(func)
    def differentiated(*args: Any) -> tuple[list[Any], Any]:
        positions = range(len(args)) if argnum is None else [argnum] if isinstance(argnum, int) else argnum
        for at in positions:
            if not isinstance(args[at], ndarray.NDArray):
                raise TypeError(f"argument {at} is a {type(args[at]).__name__}, which has no gradient; see argnum")
            args[at].attach_grad()
        with autograd.record():
            result = func(*args)
        autograd.backward(result)
        return [args[at].grad for at in positions], result

    return differentiated


def grad(func: Callable[..., Any], argnum: Positions = None) -> Callable[..., Any]:
    """`grad_and_loss`, for the gradients alone."""
    both = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: both(*args)[0])
