"""Operators that work element by element."""

import math

import numpy as np
from scipy import special

from support.records import FLOATS, NUMBERS, floats, positive, record

ANY, UNIT, POSITIVE = floats(3, 4), floats(3, 4, low=-0.9, high=0.9), positive(3, 4)
HALVES = np.array([[-2.5, -1.5, -0.5, -0.49999997], [0.49999997, 0.5, 1.5, 2.5]], "float32")

for name, formula in {
    "negative": np.negative,
    "abs": np.abs,
    "sign": np.sign,
    "square": np.square,
    "relu": lambda x: np.maximum(x, 0),
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "fix": np.trunc,
    "round": np.round,
    "rint": np.round,
    "_copy": np.copy,
    "zeros_like": np.zeros_like,
    "ones_like": np.ones_like,
}.items():
    record(name, formula, ANY, dtypes=NUMBERS)
record("round", lambda x: [np.array([[-3, -2, -1, 0], [0, 1, 2, 3]])], HALVES, dtypes=("float32",))
record("rint", lambda x: [np.array([[-3, -2, -1, 0], [0, 0, 1, 2]])], HALVES, dtypes=("float32",))
record("logical_not", np.logical_not, np.array([[0, 0.5], [-1, 0]], "float32"), dtypes=("float32",))

for domain, formulas in (
    (ANY, {"exp": np.exp, "expm1": np.expm1, "sin": np.sin, "cos": np.cos, "arctan": np.arctan, "cbrt": np.cbrt}),
    (ANY, {"sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "arcsinh": np.arcsinh, "erf": special.erf}),
    (ANY, {"degrees": np.degrees, "radians": np.radians, "sigmoid": special.expit}),
    (UNIT, {"tan": np.tan, "arcsin": np.arcsin, "arccos": np.arccos, "arctanh": np.arctanh, "erfinv": special.erfinv}),
    (POSITIVE, {"sqrt": np.sqrt, "log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p}),
    (POSITIVE, {"reciprocal": np.reciprocal, "rsqrt": lambda x: x**-0.5, "rcbrt": lambda x: x ** (-1 / 3)}),
    (floats(3, 4, low=-1.9, high=4), {"gamma": np.vectorize(math.gamma), "gammaln": np.vectorize(math.lgamma)}),
    (floats(3, 4, low=1.1, high=9), {"arccosh": np.arccosh}),
):
    for name, formula in formulas.items():
        record(name, formula, domain)

record("clip", lambda x: np.clip(x, -1, 1), ANY, attrs={"a_min": -1, "a_max": 1}, dtypes=(*FLOATS, "int8", "int64"))
record("clip", lambda x: np.minimum(x, 1), ANY, attrs={"a_min": -300.0, "a_max": 1.0}, dtypes=NUMBERS)
record("softsign", lambda x: x / (1 + np.abs(x)), ANY)
record("hard_sigmoid", lambda x: np.clip(0.7 * x + 0.4, 0, 1), ANY, attrs={"alpha": 0.7, "beta": 0.4})
record("smooth_l1", lambda x: special.huber(1, x), ANY)
record("smooth_l1", lambda x: special.huber(0.25, x) * 4, ANY, attrs={"scalar": 2})

record("BlockGrad", np.copy, ANY, gradient=lambda g, x: np.zeros_like(x))
record("make_loss", np.copy, ANY, gradient=lambda g, x: np.ones_like(x))
record("_identity_with_attr_like_rhs", lambda a, b: a, ANY, ANY, batched=(0, 1))
record("cast_storage", np.copy, ANY, attrs={"stype": "default"})
record("Cast", np.trunc, ANY, attrs={"dtype": "int32"}, result_dtype="int32", dtypes=NUMBERS, order=0)
record("Cast", np.copy, ANY, attrs={"dtype": "float64"}, result_dtype="float64", dtypes=NUMBERS)
record("amp_cast", np.copy, ANY, attrs={"dtype": "float64"}, result_dtype="float64")
record("amp_multicast", lambda a, b: [a, b], ANY, np.ones(2, "float16"), attrs={"num_outputs": 2})
record(
    "amp_multicast",
    lambda *arrays: list(arrays),
    ANY,
    np.ones(2, "float16"),
    np.ones(2, "int32"),
    attrs={"num_outputs": 3, "cast_narrow": True},
    result_dtype=["float16", "float16", "int32"],
    order=0,
)


def family(formula, same, broadcast, scalar, reflected=None, operand=floats, dtypes=NUMBERS):
    record(same, formula, operand(3, 4), operand(3, 4), batched=(0, 1), dtypes=dtypes)
    record(broadcast, formula, operand(3, 1, 4), operand(2, 1), dtypes=dtypes)
    record(scalar, lambda x: formula(x, 2), operand(3, 4), attrs={"scalar": 2}, dtypes=dtypes)
    if reflected:
        record(reflected, lambda x: formula(5, x), operand(3, 4), attrs={"scalar": 5}, dtypes=dtypes)


family(np.add, "elemwise_add", "broadcast_add", "_plus_scalar")
family(np.subtract, "elemwise_sub", "broadcast_sub", "_minus_scalar", "_rminus_scalar")
family(np.multiply, "elemwise_mul", "broadcast_mul", "_mul_scalar")
family(np.divide, "elemwise_div", "broadcast_div", "_div_scalar", "_rdiv_scalar", positive)
family(np.mod, "_mod", "broadcast_mod", "_mod_scalar", "_rmod_scalar", positive)
family(np.power, "_power", "broadcast_power", "_power_scalar", "_rpower_scalar", positive)
family(np.hypot, "_hypot", "broadcast_hypot", "_hypot_scalar", dtypes=(*FLOATS, "int32"))
for word, formula in {
    "maximum": np.maximum,
    "minimum": np.minimum,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "lesser": np.less,
    "lesser_equal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
}.items():
    family(formula, f"_{word}", f"broadcast_{word}", f"_{word}_scalar")
record("_mod_scalar", np.zeros_like, ANY, attrs={"scalar": 0}, dtypes=NUMBERS)
record("_greater_equal_scalar", lambda x: x >= 0.5, ANY, attrs={"scalar": 0.5}, dtypes=NUMBERS)
record("_greater_scalar", lambda x: x.astype(float) > -1, ANY, attrs={"scalar": -1}, dtypes=NUMBERS)
record(
    "_maximum_scalar",
    lambda x: np.maximum(x, 0.5),
    ANY,
    attrs={"scalar": 0.5, "is_int": False},
    dtypes=("int32", "float64"),
    result_dtype="float64",
)

record("add_n", lambda a, b, c: a + b + c, ANY, ANY, ANY, batched=(0, 1, 2), dtypes=NUMBERS)
record("where", np.where, np.arange(12).reshape(3, 4) % 3, ANY, ANY, batched=(0, 1, 2), dtypes=NUMBERS)
record("where", lambda c, x, y: np.where(c[:, None], x, y), np.array([0.5, 0, -1]), ANY, ANY, batched=(0, 1, 2))
