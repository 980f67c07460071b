"""The optimizers of MXNet 2.0: three new ones, and the others with 2.0's defaults, rules and layouts of states.

The new ones are always offered. The others replace 1.9.1's under `MXNET_API=2`, and serve states that 2.0 saved.
"""

import sys
import types
from typing import Any, ClassVar

from glueball.ops.optimizers import formulas_v2 as formulas
from mxnet.ndarray import NDArray
from mxnet.optimizer import optimizer as v1
from mxnet.optimizer.base import Optimizer, Registered
from mxnet.optimizer.fused import FusedOptimizer, positive_or_none, zeros_for
from mxnet.optimizer.optimizer import Arrays, Indices

CLASSES: dict[str, type] = {}
MODULES: dict[str, types.ModuleType] = {}


def _published(cls: Registered) -> Registered:
    """Put a class in a module of its own, such as `mxnet.optimizer.sgd`, which is what MXNet 2's saved states name."""
    name = "adamW" if cls.__name__ == "AdamW" else cls.__name__.lower()
    cls.__module__ = f"mxnet.optimizer.{name}"
    MODULES[name] = sys.modules[cls.__module__] = types.ModuleType(cls.__module__)
    vars(MODULES[name])[cls.__name__] = CLASSES[cls.__name__] = cls
    return cls


class _Stepped(FusedOptimizer):
    """Both of MXNet 2's methods are the fused update. A subclass may replace either."""

    def _take_hints(self, kwargs: dict[str, Any], has_fused_step: bool = True) -> None:
        """MXNet 2 also reads these two from states that were saved here."""
        self.aggregate_num = kwargs.get("aggregate_num") or 1
        self.use_fused_step = kwargs.get("use_fused_step", has_fused_step)

    def step(self, indices: Any, weights: Any, grads: Any, states: Any) -> None:
        self._update_impl(indices, weights, grads, states)

    def fused_step(self, indices: Any, weights: Any, grads: Any, states: Any) -> None:
        self._update_impl(indices, weights, grads, states)

    update = Optimizer.update

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        if self._takes_all_weights():
            self._update_impl(index, weight, grad, state, self.multi_precision)
        else:
            Optimizer.update_multi_precision(self, index, weight, grad, state)

    def _takes_all_weights(self) -> bool:
        methods = _Stepped.step, _Stepped.fused_step, _Stepped.update, _Stepped.update_multi_precision
        return not any(map(self._overrides, methods))


@_published
class SGD(_Stepped, v1.SGD):
    """Gradient descent with momentum."""

    _master_first = True

    def __init__(
        self, learning_rate: float = 0.1, momentum: float = 0.0, lazy_update: bool = False,
        multi_precision: bool = False, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(momentum, lazy_update, learning_rate=learning_rate, multi_precision=multi_precision, **kwargs)
        self._take_hints(kwargs)


@_published
class NAG(_Stepped, v1.NAG):
    """Gradient descent with Nesterov's momentum."""

    _formula: ClassVar[Any] = formulas.nag
    _master_first = True

    def __init__(
        self, learning_rate: float = 0.1, momentum: float = 0.9, multi_precision: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(momentum, learning_rate=learning_rate, multi_precision=multi_precision, **kwargs)
        self._take_hints(kwargs)

    def _is_lazy(self, weight: NDArray) -> bool:
        return False


@_published
class Signum(_Stepped, v1.Signum):
    """Steps of one size along the sign of the momentum."""

    def __init__(self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any) -> None:
        super().__init__(learning_rate, momentum, wd_lh, **kwargs)
        self._take_hints(kwargs)


@_published
class DCASGD(_Stepped, v1.DCASGD):
    """Asynchronous SGD that compensates for gradients taken at the previous weight."""

    _formula: ClassVar[Any] = formulas.dcasgd

    def __init__(self, learning_rate: float = 0.1, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(momentum, lamda, learning_rate=learning_rate, **kwargs)
        self._take_hints(kwargs, has_fused_step=False)


@_published
class SGLD(_Stepped, v1.SGLD):
    """Langevin dynamics."""

    def __init__(self, learning_rate: float = 0.1, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self._take_hints(kwargs, has_fused_step=False)


@_published
class LARS(_Stepped, v1.LARS):
    """SGD with each layer's rate scaled by `eta * |weight| / (|gradient| + wd * |weight| + epsilon)`."""

    _master_first = True
    momentum_correction, last_lr, cur_lr = False, None, None  # for saved states, which lack them

    def __init__(
        self, learning_rate: float = 0.1, momentum: float = 0.0, eta: float = 0.001, epsilon: float = 1e-8,
        lazy_update: bool = False, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(momentum, lazy_update, eta, epsilon, False, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon
        self._take_hints(kwargs)

    def _numbers(self, indices: Indices, weights: Arrays, grads: Arrays) -> dict[str, Any]:
        self.eps = self.epsilon
        return super()._numbers(indices, weights, grads)


@_published
class Adam(_Stepped, v1.Adam):
    """Adam. With `lazy_update`, a row-sparse gradient changes only the rows that it has."""

    _formula: ClassVar[Any] = formulas.adam

    def __init__(
        self, learning_rate: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8,
        lazy_update: bool = False, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, beta1, beta2, epsilon, lazy_update, **kwargs)
        self._take_hints(kwargs)


class _AdamVariant(_Stepped, v1.Adam):
    def __init__(
        self, learning_rate: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-6,
        correct_bias: bool = True, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, beta1, beta2, epsilon, False, **kwargs)
        self.correct_bias = correct_bias
        self._take_hints(kwargs)

    def _numbers(self, indices: Indices, weights: Arrays, grads: Arrays) -> dict[str, Any]:
        return (v1.Adam if self.correct_bias else FusedOptimizer)._numbers(self, indices, weights, grads)

    def _settings(self) -> dict[str, Any]:
        scale: Any = self.rescale_grad  # MXNet 2 saves it as an array
        return super()._settings() | {"rescale": float(scale)}


@_published
class AdamW(_AdamVariant):
    """Adam, with the decay applied to the weight and not to the gradient."""

    _formula: ClassVar[Any] = formulas.adamw


@_published
class AdaBelief(_AdamVariant):
    """Adam, dividing by how far the gradient strays from its running mean."""

    _formula: ClassVar[Any] = formulas.adabelief


@_published
class Adamax(_Stepped, v1.Adamax):
    """Adam with the gradient's decaying maximum in place of its root mean square."""

    _formula: ClassVar[Any] = formulas.adamax

    def __init__(
        self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, beta1, beta2, **kwargs)
        self.epsilon = epsilon
        self._take_hints(kwargs, has_fused_step=False)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"eps": self.epsilon}


@_published
class Nadam(_Stepped, v1.Nadam):
    """Adam with Nesterov's momentum."""

    _formula: ClassVar[Any] = formulas.nadam

    def __init__(self, *args: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._take_hints(kwargs, has_fused_step=False)


@_published
class FTML(_Stepped, v1.FTML):
    """Follow the Moving Leader."""

    _formula: ClassVar[Any] = formulas.ftml

    def __init__(
        self, learning_rate: float = 0.0025, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self._take_hints(kwargs)


@_published
class LAMB(_Stepped, v1.LAMB):
    """Adam's direction, with a length in proportion to each layer's norm."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._take_hints(kwargs)


@_published
class LANS(_Stepped, v1.LAMB):
    """`LAMB` on gradients scaled to length 1, with Nesterov's momentum."""

    _formula: ClassVar[Any] = formulas.lans

    def __init__(
        self, learning_rate: float = 0.001, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-6,
        lower_bound: float | None = None, upper_bound: float | None = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate, beta1, beta2, epsilon, lower_bound, upper_bound, True, **kwargs)
        self._take_hints(kwargs)

    def _settings(self) -> dict[str, Any]:
        bounds = {"lower": positive_or_none(self.lower_bound), "upper": positive_or_none(self.upper_bound)}
        return {"beta1": self.beta1, "beta2": self.beta2, "eps": self.epsilon, **bounds}


@_published
class AdaGrad(_Stepped, v1.AdaGrad):
    """Steps divided by the root of the summed squares of all gradients so far."""

    _formula: ClassVar[Any] = formulas.adagrad

    def __init__(self, learning_rate: float = 0.01, epsilon: float = 1e-6, **kwargs: Any) -> None:
        FusedOptimizer.__init__(self, learning_rate=learning_rate, **kwargs)
        self.epsilon = epsilon
        self._take_hints(kwargs)

    def _settings(self) -> dict[str, Any]:
        return {"eps": self.epsilon}


@_published
class RMSProp(_Stepped):
    """Steps divided by the gradient's running root mean square, which forgets at the rate `rho`.

    If `centered`, it is the standard deviation, and steps have `momentum`. Weights stay within ±`clip_weights`.
    """

    _formula: ClassVar[Any] = formulas.rmsprop

    def __init__(
        self, learning_rate: float = 0.001, rho: float = 0.9, momentum: float = 0.9, epsilon: float = 1e-8,
        centered: bool = False, clip_weights: float | None = None, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.rho, self.momentum, self.epsilon = rho, momentum, epsilon
        self.centered, self.clip_weights = centered, clip_weights
        self._take_hints(kwargs)

    def create_state(self, index: Any, weight: NDArray) -> Any:
        states = tuple(zeros_for(weight, at_least_float32=True) for _ in range(3 if self.centered else 1))
        return states if self.centered else states[0]

    def _settings(self) -> dict[str, Any]:
        limit = positive_or_none(self.clip_weights)
        return {"rho": self.rho, "momentum": self.momentum, "eps": self.epsilon, "clip_weights": limit}


@_published
class AdaDelta(_Stepped, v1.AdaDelta):
    """Steps sized by the ratio of past steps to past gradients, times the learning rate."""

    _formula: ClassVar[Any] = formulas.adadelta

    def __init__(self, learning_rate: float = 1.0, rho: float = 0.9, epsilon: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(rho, epsilon, learning_rate=learning_rate, **kwargs)
        self._take_hints(kwargs, has_fused_step=False)

    def _numbers(self, indices: Indices, weights: Arrays, grads: Arrays) -> dict[str, Any]:
        return FusedOptimizer._numbers(self, indices, weights, grads)


@_published
class Ftrl(_Stepped, v1.Ftrl):
    """Follow the Regularized Leader."""

    def __init__(self, learning_rate: float = 0.1, lamda1: float = 0.01, beta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(lamda1, learning_rate, beta, **kwargs)
        self._take_hints(kwargs)
