"""What the compiler asks of the device that it plans for."""

from collections.abc import Hashable, Sequence
from typing import Protocol

from glueball.compiler.domain import Tiling
from glueball.compiler.strides import Order, Strides
from glueball.core.graph import Graph
from glueball.core.tensor import Tensor


class Target(Protocol):
    @property
    def identity(self) -> Hashable:
        """Equal for targets that can share prepared weights."""

    @property
    def tiling(self) -> Tiling: ...

    def choose_library_calls(self, graph: Graph, stable: Sequence[int]) -> Graph:
        """The graph with its products and windows in the forms that this device runs."""

    def can_generate(self, node: Tensor) -> bool:
        """Whether the kernel renderer knows this element-wise primitive in this dtype."""

    def has_library_call(self, node: Tensor) -> bool:
        """Whether a library runs this node. Any other that has no kernel is a host step."""

    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        """None if the library reads this operand with these strides; else the order to copy it into."""

    def result_order(self, node: Tensor) -> Order: ...

    def scratch_bytes(self, node: Tensor, strides: Sequence[Strides]) -> int:
        """The working memory of a library call whose operands have these strides."""
