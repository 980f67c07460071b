"""Each distribution in three forms: from numbers and a shape, shaped like an array, and from arrays of parameters."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import int32, is_integer
from glueball.core.errors import require
from glueball.core.extents import agree_shapes
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.attributes import DType, Ints, Placement, Scalar
from glueball.ops.random import distributions
from glueball.ops.random.declaring import declare
from glueball.ops.random.distributions import float_dtype, on_host
from glueball.ops.record import operator


def _register(
    draw: Callable[..., Tensor], defaults: dict[str, float], text: str, *aliases: str, inputs: Sequence[str] = ()
) -> None:
    """`defaults` names the parameters as attributes; `inputs` names them as arrays, where those names differ."""
    name, inputs = draw.__name__, inputs or tuple(defaults)
    scalars = {parameter: (Scalar, default) for parameter, default in defaults.items()}
    shape_attribute, dtype_attribute = {"shape": (Ints, ())}, {"dtype": (DType | None, None)}

    def from_numbers(shape: Ints, ctx: str, dtype: DType | None, **given: Tensor) -> Tensor:
        return draw(context.open_shape(shape), float_dtype(dtype), *(given[one] for one in defaults))

    def like(data: Tensor, **given: Tensor) -> Tensor:
        return draw(data.shape, float_dtype(data.dtype), *(given[one] for one in defaults))

    def from_arrays(shape: Ints, dtype: DType | None, **given: Tensor) -> Tensor:
        batch = given[inputs[0]].shape
        for parameter in given.values():
            batch = agree_shapes(parameter.shape, batch, "the parameters must have one shape")
        spread = [p.reshape(p.stop_gradient(given[one]), (*batch, *[1] * len(shape))) for one in inputs]
        return draw((*batch, *shape), float_dtype(dtype), *spread)

    placed = scalars | shape_attribute | {"ctx": (Placement, "")} | dtype_attribute
    operator(f"_random_{name}", f"random_{name}", *aliases)(declare(from_numbers, (), placed, text))
    operator(f"_random_{name}_like", same_shape=True)(
        declare(like, ["data"], scalars, f"{text} The result has the shape and dtype of `data`.")
    )
    per_element = f"{text} The parameters are the arrays {', '.join(inputs)}; each element gives `shape` draws."
    operator(f"_sample_{name}", f"sample_{name}")(
        declare(from_arrays, inputs, shape_attribute | dtype_attribute, per_element)
    )


_register(distributions.uniform, {"low": 0.0, "high": 1.0}, "Numbers spread evenly over [low, high).", "uniform")
_register(
    distributions.normal,
    {"loc": 0.0, "scale": 1.0},
    "Normal numbers, given their mean and standard deviation.",
    "normal",
    inputs=("mu", "sigma"),
)
_register(distributions.gamma, {"alpha": 1.0, "beta": 1.0}, "Gamma numbers of shape `alpha` and scale `beta`.")
_register(distributions.exponential, {"lam": 1.0}, "Exponential numbers of rate `lam`, so of mean 1 / lam.")
_register(distributions.poisson, {"lam": 1.0}, "Poisson counts of mean `lam`, as floats.")
_register(
    distributions.negative_binomial,
    {"k": 1, "p": 1.0},
    "The number of failures before `k` successes, each of probability `p`, as floats.",
)
_register(
    distributions.generalized_negative_binomial,
    {"mu": 1.0, "alpha": 1.0},
    "Negative binomial counts of mean `mu` and variance mu + alpha * mu**2, as floats.",
)


@operator("_random_randint", "random_randint", "_npi_random_randint")
def randint(*, low: Scalar, high: Scalar, shape: Ints = (), ctx: Placement = "", dtype: DType | None = None) -> Tensor:
    """Integers spread evenly over [low, high), int32 by default."""
    result = int32 if dtype is None else dtype
    require(is_integer(result), f"the dtype must be an integer type, not {dtype}")

    def draw(generator: np.random.Generator, low: np.ndarray, high: np.ndarray, size: Any) -> np.ndarray:
        if low % 1 or high % 1:
            raise ValueError(f"low and high must be whole numbers, not {low} and {high}")
        return generator.integers(int(low), int(high), size, result)

    return on_host(draw, context.open_shape(shape), result, low, high)
