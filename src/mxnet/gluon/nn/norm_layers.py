"""Normalization layers."""

from typing import Any

import numpy as np

from mxnet._api import API_2
from mxnet.base import MXNetError
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.parameter import Parameter
from mxnet.ndarray import NDArray


class ChannelCountError(MXNetError, AssertionError):
    """An input has other channels than its layer. Gluon 2 asserts there, so programs catch `AssertionError`."""


class _Norm(HybridBlock):
    """Normalizes, then multiplies by `gamma` and adds `beta`. `_kwargs` holds the settings that `repr` shows."""

    _kwargs: dict[str, Any]
    gamma: Parameter

    def _vector(self, name: str, length: int, init: Any, learned: bool, **options: Any) -> Parameter:
        grad_req = "write" if learned else "null"
        return self.params.get(name, shape=(length,), init=init, grad_req=grad_req, allow_deferred_init=True, **options)

    def _shown(self) -> dict[str, Any]:
        return {**self._kwargs, "in_channels": self.gamma.shape[0]}

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self._shown().items())
        return f"{type(self).__name__}({settings})"


class _BatchNorm(_Norm):
    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        fuse_relu: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.fuse_relu = fuse_relu
        if in_channels:
            self.in_channels = in_channels
        self._kwargs = dict(  # noqa: C408
            axis=axis, eps=epsilon, momentum=momentum, fix_gamma=not scale, use_global_stats=use_global_stats
        )
        for name, init, learned in (
            ("gamma", gamma_initializer, scale),
            ("beta", beta_initializer, center),
            ("running_mean", running_mean_initializer, False),
            ("running_var", running_variance_initializer, False),
        ):
            setattr(self, name, self._vector(name, in_channels, init, learned, differentiable=learned))

    def cast(self, dtype: Any) -> None:
        """Cast the parameters, but never below float32: the statistics would lose their small updates."""
        super().cast("float32" if np.dtype(dtype) == np.float16 else dtype)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        F = flavoured(F, x)
        normalize = F.contrib.BatchNormWithReLU if self.fuse_relu else F.BatchNorm
        return normalize(x, gamma, beta, running_mean, running_var, **self._kwargs, name="fwd")

    def _shown(self) -> dict[str, Any]:
        return {**self._kwargs, "in_channels": self.gamma.shape[0] or None}


class BatchNorm(_BatchNorm):
    """Normalizes each channel along `axis` over all other axes.

    Training uses the batch's mean and variance and moves the running ones towards them, keeping a share `momentum`.
    Inference, and training with `use_global_stats`, use the running ones. `scale` and `center` say whether `gamma`
    and `beta` are learned.
    """

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        initializers = beta_initializer, gamma_initializer, running_mean_initializer, running_variance_initializer
        settings = axis, momentum, epsilon, center, scale, use_global_stats
        super().__init__(*settings, False, *initializers, in_channels, **kwargs)


class BatchNormReLU(_BatchNorm):
    """`BatchNorm` and a rectifier, as one operator."""

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        initializers = beta_initializer, gamma_initializer, running_mean_initializer, running_variance_initializer
        settings = axis, momentum, epsilon, center, scale, use_global_stats
        super().__init__(*settings, True, *initializers, in_channels, **kwargs)


class InstanceNorm(_Norm):
    """Normalizes each channel (along `axis`) of each sample by itself."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._axis, self._epsilon = axis, epsilon
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        F = flavoured(F, x)

        def swap_channels(y: Any) -> Any:  # the operator wants them on axis 1
            return y if self._axis == 1 else F.swapaxes(y, dim1=1, dim2=self._axis)

        return swap_channels(F.InstanceNorm(swap_channels(x), gamma, beta, eps=self._epsilon, name="fwd"))


class LayerNorm(_Norm):
    """Normalizes along `axis`."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._axis, self._epsilon, self._center, self._scale = axis, epsilon, center, scale
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        is_checked = API_2 and isinstance(data, NDArray) and -data.ndim <= self._axis < data.ndim
        if is_checked and data.shape[self._axis] != gamma.size:
            raise ChannelCountError(f"LayerNorm has {gamma.size} channels on axis {self._axis}, but got {data.shape}")
        return flavoured(F, data).LayerNorm(data, gamma, beta, axis=self._axis, eps=self._epsilon)


class GroupNorm(_Norm):
    """Splits axis 1 into `num_groups` and normalizes each group of each sample.

    `gamma` and `beta` are per group; with `in_channels`, or under `MXNET_API=2`, per channel.
    """

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        prefix: str | None = None,
        params: Any = None,
        *,
        in_channels: int = 0,
    ) -> None:
        super().__init__(prefix, params)
        self._num_groups, self._epsilon, self._center, self._scale = num_groups, epsilon, center, scale
        self._kwargs = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}
        length = in_channels or (0 if API_2 else num_groups)
        self.gamma = self._vector("gamma", length, gamma_initializer, scale)
        self.beta = self._vector("beta", length, beta_initializer, center)

    def infer_shape(self, *args: Any) -> None:
        if not self.gamma._has_full_shape:
            self.gamma.shape = self.beta.shape = (args[0].shape[1],)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return flavoured(F, data).GroupNorm(data, gamma, beta, num_groups=self._num_groups, eps=self._epsilon)

    def _shown(self) -> dict[str, Any]:
        return self._kwargs
