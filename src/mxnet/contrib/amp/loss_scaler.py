"""Dynamic loss scaling, which keeps small gradients from vanishing in float16."""

from collections.abc import Iterable, Sequence
from typing import Any

from mxnet import autograd, ndarray

FIRST_SCALE, SMALLEST_SCALE, LARGEST_SCALE = 2.0**16, 2.0**-24, 2.0**24
STEPS_BEFORE_DOUBLING = 2000


class LossScaler:
    """Halves its scale after each overflow, and doubles it after a long run of steps without one."""

    def __init__(self) -> None:
        self._loss_scale, self._good_steps = FIRST_SCALE, 0

    @property
    def loss_scale(self) -> float:
        return self._loss_scale

    def has_overflow(self, params: Iterable[Any]) -> bool:
        """Whether a gradient of these parameters is infinite or NaN. It counts as a step."""
        return self.rejects([gradient for parameter in params for gradient in parameter._grad or ()])

    def rejects(self, gradients: Sequence[Any]) -> bool:
        overflows = not _all_finite(gradients)
        self._good_steps = 0 if overflows else (self._good_steps + 1) % STEPS_BEFORE_DOUBLING
        if self._good_steps == 0:
            self._loss_scale = min(max(self._loss_scale * (0.5 if overflows else 2), SMALLEST_SCALE), LARGEST_SCALE)
        return overflows


def _all_finite(arrays: Sequence[Any]) -> bool:
    by_context: dict[Any, list[Any]] = {}
    with autograd.pause():
        for array in arrays:
            values = array.as_nd_ndarray() if array._stype == "default" else array.data
            by_context.setdefault(array.context, []).append(values)
        verdicts = [ndarray.multi_all_finite(*group, num_arrays=len(group)) for group in by_context.values()]
    return all(verdict.asscalar() for verdict in verdicts)
