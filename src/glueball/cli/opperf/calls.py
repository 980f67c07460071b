"""From a case to arrays and a call. The benchmarks run this file on the real MXNet, so it imports no `glueball`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import mxnet as mx

NUMPY_PREFIXES = ("_np_", "_npi_", "_npx_")


@functools.cache
def _noise() -> np.ndarray:
    return np.random.RandomState(0).random_sample(1 << 23).astype("float32")


def uniform(draws: np.ndarray, low: float = 0.1, high: float = 0.9) -> np.ndarray:
    return draws * (high - low) + low


def whole(draws: np.ndarray, bound: int, low: int = 0) -> np.ndarray:
    return np.floor(uniform(draws.astype("float64"), low, bound))


def boxes(draws: np.ndarray, side: float, *leading_bounds: int | None) -> np.ndarray:
    """Rows that end in corners. Each column before them is whole below its bound, or a score where that is None."""
    rows = draws.copy()
    rows[..., -4:-2] *= 0.7 * side
    rows[..., -2:] = rows[..., -4:-2] + uniform(draws[..., -2:], 0.05, 0.3) * side
    for column, bound in enumerate(leading_bounds):
        if bound is not None:
            rows[..., column] = whole(draws[..., column], bound)
    return rows


def positive_definite(draws: np.ndarray) -> np.ndarray:
    return (draws + draws.swapaxes(-1, -2)) / 2 + np.eye(draws.shape[-1]) * draws.shape[-1]


def probabilities(draws: np.ndarray, axis: int) -> np.ndarray:
    weights = np.exp(8 * draws)
    return weights / weights.sum(axis, keepdims=True)


def counting(draws: np.ndarray) -> np.ndarray:
    return np.arange(draws.size).reshape(draws.shape)


def literal(draws: np.ndarray, values: Sequence[float]) -> np.ndarray:
    return np.broadcast_to(values, draws.shape)


def _make_input(position: int, filling: str, shape: Sequence[int], arguments: Sequence[Any], dtype: str) -> Any:
    start = position * 1009  # so that two inputs differ
    draws = np.resize(_noise()[start : start + int(np.prod(shape))], shape)
    return mx.nd.array(globals()[filling](draws, *arguments).astype(dtype), dtype=dtype)


def bind(case: Mapping[str, Any], function: Callable[..., Any]) -> tuple[Callable[[], Any], list[Any]]:
    """A call of the operator's `function` that gives its first result, and that call's inputs."""
    inputs = [_make_input(position, *recipe) for position, recipe in enumerate(case["inputs"])]
    if case["operator"].startswith(NUMPY_PREFIXES):
        inputs = [x.as_np_ndarray() for x in inputs]
    attributes = dict(case["attributes"])
    if "out" in attributes:
        written = [inputs[position] for position in attributes["out"]]
        attributes["out"] = written if len(written) > 1 else written[0]

    def call() -> Any:
        result = function(*inputs, **attributes)
        return result[0] if isinstance(result, (list, tuple)) and result else result

    return call, inputs
