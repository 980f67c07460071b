"""What a case is. Cases are plain data, so that the benchmarks can make the very same call on the real MXNet."""

from typing import Any, NamedTuple

from glueball.ops import OPERATORS, Operator

MATRIX = (512, 512)
MAPS = (8, 64, 28, 28)
TOKENS = (8, 128, 512)


class Input(NamedTuple):
    filling: str  # a function of calls.py
    shape: tuple[int, ...]
    arguments: tuple[Any, ...] = ()
    dtype: str = "float32"


class Case(NamedTuple):
    operator: str
    inputs: list[Input]
    attributes: dict[str, Any]  # `out` lists the positions of inputs
    trained: list[int]  # the inputs whose gradients are computed too
    note: str
    calls: int = 1  # in one timing

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [f"`{self.operator}`", self.note, "with backward" if self.trained else ""]))

    @property
    def shapes(self) -> str:
        return ", ".join("×".join(map(str, one.shape)) for one in self.inputs[:2])


CASES: list[Case] = []


def case(names: str, /, *inputs: Any, note: Any = "", train: Any = 0, calls: Any = 1, **attributes: Any) -> None:
    """A case for each of the names. A bare shape is an input in [0.1, 0.9).

    With `train`, a second case also computes the gradients of that many leading inputs, or of those listed.
    `calls` is how many are averaged in one timing, for an operator whose work depends on chance.
    """
    recipes = [one if isinstance(one, Input) else Input("uniform", one) for one in inputs]
    for name in names.split():
        CASES.append(Case(name, recipes, attributes, [], note, calls))
        if train:
            CASES.append(Case(name, recipes, attributes, list(range(train)) if isinstance(train, int) else train, note))


def between(low: float, high: float, shape: tuple[int, ...], dtype: str = "float32") -> Input:
    return Input("uniform", shape, (low, high), dtype)


def whole(bound: int, shape: tuple[int, ...], dtype: str = "float32", low: int = 0) -> Input:
    return Input("whole", shape, (bound, low), dtype)


def literal(*values: float, shape: tuple[int, ...] | None = None) -> Input:
    return Input("literal", shape or (len(values),), (values,))


def remaining_in(*modules: str) -> list[Operator]:
    """The operators of these modules of `glueball.ops` that have no case yet."""
    covered = {OPERATORS[one.operator] for one in CASES}
    inside = {f"glueball.ops.{module}" for module in modules}
    return [one for one in dict.fromkeys(OPERATORS.values()) if one.body.__module__ in inside and one not in covered]
