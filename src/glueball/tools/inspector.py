"""`glueball.inspect`: print, check and dump the values of an array."""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from glueball.formats.files import replacing

_CHECKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "nan": np.isnan,
    "infinite": np.isinf,
    "positive_infinite": lambda x: np.isinf(x) & (x > 0),
    "negative_infinite": lambda x: np.isinf(x) & (x < 0),
    "finite": np.isfinite,
    "abnormal": lambda x: ~np.isfinite(x),
    "negative": lambda x: x < 0,
    "zero": lambda x: x == 0,
    "positive": lambda x: x > 0,
}
_SUMMARIZED = ("nan", "positive_infinite", "negative_infinite", "negative", "zero", "positive")


class Inspection:
    """An array's values as they were when `inspect` was called. Print it for a summary."""

    def __init__(self, values: np.ndarray, place: str) -> None:
        self._values, self._place = values, place

    def check(self, test: str | Callable[[np.ndarray], np.ndarray]) -> list[tuple[int, ...]]:
        """The coordinates of the elements that pass `test`, in row-major order.

        It is "nan", "infinite", "positive_infinite", "negative_infinite", "finite", "abnormal" (NaN or infinite),
        "negative", "zero", "positive", or a function from a NumPy array to a mask of its shape.
        """
        if isinstance(test, str) and test not in _CHECKS:
            raise ValueError(f"there is no check {test!r}; the checks are {', '.join(_CHECKS)}")
        mask = np.asarray((_CHECKS[test] if isinstance(test, str) else test)(self._values))
        if mask.shape != self._values.shape:
            raise ValueError(f"a check must give a mask of the array's shape {self._values.shape}, not {mask.shape}")
        return list(map(tuple, np.argwhere(mask).tolist()))

    def dump(self, path: str | os.PathLike[str]) -> None:
        """Write the values to `path` in NumPy's .npy format."""
        with replacing(path) as file:
            np.save(file, self._values)

    def to_string(self) -> str:
        """Every value, with all its digits."""
        return np.array2string(self._values, threshold=sys.maxsize, floatmode="unique")

    def __repr__(self) -> str:
        values = self._values
        lines = [f"{values.dtype} {values.shape}{self._place}"]
        if (finite := values[np.isfinite(values)]).size:
            wide = finite.astype(np.float64)
            unit = np.abs(wide).max() or 1.0  # so that the squares of huge values do not overflow
            spread = f"mean {(wide / unit).mean() * unit:.6g}, deviation {(wide / unit).std() * unit:.6g}"
            lines.append(f"finite values: from {finite.min()!s} to {finite.max()!s}, {spread}")
        for name in _SUMMARIZED:
            if count := np.count_nonzero(mask := _CHECKS[name](values)):
                first = tuple(map(int, np.unravel_index(np.argmax(mask), values.shape)))
                lines.append(f"{name}: {count:,}, first at {first}")
        return "\n".join([*lines, np.array2string(values, threshold=100)])


def inspect(array: Any) -> Inspection:
    """A snapshot of a dense, sparse or NumPy array on any device, to print, `check` or `dump`."""
    if hasattr(array, "asnumpy") and hasattr(array, "_spec"):
        values, place = np.array(array.asnumpy()), f" on {array._spec.device}"
    elif isinstance(array, np.ndarray) and array.dtype.kind in "biuf":
        values, place = array.copy(), ""
    else:
        raise TypeError(
            f"inspect takes an array of numbers, not {type(array).__name__}; "
            "inside a hybridized block there are no values, so use register_op_hook or glueball.detect_nan"
        )
    values.flags.writeable = False
    return Inspection(values, place)
