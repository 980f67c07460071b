"""Signatures for families of operators that differ only in the names of their parameters."""

from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any

from glueball.core.tensor import Tensor


def declare(
    body: Callable[..., Any], inputs: Sequence[str], attributes: Mapping[str, tuple[Any, Any]], text: str
) -> Callable[..., Any]:
    """Give `body` the signature and text that its record is read from. `attributes` maps names to (type, default)."""
    declared = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=Tensor) for name in inputs]
    for name, (kind, default) in attributes.items():
        declared.append(Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=default))
    body.__signature__, body.__doc__ = Signature(declared), text  # type: ignore[attr-defined]
    return body
