"""Functions of one element."""

from collections.abc import Callable

from glueball.core import primitives as p
from glueball.core.tensor import Tensor
from glueball.ops.attributes import DType, Scalar
from glueball.ops.record import operator


def _unary(names: str, formula: Callable[[Tensor], Tensor], doc: str) -> None:
    def body(data: Tensor) -> Tensor:
        return formula(data)

    body.__doc__ = doc
    operator(*names.split(), same_shape=True)(body)


_unary("_copy identity", lambda x: x, "A copy of the array.")
_unary("BlockGrad stop_gradient", p.stop_gradient, "A copy of the array, through which no gradient passes.")
_unary("negative", lambda x: -x, "Each element with the opposite sign.")
_unary("abs", p.absolute, "The magnitude of each element.")
_unary("sign", p.sign, "-1, 0 or 1 for each element.")
_unary("square", lambda x: x * x, "Each element times itself.")
_unary("sqrt", p.sqrt, "The square root of each element.")
_unary("exp", p.exp, "e to the power of each element.")
_unary("log", p.log, "The natural logarithm of each element.")
_unary("tanh", p.tanh, "The hyperbolic tangent of each element.")
_unary("erf _npx_erf", p.erf, "The error function of each element.")
_unary("relu _npx_relu", p.relu, "max(x, 0) for each element.")
_unary("sigmoid _npx_sigmoid", p.sigmoid, "1 / (1 + exp(-x)) for each element.")
_unary("zeros_like", p.zeros_like, "Zeros of the array's shape and dtype.")
_unary("ones_like", p.ones_like, "Ones of the array's shape and dtype.")


@operator("Cast", "cast", "_npx_cast", "_npi_cast", same_shape=True)
def cast(data: Tensor, *, dtype: DType) -> Tensor:
    """The elements in another dtype. Floats are truncated, and integers wrap."""
    return p.cast(data, dtype)


@operator("clip", "_npi_clip", same_shape=True)
def clip(data: Tensor, *, a_min: Scalar, a_max: Scalar) -> Tensor:
    """Each element limited to [a_min, a_max]. The gradient passes inside the interval and on its ends."""
    return p.clip(data, a_min, a_max)
