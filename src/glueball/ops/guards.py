"""Checks of values, which can only be made when a graph runs."""

import functools

import numpy as np

from glueball.core import primitives as p
from glueball.core.dtypes import boolean
from glueball.core.errors import InvalidValue
from glueball.core.tensor import Tensor


def refuse_unless(truth: np.ndarray, message: str) -> bool:
    if not truth.all():
        raise InvalidValue(message)
    return True


def guard(holds: Tensor, message: str) -> Tensor:
    """A 0-d True, once all of `holds` has turned out to be. The check is made only if that is used."""
    return p.host_call(functools.partial(refuse_unless, message=message), [holds], [((), boolean)])[0]
