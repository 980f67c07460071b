"""Learning rates as functions of the number of updates so far.

Saved optimizers hold schedulers, so the attributes keep MXNet's names.
"""

import itertools
import logging
import math
from collections.abc import Sequence

__all__ = ["CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler"]


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise ValueError(rule)


class LRScheduler:
    """The base of schedules. A subclass defines `__call__(num_update)`.

    For the first `warmup_steps` updates the rate rises from `warmup_begin_lr` to `base_lr` ("linear"), or stays at
    `warmup_begin_lr` ("constant").
    """

    def __init__(
        self, base_lr: float = 0.01, warmup_steps: int = 0, warmup_begin_lr: float = 0, warmup_mode: str = "linear"
    ) -> None:
        _require(warmup_steps >= 0, f"warmup_steps must not be negative, but is {warmup_steps}")
        _require(warmup_begin_lr <= base_lr, f"warmup_begin_lr {warmup_begin_lr} is above base_lr {base_lr}")
        _require(warmup_mode in ("linear", "constant"), f"warmup_mode is 'linear' or 'constant', not {warmup_mode!r}")
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps, self.warmup_begin_lr, self.warmup_mode = warmup_steps, warmup_begin_lr, warmup_mode

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate at an update within the warm-up."""
        _require(num_update < self.warmup_steps, f"update {num_update} comes after the warm-up")
        progress = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + progress * (self.warmup_final_lr - self.warmup_begin_lr)

    def __call__(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(num_update)")


class _Stairs(LRScheduler):
    """Multiplies `base_lr` by `factor` at each milestone that the updates pass. It never goes back."""

    factor: float

    def _pass_milestone(self, num_update: int) -> bool:
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        while self._pass_milestone(num_update):
            self.base_lr = max(self.base_lr * self.factor, getattr(self, "stop_factor_lr", 0.0))
            logging.getLogger(__name__).info("The learning rate is %.5e from update %d", self.base_lr, num_update)
        return self.base_lr


class FactorScheduler(_Stairs):
    """The rate falls by `factor` after every `step` updates, but not below `stop_factor_lr`."""

    def __init__(
        self, step: int, factor: float = 1, stop_factor_lr: float = 1e-8, base_lr: float = 0.01,
        warmup_steps: int = 0, warmup_begin_lr: float = 0, warmup_mode: str = "linear",
    ) -> None:  # fmt: skip
        _require(step >= 1, f"step must be at least 1, not {step}")
        _require(factor <= 1, f"factor must be at most 1, not {factor}")
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.step, self.factor, self.stop_factor_lr, self.count = step, factor, stop_factor_lr, 0

    def _pass_milestone(self, num_update: int) -> bool:
        passed = num_update - self.count > self.step
        self.count += self.step * passed
        return passed


class MultiFactorScheduler(_Stairs):
    """The rate falls by `factor` after each of the update counts in `step`."""

    def __init__(
        self, step: Sequence[int], factor: float = 1, base_lr: float = 0.01, warmup_steps: int = 0,
        warmup_begin_lr: float = 0, warmup_mode: str = "linear",
    ) -> None:  # fmt: skip
        ascending = all(earlier < later for earlier, later in itertools.pairwise([0, *step]))
        _require(len(step) > 0 and ascending, f"step must list positive update counts in rising order, not {step}")
        _require(factor <= 1, f"factor must be at most 1, not {factor}")
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.step, self.factor, self.cur_step_ind, self.count = list(step), factor, 0, 0

    def _pass_milestone(self, num_update: int) -> bool:
        if self.cur_step_ind == len(self.step) or num_update <= self.step[self.cur_step_ind]:
            return False
        self.count, self.cur_step_ind = self.step[self.cur_step_ind], self.cur_step_ind + 1
        return True


class _Curve(LRScheduler):
    """Falls from the first rate, when the warm-up ends, to `final_lr` at `max_update`, and stays there."""

    def _span(self, max_update: int, final_lr: float) -> None:
        _require(max_update >= 1, f"max_update must be at least 1, not {max_update}")
        self.max_update, self.max_steps = max_update, max_update - self.warmup_steps
        self.base_lr_orig, self.final_lr = self.base_lr, final_lr

    def _height(self, progress: float) -> float:
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        progress = 1 if num_update >= self.max_update else (num_update - self.warmup_steps) / self.max_steps
        self.base_lr = self.final_lr + self._height(progress) * (self.base_lr_orig - self.final_lr)
        return self.base_lr


class PolyScheduler(_Curve):
    """The rate falls to `final_lr` as the remaining share of `max_update`, to the power `pwr`."""

    def __init__(
        self, max_update: int, base_lr: float = 0.01, pwr: float = 2, final_lr: float = 0, warmup_steps: int = 0,
        warmup_begin_lr: float = 0, warmup_mode: str = "linear",
    ) -> None:  # fmt: skip
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self._span(max_update, final_lr)
        self.power = pwr

    def _height(self, progress: float) -> float:
        return (1 - progress) ** self.power


class CosineScheduler(_Curve):
    """The rate falls to `final_lr` along half a cosine wave."""

    def __init__(
        self, max_update: int, base_lr: float = 0.01, final_lr: float = 0, warmup_steps: int = 0,
        warmup_begin_lr: float = 0, warmup_mode: str = "linear",
    ) -> None:  # fmt: skip
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self._span(max_update, final_lr)

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2
