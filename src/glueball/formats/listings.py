"""The text files beside a RecordIO file: `.idx` (keys and offsets) and `.lst` (images and labels)."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from glueball.core.errors import MXNetError
from glueball.formats.files import Path, replacing
from glueball.formats.text import Line, lines_of, quoted


class ListEntry(NamedTuple):
    key: int
    labels: tuple[float, ...]
    path: str


def read_index(path: Path, key_type: Callable[[str], Any]) -> Iterator[tuple[Any, int]]:
    """Each key with the offset of its record."""
    for line in lines_of(path):
        try:
            key, offset = line.text.rsplit(None, 1)
            entry = key_type(key), int(offset)
        except ValueError:
            kind = getattr(key_type, "__name__", "a key")
            raise line.error(f"a key ({kind}), a tab and an offset are expected, not {quoted(line.text)}") from None
        if not 0 <= entry[1] < 1 << 63:
            raise line.error(f"{quoted(offset)} cannot be an offset")
        yield entry


def index_line(key: Any, offset: int) -> bytes:
    text = str(key)
    if not text or text != text.strip() or any(character in text for character in "\t\r\n\0"):
        raise MXNetError(f"the key {text!r} cannot be stored: it is empty, or has tabs, line ends or space around it")
    return f"{text}\t{offset}\n".encode()


def _entry(line: Line, label_width: int | None) -> ListEntry:
    fields = [field.strip() for field in line.text.split("\t" if "\t" in line.text else None)]
    labels = fields[1:-1] if label_width is None else fields[1 : 1 + label_width]
    if len(labels) < (label_width or 1):
        wanted = "labels and a path" if label_width is None else f"{label_width} label(s)"
        raise line.error(f"an index, then {wanted}, separated by tabs, are expected, not {quoted(line.text)}")
    if not (fields[0].isdecimal() and len(fields[0]) <= 20 and int(fields[0]) < 1 << 64):
        raise line.error(f"the index {quoted(fields[0])} is not a whole number from 0 to 2**64 - 1")
    numbers = []
    for label in labels:
        try:
            numbers.append(float(label))
        except ValueError:
            hint = "; write decimals with a point" if "," in label else ""
            raise line.error(f"the label {quoted(label)} is not a number{hint}") from None
    return ListEntry(int(fields[0]), tuple(numbers), fields[-1])


def read_list(path: Path, label_width: int | None = None) -> list[ListEntry]:
    """The entries in their order. With `label_width`, only that many labels are read, and no path need follow."""
    entries, first_lines = [], dict[int, int]()
    for line in lines_of(path):
        entry = _entry(line, label_width)
        if first_lines.setdefault(entry.key, line.number) != line.number:
            raise line.error(f"the index {entry.key} was already used on line {first_lines[entry.key]}")
        entries.append(entry)
    return entries


def write_list(path: Path, entries: Iterable[ListEntry]) -> None:
    with replacing(path) as file:
        for key, labels, image in entries:
            if image != image.strip() or any(character in image for character in "\t\r\n"):
                raise MXNetError(f"{image!r} cannot be listed: it has tabs, line ends or space around it")
            fields = [str(key), *(f"{label:f}" for label in labels), image]
            file.write(("\t".join(fields) + "\n").encode(errors="surrogateescape"))
