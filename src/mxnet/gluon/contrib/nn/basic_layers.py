"""Side-by-side containers under their MXNet 1.x names, and layers that never moved to `gluon.nn`."""

from typing import Any

from mxnet import ndarray
from mxnet.context import num_gpus
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn.containers import Concatenate, HybridConcatenate
from mxnet.gluon.nn.norm_layers import BatchNorm

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "SparseEmbedding",
    "SyncBatchNorm",
]


class Concurrent(Concatenate):
    """Gives its input to every child, and joins their results along `axis`."""


class HybridConcurrent(HybridConcatenate):
    """`Concurrent` that can be hybridized."""


class Identity(HybridBlock):
    """Returns its input. In a `HybridConcurrent`, it is the skip connection."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class SparseEmbedding(Block):
    """An embedding whose table and gradient are both row-sparse. It needs a Trainer before its first call."""

    def __init__(
        self, input_dim: int, output_dim: int, dtype: Any = "float32", weight_initializer: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim, "dtype": dtype, "sparse_grad": True}
        sparse = {"stype": "row_sparse", "grad_stype": "row_sparse"}
        shape = (input_dim, output_dim)
        self.weight = self.params.get("weight", shape=shape, dtype=dtype, init=weight_initializer, **sparse)

    def forward(self, x: Any) -> Any:
        return ndarray.Embedding(x, self.weight.row_sparse_data(x), **self._kwargs)

    def __repr__(self) -> str:
        return "{}({input_dim} -> {output_dim}, {dtype})".format(type(self).__name__, **self._kwargs)


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` over axis 1 whose batch is spread over `num_devices` devices, by default all the GPUs."""

    def __init__(
        self,
        in_channels: int = 0,
        num_devices: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        **kwargs: Any,
    ) -> None:
        initializers = (beta_initializer, gamma_initializer, running_mean_initializer, running_variance_initializer)
        super().__init__(1, momentum, epsilon, center, scale, use_global_stats, *initializers, in_channels, **kwargs)
        del self._kwargs["axis"]
        self._kwargs |= {"ndev": max(num_gpus(), 1) if num_devices is None else num_devices, "key": self.prefix}

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        normalize = flavoured(F, x).contrib.SyncBatchNorm
        return normalize(x, gamma, beta, running_mean, running_var, **self._kwargs, name="fwd")


class _PixelShuffle(HybridBlock):
    def __init__(self, factor: Any, rank: int) -> None:
        super().__init__()
        self._factors = tuple(map(int, factor)) if hasattr(factor, "__iter__") else (int(factor),) * rank
        if len(self._factors) != rank:
            raise AssertionError(f"{type(self).__name__} takes one factor or {rank}, not {factor}")

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """Moves one factor at a time, so that no array has more axes than the input and one."""
        F, rank = flavoured(F, x), len(self._factors)
        for axis, factor in reversed(list(enumerate(self._factors, 2))):  # the last varies fastest in the channels
            x = F.reshape(x, shape=(0, -4, -1, factor, -2))
            x = F.transpose(x, axes=(0, 1, *range(3, axis + 2), 2, *range(axis + 2, rank + 3)))
            x = F.reshape(x, shape=(*[0] * axis, -3, -2))
        return x

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._factors if len(self._factors) > 1 else self._factors[0]})"


class PixelShuffle1D(_PixelShuffle):
    """Upsamples by moving channels into space: (N, C·f, W) becomes (N, C, W·f)."""

    def __init__(self, factor: Any) -> None:
        super().__init__(factor, 1)


class PixelShuffle2D(_PixelShuffle):
    """Upsamples by moving channels into space: (N, C·f·g, H, W) becomes (N, C, H·f, W·g)."""

    def __init__(self, factor: Any) -> None:
        super().__init__(factor, 2)


class PixelShuffle3D(_PixelShuffle):
    """Upsamples by moving channels into space: (N, C·f·g·h, D, H, W) becomes (N, C, D·f, H·g, W·h)."""

    def __init__(self, factor: Any) -> None:
        super().__init__(factor, 3)
