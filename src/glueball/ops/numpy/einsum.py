"""Einstein summation, as a sequence of batched matrix products."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from glueball.core import primitives as p
from glueball.core.errors import InvalidValue
from glueball.core.extents import Extent, agree, is_known, size_of
from glueball.core.tensor import Tensor
from glueball.ops.numpy.products import matrix_product
from glueball.ops.numpy.promotion import promoted
from glueball.ops.record import operator
from glueball.ops.tensor.slicing import diagonal

# An axis is labelled by its letter, or by its (negative) place among the axes that "..." stands for.
Label = str | int

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Factor(NamedTuple):
    tensor: Tensor
    labels: list[Label]

    def arranged(self, *groups: Sequence[Label]) -> Tensor:
        """With one axis for each group of labels."""
        axes = [[self.labels.index(label) for label in group] for group in groups]
        ordered = p.transpose(self.tensor, itertools.chain(*axes))
        return p.reshape(ordered, [size_of(self.tensor.shape[axis] for axis in group) for group in axes])

    def summed_to(self, needed: set[Label]) -> "_Factor":
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        return _Factor(p.reduce_sum(self.tensor, axes), [label for label in self.labels if label in needed])


def _labels(term: str, rank: int | None, broadcast_rank: int = 0) -> list[Label]:
    """The labels of an operand with `rank` axes, or (without a rank) those of the result."""
    if not (found := _TERM.fullmatch(term)):
        raise InvalidValue(f"{term!r} must consist of letters and at most one '...'")
    before, dots, after = found.groups()
    hidden = broadcast_rank if rank is None else rank - len(before + after)
    if hidden < 0 or (hidden and not dots):
        raise InvalidValue(f"{term!r} does not label each of its array's axes")
    return [*before, *range(-hidden, 0), *after]


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(ranks):
        raise InvalidValue(f"{subscripts!r} describes {len(terms)} operands, but there are {len(ranks)}")
    operands = [_labels(term, rank) for term, rank in zip(terms, ranks)]
    uses = Counter(itertools.chain(*operands))
    if not arrow:
        wanted = "..." + "".join(sorted(label for label in uses if isinstance(label, str) and uses[label] == 1))
    result = _labels(wanted, None, sum(isinstance(label, int) for label in uses))
    if len(set(result)) != len(result) or not set(result) <= set(uses):
        raise InvalidValue(f"each label of the result {wanted!r} must be an operand's, and appear once")
    return operands, result


def _prepared(tensor: Tensor, labels: list[Label]) -> _Factor:
    """Without repeated labels, and without axes of extent 1, which broadcast."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            agree(tensor.shape[first], tensor.shape[second], f"the axes labelled {label!r} must have one extent")
            tensor = diagonal(tensor, 0, first, second)
            labels = [other for axis, other in enumerate(labels) if axis not in (first, second)] + [label]
    kept = [axis for axis, extent in enumerate(tensor.shape) if extent != 1]
    return _Factor(p.reshape(tensor, [tensor.shape[axis] for axis in kept]), [labels[axis] for axis in kept])


def _multiply(a: _Factor, b: _Factor, needed: set[Label], extents: dict[Label, Extent]) -> _Factor:
    a, b = a.summed_to(needed | set(b.labels)), b.summed_to(needed | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in needed]
    summed = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    left, right = a.arranged(batch, rows, summed), b.arranged(batch, summed, columns)
    product = matrix_product(left, right) if summed else left * right
    labels = batch + rows + columns
    return _Factor(p.reshape(product, [extents[label] for label in labels]), labels)


def _next_pair(factors: list[_Factor], result: list[Label], extents: dict[Label, Extent]) -> tuple[int, int]:
    """The two factors whose product is smallest."""

    def size(pair: tuple[int, int]) -> int:
        own = {label for index in pair for label in factors[index].labels}
        needed = set(result).union(*(factor.labels for index, factor in enumerate(factors) if index not in pair))
        return size_of(extents[label] if is_known(extents[label]) else 1 for label in own & needed)

    return min(itertools.combinations(range(len(factors)), 2), key=size)


@operator("_npi_einsum", count_attribute="num_args")
def einsum(*data: Tensor, subscripts: str = "", optimize: int = 0) -> Tensor:
    """The sum of products that `subscripts` describes, such as "ij,jk->ik".

    Operands are always multiplied in pairs, the smallest product first, so `optimize` changes nothing.
    """
    operands, result = _parse(subscripts, [x.ndim for x in data])
    factors = [_prepared(x, labels) for x, labels in zip(promoted(*data), operands)]
    extents: dict[Label, Extent] = {}
    for factor in factors:
        for label, extent in zip(factor.labels, factor.tensor.shape):
            rule = f"the axes labelled {label if isinstance(label, str) else '...'!r} must have one extent, or 1"
            extents[label] = agree(extents.get(label, extent), extent, rule)
    while len(factors) > 1:
        first, second = _next_pair(factors, result, extents)
        b, a = factors.pop(second), factors.pop(first)
        factors.append(_multiply(a, b, set(result).union(*(factor.labels for factor in factors)), extents))
    return factors[0].summed_to(set(result)).arranged(*([label] * (label in extents) for label in result))
