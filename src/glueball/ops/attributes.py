"""The types of operator attributes, and how each is read from a Python value or from a saved graph's text.

A body declares an attribute as a keyword-only parameter: `int`, `float`, `bool`, `str`, a `Literal`, one of the
aliases below, or any of these `| None`. `Annotated[T, parser]` adds a type. Parsed values are hashable.
"""

import ast
import numbers
import re
import types
import typing
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from glueball.core.dtypes import as_dtype

Parser: TypeAlias = Callable[[Any], Any]

_PYTHON2_LONG = re.compile(r"(?<=\d)L\b")
_DEEPEST_NESTING = 8


def literal(value: Any) -> Any:
    """The number, tuple or constant that a text spells. Nothing is executed. Other values pass."""
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if not isinstance(value, str):
        return value
    text = _PYTHON2_LONG.sub("", value.strip())
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            pass
    try:
        if not re.search(rf"(?:[-+~(\[{{]\s*){{{_DEEPEST_NESTING}}}", text):
            return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    return value


def parse_number(value: Any) -> int | float:
    """An int stays an int, so that it meets int64 data exactly."""
    number = literal(value)
    if not isinstance(number, numbers.Real):
        raise ValueError("a number")
    return int(number) if isinstance(number, numbers.Integral) and abs(int(number)) < 2**63 else float(number)


def parse_int(value: Any) -> int:
    number = literal(value)
    if not (isinstance(number, numbers.Integral) or (isinstance(number, float) and number.is_integer())):
        raise ValueError("an integer")
    return int(number)


def parse_bool(value: Any) -> bool:
    truth = literal(value)
    if not isinstance(truth, numbers.Real) or truth not in (0, 1):
        raise ValueError("True or False")
    return bool(truth)


def parse_dtype(value: Any) -> np.dtype:
    try:
        return as_dtype(value)
    except ValueError:
        raise ValueError("a dtype such as 'float32' or 'int64'") from None


def optional(parse: Parser) -> Parser:
    return lambda value: None if value is None or (isinstance(value, str) and value == "None") else parse(value)


def tuple_of(parse: Parser, description: str) -> Parser:
    """A sequence of items; one item alone stands for a tuple of one."""

    def parse_tuple(value: Any) -> tuple[Any, ...]:
        items = literal(value)
        try:
            return tuple(map(parse, items if isinstance(items, (tuple, list, range)) else [items]))
        except ValueError:
            raise ValueError(description) from None

    return parse_tuple


def _one_of(choices: tuple[Any, ...]) -> Parser:
    by_text = {str(choice): choice for choice in choices}

    def parse_choice(value: Any) -> Any:
        if str(value) not in by_text:
            raise ValueError("one of " + ", ".join(map(repr, choices)))
        return by_text[str(value)]

    return parse_choice


def parse_scalar(value: Any) -> int | float:
    """`parse_number` under another identity, by which a record recognizes its `Scalar` attributes."""
    return parse_number(value)


Ints: TypeAlias = Annotated[tuple[int, ...], tuple_of(parse_int, "a tuple of integers")]
OptionalInts: TypeAlias = Annotated[
    tuple[int | None, ...], tuple_of(optional(parse_int), "a tuple of integers or None")
]
Floats: TypeAlias = Annotated[tuple[float, ...], tuple_of(lambda item: float(parse_number(item)), "a tuple of numbers")]
Number: TypeAlias = Annotated[int | float, parse_number]
DType: TypeAlias = Annotated[np.dtype[Any], parse_dtype]
# Reaches the body as a weak 0-d tensor, so a new value (a learning rate, the 2 in `x * 2`) needs no new trace.
Scalar: TypeAlias = Annotated[Any, parse_scalar]
# A context such as "cpu(0)". The front end places the result; a body has no use for it.
Placement: TypeAlias = Annotated[str, str]

_PLAIN: dict[Any, Parser] = {
    int: parse_int,
    float: lambda value: float(parse_number(value)),
    bool: parse_bool,
    str: str,
}


def parser_for(annotation: Any) -> Parser:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return arguments[1]
    if origin is Literal:
        return _one_of(arguments)
    if origin in (typing.Union, types.UnionType):
        [inner] = [argument for argument in arguments if argument is not type(None)]
        return optional(parser_for(inner))
    return _PLAIN[annotation]


def to_text(value: Any) -> str:
    """An attribute as saved graphs spell it."""
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, (np.generic, int, float))):
        return np.dtype(value).name
    return value if isinstance(value, str) else str(plain_copy(value))


def plain_copy(value: Any) -> Any:
    """It shares no list or array with `value`, and has none of NumPy's scalars, whose text would be `np.int64(3)`."""
    if isinstance(value, (tuple, list)):
        return (list if isinstance(value, list) else tuple)(map(plain_copy, value))
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
