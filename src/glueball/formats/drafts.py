"""Files that are written over a long time, and take the place of earlier ones only when they are closed."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence

from glueball.core.errors import MXNetError
from glueball.core.interrupts import interrupts_held
from glueball.formats.files import Path, local_path


class Draft:
    """Unlike `files.replacing` it has no buffer and no clean-up of its own, so a forked child cannot disturb it."""

    def __init__(self, path: Path) -> None:
        self.name = local_path(path)
        self.target = os.path.realpath(self.name)
        self.size = 0
        self._is_kept = False
        self._in_place = os.path.exists(self.name) and not os.path.isfile(self.name)  # a pipe or a device
        hidden = os.path.join(os.path.dirname(self.target), f".{secrets.token_hex(8)}.partial")
        self._path = self.name if self._in_place else hidden
        with self._naming_errors():
            self._file = open(self._path, "wb" if self._in_place else "xb", buffering=0)  # noqa: SIM115
        if not self._in_place:
            with contextlib.suppress(OSError):  # there may be no earlier file
                shutil.copymode(self.target, self._path)

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MXNetError(f"{self.name}: cannot be written: {error.strerror or error}") from error

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        with self._naming_errors():
            while rest:
                rest = rest[self._file.write(rest) :]
        self.size += len(data)

    def leave(self) -> None:
        """Let go of the file, which another process goes on writing."""
        self._file.close()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()
            if not (self._in_place or self._is_kept):
                os.unlink(self._path)

    @staticmethod
    def publish(drafts: Sequence["Draft"]) -> None:
        """Put the drafts in place, once all of them are on disk."""
        hidden = [draft for draft in drafts if not draft._in_place]
        try:
            for draft in hidden:
                with draft._naming_errors():
                    os.fsync(draft._file.fileno())
                    draft._file.close()
            with interrupts_held():  # an old index does not fit new records
                Draft._move_into_place(hidden)
        finally:
            for draft in drafts:
                draft.discard()

    @staticmethod
    def _move_into_place(drafts: Sequence["Draft"]) -> None:
        """Windows replaces no file that is open. Whole drafts may have taken hours, so those that cannot move stay."""
        for position, draft in enumerate(drafts):
            try:
                os.replace(draft._path, draft.target)
            except OSError as error:
                for left in drafts[position:]:
                    left._is_kept = True
                places = " and ".join(f"{left._path} to {left.target}" for left in drafts[position:])
                cause = error.strerror or error
                raise MXNetError(f"{draft.name}: cannot be replaced: {cause}. Close it, and rename {places}") from error
