"""How a kernel reports bad data: through a word of host memory, which is read whenever the host has waited."""

import ctypes

from glueball.backends.cpu.interpreter import blame
from glueball.core.errors import IndexOutOfRange, MXNetError
from glueball.core.primitives.elementwise import DIVISION_BY_ZERO
from glueball.core.primitives.indexing import INDEX_OUT_OF_RANGE
from glueball.core.tensor import Origin

DIVIDED_BY_ZERO, BAD_INDEX = 1, 2
_FAULTS = 4

_ERRORS = {DIVIDED_BY_ZERO: MXNetError(DIVISION_BY_ZERO), BAD_INDEX: IndexOutOfRange(INDEX_OUT_OF_RANGE)}


class Status:
    """A kernel writes its tag plus the fault's number, unless the word already holds an earlier one."""

    def __init__(self, address: int) -> None:
        self.address = address
        self._word = ctypes.c_int32.from_address(address)
        self._word.value = 0
        self._suspects: dict[tuple[str, str], int] = {}

    def tag_for(self, origin: Origin | None) -> int:
        title = ("an operator", "") if origin is None else (origin.operator, origin.name)
        return _FAULTS * self._suspects.setdefault(title, len(self._suspects))

    def check(self) -> None:
        if reported := self._word.value:
            self._word.value = 0
            suspect, fault = divmod(reported, _FAULTS)
            raise blame(_ERRORS[fault], Origin(*list(self._suspects)[suspect]))
