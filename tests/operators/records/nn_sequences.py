"""Operators over time: padded sequences, recurrent layers and the CTC loss."""

import functools
import itertools

import numpy as np
from scipy.special import expit, softmax

from support.records import NUMBERS, floats, record

LENGTHS = np.array([2, 4, 1], "int32")


def each_sequence(function, axis, result_axis):
    def formula(x, lengths=(4, 4, 4)):
        return np.stack(
            [function(one, length) for one, length in zip(np.moveaxis(x, 1 - axis, 0), lengths)], result_axis
        )

    return formula


for axis, data in enumerate([floats(4, 3, 2), floats(3, 4, 2)]):
    for name, function, attrs in [
        ("SequenceMask", lambda x, n: np.concatenate([x[:n], 0 * x[n:] + 7]), {"value": 7}),
        ("SequenceLast", lambda x, n: x[n - 1], {}),
        ("SequenceReverse", lambda x, n: np.concatenate([x[:n][::-1], x[n:]]), {}),
    ]:
        formula = each_sequence(function, axis, 0 if name == "SequenceLast" else 1 - axis)
        record(name, formula, data, attrs=attrs | {"axis": axis}, dtypes=("float32",))
        record(name, formula, data, LENGTHS, attrs=attrs | {"axis": axis, "use_sequence_length": True}, dtypes=NUMBERS)

UNITS, FEATURES = 3, 2


def cell_shapes(mode, num_layers, bidirectional=False, projection_size=None, **_):
    """The matrices of each layer and direction."""
    rows, width = UNITS * {"lstm": 4, "gru": 3}.get(mode, 1), projection_size or UNITS
    inputs = [FEATURES] + [width * (1 + bidirectional)] * (num_layers - 1)
    projection = [(width, UNITS)] if projection_size else []
    return [[(rows, count), (rows, width), *projection] for count in inputs for _ in range(1 + bidirectional)]


def one_step(mode, from_input, from_state, h, c, limit):
    if mode == "gru":
        r, z = expit(from_input + from_state).reshape(3, -1)[:2]
        return z * h + (1 - z) * np.tanh(from_input[-UNITS:] + r * from_state[-UNITS:]), c
    if mode == "lstm":
        i, f, g, o = (from_input + from_state).reshape(4, -1)
        c = np.clip(expit(f) * c + expit(i) * np.tanh(g), -limit, limit)
        return expit(o) * np.tanh(c), c
    return (np.tanh if mode == "rnn_tanh" else lambda x: x.clip(0))(from_input + from_state), c


def recurrent(x, parameters, state, *others, mode, lstm_state_clip_max=np.inf, **attrs):
    """Each sequence by itself, over its own length."""
    shapes, flat = cell_shapes(mode, **attrs), iter(parameters)
    matrices = [[np.fromiter(flat, float, a * b).reshape(a, b) for a, b in cell] for cell in shapes]
    biases = np.fromiter(flat, float).reshape(len(shapes), 2, -1)
    h, c = state.copy(), others[0].copy() if mode == "lstm" else state.copy()
    lengths = others[-1] if attrs.get("use_sequence_length") else [len(x)] * x.shape[1]
    directions = len(shapes) // attrs["num_layers"]
    for first in range(0, len(shapes), directions):
        y = np.zeros((*x.shape[:2], directions, h.shape[2]))
        for direction, (sample, length) in itertools.product(range(directions), enumerate(lengths)):
            at = (first + direction, sample)
            (of_x, of_h, *projection), bias = matrices[at[0]], biases[at[0]]
            for t in range(length)[:: 1 - 2 * direction]:
                sums = of_x @ x[t, sample] + bias[0], of_h @ h[at] + bias[1]
                new, c[at] = one_step(mode, *sums, h[at], c[at], lstm_state_clip_max)
                y[t, sample, direction] = h[at] = projection[0] @ new if projection else new
        x = y.reshape(*x.shape[:2], -1)
    return [x, h, c][: 2 + (mode == "lstm") if attrs["state_outputs"] else 1]


# Training stores each step's products for the gradient; otherwise it runs the steps again.
for training, attrs in [
    (True, {"mode": "rnn_relu", "state_outputs": False}),
    (False, {"mode": "rnn_tanh", "num_layers": 2, "p": 0.5}),
    (True, {"mode": "gru", "bidirectional": True, "use_sequence_length": True}),
    (True, {"mode": "lstm", "num_layers": 2, "bidirectional": True, "projection_size": 2}),
    (False, {"mode": "lstm", "use_sequence_length": True, "lstm_state_clip_min": -0.5, "lstm_state_clip_max": 0.5}),
]:
    attrs = {"state_size": UNITS, "num_layers": 1, "state_outputs": True} | attrs
    shapes = cell_shapes(**attrs)
    count = sum(sum(a * b for a, b in cell) + 2 * cell[0][0] for cell in shapes)
    inputs = [floats(4, 3, FEATURES), floats(count, low=-0.8, high=0.8), floats(len(shapes), 3, shapes[0][1][1])]
    inputs += [floats(len(shapes), 3, UNITS)] if attrs["mode"] == "lstm" else []
    inputs += [LENGTHS] if "use_sequence_length" in attrs else []
    record("RNN", functools.partial(recurrent, **attrs), *inputs, attrs=attrs, training=training)

record("_rnn_param_concat", lambda *parts: np.concatenate(parts), floats(3), floats(2), floats(4), attrs={"dim": 0})


def over_all_paths(blank, spelled, frames):
    """The CTC loss by its definition: the sum over every path that collapses to the labels."""

    def formula(x, *_):
        losses = []
        for probabilities, labels, count in zip(softmax(x, 2).swapaxes(0, 1), spelled, frames):
            paths = itertools.product(range(x.shape[2]), repeat=count)
            fitting = [path for path in paths if [k for k, _ in itertools.groupby(path) if k != blank] == labels]
            losses.append(-np.log(sum(probabilities[range(count), path].prod() for path in fitting)) if fitting else 0)
        return np.array(losses)

    return formula


record("CTCLoss", over_all_paths(0, [[1, 2, 2], [2], [], [1, 1, 1]], [4] * 4), floats(4, 4, 3),
       np.array([[1, 2, 2], [2, 0, 1], [0, 0, 0], [1, 1, 1]], "float32"), training=True)  # fmt: skip
record("CTCLoss", over_all_paths(2, [[0, 0], [1], []], [3, 4, 1]), floats(4, 3, 3),
       np.array([[0, 0], [1, -1], [-1, -1]]), np.array([3, 4, 1]),
       attrs={"blank_label": "last", "use_data_lengths": True})  # fmt: skip
record("CTCLoss", over_all_paths(0, [[1, 2], [2]], [4, 4]), floats(4, 2, 3), np.array([[1, 2, 9], [2, 1, 1]]),
       np.array([2, 1]), attrs={"use_label_lengths": True})  # fmt: skip
