"""Training in mixed precision: the switch, and loss scaling."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from glueball.core.errors import MXNetError
from glueball.ops.mixed_precision import process
from glueball.runtime.dispatch import clear_programs
from mxnet import autograd
from mxnet.contrib._models import Names
from mxnet.contrib.amp._policy import Conditions, policy_for
from mxnet.contrib.amp.loss_scaler import LossScaler
from mxnet.gluon import Trainer

_amp_initialized = False  # libraries read it


def init(
    target_dtype: Any = "float16",
    target_precision_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    fp32_ops: Names = None,
    layout_optimization: bool = False,
) -> None:
    """Turn mixed precision on for the rest of the process. Call it before a network first runs.

    The three lists of operators override those operators' own classes. `layout_optimization` is a hint that
    is not needed: the compiler always chooses the layouts.
    """
    global _amp_initialized
    policy = policy_for(target_dtype, target_precision_ops, fp32_ops, conditional_fp32_ops)
    if process.policy not in (None, policy):
        raise MXNetError("mixed precision is already on, with other settings")
    process.policy, _amp_initialized = policy, True
    clear_programs()


def _require_trainer(trainer: Any) -> None:
    if not isinstance(trainer, Trainer):
        raise TypeError(f"loss scaling needs a gluon.Trainer, not a {type(trainer).__name__}")


def init_trainer(optimizer_or_trainer: Any) -> None:
    """Give a `Trainer` a loss scale. It then skips each step whose gradients are not finite."""
    _require_trainer(optimizer_or_trainer)
    if process.policy is None:
        raise AssertionError("call amp.init() before amp.init_trainer()")
    if optimizer_or_trainer._amp_loss_scaler is None:
        optimizer_or_trainer._amp_loss_scaler = LossScaler()
        optimizer_or_trainer._amp_original_scale = optimizer_or_trainer._scale


def _scaler_of(trainer: Any) -> LossScaler:
    _require_trainer(trainer)
    if trainer._amp_loss_scaler is None:
        raise AssertionError("this Trainer has no loss scale; call amp.init_trainer(trainer) first")
    return trainer._amp_loss_scaler


@contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Any) -> Iterator[Any]:
    """The loss, or list of losses, times the trainer's scale, to run `backward` on. The next step divides by it."""
    scale = _scaler_of(optimizer_or_trainer).loss_scale
    optimizer_or_trainer._scale = optimizer_or_trainer._amp_original_scale / scale

    def scaled(one: Any) -> Any:
        return (one.astype("float32") if one._spec.dtype == "float16" else one) * scale

    with autograd.record(autograd.is_training()):
        result = list(map(scaled, loss)) if isinstance(loss, (list, tuple)) else scaled(loss)
    outer, process.loss_scale = process.loss_scale, scale
    try:
        yield result
    finally:
        process.loss_scale = outer


def unscale(optimizer_or_trainer: Any) -> None:
    """Divide the gradients by the loss scale now, as before clipping them. The next step then does not."""
    trainer = optimizer_or_trainer
    _scaler_of(trainer)
    factor = trainer._scale / trainer._amp_original_scale
    with autograd.pause():
        for parameter in trainer._params:
            for gradient in parameter._grad or ():
                gradient *= factor
    trainer._scale = trainer._amp_original_scale
