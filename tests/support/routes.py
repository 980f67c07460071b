"""Forcing the compiled or the interpreted route inside one process."""

import os
from contextlib import contextmanager
from unittest import mock

from glueball.runtime.dispatch import clear_programs


@contextmanager
def forced_route(choice):
    """Operators, and graphs first called inside, take this `GLUEBALL_COMPILE` route."""
    clear_programs()
    with mock.patch.dict(os.environ, GLUEBALL_COMPILE=choice):
        try:
            yield
        finally:
            clear_programs()
