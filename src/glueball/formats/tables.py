"""Tables of numbers in text, read as streams of rows: CSV and LibSVM. docs/data.md has the rules."""

import contextlib
import csv
import itertools
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import numpy as np

from glueball.formats.files import Path
from glueball.formats.text import Line, files_of, lines_of, quoted

_SEPARATORS = ",;\t"
# Also numbers that are written wrongly, so that their row is refused and not skipped.
_NUMERIC_FIELD = re.compile(r"[-+−]?(?:\.?\d[\d.' ]*(?:e[-+]?\d+)?|nan|inf|infinity)", re.I)
_NOT_PLAIN_INTEGERS = re.compile(r"[^-+0-9,;\s]|[0-9]{19}")
_NUMBERS_PER_BLOCK = 1 << 16


def _is_heading(text: str, width: int) -> bool:
    """Whether a line has no number for a field, or starts with words and is too short for a row."""
    fields = [field.strip("\"' ") for field in re.split(f"[{_SEPARATORS}]", text.rstrip(_SEPARATORS + " "))]
    numeric = [_NUMERIC_FIELD.fullmatch(field) for field in fields]
    return not any(numeric) or (len(fields) < width and bool(fields[0]) and not numeric[0])


def _data_lines(path: str, width: int) -> Iterator[Line]:
    """The lines below the titles and headers."""
    # Spreadsheets save an empty row as separators alone.
    lines = (line for line in lines_of(path) if line.text.strip(_SEPARATORS + '" '))
    first = None
    for line in lines:
        if not _is_heading(line.text, width):
            if first is not None:
                skipped = f"the header above line {line.number} is skipped: {quoted(first.text)}"
                warnings.warn(f"{path}: {skipped}", stacklevel=2)
            yield line
            yield from lines
            return
        first = first or line
    if first is not None:
        raise first.error(f"neither {quoted(first.text)} nor any later line holds numbers")


def _number(field: str, dtype: np.dtype) -> int | float:
    if dtype.kind == "f":
        return float(field)
    try:
        exact, limits = Decimal(field), np.iinfo(dtype)  # "3.0" and "3e0" are integers too
        if limits.min <= exact <= limits.max and exact == exact.to_integral_value():
            return int(exact)
    except InvalidOperation:
        pass
    raise ValueError(field)


def _careful_row(line: Line, separator: str, width: int, dtype: np.dtype) -> list[int | float]:
    try:
        [fields] = csv.reader([line.text.rstrip(separator + " ")], delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise line.error(str(error)) from None
    row = []
    for column, field in enumerate(fields, 1):
        try:
            row.append(_number(field, dtype))
        except ValueError:
            cause = f"{quoted(field)} is not a number that {dtype} holds" if field.strip() else "the value is missing"
            hint = "; write decimals with a point, and no thousands separators" if "," in field else ""
            raise line.error(f"column {column}: {cause}{hint}") from None
    if len(row) != width:
        hint = " (a decimal comma splits a number in two)" if len(row) > width and separator == "," else ""
        raise line.error(f"the row has {len(row)} values, but the given shape has {width}{hint}")
    return row


def _block(lines: list[Line], separator: str, width: int, dtype: np.dtype) -> np.ndarray:
    texts, is_float = [line.text for line in lines], dtype.kind == "f"
    # Older NumPy would cut a fraction or a huge number down to an integer.
    if is_float or not any(map(_NOT_PLAIN_INTEGERS.search, texts)):
        with contextlib.suppress(ValueError):
            block = np.loadtxt(texts, dtype if is_float else np.int64, comments=None, delimiter=separator, ndmin=2)
            if block.shape == (len(lines), width) and (is_float or (block.astype(dtype) == block).all()):
                return block.astype(dtype, copy=False)
    with np.errstate(over="ignore"):
        return np.array([_careful_row(line, separator, width, dtype) for line in lines], dtype)


def csv_rows(source: Path, width: int, dtype: np.dtype) -> Iterator[np.ndarray]:
    """Each row as a vector of `width` numbers."""
    for path in files_of(source):
        lines, separator = _data_lines(path, width), None
        while block := list(itertools.islice(lines, max(_NUMBERS_PER_BLOCK // width, 1))):
            first = block[0].text
            separator = separator or (";" if ";" in first else "\t" if re.search(r"[^,\s] *\t *[^,\s]", first) else ",")
            yield from _block(block, separator, width, dtype)


class SparseRow(NamedTuple):
    label: float
    columns: np.ndarray
    values: np.ndarray


def libsvm_lines(source: Path) -> Iterator[Line]:
    """The lines that hold a row."""
    return (line for path in files_of(source) for line in lines_of(path) if not line.text.startswith("#"))


def libsvm_row(line: Line, width: int) -> SparseRow:
    """The row with its columns in ascending order. A query id is read past."""
    field, *pairs = line.text.partition("#")[0].split()
    expected = "a label"
    features: dict[int, float] = {}
    try:
        label = float(field)  # "3:0.5" is more likely a row without its label than a label with a weight
        expected = "index:value"
        for field in pairs[1:] if pairs and pairs[0].startswith("qid:") else pairs:
            index, _, value = field.partition(":")
            column = int(index)
            if column in features:
                raise line.error(f"the index {column} appears twice")
            features[column] = float(value)
    except ValueError:
        hint = "; write decimals with a point, and separate fields by spaces" if set(field) & set(",;") else ""
        raise line.error(f"{expected} is expected, not {quoted(field)}{hint}") from None
    columns = sorted(features)
    if columns and not 0 <= columns[0] <= columns[-1] < width:
        outside = columns[0] if columns[0] < 0 else columns[-1]
        raise line.error(f"the index {outside} lies outside the shape ({width},); indices count from 0")
    return SparseRow(label, np.array(columns, np.int64), np.array([features[column] for column in columns]))
