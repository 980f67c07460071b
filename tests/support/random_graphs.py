"""Random graphs of operators."""

import os
import random

import numpy as np

import mxnet as mx
from support.routes import forced_route

GRAPHS = int(os.environ.get("RANDOM_GRAPHS", 40))
EXTENTS = (1, 2, 3, 4, 5, 8, 17, 21, 40)


class Builder:
    """Draws operators whose shapes fit, by running each on zeros. `steps` replays them on any F."""

    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.inputs, self.steps, self.arrays = [], [], []
        shape = [self.draw.choice(EXTENTS) for _ in range(self.draw.randint(1, 4))]
        self.new_input(shape)
        self.new_input(shape)

    def new_input(self, shape):
        self.inputs.append(tuple(shape))
        self.steps.append((None, len(self.inputs) - 1))
        self.arrays.append(mx.nd.zeros(shape))
        return len(self.arrays) - 1

    def add(self, function, *operands):
        self.arrays.append(function(mx.nd, *[self.arrays[at] for at in operands]))
        self.steps.append((function, operands))

    def partner(self, fits, shape):
        """An earlier value whose shape fits, or else a new input."""
        found = [at for at, array in enumerate(self.arrays) if fits(array.shape)]
        return self.draw.choice(found) if found and self.draw.random() < 0.8 else self.new_input(shape)

    def grow(self):
        at = self.draw.choice([len(self.arrays) - 1, self.draw.randrange(len(self.arrays))])
        moves = [self.unary] * 3 + [self.binary] * 5 + [self.reduce] * 2 + [self.view] * 3
        moves += [self.join, self.normalize, self.gather, self.product, self.spatial, self.spatial]
        shape = self.arrays[at].shape
        if np.prod(shape) < 50_000:
            self.draw.choice(moves)(at, shape, self.draw.randrange(len(shape)))

    def unary(self, at, shape, axis):
        self.add(
            self.draw.choice([
                lambda F, x: F.tanh(x),
                lambda F, x: F.sigmoid(x),
                lambda F, x: F.erf(x),
                lambda F, x: F.relu(x),
                lambda F, x: F.exp(-(x * x)),
                lambda F, x: F.log(x**2 + 1),
                lambda F, x: x * 0.5 - 0.3,
                lambda F, x: F.Dropout(x, p=0.25),
                lambda F, x: F.cast(F.cast(x, "float64") * 0.7, "float32"),
            ]),
            at,
        )  # fmt: skip

    def binary(self, at, shape, axis):
        def fits(other):
            return len(other) <= len(shape) and all(a in (1, b) for a, b in zip(other[::-1], shape[::-1]))

        other = self.partner(fits, [self.draw.choice([1, extent]) for extent in shape])
        formula = self.draw.choice([
            lambda F, a, b: F.broadcast_add(a, b),
            lambda F, a, b: F.broadcast_sub(b, a * 0.5),
            lambda F, a, b: F.broadcast_mul(a, F.tanh(b)),
            lambda F, a, b: F.broadcast_div(a, b * b + 1),
        ])  # fmt: skip
        self.add(formula, at, other)

    def reduce(self, at, shape, axis):
        axes = tuple({axis, *self.draw.sample(range(len(shape)), self.draw.randrange(len(shape)))})
        keep = self.draw.random() < 0.6
        self.add(lambda F, x: F.mean(x, axis=axes, keepdims=keep), at)

    def view(self, at, shape, axis):
        order, start = self.draw.sample(range(len(shape)), len(shape)), self.draw.randrange(shape[axis])
        step, others = self.draw.choice([1, 2, -1]), (None,) * axis
        new_shape = self.draw.choice([(-1,), (shape[0], -1), (-1, shape[-1]), shape[::-1]])
        self.add(
            self.draw.choice([
                lambda F, x: F.transpose(x, axes=order),
                lambda F, x: F.slice(x, begin=(*others, start), end=(*others, None), step=(*others, step)),
                lambda F, x: F.reshape(x, shape=new_shape),
                lambda F, x: F.split(x, num_outputs=shape[axis], axis=axis)[start] if shape[axis] > 1 else x + 1,
            ]),
            at,
        )  # fmt: skip

    def join(self, at, shape, axis):
        self.add(lambda F, a, b: F.concat(a, b, dim=axis), at, self.partner(lambda other: other == shape, shape))

    def normalize(self, at, shape, axis):
        name = self.draw.choice(["softmax", "log_softmax"])
        self.add(lambda F, x: getattr(F, name)(x, axis=axis), at)

    def gather(self, at, shape, axis):
        indices = self.new_input((self.draw.choice(EXTENTS),))
        self.add(lambda F, x, i: F.take(x, i * 9, axis=axis, mode="wrap"), at, indices)

    def product(self, at, shape, axis):
        units = self.draw.choice(EXTENTS)
        weight, bias = self.new_input((units, shape[-1])), self.new_input((units,))
        self.add(lambda F, x, w, b: F.FullyConnected(x, w * 0.3, b, num_hidden=units, flatten=False), at, weight, bias)

    def spatial(self, at, shape, axis):
        if len(shape) < 3:
            return
        rank, filters = len(shape) - 2, self.draw.choice([shape[1], 3, 16])
        window = {"kernel": (3,) * rank, "pad": (1,) * rank, "stride": (self.draw.choice([1, 2]),) * rank}
        if self.draw.random() < 0.3:
            self.add(lambda F, x: F.Pooling(x, pool_type="avg", **window), at)
            return
        groups = shape[1] if filters == shape[1] and self.draw.random() < 0.5 else 1
        weight, bias = self.new_input((filters, shape[1] // groups, *window["kernel"])), self.new_input((filters,))
        options = {"num_filter": filters, "num_group": groups, **window}
        self.add(lambda F, x, w, b: F.Convolution(x, w * 0.1, b, **options), at, weight, bias)

    def function(self):
        """Gives the values that nothing reads, and a few that something does."""
        read = {at for function, operands in self.steps if function for at in operands}
        outputs = [at for at in range(len(self.steps)) if at not in read or self.draw.random() < 0.1]

        def replay(F, *inputs):
            values = []
            for function, operands in self.steps:
                values.append(function(F, *[values[at] for at in operands]) if function else inputs[operands])
            return [values[at] for at in outputs]

        return replay


def random_graph(seed):
    """A function of (F, *inputs), and values for its inputs."""
    with forced_route("never"):
        builder = Builder(seed)
        for _ in range(builder.draw.randint(3, 25)):
            builder.grow()
    function, generator = builder.function(), np.random.default_rng(seed)
    return function, [generator.normal(size=shape).astype("float32") for shape in builder.inputs]
