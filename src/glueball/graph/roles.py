"""What a graph's variables are for: which are weights, and which are labels that a prediction does without."""

import re
from collections.abc import Callable, Sequence

from glueball.graph.embedding import unpacked
from glueball.graph.node import Entry, Node, auxiliary_states, variables
from glueball.graph.rewrites import rewrite

# They read their label, which is their second input, only for the gradient.
LOSS_HEADS = (
    "SoftmaxOutput", "SVMOutput", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput",
)  # fmt: skip
_WEIGHT_NAME = re.compile(r"(^|[_.])(weight|bias|gamma|beta|parameters|(moving|running)_(mean|var))$")


def likely_weights(nodes: Sequence[Node]) -> set[Node]:
    """A graph does not mark its weights, so they are told by their names and by those of the inputs that they are."""
    uses = ((entry.node, role) for node in nodes if node.inputs for entry, role in zip(node.inputs, node.input_names()))
    named = {x for x, role in uses if x.operator is None and (_WEIGHT_NAME.search(role) or _WEIGHT_NAME.search(x.name))}
    return named | auxiliary_states(nodes)


def with_labels(heads: Sequence[Entry], labels_for: Callable[[Node], list[Entry]]) -> list[Entry]:
    """A copy of the graph in which each loss head has `labels_for(head)` in place of its label."""

    def relabelled(node: Node, inputs: list[Entry]) -> list[Entry] | None:
        is_loss_head = node.operator is not None and node.operator.name in LOSS_HEADS
        return node.with_inputs([inputs[0], *labels_for(node)]).outputs() if is_loss_head else None

    return rewrite(heads, relabelled)


def prediction(heads: Sequence[Entry]) -> list[Entry]:
    """The graph as it was before any partitioning, with loss heads that lack their labels."""
    return with_labels(unpacked(heads), lambda _: [])


def needed_variables(heads: Sequence[Entry]) -> list[str]:
    """The names of the variables that a prediction reads."""
    return list(dict.fromkeys(node.name for node in variables(prediction(heads))))
