"""What the profiler records, and its two forms: a trace for Chrome or Perfetto, and aggregate statistics."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

MEMORY = "Device Storage"
_COLUMNS = {"total": "Total", "avg": "Avg", "min": "Min", "max": "Max", "count": "Count"}


class Record(NamedTuple):
    """A span nests within its thread's other spans; an interval, such as a task, may overlap them anyhow."""

    kind: Literal["span", "interval", "counter", "mark"]
    category: str
    name: str
    time: int  # of `perf_counter_ns`
    value: float  # the nanoseconds that it lasted, or the counter's value
    thread: int
    details: Mapping[str, Any] = {}


class TraceFile:
    """A file in the Trace Event format, which is whole JSON after every `append`."""

    _END = b"\n]}\n"

    def __init__(self, path: str) -> None:
        self.path = path
        self._length = 0  # without the end
        self._intervals = 0

    def append(self, records: Iterable[Record]) -> None:
        process = os.getpid()
        events = (event | {"pid": process} for record in records for event in self._events(record))
        text = "".join(f",\n{json.dumps(event)}" for event in events)
        if not os.path.exists(self.path):
            self._length = 0
        if not self._length:
            title = {"ph": "M", "name": "process_name", "pid": process, "args": {"name": "mxnet"}}
            text = f'{{"displayTimeUnit": "ms", "traceEvents": [\n{json.dumps(title)}{text}'
        with open(self.path, "r+b" if self._length else "wb") as file:
            file.seek(self._length)
            file.write(text.encode() + self._END)
            file.truncate()
        self._length += len(text)

    def _events(self, record: Record) -> Iterator[dict[str, Any]]:
        event = {"name": record.name, "cat": record.category, "ts": record.time / 1e3, "tid": record.thread}
        if record.kind == "span":
            yield event | {"ph": "X", "dur": record.value / 1e3, "args": record.details}
        elif record.kind == "interval":
            self._intervals += 1
            yield event | {"ph": "b", "id": self._intervals}
            yield event | {"ph": "e", "id": self._intervals, "ts": (record.time + record.value) / 1e3}
        elif record.kind == "counter":
            yield event | {"ph": "C", "args": {record.name: record.value}}
        else:
            yield event | {"ph": "i", "s": record.details["reach"]}


@dataclass
class _Tally:
    least: float
    most: float
    total: float = 0
    count: int = 0


class Aggregate:
    """Statistics by category and name, in the sections Time, Memory and Counter."""

    _UNITS = {"Time": ("ms", 1e6), "Memory": ("kB", 1e3), "Counter": ("", 1)}

    def __init__(self) -> None:
        self._tallies: dict[tuple[str, str, str], _Tally] = {}

    def add(self, record: Record) -> None:
        if record.kind == "mark":
            return
        section = "Time" if record.kind != "counter" else "Memory" if record.category == MEMORY else "Counter"
        key, value = (section, record.category, record.name), record.value
        tally = self._tallies.get(key) or self._tallies.setdefault(key, _Tally(value, value))
        tally.least, tally.most = min(tally.least, value), max(tally.most, value)
        tally.total += value
        tally.count += 1

    def sections(self, sort_by: str, ascending: bool) -> dict[str, dict[str, dict[str, dict[str, float]]]]:
        if sort_by not in _COLUMNS:
            raise ValueError(f"sort_by must be one of {', '.join(_COLUMNS)}, not {sort_by!r}")
        rows = []
        for key, tally in self._tallies.items():
            values = {"Total": tally.total, "Min": tally.least, "Max": tally.most, "Avg": tally.total / tally.count}
            if key[0] != "Time":  # levels do not add up
                del values["Total"]
            unit = self._UNITS[key[0]][1]
            rows.append((key, {"Count": tally.count} | {name: value / unit for name, value in values.items()}))
        rows.sort(key=lambda row: row[1].get(_COLUMNS[sort_by], row[1]["Max"]), reverse=not ascending)
        sections: dict[str, dict[str, dict[str, dict[str, float]]]] = {section: {} for section in self._UNITS}
        for (section, category, name), row in sorted(rows, key=lambda row: row[0][1]):
            sections[section].setdefault(category, {})[name] = row
        return sections

    def as_json(self, sort_by: str, ascending: bool) -> str:
        return json.dumps({**self.sections(sort_by, ascending), "Unit": {"Time": "ms", "Memory": "kB"}}, indent=1)

    def as_tables(self, sort_by: str, ascending: bool) -> str:
        parts = ["Profile Statistics:"]
        for section, categories in self.sections(sort_by, ascending).items():
            unit = self._UNITS[section][0]
            for category, rows in categories.items():
                _, *measures = next(iter(rows.values()))
                lines = [["Name", "Count", *(f"{name} ({unit})" if unit else name for name in measures)]]
                lines += [[name, str(row["Count"]), *(f"{row[m]:.4f}" for m in measures)] for name, row in rows.items()]
                parts.append(f"{category}\n{'=' * len(category)}\n{aligned(lines)}")
        return "\n\n".join(parts) + "\n"


def aligned(rows: list[list[str]], texts: int = 1) -> str:
    """A table whose first `texts` columns are flush left, and whose numbers are flush right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    pads = [str.ljust] * texts + [str.rjust] * (len(widths) - texts)
    return "\n".join("  ".join(pad(*cell) for pad, cell in zip(pads, zip(row, widths))).rstrip() for row in rows)
