"""The keyword options of the file iterators. A dataclass declares them, as an operator's signature does attributes."""

import dataclasses
import difflib
import os
import warnings
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from glueball.core.errors import MXNetError, require
from glueball.formats.files import local_path
from glueball.ops.attributes import parse_int, parser_for, tuple_of

Options = TypeVar("Options")
options = dataclasses.dataclass(frozen=True, kw_only=True)


def _parse_count(value: Any) -> int:
    if parse_int(value) < 1:
        raise ValueError("a positive integer")
    return parse_int(value)


def _parse_file_name(value: Any) -> str:
    if not isinstance(value, (str, os.PathLike)):
        raise ValueError("a path")
    return "" if value == "NULL" else local_path(value)


Count: TypeAlias = Annotated[int, _parse_count]
Extents: TypeAlias = Annotated[tuple[int, ...], tuple_of(_parse_count, "a tuple of positive integers")]
FileName: TypeAlias = Annotated[str, _parse_file_name]


@options
class BatchOptions:
    batch_size: Count
    round_batch: bool = True
    data_name: str = "data"
    label_name: str = "softmax_label"
    prefetch_buffer: Count = 4
    # These tune MXNet's threads, pinned memory and log, and change no result.
    ctx: Literal["cpu", "gpu"] = "gpu"
    device_id: int = 0
    verbose: bool = True


@options
class PartOptions:
    num_parts: Count = 1
    part_index: int = 0

    def part_of(self, count: int) -> range:
        """This part's share of `count` items. The shares differ by one at most."""
        self.check_part()
        return range(count * self.part_index // self.num_parts, count * (self.part_index + 1) // self.num_parts)

    def check_part(self) -> None:
        require(0 <= self.part_index < self.num_parts, f"there is no part {self.part_index} of {self.num_parts}")


def parse_options(kind: type[Options], given: Mapping[str, Any], owner: str) -> Options:
    """None stands for the default. MXNet passed over unknown names, so programs have them; they get a warning."""
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    values = {}
    for name, value in given.items():
        if name not in fields:
            hint = "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(name, fields, 1, 0.8))
            warnings.warn(f"{owner} has no option {name}, so it has no effect{hint}", stacklevel=3)
        elif value is not None:
            try:
                values[name] = parser_for(fields[name].type)(value)
            except ValueError as error:
                raise MXNetError(f"{owner}: {name} must be {error}, not {value!r}") from None
    required = [name for name, field in fields.items() if field.default is dataclasses.MISSING]
    if missing := [name for name in required if name not in values]:
        raise MXNetError(f"{owner} needs {' and '.join(missing)}")
    return kind(**values)
