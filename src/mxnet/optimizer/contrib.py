"""Optimizers that MXNet kept apart as experimental."""

from typing import Any

from mxnet.ndarray import NDArray
from mxnet.optimizer.fused import zeros_for
from mxnet.optimizer.optimizer import AdaGrad, register

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(AdaGrad):
    """AdaGrad with one rate for each row of a matrix, such as an embedding."""

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(eps, **kwargs)

    def create_state(self, index: Any, weight: NDArray) -> Any:
        if weight.ndim != 2:
            raise ValueError(f"GroupAdaGrad updates matrices, but weight {index!r} has shape {weight.shape}")
        return zeros_for(weight[:, :1], at_least_float32=True)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"by_row": True}
