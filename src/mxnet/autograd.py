"""Automatic differentiation: record a computation, then go back through it."""

from collections.abc import Mapping, Sequence
from contextlib import ContextDecorator
from typing import Any

from glueball.core.interrupts import undisturbed
from glueball.runtime import backward as _tape
from glueball.runtime.array import Array
from glueball.runtime.state import set_training as _set_training
from glueball.runtime.state import state
from glueball.runtime.tape import Step, live_entry, mark_variable
from mxnet._frontend.idle_heads import is_idle
from mxnet._frontend.taped_graph import taped_graph
from mxnet.base import MXNetError
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol import Symbol


def is_recording() -> bool:
    """Whether this thread is inside `record`."""
    return state.recording


def is_training() -> bool:
    """Whether this thread's operators behave as in training."""
    return state.mode.training


def set_recording(is_recording: bool) -> bool:
    """Start or stop recording in this thread. Returns the old setting."""
    old, state.recording = state.recording, bool(is_recording)
    return old


def set_training(train_mode: bool) -> bool:
    """Choose how operators such as Dropout and BatchNorm behave in this thread. Returns the old setting."""
    old = state.mode.training
    _set_training(train_mode)
    return old


class _Scope(ContextDecorator):
    """A class, since every training step enters several and a generator's scope takes four times as long."""

    def __init__(self, recording: bool | None, training: bool) -> None:
        self._recording, self._training = recording, training

    def _recreate_cm(self) -> "_Scope":
        return _Scope(self._recording, self._training)  # as a decorator, one for each call

    def __enter__(self) -> None:
        self._outer = state.recording, state.mode.training
        _set_training(self._training)
        if self._recording is not None:
            state.recording = self._recording

    @undisturbed
    def __exit__(self, *_: object) -> None:
        _set_training(self._outer[1])
        if self._recording is not None:
            state.recording = self._outer[0]


def record(train_mode: bool = True) -> Any:
    """A scope whose computations can be differentiated."""
    return _Scope(True, train_mode)


def pause(train_mode: bool = False) -> Any:
    """A scope, inside `record`, whose computations are not recorded."""
    return _Scope(False, train_mode)


def train_mode() -> Any:
    """A scope in which operators behave as in training, whether or not they are recorded."""
    return _Scope(None, True)


def predict_mode() -> Any:
    """A scope in which operators behave as in inference, whether or not they are recorded."""
    return _Scope(None, False)


def _listed(arrays: Any) -> list[Any]:
    return [arrays] if isinstance(arrays, NDArray) else list(arrays)


def mark_variables(variables: Any, gradients: Any, grad_reqs: str | Sequence[str] = "write") -> None:
    """Make `backward` write (or add) each variable's gradient to the given array."""
    variables = _listed(variables)
    requests = [grad_reqs] * len(variables) if isinstance(grad_reqs, str) else grad_reqs
    for variable, gradient, request in zip(variables, _listed(gradients), requests, strict=True):
        if gradient.shape != variable.shape:
            raise MXNetError(f"a gradient must have its variable's shape {variable.shape}, not {gradient.shape}")
        mark_variable(variable, gradient, request)


def _differentiable(heads: Any, head_grads: Any) -> tuple[list[NDArray], list[Any]]:
    """The heads that pass a gradient on, and their own gradients."""
    heads = _listed(heads)
    gradients = [None] * len(heads) if head_grads is None else _listed(head_grads)
    if len(gradients) != len(heads):
        raise ValueError(f"there are {len(heads)} heads but {len(gradients)} head gradients")
    kept = [at for at, head in enumerate(heads) if not is_idle(head)] or range(len(heads))
    return [heads[at] for at in kept], [gradients[at] for at in kept]


def backward(heads: Any, head_grads: Any = None, retain_graph: bool = False, train_mode: bool = True) -> None:
    """Store the gradients of `heads` with every variable that they depend on. A head's own gradient defaults to 1."""
    _tape.backward(*_differentiable(heads, head_grads), retain_graph=retain_graph, train_mode=train_mode)


def grad(
    heads: Any,
    variables: Any,
    head_grads: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> Any:
    """A list of the gradients of `heads` with respect to `variables`, whose `.grad` is left alone.

    With `create_graph` they are recorded in turn, for higher orders; `retain_graph` then defaults to True.
    """
    wanted = _listed(variables)
    found = _tape.backward(
        *_differentiable(heads, head_grads),
        variables=wanted,
        retain_graph=create_graph if retain_graph is None else retain_graph,
        create_graph=create_graph,
        train_mode=train_mode,
    )
    return [type(variable)._alias_of(gradient) for variable, gradient in zip(wanted, found)]


def get_symbol(x: NDArray) -> Symbol:
    """The recorded computation of `x` as a graph."""
    return Symbol([taped_graph(x)])


class Function:
    """A computation with a gradient of your own: subclass it, and call each instance once."""

    def __init__(self) -> None:
        self._used = False
        self.saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *args: Any) -> None:
        """Keep arrays for `backward`, which finds them in `saved_tensors`."""
        self.saved_tensors = args

    def forward(self, *inputs: Any) -> Any:
        """The output, or a tuple of them."""
        raise NotImplementedError

    def backward(self, *output_grads: Any) -> Any:
        """One gradient for each input of `forward`, from one for each output."""
        raise NotImplementedError

    def __call__(self, *inputs: NDArray) -> Any:
        if getattr(self, "_used", False):
            raise MXNetError("a Function keeps what one call saved, so make a new instance for each call")
        self._used = True
        if state.recorder is not None:
            state.recorder.refuse("calls an autograd.Function")
        with _Scope(False, is_training()):
            result = self.forward(*inputs)
        if not state.recording:
            return result
        if others := [type(one).__name__ for one in inputs if not isinstance(one, NDArray)]:
            raise TypeError(f"a recorded {type(self).__name__} takes arrays; give the {others[0]} to its constructor")
        sources = [live_entry(array) for array in inputs]
        if not any(sources):
            return result
        # New arrays over the same memory, because `forward` may have returned one of its inputs.
        outputs = [output.detach() for output in _listed(result)]
        step = _FunctionStep(self, sources, outputs, inputs)
        for index, output in enumerate(outputs):
            output._entry = (step, index)
        return outputs[0] if isinstance(result, NDArray) else tuple(outputs)


class _FunctionStep(Step):
    __slots__ = ("classes", "function")

    def __init__(
        self, function: Function, sources: list[Any], outputs: Sequence[NDArray], inputs: Sequence[NDArray]
    ) -> None:
        super().__init__(sources, [output._spec for output in outputs], inputs)
        self.function = function
        self.classes = [type(output) for output in outputs]

    def release(self) -> None:
        super().release()
        del self.function  # and with it, what it saved

    def pull_back(self, cotangents: list[Array], destinations: Mapping[int, Array]) -> Sequence[Any]:
        gradients = _listed(self.function.backward(*[cls._alias_of(g) for cls, g in zip(self.classes, cotangents)]))
        title = f"{type(self.function).__name__}.backward"
        if len(gradients) != len(self.inputs):
            raise MXNetError(f"{title} must return {len(self.inputs)} gradients, one an input, not {len(gradients)}")
        for index, (gradient, array) in enumerate(zip(gradients, self.inputs)):
            if gradient is not None and gradient.shape != array._spec.shape:
                raise MXNetError(f"{title}: gradient {index} is {gradient.shape}, but its input is {array._spec.shape}")
        return [g if g is None else g.astype(x._spec.dtype, copy=False) for g, x in zip(gradients, self.inputs)]
