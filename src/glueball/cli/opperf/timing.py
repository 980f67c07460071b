"""Choosing cases, and timing their forward and backward."""

import fnmatch
import importlib
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import mxnet as mx
from glueball.cli.opperf.calls import NUMPY_PREFIXES, bind
from glueball.cli.opperf.cases import CASES, Case, Input
from glueball.core.errors import MXNetError
from glueball.ops import OPERATORS, Operator
from glueball.runtime.tape import live_entry
from mxnet._frontend.imperative import call_function

# Each adds its cases. The later ones fill in the operators that are still without any.
for _family in ("networks", "numpy", "tensors", "training"):
    importlib.import_module(f"glueball.cli.opperf.cases_{_family}")


def operators_matching(patterns: Sequence[str]) -> list[Operator]:
    """By name, alias or shell pattern; without patterns, all."""
    names = []
    for pattern in patterns or ["*"]:
        if not (matches := fnmatch.filter(OPERATORS, pattern)):
            raise MXNetError(f"there is no operator {pattern!r}")
        names += sorted(matches)
    return list(dict.fromkeys(OPERATORS[name] for name in names))


def usual_cases(operator: Operator) -> list[Case]:
    """One for each of the operator's usual calls: that which says what to differentiate, where there are two."""
    found = [case for case in CASES if OPERATORS[case.operator] is operator]
    return list({repr((case.inputs, case.attributes, case.note)): case for case in found}.values())


def given_case(operator: Operator, shapes: Sequence[tuple[int, ...]], attributes: dict[str, str]) -> Case:
    return Case(operator.name, [Input("uniform", shape) for shape in shapes], attributes, [], "")


def in_dtype(case: Case, dtype: str) -> Case:
    """Indices and labels keep their dtype: a narrower one could not hold them."""
    inputs = [x._replace(dtype=dtype) if _is_real(x) else x for x in case.inputs]
    makes_its_own = not inputs and "dtype" in OPERATORS[case.operator].attributes and dtype != "float32"
    return case._replace(inputs=inputs, attributes=case.attributes | ({"dtype": dtype} if makes_its_own else {}))


def _is_real(recipe: Input) -> bool:
    return recipe.dtype.startswith("float") and recipe.filling not in ("whole", "counting", "literal")


def function_of(name: str) -> Callable[..., Any]:
    """The function generated for an operator, past the hand-written wrappers that some names have."""
    operator, cls = OPERATORS[name], mx.np.ndarray if name.startswith(NUMPY_PREFIXES) else mx.nd.NDArray
    return lambda *inputs, **attributes: call_function(operator, inputs, attributes, cls)


def measure(case: Case, warmup: int, runs: int) -> dict[str, dict[str, float] | None]:
    """Milliseconds for forward, outside `autograd.record`, and for backward alone; None if there is no gradient."""
    with mx.np_shape(case.operator.startswith(NUMPY_PREFIXES)):
        call, inputs = bind(case._asdict(), function_of(case.operator))
        forward = _summary(lambda: call, warmup, runs)
        if "out" in case.attributes:  # what is updated in place cannot be recorded
            return {"forward": forward, "backward": None}
        for position in case.trained or [at for at, recipe in enumerate(case.inputs) if _is_real(recipe)]:
            inputs[position].attach_grad()
        with mx.autograd.record():
            result = call()
        if not _has_gradient(result):
            return {"forward": forward, "backward": None}
        head = result.copy()

        def recorded() -> Callable[[], None]:
            with mx.autograd.record():
                result = call()
            return lambda: result.backward(head)

        return {"forward": forward, "backward": _summary(recorded, warmup, runs)}


def _has_gradient(result: Any) -> bool:
    entry = live_entry(result) if isinstance(result, mx.nd.NDArray) else None
    return entry is not None and not entry[0].ignores(entry[1])


def _summary(prepare: Callable[[], Callable[[], Any]], warmup: int, runs: int) -> dict[str, float]:
    durations = []
    for _ in range(warmup + runs):
        work = prepare()
        mx.nd.waitall()
        start = time.perf_counter()
        work()
        mx.nd.waitall()
        durations.append(1e3 * (time.perf_counter() - start))
    kept = np.array(durations[warmup:])
    return {"mean": float(kept.mean())} | {f"p{rank}": float(np.percentile(kept, rank)) for rank in (50, 90, 99)}
