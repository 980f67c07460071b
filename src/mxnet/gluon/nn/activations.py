"""Activation functions as layers."""

from typing import Any

from mxnet import initializer
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import HybridBlock

__all__ = ["ELU", "GELU", "SELU", "Activation", "LeakyReLU", "PReLU", "SiLU", "Swish"]

_FIRST_SLOPE = initializer.Constant(0.25)


class Activation(HybridBlock):
    """One of the `Activation` operator's functions, such as "relu", "sigmoid", "softrelu" or "tanh"."""

    def __init__(self, activation: str, **kwargs: Any) -> None:
        self._act_type = activation  # the base class asks for `_alias`
        super().__init__(**kwargs)

    def _alias(self) -> str:
        return self._act_type

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).Activation(x, act_type=self._act_type, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._act_type})"


class LeakyReLU(HybridBlock):
    """`x` where it is positive, and `alpha * x` elsewhere."""

    def __init__(self, alpha: float, **kwargs: Any) -> None:
        if alpha < 0:
            raise ValueError(f"the slope of LeakyReLU cannot be negative, but it is {alpha}")
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).LeakyReLU(x, act_type="leaky", slope=self._alpha, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._alpha})"


class PReLU(HybridBlock):
    """A leaky rectifier that learns its slope: one for all channels, or one for each of `in_channels`."""

    def __init__(self, alpha_initializer: Any = _FIRST_SLOPE, in_channels: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = self.params.get("alpha", shape=(in_channels,), init=alpha_initializer)

    def hybrid_forward(self, F: Any, x: Any, alpha: Any) -> Any:
        return flavoured(F, x).LeakyReLU(x, alpha, act_type="prelu", name="fwd")


class ELU(HybridBlock):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).LeakyReLU(x, act_type="elu", slope=self._alpha)


class SELU(HybridBlock):
    """ELU with the two constants that keep activations at mean 0 and variance 1."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).LeakyReLU(x, act_type="selu", name="fwd")


class GELU(HybridBlock):
    """`x` times the standard normal distribution function at `x`."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).LeakyReLU(x, act_type="gelu", name="fwd")


class Swish(HybridBlock):
    """`x * sigmoid(beta * x)`."""

    def __init__(self, beta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._beta = beta

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        gate = flavoured(F, x).sigmoid(x * self._beta, name="fwd")
        return x * gate


class SiLU(Swish):
    """`x * sigmoid(x)`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(1.0, **kwargs)
