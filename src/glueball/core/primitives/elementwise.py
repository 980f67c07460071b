"""Element-wise primitives. Operands broadcast as in NumPy, but their dtypes must be equal."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glueball.core.dtypes import DType, boolean, float16, float32, float64, int64, is_float
from glueball.core.errors import MXNetError
from glueball.core.extents import Dim, broadcast_shapes
from glueball.core.primitives.leaves import constant
from glueball.core.tensor import Kind, Primitive, Tensor

DIVISION_BY_ZERO = "integer division by zero"

CAST = Primitive(
    "cast",
    lambda x, dtype, implicit: (x.shape, dtype),
    lambda x, dtype, implicit: x.astype(dtype),
    lambda g, out, x, dtype, implicit: (narrow(g, x.dtype) if g.dtype == float32 else g,),
    Kind.ELEMENTWISE,
)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """Convert as C does: floats are truncated and integers wrap."""
    return x if x.dtype == dtype and not x.weak else CAST.bind(x, dtype=dtype, implicit=False)


def widen(x: Tensor) -> Tensor:
    """float16 as float32, in which all of its arithmetic is done. Other dtypes pass."""
    if x.dtype != float16:
        return x
    return x.inputs[0] if x.primitive is CAST and x.params["implicit"] else cast(x, float32)


def narrow(x: Tensor, dtype: DType) -> Tensor:
    """Undo `widen` for a result that is due in `dtype`. The next `widen` skips the rounding."""
    return CAST.bind(x, dtype=dtype, implicit=True) if (x.dtype, dtype) == (float32, float16) else x


def _common_dtype(operands: Sequence[Any]) -> tuple[DType, bool]:
    """The dtype that the operands meet in, and whether all of them are weak."""
    strong = [x.dtype for x in operands if isinstance(x, Tensor) and not x.weak]
    if not strong:
        integral = all(not is_float(x.dtype) if isinstance(x, Tensor) else isinstance(x, (int, Dim)) for x in operands)
        return (int64 if integral else float64), True
    for dtype in strong:
        if dtype != strong[0]:
            raise MXNetError(f"operands must have one dtype, but {strong[0]} meets {dtype}")
    return strong[0], False


def _coerce(operand: Any, dtype: DType) -> Tensor:
    if not isinstance(operand, Tensor):
        return constant(operand, dtype)
    return cast(operand if operand.weak else widen(operand), dtype)


class Elementwise(Primitive):
    """Calling one accepts Python numbers, and does the arithmetic in a dtype that `kinds` admits.

    Integers go through float64 and back where only floats will do, and booleans through int64.
    """

    def __init__(
        self,
        name: str,
        evaluate: Callable[..., Any],
        gradient: Callable[..., Sequence[Tensor | None]] | None = None,
        kinds: str = "fiu",
        predicate: bool = False,
    ) -> None:
        def infer(*inputs: Tensor) -> tuple[Any, DType]:
            return broadcast_shapes(*(x.shape for x in inputs)), boolean if predicate else inputs[-1].dtype

        super().__init__(name, infer, evaluate, gradient, Kind.ELEMENTWISE)
        self.kinds, self.predicate = kinds, predicate

    def __call__(self, *operands: Any, **params: Any) -> Tensor:
        dtype, weak = _common_dtype(operands)
        if dtype.kind in self.kinds:
            working = float32 if dtype == float16 else dtype
        elif is_float(dtype):
            raise MXNetError(f"{self.name} takes integers or booleans, not {dtype}")
        else:
            working = int64 if "i" in self.kinds else float64
        result = self.bind(*(_coerce(operand, working) for operand in operands))
        if self.predicate:
            return result
        result.weak = weak
        return result if weak else cast(narrow(result, dtype), dtype)


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype.kind == "f":
        return np.divide(a, b)
    if np.any(b == 0) and np.broadcast(a, b).size:
        raise MXNetError(DIVISION_BY_ZERO)
    return (a - np.fmod(a, b)) // b


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    # NumPy refuses negative integer exponents; the true result truncates to 0 unless the base is 1 or -1.
    negative = exponent < 0
    return np.power(base, np.where(negative, exponent & 1, exponent)) * (~negative | (np.abs(base) == 1))


def _power_gradient(g: Tensor, out: Tensor, base: Tensor, exponent: Tensor) -> tuple[Tensor, Tensor]:
    # x**0 is flat in x and 0**y is flat in y, where the formulas alone would give 0 * inf.
    lowered = where(equal(exponent, 0), 1, exponent - 1)
    return g * exponent * base**lowered, g * out * log(where(equal(base, 0), 1, base))


def _exp(x: np.ndarray) -> np.ndarray:
    return np.exp(x, dtype=float64).astype(x.dtype, copy=False)  # NumPy's float32 version misses even e


def _erf(x: np.ndarray) -> np.ndarray:
    from scipy.special import erf

    return erf(x)


def _route(g: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
    return where(first, g, 0), where(first, 0, g)


add = Elementwise("add", np.add, lambda g, out, a, b: (g, g))
subtract = Elementwise("subtract", np.subtract, lambda g, out, a, b: (g, -g))
multiply = Elementwise("multiply", np.multiply, lambda g, out, a, b: (g * b, g * a))
# Integer quotients are truncated. The remainder has the divisor's sign; an integer one is 0 for a divisor of 0.
divide = Elementwise("divide", _divide, lambda g, out, a, b: (g / b, -g * out / b))
modulo = Elementwise("modulo", np.mod, lambda g, out, a, b: (g, -g * floor(a / where(equal(b, 0), 1, b))))
power = Elementwise("power", _power, _power_gradient)
# NaN wins; a tie sends the gradient to the first operand.
maximum = Elementwise("maximum", np.maximum, lambda g, out, a, b: _route(g, a >= b), "fiub")
minimum = Elementwise("minimum", np.minimum, lambda g, out, a, b: _route(g, a <= b), "fiub")
negative = Elementwise("negative", np.negative, lambda g, out, x: (-g,))
absolute = Elementwise("absolute", np.absolute, lambda g, out, x: (g * sign(x),))
# Where the result is not positive it is 0 or NaN, and so is the gradient.
relu = Elementwise("relu", lambda x: np.maximum(x, x.dtype.type(0)), lambda g, out, x: (where(out > 0, g, out),))

sqrt = Elementwise("sqrt", np.sqrt, lambda g, out, x: (g * 0.5 / out,), "f")
exp = Elementwise("exp", _exp, lambda g, out, x: (g * out,), "f")
expm1 = Elementwise("expm1", np.expm1, lambda g, out, x: (g * exp(x),), "f")
log = Elementwise("log", np.log, lambda g, out, x: (g / x,), "f")
log1p = Elementwise("log1p", np.log1p, lambda g, out, x: (g / (1 + x),), "f")
tanh = Elementwise("tanh", np.tanh, lambda g, out, x: (g * (1 - out * out),), "f")
sigmoid = Elementwise("sigmoid", lambda x: np.reciprocal(np.exp(-x) + x.dtype.type(1)),
                      lambda g, out, x: (g * out * (1 - out),), "f")  # fmt: skip
erf = Elementwise("erf", _erf, lambda g, out, x: (g * exp(-x * x) * (2 / math.sqrt(math.pi)),), "f")
sin = Elementwise("sin", np.sin, lambda g, out, x: (g * cos(x),), "f")
cos: Elementwise = Elementwise("cos", np.cos, lambda g, out, x: (-g * sin(x),), "f")
tan = Elementwise("tan", np.tan, lambda g, out, x: (g * (1 + out * out),), "f")
arcsin = Elementwise("arcsin", np.arcsin, lambda g, out, x: (g / sqrt((1 - x) * (1 + x)),), "f")
arccos = Elementwise("arccos", np.arccos, lambda g, out, x: (-g / sqrt((1 - x) * (1 + x)),), "f")
arctan2 = Elementwise(
    "arctan2", np.arctan2, lambda g, out, y, x: (g * x / (x * x + y * y), -g * y / (x * x + y * y)), "f"
)

equal: Elementwise = Elementwise("equal", np.equal, kinds="fiub", predicate=True)
not_equal = Elementwise("not_equal", np.not_equal, kinds="fiub", predicate=True)
less = Elementwise("less", np.less, kinds="fiub", predicate=True)
less_equal = Elementwise("less_equal", np.less_equal, kinds="fiub", predicate=True)

bitwise_and = Elementwise("bitwise_and", np.bitwise_and, kinds="iub")
bitwise_or = Elementwise("bitwise_or", np.bitwise_or, kinds="iub")
bitwise_xor = Elementwise("bitwise_xor", np.bitwise_xor, kinds="iub")
bitwise_not = Elementwise("bitwise_not", np.invert, kinds="iub")
shift_left = Elementwise("shift_left", np.left_shift, kinds="iu")
shift_right = Elementwise("shift_right", np.right_shift, kinds="iu")

WHERE = Elementwise("where", np.where, lambda g, out, condition, a, b: (None, *_route(g, condition)), "fiub")


def _rounding(name: str, evaluate: Callable[..., Any]) -> Callable[[Tensor], Tensor]:
    primitive = Elementwise(name, evaluate, kinds="f")
    return lambda x: primitive(x) if is_float(x.dtype) else x  # a detour through floats would corrupt large integers


floor: Callable[[Tensor], Tensor] = _rounding("floor", np.floor)
ceil = _rounding("ceil", np.ceil)
trunc = _rounding("trunc", np.trunc)
rint = _rounding("rint", np.rint)  # halves go to the even neighbour


def where(condition: Tensor, a: Any, b: Any) -> Tensor:
    """`a` where `condition` is not zero, else `b`. Two Python numbers give int64 or float64."""
    dtype, _ = _common_dtype((a, b))
    working = float32 if dtype == float16 else dtype
    return narrow(WHERE.bind(cast(condition, boolean), _coerce(a, working), _coerce(b, working)), dtype)


def is_nan(x: Tensor) -> Tensor:
    return not_equal(x, x)


def sign(x: Tensor) -> Tensor:
    """-1, 0 or 1, without a gradient. NaN gives 0."""
    return cast(x > 0, x.dtype) - cast(x < 0, x.dtype)


def clip(x: Tensor, low: Any, high: Any) -> Tensor:
    return minimum(maximum(x, low), high)
