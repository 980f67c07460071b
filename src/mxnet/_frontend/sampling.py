"""What `nd.random` and `sym.random` share: a sampler takes its parameters as numbers or as arrays."""

from collections.abc import Mapping
from typing import Any

from mxnet.base import numeric_types


def choose_sampler(
    distribution: str, parameters: Mapping[str, Any], operand: type
) -> tuple[str, list[Any], Mapping[str, Any]]:
    """The operator for these parameters, its inputs and its attributes."""
    values = list(parameters.values())
    if all(isinstance(value, numeric_types) for value in values):
        return f"_random_{distribution}", [], parameters
    if distribution != "randint" and all(isinstance(value, operand) for value in values):
        return f"_sample_{distribution}", values, {}
    allowed = "numbers" if distribution == "randint" else f"all numbers or all of type {operand.__name__}"
    given = ", ".join(f"{name} is a {type(value).__name__}" for name, value in parameters.items())
    raise ValueError(f"{distribution}: the parameters must be {allowed}, but {given}")
