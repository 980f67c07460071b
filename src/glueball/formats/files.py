"""Opening files, with errors that name them and saves that cannot be left half done."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from glueball.core.errors import MXNetError

Path: TypeAlias = str | os.PathLike[str]


def local_path(path: Path) -> str:
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"a file name must be a string or a path, not {type(path).__name__}")
    text = os.fsdecode(path).removeprefix("file://")
    if text.startswith(("s3://", "hdfs://", "http://", "https://")):
        raise MXNetError(f"{text}: only local files are supported")
    return text


@contextlib.contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    name = local_path(path)
    try:
        with open(name, "rb") as file:
            yield file
    except OSError as error:
        raise MXNetError(f"{name}: cannot be read: {error.strerror or error}") from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on disk. A link is followed, and kept."""
    name = local_path(path)
    try:
        if os.path.exists(name) and not os.path.isfile(name):  # a pipe or a device cannot be replaced
            with open(name, "wb") as file:
                yield file
            return
        target = os.path.realpath(name)
        draft = os.path.join(os.path.dirname(target), f".{secrets.token_hex(8)}.partial")
        try:
            with open(draft, "xb") as file:
                with contextlib.suppress(OSError):  # there may be no earlier file, or no permissions on this disk
                    os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(draft)
    except OSError as error:
        raise MXNetError(f"{name}: cannot be written: {error.strerror or error}") from error
