"""Reading the lines of text files, whatever editor or system saved them."""

import io
import os
from collections.abc import Iterator
from typing import NamedTuple

from glueball.core.errors import MXNetError
from glueball.formats.files import Path, local_path, reading

_LONGEST_QUOTE = 60


class Line(NamedTuple):
    path: str
    number: int
    text: str

    def error(self, cause: str) -> MXNetError:
        return MXNetError(f"{self.path}: line {self.number}: {cause}")


def quoted(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def files_of(source: Path) -> list[str]:
    """The files that a data set's name stands for: one file, those of a folder, or several joined by semicolons."""
    name = local_path(source)
    found = []
    for part in [name] if os.path.exists(name) else filter(None, name.split(";")):
        if os.path.isdir(part):
            found += sorted(entry.path for entry in os.scandir(part) if entry.is_file() and entry.name[0] != ".")
        else:
            found.append(part)
    if not found:
        raise MXNetError(f"{name!r} names no file")
    return found


def lines_of(path: Path) -> Iterator[Line]:
    """The lines that are not blank, without the space around them."""
    name = local_path(path)
    # Bytes that are not UTF-8 may be a file name in a list, and must reach the file system as they are.
    with reading(name) as file, io.TextIOWrapper(file, "utf-8-sig", "surrogateescape") as decoded:
        for number, text in enumerate(decoded, 1):
            line = Line(name, number, text.strip())
            if "\0" in text:
                raise line.error("this is not UTF-8 text; if it is UTF-16 or compressed, save it as plain UTF-8")
            if line.text:
                yield line
