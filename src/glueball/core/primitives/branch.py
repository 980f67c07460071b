"""Choosing between two graphs at run time, and the loop that ends when a test fails.

Only the chosen graph runs, forwards and backwards, so the other one's NaNs and errors stay out.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glueball.core import primitives as p
from glueball.core.autodiff import gradients
from glueball.core.dtypes import boolean, int64, is_float
from glueball.core.errors import require
from glueball.core.evaluation import evaluate_graph, without_markers
from glueball.core.extents import agree, agree_shapes
from glueball.core.graph import Graph
from glueball.core.primitives.loop import scan
from glueball.core.tensor import Primitive, Tensor, Type, placeholder

Tensors = Sequence[Tensor]
Arm = Callable[[list[Tensor]], Tensors]

# A loop with more iterations than this becomes a loop of loops, so that an early end skips whole blocks.
_WIDEST_BLOCK = 64


@dataclass(frozen=True, eq=False)
class Choice:
    """Two graphs with the same input and output types."""

    when_false: Graph
    when_true: Graph

    @functools.cached_property
    def arms(self) -> tuple[Graph, Graph]:
        """The graphs as they are run, indexed by the condition."""
        return without_markers(self.when_false), without_markers(self.when_true)


def _run(
    condition: np.ndarray, *arrays: np.ndarray, choice: Choice, arms: Sequence[Callable[..., Any]] = ()
) -> list[np.ndarray]:
    """A back end passes its own executables for `choice.arms` as `arms`."""
    taken = int(bool(condition))
    if arms:
        return arms[taken]([np.asarray(array, order="C") for array in arrays])
    return [np.array(result, order="C") for result in evaluate_graph(choice.arms[taken], arrays)]


def _result_types(*inputs: Tensor, choice: Choice) -> list[Type]:
    first, second = choice.when_true.outputs, choice.when_false.outputs
    require(len(first) == len(second), f"both branches must give as many outputs, not {len(first)} and {len(second)}")
    for a, b in zip(first, second):
        require(a.dtype == b.dtype, f"both branches must give the same dtypes, not {a.dtype} and {b.dtype}")
    rule = "both branches must give the same shapes"
    return [Type(agree_shapes(a.shape, b.shape, rule), a.dtype) for a, b in zip(first, second)]


def _stand_ins(tensors: Tensors) -> list[Tensor]:
    return [placeholder(x.shape, x.dtype) for x in tensors]


def _gradient(g: Tensors, out: Tensors, condition: Tensor, *inputs: Tensor, choice: Choice) -> list[Tensor | None]:
    flowing = [index for index, cotangent in enumerate(g) if is_float(cotangent.dtype)]
    operands = [*inputs, *(g[index] for index in flowing)]
    inner = _stand_ins(operands)
    arguments, cotangents = inner[: len(inputs)], inner[len(inputs) :]
    shares = []
    for arm in (choice.when_false, choice.when_true):
        outputs = arm.inline(arguments)
        shares.append(gradients([outputs[index] for index in flowing], cotangents, arguments))
    reached = [at for at, x in enumerate(inputs) if is_float(x.dtype) and any(one[at] is not None for one in shares)]
    if not reached:
        return []
    arms = [
        Graph(inner, [p.zeros_like(inner[at]) if (share := one[at]) is None else share for at in reached])
        for one in shares
    ]
    found = dict(zip(reached, BRANCH.bind_several(condition, *operands, choice=Choice(*arms))))
    return [None, *map(found.get, range(len(inputs)))]


BRANCH = Primitive("branch", _result_types, _run, _gradient)


def truth(condition: Tensor) -> Tensor:
    """A tensor of one element, as a 0-d boolean."""
    for extent in condition.shape:
        agree(
            extent, 1, f"a condition must have one element, but its shape is {condition.shape}: each extent must be 1"
        )
    return p.cast(p.reshape(condition, ()), boolean)


def branch(condition: Tensor, when_true: Arm, when_false: Arm, operands: Tensors) -> list[Tensor]:
    """`when_true(operands)` or `when_false(operands)`. Both must reach every tensor through their argument."""
    inner = _stand_ins(operands)
    choice = Choice(Graph(inner, when_false(list(inner))), Graph(inner, when_true(list(inner))))
    return BRANCH.bind_several(truth(condition), *operands, choice=choice)


def bounded_while(
    test: Callable[[Tensor, list[Tensor], list[Tensor]], Tensor],
    step: Callable[[Tensor, list[Tensor], list[Tensor]], tuple[Tensors, Tensors]],
    carries: Tensors,
    constants: Tensors,
    limit: int,
) -> tuple[list[Tensor], list[Tensor]]:
    """Repeat `step` while `test` holds, at most `limit` times. Both take (iteration, carries, constants).

    `step` gives the next carries and the values to stack. Each stack has `limit` rows; those not reached are zeros.
    """
    # The state is (still running, iteration, *carries); it is followed by the constants wherever it is passed.
    size = 2 + len(carries)

    def only_if(condition: Tensor, arm: Arm, operands: Tensors) -> list[Tensor]:
        inner = _stand_ins(operands)
        taken = Graph(inner, arm(inner))
        skipped = [p.constant(False, boolean), *inner[1:size], *map(p.zeros_like, taken.outputs[size:])]
        return BRANCH.bind_several(condition, *operands, choice=Choice(Graph(inner, skipped), taken))

    def advance(values: list[Tensor]) -> Tensors:
        following, stacked = step(values[1], values[2:size], values[size:])
        for before, after in zip(values[2:size], following, strict=True):
            agree_shapes(before.shape, after.shape, "a step must keep the shape of each loop variable")
            require(
                before.dtype == after.dtype, f"a step must keep a loop variable's {before.dtype}, not {after.dtype}"
            )
        return [values[1] + 1 < limit, values[1] + 1, *following, *stacked]

    def block(levels: int, values: list[Tensor]) -> Tensors:
        if not levels:
            results = only_if(truth(test(values[1], values[2:size], values[size:])), advance, values)
            return [*results[:size], *(p.expand_dims(value, 0) for value in results[size:])]

        def part(state: list[Tensor], _: Tensors, fixed: list[Tensor]) -> tuple[Tensors, Tensors]:
            results = only_if(state[0], functools.partial(block, levels - 1), [*state, *fixed])
            return results[:size], results[size:]

        finals, stacks = scan(part, values[:size], [p.iota(width)], values[size:])
        return [*finals, *(p.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:])) for x in stacks)]

    depth = max(1, math.ceil(math.log(max(limit, 1), _WIDEST_BLOCK)))
    width = next(count for count in range(1, _WIDEST_BLOCK + 2) if count**depth >= limit)
    results = block(depth, [p.constant(limit > 0, boolean), p.constant(0, int64), *carries, *constants])
    return list(results[2:size]), [p.slice_axis(stack, 0, 0, limit) for stack in results[size:]]
