"""Writes the casts of mixed precision into an operator graph, so that they are saved with it."""

from collections.abc import Collection, Mapping, Sequence

from glueball.core.dtypes import CODE_OF, DType, float16, float32
from glueball.graph.inference import Inference
from glueball.graph.node import Entry, Node, new_node, post_order
from glueball.graph.rewrites import rewrite
from glueball.ops.context import Mode
from glueball.ops.mixed_precision import Policy, castable_inputs


class _Caster:
    """Builds the new graph node by node."""

    def __init__(self, policy: Policy, dtypes: Mapping[Entry, DType], excluded: Collection[str]) -> None:
        self.policy, self.dtypes, self.excluded = policy, dtypes, excluded
        self.casts: dict[tuple[Entry, str], Entry] = {}
        self.low: set[Entry] = set()  # surely in the target type
        self.maybe_half: set[Entry] = set()

    def cast(self, entry: Entry, dtype: str) -> Entry:
        if (entry, dtype) not in self.casts:
            self.casts[entry, dtype] = Entry(new_node("amp_cast", f"{entry.name}_amp_cast_{dtype}", entry, dtype=dtype))
        return self.casts[entry, dtype]

    def replacement(self, node: Node, inputs: list[Entry]) -> list[Entry]:
        operator, target = node.operator, self.policy.target
        if operator is None:
            self.maybe_half.update(entry for entry in node.outputs() if self.dtypes.get(entry) == float16)
            return node.outputs()
        precision = "full" if node.name in self.excluded else self.policy.precision_of(operator, node.parsed)
        castable = castable_inputs(operator, node.parsed, len(inputs), precision)
        floats = [at for at in castable if self.dtypes.get(node.inputs[at]) in (float16, float32)]
        halves = [at for at in floats if inputs[at] in self.maybe_half]
        if precision == "low":
            for at in floats:
                inputs[at] = inputs[at] if inputs[at] in self.low else self.cast(inputs[at], target)
        elif precision in ("full", "loss"):
            for at in halves:
                inputs[at] = self.cast(inputs[at], "float32")
        elif precision == "widest" and halves and len(floats) > 1:
            operands = [inputs[at] for at in floats]
            widest = new_node("amp_multicast", f"{node.name}_amp_multicast", *operands, num_outputs=len(floats))
            for at, entry in zip(floats, widest.outputs()):
                inputs[at] = entry
        outputs = node.with_inputs(inputs).outputs()
        if precision == "low" and floats:
            # Arithmetic knows no bfloat16, so a result is rounded to it as an operand is.
            outputs = outputs if target == "float16" else [self.cast(entry, target) for entry in outputs]
            self.low.update(outputs)
        stays_half = precision in ("widest", "own") and bool(halves)
        for old, new in zip(node.outputs(), outputs):
            if stays_half or self.dtypes.get(old) == float16 or (new in self.low and target == "float16"):
                self.maybe_half.add(new)
        return outputs


def with_casts(
    heads: Sequence[Entry],
    policy: Policy,
    mode: Mode,
    known: Mapping[str, DType],
    excluded: Collection[str] = (),
    narrowed: Collection[str] = (),
) -> tuple[list[Entry], set[str]]:
    """A copy of the graph with `amp_cast` and `amp_multicast` nodes. Nodes named in `excluded` compute in float32.

    Variables have the `known` dtypes, or else what they declare or follow from. Those in `narrowed` that are only
    read in the target type are to be stored in it; their names are returned.
    """
    heads = rewrite(heads, lambda node, inputs: None if node.operator else node.with_inputs([]).outputs())
    variables = [node for node in post_order(heads) if node.operator is None]
    inference = Inference(heads, mode).solve({}, {node: known[node.name] for node in variables if node.name in known})
    inference.default_dtypes(float32)
    caster = _Caster(policy, inference.dtypes, excluded)
    heads = rewrite(heads, caster.replacement)

    lowering = {cast.node for (_, dtype), cast in caster.casts.items() if dtype == policy.target}
    read_whole = {*heads, *(entry for node in post_order(heads) if node not in lowering for entry in node.inputs)}
    stored_low = {node.name for node in variables if node.name in narrowed}
    stored_low -= {node.name for node in variables if Entry(node) in read_whole}
    for node in variables:  # or inference would give a parameter the dtype of the float16 data beside it
        is_half = node.name in stored_low and policy.target == "float16"
        node.set_attrs({"__dtype__": str(CODE_OF[float16 if is_half else inference.dtypes[Entry(node)]])})
    return heads, stored_low
