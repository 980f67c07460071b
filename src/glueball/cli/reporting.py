"""What a command prints: tables for people, or one JSON object."""

import argparse
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any


def add_json(parser: argparse.ArgumentParser, examples: str) -> None:
    """The flag that all reporting commands have, and the examples that end their help."""
    parser.add_argument("--json", action="store_true", help="print one JSON object instead of text")
    parser.formatter_class, parser.epilog = argparse.RawDescriptionHelpFormatter, examples


def _device(text: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(cpu|gpu)(?::(\d+))?", text)):
        raise argparse.ArgumentTypeError(f"a device is written as cpu, gpu or gpu:1, not {text!r}")
    return match[1], int(match[2] or 0)


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", "--ctx", type=_device, default="cpu", help="cpu (the default), gpu or gpu:N")


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def printable(text: object) -> str:
    """A name from a file cannot move the cursor or start a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))


def shape_text(shape: Sequence[Any] | None) -> str:
    return "?" if shape is None else "x".join("?" if extent is None else str(extent) for extent in shape) or "scalar"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def size_text(size: float) -> str:
    power = min(int(math.log10(max(size, 1))) // 3, 3)
    return f"{size / 1000**power:.{1 if power else 0}f} {('B', 'kB', 'MB', 'GB')[power]}"


def table(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become the strings "nan", "inf" and "-inf"."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_strict, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def show(arguments: argparse.Namespace, facts: Mapping[str, Any], lines: Callable[[Any], Iterable[str]]) -> None:
    print(json.dumps(_strict(facts)) if arguments.json else "\n".join(map(printable, lines(facts))))
