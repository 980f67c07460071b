"""Setting up, starting, stopping and reading the profiler."""

import dataclasses
import os
import warnings
from typing import Any

from glueball.core.errors import InvalidValue, MXNetError
from glueball.tools.profiling import Settings, profiler

_NO_SERVERS = "only the calling process can be profiled, not a kvstore's servers"
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def _require_worker(profile_process: str) -> None:
    if profile_process != "worker":
        raise InvalidValue(f"profile_process must be 'worker', not {profile_process!r}: {_NO_SERVERS}")


def _parsed(name: str, value: Any) -> Any:
    if name == "filename":
        path = os.path.abspath(os.fsdecode(value))
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path)):
            raise InvalidValue(f"filename must name a file in a folder that exists, not {os.fsdecode(value)!r}")
        return path
    if name == "dump_period":
        if not 0 < float(value) < float("inf"):
            raise InvalidValue(f"dump_period must be a positive number of seconds, not {value!r}")
        return float(value)
    if str(value).lower() not in _TRUTHS:
        raise InvalidValue(f"{name} must be True or False, not {value!r}")
    return _TRUTHS[str(value).lower()]


def set_config(**kwargs: Any) -> None:
    """Choose what is recorded and where it goes. A setting that is left out returns to its default.

    filename: the trace, "profile.json" by default.
    profile_symbolic, profile_imperative: time hybridized blocks and executors, and single operators.
    profile_memory: count the bytes of the arrays that are made.
    profile_api: time the compiler. These four are on by default, and profile_all turns them all on.
    continuous_dump: write the trace every `dump_period` seconds and on stopping; on by default.
    aggregate_stats: keep the statistics that `dumps` gives; off by default.
    """
    _require_worker(kwargs.pop("profile_process", "worker"))
    known = [field.name for field in dataclasses.fields(Settings)]
    if unknown := kwargs.keys() - known:
        raise InvalidValue(f"the profiler has no setting {unknown.pop()!r}; it has {', '.join(known)}")
    given = {"filename": Settings.filename} | kwargs
    profiler.configure(Settings(**{name: _parsed(name, value) for name, value in given.items()}))


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start ("run") or end ("stop") recording."""
    _require_worker(profile_process)
    if state not in ("run", "stop"):
        raise InvalidValue(f"state must be 'run' or 'stop', not {state!r}")
    profiler.set_running(state == "run")


def pause(profile_process: str = "worker") -> None:
    """Record nothing until `resume`."""
    _require_worker(profile_process)
    profiler.set_paused(True)


def resume(profile_process: str = "worker") -> None:
    """Record again."""
    _require_worker(profile_process)
    profiler.set_paused(False)


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Add what has been recorded to the trace. If `finished`, also stop; the next run then begins the file anew."""
    _require_worker(profile_process)
    profiler.dump(finished)


def dumps(reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False) -> str:
    """The statistics as a "table" or as "json"; empty without `aggregate_stats`. `reset` then clears them.

    Rows are sorted by "total", "avg", "min", "max" or "count".
    """
    if format not in ("table", "json"):
        raise InvalidValue(f"format must be 'table' or 'json', not {format!r}")
    return profiler.statistics(format == "json", sort_by, ascending, reset)


def set_kvstore_handle(handle: Any) -> None:
    """MXNet reaches a kvstore's servers through this handle. None, for no servers, is all that can be honoured."""
    if handle is not None:
        raise MXNetError(_NO_SERVERS)


def _warn_renamed(old: str, new: str) -> None:
    warnings.warn(f"mx.profiler.{old} is the old name of mx.profiler.{new}", DeprecationWarning, stacklevel=3)


def profiler_set_config(mode: str = "symbolic", filename: str = "profile.json") -> None:
    """The old form of `set_config`: it records graphs only ("symbolic") or everything ("all")."""
    _warn_renamed("profiler_set_config", "set_config")
    _set_mode(mode, filename)


def _set_mode(mode: str, filename: str) -> None:
    if mode not in ("symbolic", "all"):
        raise InvalidValue(f"mode must be 'symbolic' or 'all', not {mode!r}")
    others = dict.fromkeys(("profile_imperative", "profile_memory", "profile_api"), mode == "all")
    set_config(filename=filename, **others)


def profiler_set_state(state: str = "stop") -> None:
    """The old name of `set_state`."""
    _warn_renamed("profiler_set_state", "set_state")
    set_state(state)


def dump_profile() -> None:
    """The old name of `dump`."""
    _warn_renamed("dump_profile", "dump")
    dump()


if os.environ.get("MXNET_PROFILER_AUTOSTART") == "1":
    _set_mode("symbolic" if os.environ.get("MXNET_PROFILER_MODE") == "0" else "all", Settings.filename)
    set_state("run")
