"""The element-wise primitives as vector instructions."""

from collections.abc import Callable, Sequence

from glueball.backends.cpu.llvm.conversions import is_signed
from glueball.backends.cpu.llvm.emitter import Emitter, Value
from glueball.backends.cpu.llvm.vector_math import FLOAT32_FUNCTIONS
from glueball.backends.cpu.llvm.wide_math import cos, libm, power, sin, tan
from glueball.core.primitives.random import PHILOX_KEY_STEP, PHILOX_MULTIPLIER, PHILOX_ROUNDS

Rule = Callable[..., Value]

# Where there is no vector version, a kernel calls libm lane by lane, and still saves the trips to memory.
_SAME_NAME = ("exp", "expm1", "log", "log1p", "log2", "log10", "cbrt", "tanh", "erf", "sin", "cos", "tan")
_LIBM = {name: name for name in _SAME_NAME} | {
    "arcsin": "asin",
    "arccos": "acos",
    "arctan2": "atan2",
}


def _power(general: Rule) -> Rule:
    def power(e: Emitter, base: Value, exponent: Value) -> Value:
        """An imperative `x ** 2` has its exponent as data, and is too common to take the long way."""
        squares, square = e.compare("oeq", exponent, 2), e.binary("fmul", base, base)
        return e.choose(
            e.everywhere(squares), lambda: square, lambda: e.select(squares, square, general(e, base, exponent))
        )

    return power


def _binary(opcode: str) -> Rule:
    return lambda e, a, b: e.binary(opcode, a, b)


def _compare(predicate: str) -> Rule:
    return lambda e, a, b: e.compare(predicate, a, b)


def _intrinsic(name: str) -> Rule:
    return lambda e, *operands: e.intrinsic(name, *operands)


def _float_extreme(predicate: str) -> Rule:
    # The inner choice already gives `b` if that is NaN.
    return lambda e, a, b: e.select(e.compare("uno", a, a), a, e.select(e.compare(predicate, a, b), a, b))


def _with_divisor_sign(e: Emitter, remainder: Value, b: Value, less: str, unequal: str, add: str) -> Value:
    opposite = e.binary("xor", e.compare(less, remainder, 0), e.compare(less, b, 0))
    return e.select(e.binary("and", opposite, e.compare(unequal, remainder, 0)), e.binary(add, remainder, b), remainder)


def _safe_divisor(e: Emitter, b: Value) -> Value:
    """The processor traps on 0, and on the lowest integer over -1."""
    return e.select(e.binary("or", e.compare("eq", b, 0), e.compare("eq", b, -1)), 1, b)


def _shift(opcode: str) -> Rule:
    def shift(e: Emitter, x: Value, count: Value) -> Value:
        bits = int(x.element[1:])
        shifted = e.binary(opcode, x, e.intrinsic("umin", count, bits - 1))
        return shifted if opcode == "ashr" else e.select(e.compare("ult", count, bits), shifted, 0)

    return shift


def _philox(e: Emitter, key: Value, counter: Value) -> Value:
    block, round_key = e.binary("add", counter, key), e.binary("lshr", key, 32)
    left, right = block, e.binary("lshr", block, 32)
    for _ in range(PHILOX_ROUNDS):  # only the low halves count, so the high ones are left to hold anything
        product = e.binary("mul", e.binary("and", left, 0xFFFFFFFF), PHILOX_MULTIPLIER)
        left, right = e.binary("xor", e.binary("lshr", product, 32), e.binary("xor", round_key, right)), product
        round_key = e.binary("add", round_key, PHILOX_KEY_STEP)
    return e.binary("or", e.binary("shl", right, 32), e.binary("and", left, 0xFFFFFFFF))


_ANY: dict[str, Rule] = {"where": lambda e, condition, a, b: e.select(condition, a, b)}
_FLOAT: dict[str, Rule] = _ANY | {
    "add": _binary("fadd"),
    "subtract": _binary("fsub"),
    "multiply": _binary("fmul"),
    "divide": _binary("fdiv"),
    "modulo": lambda e, a, b: _with_divisor_sign(e, libm(e, "fmod", a, b), b, "olt", "one", "fadd"),
    "maximum": _float_extreme("ogt"),
    "minimum": _float_extreme("olt"),
    "negative": lambda e, x: e.value(f"fneg {x}", x.element, x.width),
    "absolute": _intrinsic("fabs"),
    "relu": lambda e, x: e.select(e.compare("olt", x, 0), 0, x),
    "power": _power(lambda e, base, exponent: libm(e, "pow", base, exponent)),
    "sigmoid": lambda e, x: e.binary("fdiv", 1, e.binary("fadd", libm(e, "exp", e.binary("fsub", 0, x)), 1)),
    "equal": _compare("oeq"),
    "not_equal": _compare("une"),
    "less": _compare("olt"),
    "less_equal": _compare("ole"),
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint")},
    **{name: lambda e, *operands, function=function: libm(e, function, *operands) for name, function in _LIBM.items()},
}
_INTEGER: dict[str, Rule] = _ANY | {
    "add": _binary("add"),
    "subtract": _binary("sub"),
    "multiply": _binary("mul"),
    "negative": lambda e, x: e.binary("sub", 0, x),
    "equal": _compare("eq"),
    "not_equal": _compare("ne"),
    "bitwise_and": _binary("and"),
    "bitwise_or": _binary("or"),
    "bitwise_xor": _binary("xor"),
    "bitwise_not": lambda e, x: e.binary("xor", x, -1),
    "shift_left": _shift("shl"),
}
_SIGNED: dict[str, Rule] = _INTEGER | {
    "divide": lambda e, a, b: e.select(
        e.compare("eq", b, -1), e.binary("sub", 0, a), e.binary("sdiv", a, _safe_divisor(e, b))
    ),
    "modulo": lambda e, a, b: _with_divisor_sign(e, e.binary("srem", a, _safe_divisor(e, b)), b, "slt", "ne", "add"),
    "maximum": _intrinsic("smax"),
    "minimum": _intrinsic("smin"),
    "absolute": lambda e, x: e.select(e.compare("slt", x, 0), e.binary("sub", 0, x), x),
    "relu": lambda e, x: e.intrinsic("smax", x, 0),
    "less": _compare("slt"),
    "less_equal": _compare("sle"),
    "shift_right": _shift("ashr"),
    "philox": _philox,
}
_UNSIGNED: dict[str, Rule] = _INTEGER | {
    "divide": lambda e, a, b: e.binary("udiv", a, e.intrinsic("umax", b, 1)),
    "modulo": lambda e, a, b: e.binary("urem", a, e.intrinsic("umax", b, 1)),
    "maximum": _intrinsic("umax"),
    "minimum": _intrinsic("umin"),
    "absolute": lambda e, x: x,
    "relu": lambda e, x: x,
    "less": _compare("ult"),
    "less_equal": _compare("ule"),
    "shift_right": _shift("lshr"),
}
_FLOAT32 = _FLOAT | FLOAT32_FUNCTIONS | {"sin": sin, "cos": cos, "tan": tan, "power": _power(power)}


def rules_for(dtype: str) -> dict[str, Rule]:
    """The primitives that kernels can compute on operands of this dtype."""
    if dtype.startswith("float"):
        return {"float16": _ANY, "float32": _FLOAT32, "float64": _FLOAT}[dtype]
    return _SIGNED if is_signed(dtype) else _UNSIGNED


def apply(e: Emitter, name: str, dtype: str, operands: Sequence[Value]) -> Value:
    return rules_for(dtype)[name](e, *operands)
