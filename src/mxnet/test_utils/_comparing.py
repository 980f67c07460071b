"""Comparing arrays of MXNet and NumPy, with tolerances that follow their dtypes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet.ndarray import NDArray

__all__ = [
    *("default_atols", "default_numeric_eps", "default_rtols", "effective_dtype"),
    *("get_atol", "get_etol", "get_rtol", "get_tolerance", "get_tols"),
    *("almost_equal", "same", "same_array"),
    *("assert_allclose", "assert_almost_equal", "assert_almost_equal_ignore_nan", "assert_almost_equal_with_err"),
    *("assert_exception", "checkShapes", "compare_ndarray_tuple", "locationError"),
]

Tolerances = dict[np.dtype, float]

_FLOATS = ("float16", "float32", "float64")
_EXACT = ("bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
_BLOCK = 1 << 16  # `isclose` makes several temporaries, which should stay in the cache


def on_host(value: Any) -> np.ndarray:
    return value.asnumpy() if isinstance(value, NDArray) else np.asarray(value)


def _by_dtype(*for_floats: float) -> Tolerances:
    return dict.fromkeys(map(np.dtype, _EXACT), 0.0) | dict(zip(map(np.dtype, _FLOATS), for_floats))


def default_rtols() -> Tolerances:
    return _by_dtype(1e-2, 1e-4, 1e-5)


def default_atols() -> Tolerances:
    return _by_dtype(1e-1, 1e-3, 1e-20)


def default_numeric_eps() -> Tolerances:
    """The steps of finite differences. They are powers of two, so that adding one rounds little."""
    return dict(zip(map(np.dtype, _FLOATS), (2.0**-6, 2.0**-9, 2.0**-14)))


def effective_dtype(dat: Any) -> np.dtype:
    """The dtype whose precision computations on `dat` have."""
    return np.dtype(dat.dtype) if hasattr(dat, "dtype") else np.asarray(dat).dtype


def get_tolerance(dat: Any, tol: Any, default_tol: Tolerances) -> float:
    """`tol` if it is a number; otherwise the entry for the dtype of `dat` in `tol`, or else in `default_tol`."""
    if tol is None or isinstance(tol, dict):
        return (default_tol | {np.dtype(key): value for key, value in (tol or {}).items()})[effective_dtype(dat)]
    return tol


def get_tols(x: Any, y: Any, rtol: Any, atol: Any) -> tuple[float, float]:
    """The relative and the absolute tolerance that suit the less precise of two arrays."""
    relative, absolute = (
        max(get_tolerance(side, given, defaults) for side in (x, y))
        for given, defaults in ((rtol, default_rtols()), (atol, default_atols()))
    )
    return relative, absolute


def get_atol(atol: float | None = None, dtype: Any = np.float64) -> float:
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_rtol(rtol: float | None = None, dtype: Any = np.float64) -> float:
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_etol(etol: float | None = None) -> float:
    """The share of elements that may differ: by default none."""
    return etol or 0


def same(a: Any, b: Any) -> bool:
    """Whether the shapes and all values are equal."""
    return np.array_equal(on_host(a), on_host(b))


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether two arrays are views of the same elements, so that a write to one shows in the other."""
    if array1.shape != array2.shape:
        return False
    before, other = array1.copy(), array2.asnumpy()
    array1[:] = (before.asnumpy() == 0).astype(before.dtype)  # differs from `before` in every element
    follows = same(array1, array2) and not same(array2, other)
    array1[:] = before
    return follows


def _differing(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: bool, use_broadcast: bool) -> np.ndarray:
    left, right = on_host(a), on_host(b)
    if not use_broadcast and left.shape != right.shape:
        raise AssertionError(f"the shapes {left.shape} and {right.shape} differ")
    try:
        np.broadcast_shapes(left.shape, right.shape)
    except ValueError:
        raise AssertionError(f"the shapes {left.shape} and {right.shape} do not broadcast") from None
    rtol, atol = get_tols(left, right, rtol, atol)
    if not rtol and not atol and left.dtype.kind != "f":  # isclose would round large integers
        return np.asarray(left != right)
    if max(left.size, right.size) <= _BLOCK:
        return np.asarray(~np.isclose(left, right, rtol, atol, equal_nan))
    flags: Any = ["external_loop", "buffered", "refs_ok", "zerosize_ok"]
    with np.nditer([left, right, None], flags, op_dtypes=[left.dtype, right.dtype, bool], buffersize=_BLOCK) as blocks:
        for ours, theirs, wrong in blocks:
            wrong[...] = ~np.isclose(ours, theirs, rtol, atol, equal_nan)
        return blocks.operands[2]


def _report(a: Any, b: Any, wrong: np.ndarray, names: Sequence[str], count: int) -> str:
    """The largest differences, where NaN counts as larger than any."""
    left, right = (side[wrong] for side in np.broadcast_arrays(on_host(a), on_host(b)))
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(left.astype(np.float64) - right), nan=np.inf)
    places = np.argwhere(wrong)
    lines = [f"{names[0]} and {names[1]} differ in {len(gaps)} of {wrong.size} elements"]
    for at in np.argsort(-gaps, kind="stable")[:count]:
        lines.append(f"  at {tuple(places[at].tolist())}: {names[0]} = {left[at]}, {names[1]} = {right[at]}")
    return "\n".join(lines)


def almost_equal(
    a: Any, b: Any, rtol: Any = None, atol: Any = None, equal_nan: bool = False, use_broadcast: bool = True
) -> bool:
    """Whether `|a - b| <= atol + rtol * |b|` everywhere."""
    return not _differing(a, b, rtol, atol, equal_nan, use_broadcast).any()


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Any = None,
    atol: Any = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Fail unless `almost_equal`. The message lists the worst elements, as many as the larger of `mismatches`."""
    wrong = _differing(a, b, rtol, atol, equal_nan, use_broadcast)
    if wrong.any():
        raise AssertionError(_report(a, b, wrong, names, max(mismatches)))


def assert_allclose(a: Any, b: Any, rtol: float = 1e-07, atol: float = 0, equal_nan: bool = True) -> None:
    """`assert_almost_equal` with NumPy's defaults."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Any = None,
    atol: Any = None,
    etol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """`assert_almost_equal`, but the share `etol` of the elements may differ."""
    wrong = _differing(a, b, rtol, atol, equal_nan, True)
    if wrong.sum() > get_etol(etol) * wrong.size:
        raise AssertionError(_report(a, b, wrong, names, max(mismatches)))


def assert_almost_equal_ignore_nan(
    a: Any, b: Any, rtol: Any = None, atol: Any = None, names: Sequence[str] = ("a", "b")
) -> None:
    """`assert_almost_equal` for the places where neither side is NaN."""
    wrong = _differing(a, b, rtol, atol, False, True) & ~np.isnan(on_host(a)) & ~np.isnan(on_host(b))
    if wrong.any():
        raise AssertionError(_report(a, b, np.asarray(wrong), names, 10))


def assert_exception(f: Callable[..., Any], exception_type: Any, *args: Any, **kwargs: Any) -> None:
    """Fail unless `f(*args, **kwargs)` raises `exception_type`."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{f!r} did not raise {exception_type!r}")


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Any = None, atol: Any = None) -> None:
    """`assert_almost_equal` through nested tuples, such as optimizers' states. Where a side is None, all passes."""
    if isinstance(t1, (tuple, list)) and t2 is not None:
        for first, second in zip(t1, t2):
            compare_ndarray_tuple(first, second, rtol, atol)
    elif t1 is not None and t2 is not None:
        assert_almost_equal(t1, t2, rtol, atol)


def checkShapes(a: Any, b: Any) -> None:
    if a.shape != b.shape:
        raise AssertionError(f"the shapes {a.shape} and {b.shape} differ")


def locationError(a: Any, b: Any, index: Any, names: Sequence[str], maxError: bool = False) -> str:
    """A line for a failure's message, with the two arrays' values at `index`."""
    values = " and ".join(f"{name} is {on_host(array)[index]:.8g}" for name, array in zip(names, (a, b)))
    return f"at {np.asarray(index).tolist()}{', where they differ most' if maxError else ''}, {values}"
