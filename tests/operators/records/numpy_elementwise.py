import numpy as np

from support.records import FLOATS, NUMBERS, floats, positive, record

INTEGERS = ("uint8", "int8", "int32", "int64")
ANY, ABOVE_0, UNIT = floats(2, 3), positive(2, 3), floats(2, 3, low=-0.9, high=0.9)

for names, data in [
    ("negative absolute sign square exp expm1 sin cos arctan degrees radians sinh cosh tanh arcsinh", ANY),
    ("reciprocal sqrt cbrt log log10 log2 log1p", ABOVE_0),
    ("tan arcsin arccos arctanh", UNIT),
    ("arccosh", floats(2, 3, low=1.5, high=4)),
]:
    for name in names.split():
        record(f"_npi_{name}", getattr(np, name), data)
for name in ("ceil", "floor", "trunc", "rint"):
    record(f"_npi_{name}", getattr(np, name), ANY, dtypes=NUMBERS, order=1)
record("_npi_fix", np.trunc, ANY, dtypes=NUMBERS, order=1)
record("_npi_rint", np.rint, np.array([-1.5, -0.5, 0.5, 1.5, 2.5]), dtypes=("float64",))
record("_npi_around", lambda x: np.round(x, 1), ANY, attrs={"decimals": 1}, dtypes=("float32", "float64"), order=1)
record("_npi_around", lambda x: np.round(x, -1), np.array([14, 15, 25, -36]), attrs={"decimals": -1}, dtypes=("int64",))
record("_npi_bitwise_not", np.invert, ANY, dtypes=(*INTEGERS, "bool"), order=0)
record("_np_copy", np.copy, ANY, dtypes=NUMBERS)
record("_npi_copyto", np.copy, ANY, dtypes=NUMBERS)

SPECIAL = np.array([0.0, 1.5, np.nan, np.inf, -np.inf])
for name in ("logical_not", "isnan", "isinf", "isposinf", "isneginf", "isfinite"):
    record(f"_npi_{name}", getattr(np, name), SPECIAL, dtypes=("float64",), result_dtype="bool")
    record(f"_npi_{name}", getattr(np, name), ANY, dtypes=NUMBERS, result_dtype="bool", order=0)
record("_npi_nan_to_num", lambda x: np.nan_to_num(x, nan=2, posinf=7, neginf=-7), SPECIAL, dtypes=("float64",),
       attrs={"nan": 2, "posinf": 7, "neginf": -7})  # fmt: skip
record("_npi_nan_to_num", np.copy, ANY, dtypes=NUMBERS)


def family(name, formula, left, right, number, reflected=False, **options):
    attrs = {"scalar": number, "is_int": isinstance(number, int)}
    record(f"_npi_{name}", formula, left, right, **options)
    record(f"_npi_{name}_scalar", lambda x: formula(x, number), left, attrs=attrs, **options)
    if reflected:
        record(f"_npi_r{name}_scalar", lambda x: formula(number, x), left, attrs=attrs, **options)


family("add", np.add, ANY, floats(3), 2, dtypes=NUMBERS)
family("subtract", np.subtract, ANY, floats(3), 2, reflected=True, dtypes=NUMBERS)
family("multiply", np.multiply, ANY, floats(3), 2, dtypes=NUMBERS)
family("true_divide", np.divide, ABOVE_0, positive(3), 2.5, reflected=True)
family("true_divide", np.divide, ABOVE_0, positive(3), 2, dtypes=INTEGERS, result_dtype="float32", order=0)
family("mod", np.mod, ABOVE_0, floats(3, low=0.9, high=1.0), 1.25, reflected=True)
family("power", np.power, ABOVE_0, floats(3), 1.5, reflected=True)
family("copysign", np.copysign, ANY, floats(3), -2.0, reflected=True)
family("arctan2", np.arctan2, ANY, floats(3), 0.5, reflected=True)
family("ldexp", lambda a, b: a * 2.0**b, ANY, floats(3), 3, reflected=True)
record("_npi_hypot", np.hypot, ANY, floats(3))
for name in ("lcm", "bitwise_and", "bitwise_or", "bitwise_xor"):
    family(name, getattr(np, name), floats(2, 3, low=1, high=9), floats(3, low=1, high=9), 6, dtypes=INTEGERS, order=0)
for name in ("equal", "not_equal", "greater", "greater_equal", "less", "less_equal"):
    family(name, getattr(np, name), ANY, floats(3), 1, dtypes=NUMBERS, result_dtype="bool", order=0)

MASK = np.array([[True, False, True], [False, False, True]])
record("_npi_where", np.where, MASK, ANY, floats(3), dtypes=NUMBERS)
record("_npi_where_lscalar", lambda mask, x: np.where(mask, 5, x), MASK, ANY, attrs={"scalar": 5}, dtypes=NUMBERS)
record("_npi_where_rscalar", lambda mask, x: np.where(mask, x, 5), MASK, ANY, attrs={"scalar": 5}, dtypes=NUMBERS)
record("_npi_where_scalar2", lambda mask: np.where(mask, 0.5, 2), MASK, attrs={"x": 0.5, "y": 2}, dtypes=("float32",))
record("_npi_polyval", np.polyval, floats(4), ANY, batched=(1,), dtypes=FLOATS)
