"""Extents, known (an int) or symbolic (a `Dim`), and the one way to compare them."""

import hashlib
import itertools
import math
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn, TypeAlias

from glueball.core.errors import IndexOutOfRange, MXNetError
from glueball.core.interrupts import switched, undisturbed

# An int or a Dim. It is `Any` so that shapes index, multiply and feed NumPy without a cast at every use.
Extent: TypeAlias = Any
Shape: TypeAlias = tuple[Extent, ...]
Monomial: TypeAlias = tuple[str, ...]  # the sorted names of the unknowns that are multiplied

_serials = itertools.count()
_LONGEST_FORMULA = 200  # characters; one that names an extent twice would double with each layer


class UnknownExtent(Exception):
    """A body needed the value of a symbolic extent, so its result cannot be inferred yet."""


class Formula(str):
    """The name of an unknown that follows from other extents. An exported model computes it when it runs."""

    function: str  # "//", "min" or "max"
    operands: tuple[Extent, Extent]
    unknowns: set["Dim"]


class Dim:
    """An unknown extent: a polynomial with integer coefficients over named unknowns.

    `==` is structural. Whatever needs the value (`int`, `<`, `range`) raises `UnknownExtent`.
    """

    __slots__ = ("terms",)

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms

    @staticmethod
    def named(name: str | None = None) -> "Dim":
        """One unknown; without a name, one that equals no other."""
        return Dim({(name or f"?{next(_serials)}",): 1})

    def __add__(self, other: Extent) -> Extent:
        if not isinstance(other, (int, Dim)):
            return NotImplemented
        return _collect([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Extent) -> Extent:
        if not isinstance(other, (int, Dim)):
            return NotImplemented
        pairs = itertools.product(self.terms.items(), _terms(other).items())
        return _collect((tuple(sorted(left + right)), a * b) for (left, a), (right, b) in pairs)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: Extent) -> Extent:
        return -self + other

    def __floordiv__(self, other: Extent) -> Extent:
        return _divide(self, other)

    def __rfloordiv__(self, other: Extent) -> Extent:
        return _divide(other, self)

    def __mod__(self, other: Extent) -> Extent:
        return self - self // other * other

    def __rmod__(self, other: Extent) -> Extent:
        return other - other // self * self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def _needs_value(self, *_: object) -> NoReturn:
        raise UnknownExtent(str(self))

    __index__ = __int__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _needs_value
    __truediv__ = __rtruediv__ = __pow__ = _needs_value

    def __repr__(self) -> str:
        return "+".join(
            "*".join(names if factor == 1 and names else (str(factor), *names))
            for names, factor in sorted(self.terms.items())
        )

    def unknowns(self) -> set["Dim"]:
        """The plain unknowns that it depends on, those inside formulas included."""
        names = itertools.chain(*self.terms)
        return set().union(*(name.unknowns if isinstance(name, Formula) else {Dim.named(name)} for name in names))

    def solve(self, value: int) -> tuple["Dim", int] | None:
        """The unknown and its value, if this is `a * unknown + b` and can equal `value`."""
        variable = [names for names in self.terms if names]
        if len(variable) != 1 or len(variable[0]) != 1:
            return None
        solution, remainder = divmod(value - self.terms.get((), 0), self.terms[variable[0]])
        return None if remainder or solution < 0 else (Dim({variable[0]: 1}), solution)


def _terms(extent: Extent) -> dict[Monomial, int]:
    return extent.terms if isinstance(extent, Dim) else {(): extent}


def _collect(terms: Iterable[tuple[Monomial, int]]) -> Extent:
    total: Counter[Monomial] = Counter()
    for names, factor in terms:
        total[names] += factor
    kept = {names: factor for names, factor in total.items() if factor}
    return Dim(kept) if any(kept) else kept.get((), 0)


def _divide(dividend: Extent, divisor: Extent) -> Extent:
    """The exact quotient where the divisor divides every term, else a new unknown named after the division."""
    if dividend == divisor:
        return 1
    if len(_terms(divisor)) == 1:
        [(names, factor)] = _terms(divisor).items()
        # A constant's remainder is less than the divisor, so it falls away if that divides all the other terms.
        terms = _terms(dividend if names else dividend - _terms(dividend).get((), 0) % factor).items()
        if all(own_factor % factor == 0 and not Counter(names) - Counter(own) for own, own_factor in terms):
            return _collect((tuple((Counter(own) - Counter(names)).elements()), f // factor) for own, f in terms)
    return _formula(f"(({dividend})//({divisor}))", "//", dividend, divisor)


def _formula(text: str, function: str, first: Extent, second: Extent) -> Dim:
    if len(text) > _LONGEST_FORMULA:
        text = f"?{hashlib.sha256(text.encode()).hexdigest()[:32]}"
    name = Formula(text)
    name.function, name.operands = function, (first, second)
    name.unknowns = set().union(*(one.unknowns() for one in name.operands if isinstance(one, Dim)))
    return Dim.named(name)


def smaller(first: Extent, second: Extent) -> Extent:
    """`min`, for extents that may be unknown."""
    if is_known(first - second):
        return second if first - second > 0 else first
    return _formula(f"min({first}, {second})", "min", first, second)


def larger(first: Extent, second: Extent) -> Extent:
    """`max`, for extents that may be unknown."""
    if is_known(first - second):
        return second if first - second < 0 else first
    return _formula(f"max({first}, {second})", "max", first, second)


class _Learning(threading.local):
    facts: dict[Dim, int] | None = None
    open_equations: Any = None  # differences of two unknown extents that must be 0


_learning = _Learning()


class learning(switched):
    """Collect the unknowns that `agree` pins down. This is how inference sizes an operator's inputs."""

    def __init__(self) -> None:
        super().__init__(_learning, facts={}, open_equations=[])

    def __enter__(self) -> dict[Dim, int]:  # type: ignore[override]
        super().__enter__()
        return self._values["facts"]

    @undisturbed
    def __exit__(self, *error: object) -> None:
        facts, equations = self._values["facts"], self._values["open_equations"]
        switched.__exit__(self)
        for difference in equations if facts and error[0] is None else ():
            rest = sum(
                factor * math.prod(facts.get(dim, dim) for dim in map(Dim.named, names))
                for names, factor in _terms(difference).items()
            )
            if isinstance(rest, Dim) and (solution := rest.solve(0)):
                facts[solution[0]] = solution[1]


def open_equations() -> list[Extent]:
    """The list in which the current `learning` collects the differences of unknown extents that must be 0."""
    return _learning.open_equations


def is_known(*extents: Extent) -> bool:
    return not any(isinstance(extent, Dim) for extent in extents)


def agree(first: Extent, second: Extent, rule: str) -> Extent:
    """The better known of two extents that must be equal. `rule` says why, if they are not."""
    if isinstance(first, Dim):
        first, second = second, first
    if not isinstance(second, Dim):
        if first != second:
            raise MXNetError(f"{rule}, but {first} is not {second}")
    elif _learning.facts is not None:
        if isinstance(first, Dim):
            _learning.open_equations.append(first - second)
        elif solution := second.solve(first):
            _learning.facts[solution[0]] = solution[1]
    return first


def agree_shapes(first: Sequence[Extent], second: Sequence[Extent], rule: str) -> Shape:
    """`agree`, for whole shapes."""
    if len(first) != len(second) or any(is_known(a, b) and a != b for a, b in zip(first, second)):
        raise MXNetError(f"{rule}, but {tuple(first)} is not {tuple(second)}")
    return tuple(agree(a, b, rule) for a, b in zip(first, second))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's broadcasting. An unknown extent may turn out to be 1, so nothing is learned about it."""
    result: list[Extent] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if extent == 1 or extent == result[axis]:
                continue
            if result[axis] == 1 or isinstance(result[axis], Dim):
                result[axis] = extent
            elif not isinstance(extent, Dim):
                listed = " and ".join(str(shape) for shape in shapes if shape)
                raise MXNetError(f"shapes {listed} do not broadcast: on each axis the extents must be equal or 1")
    return tuple(result)


def size_of(shape: Iterable[Extent]) -> Extent:
    return math.prod(shape)


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise IndexOutOfRange(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def normalize_axes(axes: int | Iterable[int] | None, rank: int) -> tuple[int, ...]:
    """Non-negative axes in the order given; None stands for all."""
    if axes is None:
        return tuple(range(rank))
    found = tuple(normalize_axis(axis, rank) for axis in ([axes] if isinstance(axes, int) else axes))
    if len(set(found)) != len(found):
        raise MXNetError(f"axes {axes} name one axis twice")
    return found
