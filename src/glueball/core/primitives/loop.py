"""A loop over the first axis of sequences. Its step is traced once, so the graph does not grow with the length.

The gradient of a loop is a loop in the other direction, so gradients of any order follow.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from glueball.core.autodiff import gradients
from glueball.core.dtypes import is_float
from glueball.core.errors import require
from glueball.core.evaluation import evaluate_graph, without_markers
from glueball.core.extents import agree, agree_shapes
from glueball.core.graph import Graph
from glueball.core.primitives.custom import with_gradient
from glueball.core.primitives.leaves import value_of
from glueball.core.primitives.matmul import MATMUL, matmul
from glueball.core.primitives.movement import BROADCAST, RESHAPE, TRANSPOSE, reshape, transpose, zeros_like
from glueball.core.tensor import Primitive, Tensor, Type, placeholder

T = TypeVar("T")
Tensors = Sequence[Tensor]
# `step(carries, items, constants)` gives the next carries, and the values to stack.
Step = Callable[[list[Tensor], list[Tensor], list[Tensor]], tuple[Tensors, Tensors]]


@dataclass(frozen=True, eq=False)
class Loop:
    """`body` takes the carries, an item of each sequence and the constants. It gives carries, then values to stack."""

    body: Graph
    carries: int
    sequences: int
    reverse: bool
    history: int = 0  # how many of the last stacked values are there for the gradient alone

    def parts(self, inputs: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        """The carries, the sequences and the constants."""
        end = self.carries + self.sequences
        return list(inputs[: self.carries]), list(inputs[self.carries : end]), list(inputs[end:])

    def with_history(self) -> "Loop":
        """The loop that also stacks the carries that each step began with, and its matrix products."""
        kept = [*self.body.inputs[: self.carries], *(node for node in self.body.nodes if node.primitive is MATMUL)]
        return replace(self, body=Graph(self.body.inputs, (*self.body.outputs, *kept)), history=len(kept))

    @functools.cached_property
    def step(self) -> Graph:
        """The body as it is run."""
        return without_markers(self.body)


def _run(*arrays: np.ndarray, loop: Loop, step: Callable[..., Any] | None = None) -> list[np.ndarray]:
    """A back end passes its own executable for `loop.step` as `step`."""
    step = step or functools.partial(evaluate_graph, loop.step)
    carries, sequences, constants = loop.parts([np.asarray(array, order="C") for array in arrays])
    length = len(sequences[0])
    stacks = [np.empty((length, *x.shape), x.dtype) for x in loop.body.outputs[loop.carries :]]
    for index in reversed(range(length)) if loop.reverse else range(length):
        results = step([*carries, *[sequence[index, ...] for sequence in sequences], *constants])
        carries = results[: loop.carries]
        for stack, value in zip(stacks, results[loop.carries :]):
            stack[index] = value
    return [*(np.array(carry, order="C") for carry in carries), *stacks]


def _result_types(*inputs: Tensor, loop: Loop) -> list[Type]:
    carries, sequences, _ = loop.parts(inputs)
    length = sequences[0].shape[0]
    stacks = [Type((length, *x.shape), x.dtype) for x in loop.body.outputs[loop.carries :]]
    return [*(carry.type for carry in carries), *stacks]


def _is_zero(cotangent: Tensor) -> bool:
    """It is the filler for a result that no gradient reaches."""
    while cotangent.primitive in (BROADCAST, RESHAPE):
        [cotangent] = cotangent.inputs
    value = value_of(cotangent)
    return value is not None and not value.any()


def _whole(x: Tensor) -> Tensor:
    return placeholder(x.shape, x.dtype)


def _item(x: Tensor) -> Tensor:
    return placeholder(x.shape[1:], x.dtype)


class _Builder:
    """Collects a loop's operands, each under the placeholder that stands for it in the body."""

    def __init__(self) -> None:
        self.carries: dict[Tensor, Tensor] = {}
        self.following: dict[Tensor, Tensor] = {}  # each carry's value in the next step
        self.sequences: dict[Tensor, Tensor] = {}
        self.constants: dict[Tensor, Tensor] = {}

    def carry(self, initial: Tensor) -> Tensor:
        self.carries[inner := _whole(initial)] = initial
        return inner

    def item(self, sequence: Tensor) -> Tensor:
        self.sequences[inner := _item(sequence)] = sequence
        return inner

    def constant(self, value: Tensor) -> Tensor:
        self.constants[inner := _whole(value)] = value
        return inner

    def run(self, stacked: Tensors, reverse: bool, history: bool) -> tuple[dict[Tensor, Tensor], dict[Tensor, Tensor]]:
        """The final value of each carry, and the stack of each of `stacked`."""
        fresh = [x for x in dict.fromkeys(stacked) if x not in self.sequences]
        operands = self.carries | self.sequences | self.constants
        body = Graph(list(operands), [*(self.following[carry] for carry in self.carries), *fresh])
        loop = Loop(body, len(self.carries), len(self.sequences), reverse)
        if not body.outputs:
            return {}, self.sequences
        results = SCAN.bind_several(*operands.values(), loop=loop.with_history() if history else loop)
        return dict(zip(self.carries, results)), self.sequences | dict(zip(fresh, results[loop.carries :]))


def _replay(body: Graph, inputs: Tensors, known: dict[Tensor, Tensor]) -> list[Tensor]:
    """The body's outputs for `inputs`. Known values are not computed again, but gradients still pass through them."""
    new = dict(zip(body.inputs, inputs))
    for node in body.nodes:
        new[node] = node.with_inputs([new[source] for source in node.inputs])
        if node in known:
            new[node] = with_gradient(known[node], [new[node]], lambda g, out, x: (g,))
    return [new[output] for output in body.outputs]


def _factors(share: Tensor) -> tuple[Tensor, Tensor] | None:
    """`a` and `b`, if a step's share of a gradient is `a.T @ b`. One large product then sums it over all steps."""
    if share.primitive is MATMUL and share.ndim == 2 and share.inputs[0].primitive is TRANSPOSE:
        return share.inputs[0].inputs[0], share.inputs[1]
    return None


def _gradient(g: Tensors, out: Tensors, *inputs: Tensor, loop: Loop) -> list[Tensor | None]:
    if not loop.history:
        loop = loop.with_history()
        out = SCAN.bind_several(*inputs, loop=loop)
    _, sequences, constants = loop.parts(inputs)
    backward, first_kept = _Builder(), len(out) - loop.history
    kept = [backward.item(stack) for stack in out[first_kept:]]
    arguments = [*kept[: loop.carries], *map(backward.item, sequences), *map(backward.constant, constants)]
    outputs = _replay(loop.body, arguments, dict(zip(loop.body.outputs[first_kept:], kept)))

    carried = {at: backward.carry(g[at]) for at in range(loop.carries) if is_float(g[at].dtype)}
    cotangents = carried | {at: backward.item(g[at]) for at in range(loop.carries, len(g)) if not _is_zero(g[at])}
    found = gradients([outputs[at] for at in cotangents], list(cotangents.values()), arguments)
    of_carries, of_items, of_constants = loop.parts(found)

    for at, carry in carried.items():
        share = of_carries[at]
        backward.following[carry] = zeros_like(carry) if share is None else share
    stacked = [share for share in of_items if share is not None]
    totals: dict[Tensor, Tensor] = {}
    for share in dict.fromkeys(share for share in of_constants if share is not None):
        if factors := _factors(share):
            stacked += factors
        else:
            totals[share] = total = backward.carry(zeros_like(share))
            backward.following[total] = total + share
    finals, stacks = backward.run(stacked, not loop.reverse, history=False)

    def summed(share: Tensor) -> Tensor:
        if share in totals:
            return finals[totals[share]]
        a, b = (stacks[factor] for factor in _factors(share) or ())
        rows = a.shape[0] * a.shape[1]
        return matmul(transpose(reshape(a, (rows, a.shape[2])), (1, 0)), reshape(b, (rows, b.shape[2])))

    return [
        *(finals[carried[at]] if at in carried else None for at in range(loop.carries)),
        *(None if share is None else stacks[share] for share in of_items),
        *(None if share is None else summed(share) for share in of_constants),
    ]


SCAN = Primitive("scan", _result_types, _run, _gradient)


def scan(
    step: Step, carries: Tensors, sequences: Tensors, constants: Tensors = (), reverse: bool = False, keep: bool = False
) -> tuple[list[Tensor], list[Tensor]]:
    """The final carries, and the stacked values of `step`, which must reach every tensor through its arguments.

    `reverse` visits the items from last to first; the stacks stay in the sequences' order.
    `keep` says that a gradient is likely, and stores what it needs. Otherwise the gradient runs the loop again.
    """
    require(sequences and all(x.ndim for x in sequences), "a loop needs a sequence with at least one axis")
    for sequence in sequences:
        agree(sequence.shape[0], sequences[0].shape[0], "the sequences must be equally long")
    builder = _Builder()
    inner = [builder.carry(carry) for carry in carries]
    following, stacked = step(inner, [*map(builder.item, sequences)], [*map(builder.constant, constants)])
    for before, after in zip(inner, following, strict=True):
        agree_shapes(before.shape, after.shape, "a step must keep the shape of what it carries")
        require(before.dtype == after.dtype, f"a step must keep a carry's dtype, {before.dtype}, not {after.dtype}")
        builder.following[before] = after
    finals, stacks = builder.run(stacked, reverse, keep)
    return [finals[carry] for carry in inner], [stacks[value] for value in stacked]
