"""Object code on disk, shared between processes. A missing, damaged or read-only cache only costs time."""

import contextlib
import functools
import hashlib
import os
import tempfile
import time
from pathlib import Path

_ABANDONED_AFTER_SECONDS = 3600


def folder() -> Path | None:
    chosen = os.environ.get("GLUEBALL_CACHE")
    if chosen:
        return None if chosen == "off" else Path(chosen)
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    return Path(base) / "glueball"


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> bytes | None:
    """The code stored under `key`. Its checksum is verified, because LLVM would die on a damaged object."""
    if (root := folder()) is None:
        return None
    try:
        content = (root / f"{key}.kernel").read_bytes()
    except OSError:
        return None
    digest, code = content[:32], content[32:]
    return code if digest == _digest(key, code) else None


def store(key: str, code: bytes) -> None:
    if (root := folder()) is None:
        return
    with contextlib.suppress(OSError):
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        _sweep(root)
        handle, temporary = tempfile.mkstemp(dir=root, prefix="kernel", suffix=".partial")
        try:
            with open(handle, "wb") as file:
                file.write(_digest(key, code) + code)
            os.replace(temporary, root / f"{key}.kernel")  # atomic, so a reader sees all of it or none
        finally:
            Path(temporary).unlink(missing_ok=True)


@functools.cache
def _sweep(root: Path) -> None:
    """Remove what writers left when they were killed. Once in a process is enough."""
    for path in root.glob("kernel*.partial"):
        with contextlib.suppress(OSError):  # another process may be doing the same
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                path.unlink()
