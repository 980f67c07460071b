"""Dense, embedding, dropout and function layers. The norms and containers can be imported from here too."""

from collections.abc import Callable, Sequence
from typing import Any

import mxnet
from mxnet import ndarray, symbol
from mxnet._api import API_2
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn.activations import Activation
from mxnet.gluon.nn.containers import HybridSequential, Sequential
from mxnet.gluon.nn.norm_layers import (
    BatchNorm,
    BatchNormReLU,
    GroupNorm,
    InstanceNorm,
    LayerNorm,
    _BatchNorm,  # noqa: F401
)

__all__ = [
    "BatchNorm",
    "BatchNormReLU",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "HybridLambda",
    "HybridSequential",
    "InstanceNorm",
    "Lambda",
    "LayerNorm",
    "Sequential",
]


class Dense(HybridBlock):
    """`activation(x @ weight.T + bias)`, with a weight of shape `(units, in_units)`.

    With `flatten`, all axes after the first are one vector; without, only the last axis is. `in_units` is found from
    the first input if it is left at 0.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        common = {"dtype": dtype, "allow_deferred_init": True}
        self.weight = self.params.get("weight", shape=(units, in_units), init=weight_initializer, **common)
        self.bias = self.params.get("bias", shape=(units,), init=bias_initializer, **common) if use_bias else None
        with self.name_scope():
            self.act = None if activation is None else Activation(activation, prefix=f"{activation}_")

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        inputs = (x, weight) if bias is None else (x, weight, bias)
        y = flavoured(F, x).FullyConnected(
            *inputs, num_hidden=self._units, no_bias=bias is None, flatten=self._flatten, name="fwd"
        )
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        outputs, inputs = self.weight.shape
        return f"{type(self).__name__}({inputs or None} -> {outputs}, {self.act or 'linear'})"


class Dropout(HybridBlock):
    """In training, zeroes a share `rate` of the elements and scales up the rest. One mask is shared along `axes`."""

    def __init__(self, rate: float, axes: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        F = flavoured(F, x)
        if self._rate == 0:
            return F.identity(x)
        return F.Dropout(x, p=self._rate, axes=self._axes, cudnn_off=False, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p = {self._rate}, axes={self._axes})"


class Embedding(HybridBlock):
    """Looks up a learned vector of `output_dim` numbers for each index below `input_dim`.

    With `sparse_grad`, the weight's gradient is row-sparse and holds only the rows that were looked up.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim, "dtype": dtype, "sparse_grad": sparse_grad}
        self.weight = self.params.get(
            "weight",
            shape=(input_dim, output_dim),
            dtype=dtype,
            init=weight_initializer,
            grad_stype="row_sparse" if sparse_grad else "default",
            allow_deferred_init=True,
        )

    def cast(self, dtype: Any) -> None:
        self._kwargs["dtype"] = dtype  # the operator states its table's dtype
        super().cast(dtype)

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        return flavoured(F, x).Embedding(x, weight, **self._kwargs, name="fwd")

    def __repr__(self) -> str:
        return "{0}({input_dim} -> {output_dim}, {dtype})".format(type(self).__name__, **self._kwargs)


class Flatten(HybridBlock):
    """Joins all axes after the first into one."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return flavoured(F, x).Flatten(x)

    def __repr__(self) -> str:
        return type(self).__name__


def _name_of(function: str | Callable[..., Any], *modules: Any) -> str:
    """The name of a lambda layer's function, once it is known to be a callable or to exist in all of `modules`."""
    if callable(function):
        return getattr(function, "__name__", type(function).__name__)
    if not isinstance(function, str):
        raise ValueError(f"the function must be a callable or an operator's name, not {function!r}")
    for module in modules:
        if not hasattr(module, function):
            raise ValueError(f"{module.__name__} has no function {function!r}")
    return function


def _numpy_function(function: str | Callable[..., Any]) -> Callable[..., Any]:
    """Gluon 2 looks for a name in `mx.np`, and then in `mx.npx`."""
    if not isinstance(function, str):
        return function
    found = getattr(mxnet.np, function, None) or getattr(mxnet.npx, function, None)
    if not callable(found):
        raise ValueError(f"neither mx.np nor mx.npx has a function {function!r}")
    return found


class Lambda(Block):
    """A function of arrays as a block. A string names a function of `mx.nd`."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        function = _numpy_function(function) if API_2 else function
        self._func_name = _name_of(function, ndarray)
        self._function = function

    def forward(self, *args: Any) -> Any:
        if isinstance(self._function, str):
            return getattr(flavoured(ndarray, next(iter(args), None)), self._function)(*args)
        return self._function(*args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"


class HybridLambda(HybridBlock):
    """`function(F, x, *args)` as a hybrid block. A string names a function that `mx.nd` and `mx.sym` share.

    Under `MXNET_API=2` the function takes no `F`.
    """

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        function = _numpy_function(function) if API_2 else function
        self._func_name = _name_of(function, ndarray, symbol)
        self._function = function

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        if isinstance(self._function, str):
            return getattr(flavoured(F, x), self._function)(x, *args)
        return self._function(x, *args) if API_2 else self._function(F, x, *args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"
