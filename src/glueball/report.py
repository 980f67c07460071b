"""`glueball.explain`: what the compiler makes of a block."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from glueball.backends import backend_for
from glueball.compiler import plan
from glueball.core.errors import MXNetError
from glueball.runtime.route import is_compiled
from glueball.runtime.state import state
from glueball.runtime.tape import live_entry

_COLUMN_WIDTH = 52


@dataclass(frozen=True)
class Step:
    """A kernel ("fused"), a product, convolution or pooling ("library"), or NumPy or a user's Python ("host")."""

    kind: Literal["fused", "library", "host"]
    operators: list[str]  # as MXNet calls them, such as "Convolution"; one may be spread over several steps
    names: list[str]  # of the same operators in the graph, such as "conv0_fwd"
    not_fused: dict[int, str]  # for each earlier step that feeds this one, by position, why the two are apart


@dataclass(frozen=True, repr=False)
class Report:
    steps: list[Step]
    backward_steps: list[Step]  # empty unless `explain` was called under `autograd.record()`
    interpreted: bool  # calls of this size skip the compiler, because NumPy is done sooner

    def __repr__(self) -> str:
        parts = [_table(self.steps)]
        if self.backward_steps:
            parts += ["", "Backward:", _table(self.backward_steps)]
        if self.interpreted:
            parts += ["", "These steps are for larger inputs or GLUEBALL_COMPILE=always; this call is interpreted."]
        return "\n".join(parts)


def explain(block: Any, *inputs: Any) -> Report:
    """The steps that a hybridized call of `block` on `inputs` runs, in order. Print the report for a table.

    Work on the parameters alone, such as folding BatchNorm and packing weights, is not among them: in inference
    it runs only when a parameter has changed.
    """
    if not hasattr(block, "_compiled_for"):
        raise TypeError(f"explain takes a HybridBlock, not {type(block).__name__}")
    compiled, arrays = block._compiled_for(*inputs)
    if compiled.is_dynamic:
        raise MXNetError("this block has a shape that depends on values, so its operators run one by one, unfused")
    program = compiled.program_for(arrays)
    backend, needs = backend_for(program.device), tuple(live_entry(array) is not None for array in arrays)
    if not (state.recording and any(needs)):
        graph = program.graph()
        return Report(_steps(backend.plan(graph, program.conventions())), [], not is_compiled(graph, program.threshold))
    derivative = program.derivative(needs)
    forward = backend.plan(derivative.forward_graph, derivative.forward_conventions)
    backward = backend.plan(derivative.backward_graph, derivative.backward_conventions(forward))
    return Report(_steps(forward), _steps(backward), not is_compiled(derivative.forward_graph, program.threshold))


def _steps(planned: plan.Plan) -> list[Step]:
    position = {step: index for index, step in enumerate(planned.steps)}
    return [
        Step(
            step.kind,
            [origin.operator for origin in step.origins],
            [origin.name for origin in step.origins],
            dict(sorted((position[other], why) for other, why in step.refusals.items() if other in position)),
        )
        for step in planned.steps
    ]


def _table(steps: Sequence[Step]) -> str:
    rows = [("step", "kind", "operators", "not fused with")]
    for index, step in enumerate(steps):
        operators = textwrap.wrap(", ".join(step.operators) or "(a copy)", _COLUMN_WIDTH)
        reasons = [f"{other}: {why}" for other, why in step.not_fused.items()]
        for line in range(max(len(operators), len(reasons))):
            number, kind = ("", "") if line else (str(index), step.kind)
            rows.append((number, kind, "".join(operators[line : line + 1]), "".join(reasons[line : line + 1])))
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
