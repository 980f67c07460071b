"""The primitive graph, and rewriting it."""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property
from operator import attrgetter

from glueball.core.tensor import INPUT, Tensor, attributed_to


def ancestors(roots: Iterable[Tensor], boundary: Container[Tensor] = ()) -> list[Tensor]:
    """The roots and all that they depend on, oldest first. The walk includes `boundary` but does not cross it."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        node = pending.pop()
        if node not in boundary:
            for source in node.inputs:
                if source not in seen:
                    seen.add(source)
                    pending.append(source)
    return sorted(seen, key=attrgetter("serial"))


class Graph:
    """A pure function from placeholders to tensors."""

    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)

    @cached_property
    def nodes(self) -> list[Tensor]:
        """Everything but the inputs, in the order in which it was traced."""
        return [node for node in ancestors(self.outputs) if node.primitive is not INPUT]

    @cached_property
    def readers(self) -> dict[Tensor, list[Tensor | None]]:
        """Each tensor's distinct consumers. None stands for the graph's caller."""
        readers: dict[Tensor, list[Tensor | None]] = {node: [] for node in (*self.inputs, *self.nodes)}
        for node in self.nodes:
            for source in dict.fromkeys(node.inputs):
                readers[source].append(node)
        for output in dict.fromkeys(self.outputs):
            readers[output].append(None)
        return readers

    def rewrite(self, rule: Callable[[Tensor, list[Tensor]], Tensor | None]) -> "Graph":
        """Rebuild every node in order. `rule(node, new_inputs)` gives a replacement, or None to keep the node."""
        new = {tensor: tensor for tensor in self.inputs}
        for node in self.nodes:
            inputs = [new[source] for source in node.inputs]
            with attributed_to(node.origin):
                replacement = rule(node, inputs)
            new[node] = made = node.with_inputs(inputs) if replacement is None else replacement
            assert made.shape == node.shape and made.dtype == node.dtype, f"a rewrite made {made} of {node}"
        return Graph(self.inputs, [new[output] for output in self.outputs])

    def inline(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        """The outputs, with `arguments` in place of the inputs."""
        new = dict(zip(self.inputs, arguments, strict=True))
        for node in self.nodes:
            new[node] = node.with_inputs([new[source] for source in node.inputs])
        return [new[output] for output in self.outputs]
