"""Watching the gradients that pass through a recorded call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glueball.runtime.array import Array, filled
from glueball.runtime.rows import densified
from glueball.runtime.tape import Step, live_entry

Report = Callable[[int, Array], None]


class _Tap(Step):
    """Stands on the tape in the place of another step."""

    __slots__ = ("report", "step")

    def __init__(self, step: Step, report: Report) -> None:
        super().__init__(step.sources, step.specs, step.inputs)
        self.step, self.report = step, report

    def pull_back(self, cotangents: list[Array], destinations: Mapping[int, Array]) -> Sequence[Any]:
        gradients = self.step.pull_back(cotangents, destinations)
        for position, (source, array, gradient) in enumerate(zip(self.sources, self.inputs, gradients)):
            if source is not None:
                self.report(position, filled(array._spec, 0) if gradient is None else densified(gradient))
        return gradients

    def release(self) -> None:
        super().release()
        self.step.release()


def tap_gradients(outputs: Sequence[Array], report: Report) -> None:
    """Have backward call `report(position, gradient)` for each input of the call that just gave `outputs`."""
    taps: dict[Step, _Tap] = {}
    for output in outputs:
        if (entry := live_entry(output)) is not None and isinstance(step := entry[0], Step):
            output._entry = (taps.get(step) or taps.setdefault(step, _Tap(step, report)), entry[1])
