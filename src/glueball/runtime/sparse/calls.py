"""Running an operator that takes or gives sparse arrays, and its step on the tape."""

import functools
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from types import FrameType
from typing import Any

import numpy as np

from glueball.ops import Attributes
from glueball.runtime import postponed
from glueball.runtime.array import Array
from glueball.runtime.dispatch import Call, invoke
from glueball.runtime.program import Program
from glueball.runtime.rows import densified
from glueball.runtime.sparse.arrays import DENSE, SparseArray, as_stype, possible_stype
from glueball.runtime.sparse.forms import Form, Use, form_for
from glueball.runtime.state import recording, state
from glueball.runtime.tape import Step, live_entry

_reported: set[tuple[str, ...]] = set()


class StorageFallbackWarning(UserWarning):
    """An operator made dense copies of sparse arrays."""


def _warn_once(name: str, inputs: Sequence[Array]) -> None:
    stypes = [array._stype for array in inputs]
    if (name, *stypes) in _reported or os.environ.get("MXNET_STORAGE_FALLBACK_LOG_VERBOSE") == "0":
        return
    if not any(isinstance(array, SparseArray) and not array._is_full for array in inputs):
        return
    _reported.add((name, *stypes))
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("glueball.", "mxnet.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"{name} has no sparse form for ({', '.join(stypes)}) with these shapes and attributes, so it works on dense "
        "copies. Call tostype('default') first if that is meant, or set MXNET_STORAGE_FALLBACK_LOG_VERBOSE=0",
        StorageFallbackWarning,
        stacklevel=level,
    )


class SparseProgram:
    """Stands in dispatch's cache where a `Program` would. `dense` has checked the call, and is what it falls back to.

    Neither depends on how many values are stored.
    """

    plain = None

    def __init__(self, call: Call, dense: Program) -> None:
        self.call, self.dense = call, dense

    def __call__(
        self, inputs: Sequence[Array], scalars: Sequence[np.ndarray], cls: Any, out: Sequence[Array] | None = None
    ) -> list[Any]:
        call, dense, at = self.call, self.dense, self._attributes(scalars)
        form = form_for(call.operator, at, [array._stype for array in inputs])
        if postponed.tasks and form is not None and form.stype != DENSE:
            postponed.require_ready(*inputs)  # what a result stores cannot be promised
        elif postponed.tasks:
            again = functools.partial(self, inputs, scalars, cls, out)
            updated = [inputs[position] for position in dense.updates]
            if promised := postponed.later_call(again, inputs, dense.specs, cls, out, updated):
                return promised
        sources = [live_entry(array) for array in inputs] if state.recording else []
        # Only the dense program knows how to record a write.
        is_recorded_write = state.recording and any([*sources, *map(live_entry, out or ())]) and (out or dense.updates)
        if form is not None and form.body is not None and not is_recorded_write:
            use = Use(call, scalars, at, inputs, dense.specs[0], dense._checked(out)[0] if out else None)
            with recording(state.recording and form.is_composed):
                result = form.body(use)
            if result is not NotImplemented:
                return [self._finish(form, use, result, sources, cls)]
        if form is None or form.body is not None:
            _warn_once(call.operator.name, inputs)
        results = dense(inputs, scalars, cls, out)
        return results if form is None or out else [_converted(results[0], form.stype, cls)]

    def _attributes(self, scalars: Sequence[np.ndarray]) -> Attributes:
        numbers = {name: value.item() for name, value in zip(self.call.operator.scalars, scalars)}
        return Attributes(**vars(self.call.attributes) | numbers) if numbers else self.call.attributes

    def _finish(self, form: Form, use: Use, result: Array, sources: list[Any], cls: Any) -> Array:
        if use.out is not None:
            if result is not use.out:
                use.out._assign(result)
            return use.out
        result = _converted(result, form.stype, cls)
        if any(sources) and not form.is_composed:
            result._entry = (SparseStep(sources, form, use), 0)
        return result


def _converted(result: Array, stype: str, cls: Any) -> Array:
    """The result in the storage type and class that the caller expects, at the same place on the tape."""
    stype = possible_stype(stype, result._spec.shape)
    converted = as_stype(result, stype)
    if stype == DENSE:
        converted = cls._new(converted._data, converted._spec)
    converted._entry = result._entry
    return converted


def dense_gradients(use: Use, inputs: Sequence[Array], sources: Sequence[Any], cotangent: Array) -> Sequence[Any]:
    """What the dense operator pulls back at these inputs, for those that have a source."""
    arrays = [as_stype(array, DENSE)._detached() for array in inputs]
    for array, source in zip(arrays, sources):
        array._entry = source
    with recording(True):
        # A dense result keeps this off the sparse path, whatever the attributes ask for.
        output = invoke(use.call.with_dense_result(), arrays, use.scalars, Array, None, use.result.device)[0]
    return output._entry[0].pull_back([cotangent], {})


class SparseStep(Step):
    """One recorded call of a form. A gradient that the form does not give is the dense operator's."""

    __slots__ = ("form", "use")
    takes_rows = True

    def __init__(self, sources: list[Any], form: Form, use: Use) -> None:
        inputs = [array._snapshot() if isinstance(array, SparseArray) else array for array in use.inputs]
        super().__init__(sources, [use.result], inputs)
        self.form, self.use = form, use._replace(inputs=inputs)

    def pull_back(self, cotangents: list[Any], destinations: Mapping[int, Array]) -> Sequence[Any]:
        cotangent, rule = cotangents[0], self.form.gradient
        found: list[Any] = [None if source is None else NotImplemented for source in self.sources]
        if rule is not None and not state.recording:  # higher orders need a gradient that is recorded in turn
            found = [None if one is None else rule(self.use, cotangent, at) for at, one in enumerate(found)]
        left = [source if one is NotImplemented else None for source, one in zip(self.sources, found)]
        if any(left):
            dense = dense_gradients(self.use, self.inputs, left, densified(cotangent))
            found = [theirs if ours is NotImplemented else ours for ours, theirs in zip(found, dense)]
        return found

    def release(self) -> None:
        super().release()
        del self.use
