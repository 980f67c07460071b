import numpy as np

from support.given import Given
from support.records import NUMBERS, floats, positive, record


def by_head(x, count):
    """(count, length, batch, heads, depth) for 2 heads."""
    return np.moveaxis(x.reshape(*x.shape[:2], 2, count, -1), 3, 0)


def scores(queries, keys):
    return np.einsum("qbhd,kbhd->bhqk", queries, keys).reshape(4, len(queries), len(keys)) / np.sqrt(3)


def attended(values, attention):
    return np.einsum("bhqk,kbhd->qbhd", attention.reshape(2, 2, -1, len(values)), values).reshape(-1, 2, 6)


HEADS = {"attrs": {"heads": 2}}
record("_contrib_interleaved_matmul_selfatt_qk", lambda x: scores(*by_head(x, 3)[:2]), floats(5, 2, 18), **HEADS)
record("_contrib_interleaved_matmul_selfatt_valatt", lambda x, a: attended(by_head(x, 3)[2], a), floats(5, 2, 18),
       floats(4, 5, 5), **HEADS)  # fmt: skip
record("_contrib_interleaved_matmul_encdec_qk", lambda q, x: scores(by_head(q, 1)[0], by_head(x, 2)[0]),
       floats(3, 2, 6), floats(5, 2, 12), **HEADS)  # fmt: skip
record("_contrib_interleaved_matmul_encdec_valatt", lambda x, a: attended(by_head(x, 2)[1], a), floats(5, 2, 12),
       floats(4, 3, 5), **HEADS)  # fmt: skip
record("_contrib_div_sqrt_dim", lambda x: x / np.sqrt(5), floats(2, 5))

record("_contrib_arange_like", lambda x: np.array([[1, 1, 3], [3, 5, 5]]), floats(2, 3), dtypes=NUMBERS,
       attrs={"start": 1, "step": 2, "repeat": 2})  # fmt: skip
record("_contrib_arange_like", lambda x: np.array([0, 0.5, 1]), floats(2, 3), attrs={"step": 0.5, "axis": -1})
record("_contrib_index_array", lambda x: np.moveaxis(np.indices(x.shape), 0, -1), floats(2, 3), result_dtype="int64",
       order=0)  # fmt: skip
record("_contrib_index_array", lambda x: np.moveaxis(np.indices(x.shape)[[2, 0]], 0, -1), floats(2, 3, 4),
       attrs={"axes": (-1, 0)}, result_dtype="int64", order=0)  # fmt: skip
record("_contrib_index_copy", lambda old, _, new: np.stack([new[1], old[1], old[2], new[2]]), floats(4, 2),
       np.array([3, 0, 3], "float32"), floats(3, 2), dtypes=NUMBERS)  # fmt: skip
record("_contrib_backward_index_copy",
       lambda g, *_: [g * [[0], [1], [1], [0]], np.zeros(3), np.stack([0 * g[3], g[0], g[3]])], floats(4, 2),
       floats(4, 2), np.array([3, 0, 3], "float32"), floats(3, 2), dtypes=("float32",), batched=(0, 1))  # fmt: skip
record("_contrib_boolean_mask", lambda x, _: x[[0, 3]], floats(4, 2), np.array([2, 0, 0, -1], "int32"), dtypes=NUMBERS)
record("_contrib_boolean_mask", lambda x, mask: x[:, mask], floats(2, 3), np.array([False, True, True]),
       attrs={"axis": 1})  # fmt: skip

record("_contrib_quadratic", lambda x: 2 * x**2 + 3 * x + 4, floats(2, 3), attrs={"a": 2, "b": 3, "c": 4},
       dtypes=NUMBERS)  # fmt: skip
record("_contrib_backward_quadratic", lambda g, x: g * (4 * x + 3), floats(2, 3), floats(2, 3),
       attrs={"a": 2, "b": 3, "c": 4}, batched=(0, 1))  # fmt: skip
record("_contrib_gradientmultiplier", lambda x: x, floats(2, 3), attrs={"scalar": -0.5},
       gradient=lambda g, x: g[0] * -0.5)  # fmt: skip
record("_contrib_backward_gradientmultiplier", lambda x: x * -0.5, floats(2, 3), attrs={"scalar": -0.5})
record("_contrib_round_ste", lambda x: np.array([-3, -1, 0, 1, 2]), Given([-2.5, -0.6, 0.4, 0.5, 1.5]),
       gradient=lambda g, x: g[0])  # fmt: skip
record("_contrib_sign_ste", np.sign, floats(2, 3), gradient=lambda g, x: g[0])
for a, b, attrs, verdict in (
    ([1, np.inf, np.nan], [1.05, np.inf, np.nan], {"rtol": 0.1}, 1),
    ([1, 2], [1, 2.05], {"atol": 0.01}, 0),
    ([np.nan], [np.nan], {"equal_nan": False}, 0),
    ([1], [np.inf], {}, 0),
):
    record("_contrib_allclose", lambda a, b, verdict=verdict: verdict, Given(a), Given(b), attrs=attrs,
           result_dtype="uint8", order=0)  # fmt: skip

record("_contrib_count_sketch", lambda x, h, s: (x * s) @ np.eye(3)[h[0].astype(int)], floats(2, 5),
       np.array([[2, 0, 2, 2, 0]], "float32"), np.array([[1, -1, -1, 1, 1]], "float32"),
       attrs={"out_dim": 3})  # fmt: skip
WAVES = np.exp(-2j * np.pi * np.outer(range(5), range(5)) / 5)
record("_contrib_fft", lambda x: (x @ WAVES).view("float64"), floats(2, 5))
record("_contrib_ifft", lambda x: (x.view("complex128") @ WAVES.conj()).real, floats(2, 10))


def hawkes(lda, alpha, beta, state, lags, marks, valid_length, max_time):
    """From the definition: the logarithms of the intensities at the events, less the intensities' integrals."""
    likelihoods, finals = np.zeros(len(lda)), np.zeros(lda.shape)
    for n, k in np.ndindex(lda.shape):
        times = np.cumsum(lags[n])[: valid_length[n]][marks[n, : valid_length[n]] == k]
        starts, sizes = np.append(0, times), np.append(state[n, k], np.ones_like(times))
        excitation = [(sizes * np.exp(beta[k] * (starts - time)))[starts < time].sum() for time in times]
        finals[n, k] = (sizes * np.exp(beta[k] * (starts - max_time[n]))).sum()
        likelihoods[n] += np.log(lda[n, k] + alpha[k] * beta[k] * np.array(excitation)).sum()
        likelihoods[n] -= lda[n, k] * max_time[n] + alpha[k] * (sizes.sum() - finals[n, k])
    return [likelihoods, finals]


record("_contrib_hawkesll", hawkes, positive(2, 3), positive(3), floats(3, low=0.1, high=0.5), positive(2, 3),
       positive(2, 7), np.array([[0, 2, 0, 0, 2, 0, 0], [1, 1, 0, 1, 99, -1, 0]], "int32"), np.array([7, 4]),
       Given([20, 12]), batched=(0, 3, 4, 5, 6, 7))  # fmt: skip


def hawkes_gradients(likelihood_weights, state_weights, *inputs):
    """By central differences of the fourth order. Integer inputs have none."""

    def total(position, place, step):
        moved = [x.copy() for x in inputs]
        moved[position][place] += step
        likelihoods, finals = hawkes(*moved)
        return (likelihoods * likelihood_weights).sum() + (finals * state_weights).sum()

    found = [np.zeros(x.shape) for x in inputs]
    for position, x in enumerate(inputs):
        for place in np.ndindex(x.shape) if x.dtype.kind == "f" else ():
            near, far = (total(position, place, step) - total(position, place, -step) for step in (2e-4, 4e-4))
            found[position][place] = (8 * near - far) / 24e-4
    return found


record("_contrib_backward_hawkesll", hawkes_gradients, floats(1), floats(1, 2), positive(1, 2), positive(2),
       floats(2, low=0.1, high=0.5), positive(1, 2), positive(1, 3), np.array([[0, 1, 0]], "int32"), np.array([3]),
       Given([12]), dtypes=("float64",), result_dtype=[*["float64"] * 5, "int32", "int64", "float64"], order=0,
       batched=(0, 1, 2, 5, 6, 7, 8, 9))  # fmt: skip
