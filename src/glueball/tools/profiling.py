"""The state of the process's one profiler: its settings, whether it runs, and where its records go."""

import atexit
import os
import threading
import warnings
from collections import Counter
from dataclasses import dataclass

from glueball.backends.watch import watch
from glueball.core.errors import MXNetError
from glueball.core.forking import in_forked_child
from glueball.runtime.watching import watchers
from glueball.tools.stopwatch import Stopwatch
from glueball.tools.timeline import MEMORY, Aggregate, Record, TraceFile


@dataclass(frozen=True)
class Settings:
    filename: str = "profile.json"
    profile_all: bool = False
    profile_symbolic: bool = True
    profile_imperative: bool = True
    profile_memory: bool = True
    profile_api: bool = True
    continuous_dump: bool = True
    dump_period: float = 1.0
    aggregate_stats: bool = False


class Profiler:
    def __init__(self) -> None:
        self.settings, self.stopwatch = Settings(), Stopwatch()
        self._begin()
        atexit.register(self._at_exit)
        in_forked_child(self._in_child)

    def _begin(self) -> None:
        self._lock = threading.RLock()
        self._is_running = self._is_paused = False
        self._is_finished = True  # nothing has run since the last file was completed
        self._stop_dumping = threading.Event()
        self._aggregate = Aggregate()
        self._unwritten: list[Record] = []
        self._bytes: Counter[str] = Counter()
        self._file: TraceFile | None = None

    def _in_child(self) -> None:
        """A DataLoader's worker must not write to its parent's file."""
        self.stopwatch.records.clear()
        self._begin()
        self._apply()

    def configure(self, settings: Settings) -> None:
        with self._lock:
            self._collect()
            self.settings, stopwatch = settings, self.stopwatch
            for part in ("symbolic", "imperative", "memory", "api"):
                setattr(stopwatch, part, settings.profile_all or getattr(settings, f"profile_{part}"))
            self._restart_dumping()

    def set_running(self, is_running: bool) -> None:
        with self._lock:
            was_running, self._is_running, self._is_paused = self._is_running, is_running, False
            self._is_finished &= not is_running
            self._apply()
            self._restart_dumping()
            if was_running and not is_running and self.settings.continuous_dump:
                self._write()

    def set_paused(self, is_paused: bool) -> None:
        """Resuming also starts a profiler that has not been started, as programs for MXNet expect."""
        with self._lock:
            if not is_paused and not self._is_running:
                self.set_running(True)
            self._is_paused = is_paused
            self._apply()

    def _apply(self) -> None:
        is_on, stopwatch = self._is_running and not self._is_paused, self.stopwatch
        if is_on != stopwatch.is_on:
            stopwatch.is_on, watch.observer = is_on, stopwatch.stepped if is_on else None
            (watchers.add if is_on else watchers.remove)(stopwatch)

    def _restart_dumping(self) -> None:
        self._stop_dumping.set()
        if self._is_running and self.settings.continuous_dump:
            self._stop_dumping = threading.Event()
            threading.Thread(target=self._keep_dumping, args=[self._stop_dumping], name="profiler", daemon=True).start()

    def _keep_dumping(self, stop: threading.Event) -> None:
        while not stop.wait(self.settings.dump_period):
            with self._lock:
                if not stop.is_set() and not self._write_or_warn():
                    return

    def _collect(self) -> None:
        records = self.stopwatch.records
        for _ in range(len(records)):
            record = records.popleft()
            if record.category == MEMORY and "shown" in record.details:
                self._bytes[record.name] += int(record.value)
                if not record.details["shown"]:
                    continue
                record = record._replace(value=self._bytes[record.name])
            self._unwritten.append(record)
            if self.settings.aggregate_stats:
                self._aggregate.add(record)

    def _write(self) -> None:
        self._collect()
        if self._file is None or self._file.path != self.settings.filename:
            self._file = TraceFile(self.settings.filename)
        try:
            self._file.append(self._unwritten)
        except OSError as error:
            raise MXNetError(f"the profile cannot be written, and is kept for the next dump: {error}") from None
        self._unwritten = []

    def _write_or_warn(self) -> bool:
        try:
            self._write()
        except MXNetError as error:
            warnings.warn(str(error), stacklevel=1)
            return False
        return True

    def dump(self, finished: bool) -> None:
        with self._lock:
            if finished:
                self.set_running(False)
            is_complete = self._is_finished and self._file is None and os.path.exists(self.settings.filename)
            if not is_complete:  # or else a second dump would empty it
                self._write()
            if finished or is_complete:
                self._is_finished, self._file = True, None

    def statistics(self, as_json: bool, sort_by: str, ascending: bool, reset: bool) -> str:
        with self._lock:
            self._collect()
            text = (self._aggregate.as_json if as_json else self._aggregate.as_tables)(sort_by, ascending)
            if reset:
                self._aggregate = Aggregate()
            return text if self.settings.aggregate_stats else ""

    def _at_exit(self) -> None:
        with self._lock:
            self._stop_dumping.set()
            self._collect()
            if self._unwritten:
                self._write_or_warn()


profiler = Profiler()
