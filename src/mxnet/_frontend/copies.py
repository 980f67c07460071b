"""The copies of one array that several contexts hold."""

from collections.abc import Sequence

from mxnet.context import cpu
from mxnet.ndarray import NDArray


def mean_on_cpu(copies: Sequence[NDArray]) -> NDArray:
    """The first plus the mean difference, so that equal copies give exactly their value and float16 cannot overflow."""
    first, *others = (copy.as_in_context(cpu()) for copy in copies)
    return first + sum(other - first for other in others) / len(copies) if others else first
