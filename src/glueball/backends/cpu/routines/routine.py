"""What the CPU's target asks of a routine."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

from glueball.backends.cpu.llvm import jit
from glueball.backends.cpu.llvm.team import MOST_SHARES
from glueball.backends.cpu.native import WORK_PER_THREAD, NativeCall
from glueball.compiler.epilogue import epilogue_of
from glueball.compiler.plan import LibraryLaunch
from glueball.compiler.strides import Order, Strides, row_major
from glueball.core import primitives as p
from glueball.core.extents import Shape
from glueball.core.primitives.convolution import CONVOLUTION_WEIGHT_GRADIENT
from glueball.core.tensor import Tensor

SHARES_PER_THREAD = 8


class Routine(abc.ABC):
    def node(self, model: Tensor, inputs: Sequence[Tensor], shape: Shape | None = None, **params: Any) -> Tensor:
        """A node that this routine runs. It keeps the primitive of `model`, by which users know it."""
        # Only a result's innermost axis has to be dense, unless it is a weight's gradient.
        params = (
            model.params
            | params
            | {"routine": self, "fills_regions": model.primitive is not CONVOLUTION_WEIGHT_GRADIENT}
        )
        return Tensor(model.primitive, tuple(inputs), params, model.shape if shape is None else shape, model.dtype)

    @abc.abstractmethod
    def operand_order(self, node: Tensor, position: int, strides: Strides) -> Order | None:
        """None if the routine reads this operand with these strides; else the order to copy it into."""

    def result_order(self, node: Tensor) -> Order:
        return row_major(node.ndim)

    def scratch_bytes(self, node: Tensor, strides: Sequence[Strides], threads: int) -> int:
        return 0

    @abc.abstractmethod
    def calls(self, launch: LibraryLaunch, threads: int) -> list[NativeCall]: ...


def shares_for(units: int, work: int, threads: int) -> int:
    """`work` is in instructions."""
    return max(1, min(threads * SHARES_PER_THREAD if threads > 1 else 1, units, work // WORK_PER_THREAD, MOST_SHARES))


def native_call(code: jit.Code, words: list[int], units: int, work: int, threads: int) -> NativeCall:
    return NativeCall(code.addresses["kernel"], words, units, shares_for(units, work, threads), code)


def splitting_off_residual(node: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """For routines that write some elements twice: the node without its residual, and a function that does the rest."""
    epilogue = epilogue_of(node)
    if not epilogue.residual:
        return node, lambda result: result

    def finish(result: Tensor) -> Tensor:
        total = result + node.inputs[-1]
        return p.minimum(p.relu(total), epilogue.ceiling) if epilogue.relu else total

    params = node.params | {"epilogue": epilogue._replace(residual=False, relu=False)}
    return Tensor(node.primitive, node.inputs[:-1], params, *node.type), finish
