"""Runs users' `CustomOpProp` and `CustomOp` objects for the `Custom` operator."""

import itertools
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from glueball.backends import CPU
from glueball.backends.interface import host_step_of
from glueball.core.dtypes import DType, as_dtype, int64
from glueball.core.errors import MXNetError, require
from glueball.core.extents import Shape
from glueball.core.interrupts import switched
from glueball.core.tensor import Type
from glueball.runtime.state import state
from glueball.runtime.watching import watchers
from mxnet.context import Context
from mxnet.ndarray.ndarray import NDArray

_tickets = itertools.count()


@contextmanager
def _blamed(title: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise MXNetError(f"{title} raised {type(error).__name__}: {error}") from error


class PropDefinition:
    """A `CustomOpProp`, in the terms of `glueball.ops.custom.Definition`."""

    def __init__(self, op_type: str, prop_class: type, attributes: Mapping[str, str]) -> None:
        self.op_type, self.title = op_type, prop_class.__name__
        with _blamed(self.title):
            self.prop = prop_class(**attributes)
            self.arguments: Sequence[str] = list(self.prop.list_arguments())
            self.outputs: Sequence[str] = list(self.prop.list_outputs())
            self.states: Sequence[str] = list(self.prop.list_auxiliary_states())

    def _ask(self, method: str, given: list[Any]) -> tuple[list[Any], list[Any]]:
        with _blamed(f"{self.title}.{method}"):
            answer = [list(part) for part in getattr(self.prop, method)(given)]
        answer += [[]] * (len(answer) == 2)
        counts = [len(self.arguments), len(self.outputs), len(self.states)]
        found = [len(part) for part in answer]
        require(
            found == counts, f"{self.title}.{method} must describe {counts} arguments, outputs and states, not {found}"
        )
        return answer[0] + answer[2], answer[1]

    def shapes(self, arguments: Sequence[Shape | None]) -> tuple[list[Any], list[Any]]:
        def told(shape: Any) -> Shape | None:
            if shape is None or not (len(shape) or state.mode.np_shape):
                return None
            return tuple(map(int, shape))

        inputs, outputs = self._ask("infer_shape", [list(shape or ()) for shape in arguments])
        unknown = {index for index, shape in enumerate(arguments) if shape is None}
        inputs = [None if index in unknown and not len(shape or ()) else shape for index, shape in enumerate(inputs)]
        return list(map(told, inputs)), list(map(told, outputs))

    def dtypes(self, arguments: Sequence[DType]) -> tuple[list[DType], list[DType]]:
        inputs, outputs = self._ask("infer_type", [dtype.type for dtype in arguments])
        return list(map(as_dtype, inputs)), list(map(as_dtype, outputs))

    def session(self, inputs: Sequence[Type], outputs: Sequence[Type], training: bool, in_graph: bool) -> "_Session":
        return _Session(self, inputs[: len(self.arguments)], outputs, training, in_graph)


class _Lease:
    """An operator object, held from one forward until its backward can no longer come."""

    def __init__(self, instance: Any, states: Sequence[np.ndarray] | None) -> None:
        self.instance, self.states = instance, states


class _Session:
    """Users keep what backward needs on their operator object, so calls that overlap each get their own."""

    def __init__(
        self, definition: PropDefinition, inputs: Sequence[Type], outputs: Sequence[Type], training: bool, reuse: bool
    ) -> None:
        self.definition, self.inputs, self.outputs, self.training = definition, inputs, outputs, training
        self.idle: list[Any] | None = [] if reuse else None
        self.leases: weakref.WeakValueDictionary[int, _Lease] = weakref.WeakValueDictionary()
        self.latest = threading.local()  # a loop's backward replays each step, with no tape to hold the lease

    def _lease(self, states: Sequence[np.ndarray]) -> int:
        self.latest.lease = None
        try:
            instance = (self.idle or []).pop()
        except IndexError:
            shapes, dtypes = [list(x.shape) for x in self.inputs], [x.dtype.type for x in self.inputs]
            with _blamed(f"{self.definition.title}.create_operator"):
                instance = self.definition.prop.create_operator(Context(*host_step_of.device), shapes, dtypes)
        holders = state.companions
        are_callers_own = holders is not None and host_step_of.device == CPU  # a GPU sends copies
        ticket, lease = next(_tickets), _Lease(instance, states if are_callers_own else None)
        self.leases[ticket] = lease
        if holders is None:
            self.latest.lease = lease
        else:
            holders.append(lease)
        if self.idle is not None:
            weakref.finalize(lease, self.idle.append, instance)
        return ticket

    def _call(self, instance: Any, method: str, **arguments: Any) -> None:
        """User code computes off the tape, in the mode of the call."""
        mode = state.mode._replace(training=self.training)
        name = "_backward_" * (method == "backward") + self.definition.op_type
        with (
            switched(state, recording=False, mode=mode, companions=None),
            switched(host_step_of, device=CPU),
            _blamed(f"{type(instance).__name__}.{method}"),
            watchers.user_code(name),
        ):
            getattr(instance, method)(**arguments)

    def forward(self, *arrays: np.ndarray) -> list[np.ndarray]:
        count = len(self.inputs)
        ticket = self._lease(arrays[count:])
        instance = self.leases[ticket].instance
        given, outputs = _copies(arrays), _zeros(self.outputs)
        self._call(
            instance,
            "forward",
            is_train=self.training,
            req=["write"] * len(outputs),
            in_data=given[:count],
            out_data=list(outputs),
            aux=given[count:],
        )
        return [np.array(ticket, int64), *[array._data for array in (*outputs, *given[count:])]]

    def backward(self, ticket: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
        lease = self.leases.get(int(ticket))
        if lease is None:
            raise MXNetError("the forward call that this backward belongs to has been released")
        rest = iter(_copies(arrays))
        cotangents, inputs, outputs = ([next(rest) for _ in part] for part in (self.outputs, self.inputs, self.outputs))
        saved_states = arrays[len(cotangents) + len(inputs) + len(outputs) :]
        # MXNet lets backward change the states too, so it works on the caller's own where they are known.
        states = list(rest) if lease.states is None else [NDArray._wrap(x, CPU, shared=True) for x in lease.states]
        gradients = _zeros(self.inputs)
        self._call(
            lease.instance,
            "backward",
            req=["write"] * len(inputs),
            out_grad=cotangents,
            in_data=inputs,
            out_data=outputs,
            in_grad=list(gradients),
            aux=list(states),
        )
        if lease.states is None:
            unchanged = all(new.asnumpy().tobytes() == old.tobytes() for new, old in zip(states, saved_states))
            require(unchanged, "here backward cannot change an auxiliary state; change it in forward")
        return [gradient._data for gradient in gradients]


def _copies(arrays: Sequence[np.ndarray]) -> list[NDArray]:
    """User code may change or keep what it is given, and a plan's buffers allow neither."""
    return [NDArray._wrap(np.array(array, order="C"), host_step_of.device) for array in arrays]


def _zeros(types: Sequence[Type]) -> list[NDArray]:
    return [NDArray._zeros(*one, host_step_of.device) for one in types]
