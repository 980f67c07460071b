"""What partitioners and passes see of a graph: nodes whose inputs and outputs are Symbols."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from glueball.core.dtypes import DType
from glueball.graph.inference import Inference, PartialShape
from glueball.graph.node import Entry, Node
from glueball.runtime.array import Array
from glueball.runtime.state import state

if TYPE_CHECKING:
    from mxnet.symbol import Symbol


def symbol_of(heads: Sequence[Entry]) -> "Symbol":
    from mxnet.symbol import Symbol  # its methods lead here

    return Symbol(list(heads))


class Known(NamedTuple):
    """What is known of a graph's variables, by name."""

    shapes: dict[str, Any]
    dtypes: dict[str, DType]
    stypes: dict[str, str]

    def with_arrays(self, arrays: Mapping[str, Array]) -> "Known":
        return Known(
            self.shapes | {name: array._spec.shape for name, array in arrays.items()},
            self.dtypes | {name: array._spec.dtype for name, array in arrays.items()},
            self.stypes | {name: array._stype for name, array in arrays.items()},
        )


class Types(NamedTuple):
    """The shapes and dtypes of a graph's values, as far as they are known."""

    shapes: Mapping[Entry, PartialShape]
    dtypes: Mapping[Entry, DType]

    @classmethod
    def inferred(cls, heads: Sequence[Entry], known: Known) -> "Types":
        found = Inference(heads, state.mode._replace(training=False))
        named = {node: node.name for node in found.nodes if node.operator is None}
        shapes = {node: found.read_shape(known.shapes[name]) for node, name in named.items() if name in known.shapes}
        found.solve(shapes, {node: known.dtypes[name] for node, name in named.items() if name in known.dtypes})
        return cls(found.shapes, found.dtypes)


class NodeView:
    """One operator, or with `op` None a variable. An unknown shape, extent or dtype is None."""

    def __init__(self, node: Node, types: Types) -> None:
        self._node, self._types = node, types

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeView) and other._node is self._node

    def __hash__(self) -> int:
        return hash(self._node)

    def __repr__(self) -> str:
        return repr(self._node)

    @property
    def name(self) -> str:
        return self._node.name

    @property
    def op(self) -> str | None:
        """The operator, as saved graphs call it."""
        return self._node.operator.name if self._node.operator else None

    @property
    def attrs(self) -> dict[str, Any]:
        """The operator's attributes as Python values, defaults included."""
        return {name: value for name, value in vars(self._node.parsed).items() if name != "subgraphs"}

    @property
    def inputs(self) -> list["Symbol"]:
        return [symbol_of([entry]) for entry in self._node.inputs]

    @property
    def outputs(self) -> list["Symbol"]:
        return [symbol_of([entry]) for entry in self._node.outputs()]

    @property
    def input_shapes(self) -> list[PartialShape | None]:
        return list(map(self._types.shapes.get, self._node.inputs))

    @property
    def output_shapes(self) -> list[PartialShape | None]:
        return list(map(self._types.shapes.get, self._node.outputs()))

    @property
    def input_dtypes(self) -> list[DType | None]:
        return list(map(self._types.dtypes.get, self._node.inputs))

    @property
    def output_dtypes(self) -> list[DType | None]:
        return list(map(self._types.dtypes.get, self._node.outputs()))
