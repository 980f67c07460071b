"""What `glueball.explain` says of each step."""

from collections.abc import Mapping, Sequence

from glueball.compiler.epilogue import epilogue_of
from glueball.compiler.layout import Layout
from glueball.compiler.plan import Step
from glueball.core.tensor import Kind, Tensor

_IN_MEMORY = "joining, padding, scattering and tiling work on arrays in memory"


def describe(steps: Sequence[Step], layout: Layout, refusals: Mapping[tuple[Tensor, Tensor], str]) -> None:
    """Note each step's operators, views included, and why the steps that feed it are apart from it."""
    step_of = {node: step for step in steps for node in step.nodes}
    claimed: set[Tensor] = set()
    for step in steps:
        covered = []
        for node in step.nodes:
            for source in node.inputs:
                producer = step_of.get(source) or step_of.get(layout.places[source].root)
                if producer is not None and producer is not step and producer not in step.refusals:
                    step.refusals[producer] = refusals.get((source, node)) or _never_fused(producer, step, source)
                while source.kind is Kind.VIEW and source not in claimed:
                    claimed.add(source)
                    covered.append(source)
                    [source] = source.inputs
            covered.append(node)
        origins = (origin for node in covered for origin in (node.origin, *epilogue_of(node).origins))
        step.origins = [origin for origin in dict.fromkeys(origins) if origin is not None]


def _never_fused(producer: Step, consumer: Step, source: Tensor) -> str:
    for step in (consumer, producer):
        if step.kind != "fused":
            role = "is a library call" if step.kind == "library" else "has no generated kernel"
            return f"{step.nodes[0].primitive.name} {role}"
    if source.kind is Kind.VIEW:
        return f"a {source.primitive.name} between them reads the value from memory"
    return _IN_MEMORY
