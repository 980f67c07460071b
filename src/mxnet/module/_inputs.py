"""The names and descriptions of a module's inputs."""

import operator
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

from mxnet.io import DataDesc
from mxnet.symbol.inference import listed


def as_names(given: Iterable[str] | str | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def looks_like_label(name: str) -> bool:
    """A loss makes a variable of such a name. Left out of `label_names`, it counts as a parameter but is none."""
    return name.endswith("label")


def require_arguments(names: Sequence[str], arguments: Sequence[str], what: str) -> None:
    if unknown := [name for name in names if name not in arguments]:
        raise ValueError(f"{what} has {listed(unknown)}, but the symbol's arguments are {listed(arguments)}")


def described(shapes: Iterable[Any] | None) -> list[DataDesc]:
    """Descriptions with checked shapes, from descriptions or `(name, shape)` pairs."""
    found = []
    for given in shapes or ():
        one = given if isinstance(given, DataDesc) else DataDesc(*given)
        if not isinstance(one.shape, (tuple, list)):
            raise TypeError(f"the shape of {one.name} must be a tuple of integers, not {type(one.shape).__name__}")
        found.append(reshaped(one, map(operator.index, one.shape)))
    return found


def reshaped(description: DataDesc, shape: Iterable[int]) -> DataDesc:
    return DataDesc(description.name, tuple(shape), description.dtype, description.layout)


def with_batch_size(description: DataDesc, size: int) -> DataDesc:
    axis = DataDesc.get_batch_axis(description.layout)
    return reshaped(description, (size if at == axis else extent for at, extent in enumerate(description.shape)))


def check_names(
    data: Sequence[DataDesc], data_names: Sequence[str], labels: Sequence[DataDesc], label_names: Sequence[str]
) -> None:
    """Labels may differ, since a metric can use those that the graph does not."""
    if sorted(given := [one.name for one in data]) != sorted(data_names):
        raise ValueError(f"data_shapes describes {given}, but the module's data_names are {list(data_names)}")
    if labels and sorted(given := [one.name for one in labels]) != sorted(label_names):
        warnings.warn(f"label_shapes describes {given}, but label_names are {list(label_names)}", stacklevel=3)
