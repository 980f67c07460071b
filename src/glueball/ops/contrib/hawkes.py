"""The likelihood of self-exciting point processes."""

from glueball.core import primitives as p
from glueball.core.dtypes import float64, int32, int64
from glueball.core.errors import require
from glueball.core.extents import agree_shapes
from glueball.core.primitives.cumulative import cumsum
from glueball.core.primitives.ordering import argsort
from glueball.core.tensor import Tensor
from glueball.ops.nn.checks import require_floats
from glueball.ops.record import operator


def _recurrence(factors: Tensor, terms: Tensor) -> Tensor:
    """The `x` of `x[t] = factors[t] * x[t - 1] + terms[t]`, in rounds that each look twice as far back."""
    for doublings in range((int(terms.shape[1]) - 1).bit_length()):
        terms += factors * p.delayed(terms, 1, 1 << doublings, 0)
        factors *= p.delayed(factors, 1, 1 << doublings, 0)
    return terms


@operator(
    "_contrib_hawkesll", outputs=("output", "out_state"), dtypes=lambda at, first: {"marks": int32}, precision="full"
)
def hawkes_log_likelihood(
    lda: Tensor,
    alpha: Tensor,
    beta: Tensor,
    state: Tensor,
    lags: Tensor,
    marks: Tensor,
    valid_length: Tensor,
    max_time: Tensor,
) -> list[Tensor]:
    """The log-likelihood (N,) of event sequences under K independent Hawkes processes, and their states at the end.

    Process `k` has the intensity `lda[n, k] + alpha[k] * beta[k] * s`. Its state `s` starts at `state[n, k]`, decays at
    the rate `beta[k]` and grows by 1 with each of its events. Of `lags` (N, T), the times between events, and `marks`
    (N, T), their processes, the first `valid_length[n]` count. They were observed until `max_time[n]`.
    """
    require_floats(lda, alpha, beta, state, lags, max_time)
    require(lda.ndim == 2 and lags.ndim == 2, "lda must have shape (N, K), and lags (N, T)")
    batch, kinds = agree_shapes(lda.shape, state.shape, "lda and state must have one shape")
    agree_shapes(marks.shape, (batch, lags.shape[1]), "marks must have shape (N, T)")
    agree_shapes(lags.shape, marks.shape, "lags and marks must have one shape")
    for vector, extent in ((alpha, kinds), (beta, kinds), (valid_length, batch), (max_time, batch)):
        agree_shapes(vector.shape, (extent,), "alpha and beta must have shape (K,), and valid_length and max_time (N,)")
    dtype = lda.dtype  # gaps are differences of long sums, which float32 would blur
    lda, alpha, beta, state, lags, max_time = (p.cast(x, float64) for x in (lda, alpha, beta, state, lags, max_time))
    alpha, beta, max_time = p.expand_dims(alpha, 0), p.expand_dims(beta, 0), p.expand_dims(max_time, 1)

    # Sorted by process, with the padding last, each event follows the one that last excited its process.
    valid = p.cast(p.positions(lags.shape, 1), float64) < p.expand_dims(p.cast(valid_length, float64), 1)
    order = argsort(p.where(valid, p.cast(marks, int64), kinds), 1)
    kind = p.where(valid, p.gather(p.cast(marks, int64), order, 1), 0)
    time = p.gather(cumsum(p.where(valid, lags, 0), 1), order, 1)
    base, weight, rate, initial = (p.gather(x, kind, 1) for x in (lda, alpha, beta, state))
    follows = p.equal(kind, p.delayed(kind, 1, 1, -1))
    decay = p.exp(-rate * p.where(valid, time - p.where(follows, p.delayed(time, 1, 1, 0), 0), 0))
    excitation = _recurrence(p.where(follows, decay, 0), decay * p.where(follows, 1, initial))
    log_intensities = p.reduce_sum(p.log(p.where(valid, base + weight * rate * excitation, 1)), 1)

    remains = p.where(valid, p.exp(-rate * p.where(valid, max_time - time, 0)), 0)
    final = state * p.exp(-beta * max_time) + p.scatter_add(remains, kind, 1, kinds)
    events = p.scatter_add(p.cast(valid, float64), kind, 1, kinds)
    integrals = p.reduce_sum(lda * max_time + alpha * (state + events - final), 1)
    return [p.cast(log_intensities - integrals, dtype), p.cast(final, dtype)]
