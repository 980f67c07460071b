"""Connectionist temporal classification (Graves et al., 2006)."""

from typing import Any, Literal

from glueball.core import primitives as p
from glueball.core.dtypes import float64
from glueball.core.errors import require
from glueball.core.extents import Shape, agree
from glueball.core.primitives.loop import scan
from glueball.core.tensor import Tensor
from glueball.ops import context
from glueball.ops.nn.checks import as_indices, lengths_of, real
from glueball.ops.nn.softmax import log_softmax_of
from glueball.ops.record import operator

# The logarithm of "impossible". It is finite, because the difference of two infinities would be NaN.
NEVER = -1e30


def _log_sum(*terms: Tensor) -> Tensor:
    peak = terms[0]
    for term in terms[1:]:
        peak = p.maximum(peak, term)
    peak = p.stop_gradient(peak)
    return peak + p.log(sum((p.exp(term - peak) for term in terms[1:]), p.exp(terms[0] - peak)))


def _with_blanks(labels: Tensor, blank: Any) -> Tensor:
    """The states of an alignment: a blank before, between and after the labels."""
    batch, count = labels.shape
    return p.overwrite(p.full((batch, 2 * count + 1), blank, labels.dtype), labels, (0, 1), (1, 2))


def _step(carries: list[Tensor], items: list[Tensor], constants: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """The log-probability of being in each state after one more frame."""
    [before], [emission, active], [can_skip] = carries, items, constants
    arrived = _log_sum(before, p.delayed(before, 1, 1, NEVER), p.where(can_skip, p.delayed(before, 1, 2, NEVER), NEVER))
    return [p.where(active, arrived + emission, before)], []


def _sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
    return dict.fromkeys(("data_lengths", "label_lengths"), data[1:2])


@operator(
    "CTCLoss",
    "ctc_loss",
    "_contrib_CTCLoss",
    "_contrib_ctc_loss",
    optional={"data_lengths": lambda at: at.use_data_lengths, "label_lengths": lambda at: at.use_label_lengths},
    sizes=_sizes,
    outputs=("output0",),  # MXNet numbers it, because it has a second, hidden one
    precision="full",
)
def ctc_loss(
    data: Tensor,
    label: Tensor,
    data_lengths: Tensor | None = None,
    label_lengths: Tensor | None = None,
    *,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: Literal["first", "last"] = "first",
) -> Tensor:
    """Minus the log-probability of each row of labels, over all alignments with logits of (time, batch, classes).

    Without `label_lengths`, a row ends at its first 0 if the blank is the first class, and at its first -1 if the
    blank is the last. A row that does not fit into its frames has no alignment; its loss and gradient are 0.
    """
    require(data.ndim == 3 and label.ndim == 2, "the data must be (time, batch, classes), the labels (batch, length)")
    batch = agree(data.shape[1], label.shape[0], "there must be one row of labels for each sequence")
    blank, padding = (0, 0) if blank_label == "first" else (data.shape[2] - 1, -1)
    labels, place = as_indices(label), p.positions(label.shape, 1)
    if label_lengths is None:
        counts = p.minimum(p.reduce_min(p.where(p.equal(labels, padding), place, label.shape[1]), 1), label.shape[1])
    else:
        counts = lengths_of(label_lengths, batch)
    counts = p.reshape(counts, (batch, 1))
    frames = data.shape[0] if data_lengths is None else p.reshape(lengths_of(data_lengths, batch), (1, batch, 1))
    active = p.positions(data.shape, 0) < frames
    logits = real(data) if data_lengths is None else p.where(active, real(data), 0)

    states = _with_blanks(p.where(place < counts, labels, blank), blank)
    # Hundreds of log-probabilities add up, and the gradient needs the differences of such sums.
    emissions = p.cast(p.gather(log_softmax_of(logits, 2), p.expand_dims(states, 0), 2), float64)
    start = p.broadcast_to(p.where(p.positions(states.shape, 1) > 0, NEVER, 0.0), states.shape)
    can_skip = p.not_equal(states, p.delayed(states, 1, 2, 0))
    sequences = [p.maximum(emissions, NEVER), active]
    [reached], _ = scan(_step, [start], sequences, [can_skip], keep=context.is_training())

    on_label = p.where(counts > 0, p.gather(reached, p.maximum(2 * counts - 1, 0), 1), NEVER)
    likelihood = p.reshape(_log_sum(p.gather(reached, 2 * counts, 1), on_label), (batch,))
    return p.cast(p.where(likelihood < NEVER / 2, 0, -likelihood), data.dtype)
