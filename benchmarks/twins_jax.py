"""The workloads in JAX, with the parameters of their MXNet twins.

A whole step, with its update, is one jitted function whose state is donated. Images are channels-last, and inference
has its BatchNorms folded. A network is a function that takes its parameters from `Parameters`, one after another.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from catalogue import (
    ADAM_EPSILON,
    ADAM_RATE,
    CLASSES,
    EPSILON,
    MOMENTUM,
    RESNET_DEPTHS,
    SGD_RATE,
    SQUEEZENET_STAGES,
    WORKLOADS,
    drawn,
    drawn_labels,
    drawn_parameter,
    mobilenet_units,
)
from jax import Array, lax

Step = Callable[[], Array]


class Parameters:
    """Hands out a network's parameters in order. Without values it draws them, in the catalogue's order."""

    def __init__(self, training: bool, weights: Sequence = (), statistics: Sequence = ()) -> None:
        self.training, self.weights, self.statistics = training, list(weights), list(statistics)
        self.drawn = self.weights_taken = 0
        self.new_statistics: list[Array] = []

    def draw(self, *shape: int, is_scale: bool = False) -> np.ndarray:
        self.drawn += 1
        return drawn_parameter(self.drawn - 1, shape, is_scale)

    def take(self, make: Callable[[], Any]) -> Any:
        if self.weights_taken == len(self.weights):
            self.weights.append(make())
        self.weights_taken += 1
        return self.weights[self.weights_taken - 1]

    def dense(self, x: Array, outputs: int) -> Array:
        weight, bias = self.take(lambda: (self.draw(outputs, x.shape[-1]).T, self.draw(outputs)))
        return x @ weight + bias

    def layer_norm(self, x: Array) -> Array:
        gain, shift = self.take(lambda: (self.draw(x.shape[-1], is_scale=True), self.draw(x.shape[-1])))
        return jax.nn.standardize(x, epsilon=EPSILON) * gain + shift

    def conv(
        self,
        x: Array,
        outputs: int,
        size: int,
        stride: int = 1,
        groups: int = 1,
        bias: bool = False,
        norm: bool = True,
        padded: bool = True,
    ) -> Array:
        """A convolution and, with `norm`, its BatchNorm."""

        def make() -> tuple:
            weight = self.draw(outputs, x.shape[-1] // groups, size, size).transpose(2, 3, 1, 0)
            offset = self.draw(outputs) if bias else None
            if not norm:
                return weight, offset, None
            gain, shift, mean, variance = (self.draw(outputs, is_scale=each) for each in (True, False, False, True))
            if self.training:
                self.statistics.append(np.stack([mean, variance]))
                return weight, offset, (gain, shift)
            factor = gain / np.sqrt(variance + EPSILON)
            return weight * factor, ((offset if bias else 0) - mean) * factor + shift, None

        weight, offset, affine = self.take(make)
        padding = [(size // 2 * padded,) * 2] * 2
        x = lax.conv_general_dilated(x, weight, (stride, stride), padding, None, None, ("NHWC", "HWIO", "NHWC"), groups)
        x = x if offset is None else x + offset
        if affine is None:
            return x
        mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        self.new_statistics.append(0.9 * self.statistics[len(self.new_statistics)] + 0.1 * jnp.stack([mean, variance]))
        return (x - mean) * (lax.rsqrt(variance + EPSILON) * affine[0]) + affine[1]


def max_pool(x: Array, before: int, after: int) -> Array:
    padding = [(0, 0), (before, after), (before, after), (0, 0)]
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)


def resnet(depth: int, p: Parameters, x: Array) -> Array:
    relu = jax.nn.relu
    x = max_pool(relu(p.conv(x, 64, 7, 2)), 1, 1)
    for stage, units in enumerate(RESNET_DEPTHS[depth]):
        for unit in range(units):
            width, stride = 64 << stage, 2 if stage and not unit else 1
            if depth < 50:
                branch = p.conv(relu(p.conv(x, width, 3, stride)), width, 3)
            else:
                branch = relu(p.conv(relu(p.conv(x, width, 1, stride, bias=True)), width, 3))
                branch = p.conv(branch, 4 * width, 1, bias=True)
            x = relu(branch + (x if x.shape == branch.shape else p.conv(x, branch.shape[-1], 1, stride)))
    return p.dense(x.mean((1, 2)), CLASSES)


def mobilenet(multiplier: float, p: Parameters, x: Array) -> Array:
    relu6 = jax.nn.relu6
    x = relu6(p.conv(x, int(32 * multiplier), 3, 2))
    for inputs, wide, outputs, stride in mobilenet_units(multiplier):
        branch = p.conv(relu6(p.conv(relu6(p.conv(x, wide, 1)), wide, 3, stride, wide)), outputs, 1)
        x = branch + x if (stride, inputs) == (1, outputs) else branch
    return p.conv(relu6(p.conv(x, 1280, 1)).mean((1, 2), keepdims=True), CLASSES, 1, norm=False)[:, 0, 0]


def squeezenet(p: Parameters, x: Array) -> Array:
    def layer(x: Array, *sizes: int, padded: bool = True) -> Array:
        return jax.nn.relu(p.conv(x, *sizes, bias=True, norm=False, padded=padded))

    x = layer(x, 64, 3, 2, padded=False)
    for stage in SQUEEZENET_STAGES:
        x = max_pool(x, 0, 1)
        for squeezed in stage:
            x = layer(x, squeezed, 1)
            x = jnp.concatenate([layer(x, 4 * squeezed, 1), layer(x, 4 * squeezed, 3)], -1)
    return layer(x, CLASSES, 1)[:, :13, :13].mean((1, 2))


def zoo_network(model: str) -> Callable:
    if model.startswith("resnet") and model.endswith("_v1"):
        return partial(resnet, int(model.removeprefix("resnet").removesuffix("_v1")))
    if model.startswith("mobilenetv2_"):
        return partial(mobilenet, float(model.removeprefix("mobilenetv2_")))
    if model == "squeezenet1.1":
        return squeezenet
    raise ValueError(f"{model} has no twin in JAX")


def transformer(layers: int, heads: int, p: Parameters, x: Array) -> Array:
    batch, tokens, width = x.shape
    for _ in range(layers):
        parts = (part.reshape(batch, tokens, heads, -1) for part in jnp.split(p.dense(x, 3 * width), 3, 2))
        x = p.layer_norm(x + p.dense(jax.nn.dot_product_attention(*parts).reshape(x.shape), width))
        x = p.layer_norm(x + p.dense(jax.nn.gelu(p.dense(x, 4 * width), approximate=False), width))
    return x


def lstm(layers: int, p: Parameters, x: Array) -> Array:
    def cell(recurrent: Array, state: tuple[Array, Array], from_input: Array) -> tuple:
        hidden, memory = state
        admit, keep, candidate, show = jnp.split(from_input + hidden @ recurrent, 4, 1)
        memory = jax.nn.sigmoid(keep) * memory + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
        hidden = jax.nn.sigmoid(show) * jnp.tanh(memory)
        return (hidden, memory), hidden

    width, zeros = x.shape[-1], jnp.zeros(x.shape[1:])
    for _ in range(layers):
        direct, recurrent = (p.take(lambda: p.draw(4 * width, width).T) for _ in range(2))
        first_bias, second_bias = (p.take(lambda: p.draw(4 * width)) for _ in range(2))
        x = lax.scan(partial(cell, recurrent), (zeros, zeros), x @ direct + (first_bias + second_bias))[1]
    return x


def initial_values(net: Callable, x: Array, training: bool) -> tuple[list, list]:
    """The weights and the moving statistics, which tracing the network draws."""
    parameters = Parameters(training)
    jax.eval_shape(partial(net, parameters), x)
    return jax.tree.map(jnp.asarray, (parameters.weights, parameters.statistics))


def inference_step(net: Callable, values: np.ndarray) -> Step:
    x = jnp.asarray(values)
    weights, _ = initial_values(net, x, training=False)
    return partial(jax.jit(lambda weights, x: net(Parameters(False, weights), x)), weights, x)


def adam(count: Array, weight: Array, gradient: Array, mean: Array, square: Array) -> tuple:
    mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
    rate = ADAM_RATE * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    return weight - rate * mean / (jnp.sqrt(square) + ADAM_EPSILON), mean, square


def sgd(count: Array, weight: Array, gradient: Array, velocity: Array) -> tuple:
    velocity = MOMENTUM * velocity + gradient
    return weight - SGD_RATE * velocity, velocity


def training_step(net: Callable, values: np.ndarray, targets: np.ndarray, update: Callable) -> Step:
    x, y = jnp.asarray(values), jnp.asarray(targets, "int32" if targets.ndim == 1 else "float32")
    tree, statistics = initial_values(net, x, training=True)
    weights, structure = jax.tree.flatten(tree)

    def mean_loss(weights: list, statistics: list, x: Array, y: Array) -> tuple:
        parameters = Parameters(True, structure.unflatten(weights), statistics)
        outputs = net(parameters, x)
        if y.ndim == 1:
            losses = -jnp.take_along_axis(jax.nn.log_softmax(outputs), y[:, None], 1)[:, 0]
        else:
            losses = jnp.square(outputs - y).mean((1, 2)) / 2
        return losses.mean(), (losses, parameters.new_statistics)

    @partial(jax.jit, donate_argnums=0)
    def advance(state: tuple, x: Array, y: Array) -> tuple:
        count, slots, statistics = state
        gradients, (losses, statistics) = jax.grad(mean_loss, has_aux=True)([s[0] for s in slots], statistics, x, y)
        slots = [update(count, weight, gradient, *rest) for (weight, *rest), gradient in zip(slots, gradients)]
        return (count + 1, slots, statistics), losses

    moments = 2 if update is adam else 1
    state = (jnp.ones(()), [(each, *(jnp.zeros_like(each) for _ in range(moments))) for each in weights], statistics)

    def step() -> Array:
        nonlocal state
        state, losses = advance(state, x, y)
        return losses

    return step


def images(batch: int, side: int) -> np.ndarray:
    return drawn("x", (batch, 3, side, side)).transpose(0, 2, 3, 1)


def dispatch(count: int, size: int) -> Step:
    x = jnp.asarray(drawn("x", (size,)))

    def step() -> Array:
        total = x
        for _ in range(count):
            total = total + x
        return total

    return step


def gelu(rows: int, columns: int) -> Step:
    def net(p: Parameters, x: Array) -> Array:
        return 0.5 * x * (1 + jnp.tanh((x + 0.044715 * x * x * x) * math.sqrt(2) / math.sqrt(math.pi)))

    return inference_step(net, drawn("x", (rows, columns), -4, 4))


def normalize_softmax(rows: int, columns: int) -> Step:
    def net(p: Parameters, x: Array) -> Array:
        centred = x - x.mean(1, keepdims=True)
        normal = centred / jnp.sqrt(jnp.square(centred).mean(1, keepdims=True) + EPSILON)
        weights = jnp.exp(normal - normal.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    return inference_step(net, drawn("x", (rows, columns), -4, 4))


def vision_inference(model: str, batch: int, side: int) -> Step:
    return inference_step(zoo_network(model), images(batch, side))


def transformer_inference(layers: int, width: int, heads: int, batch: int, tokens: int) -> Step:
    return inference_step(partial(transformer, layers, heads), drawn("x", (batch, tokens, width)))


def mlp_training(widths: Sequence[int], batch: int) -> Step:
    def net(p: Parameters, x: Array) -> Array:
        for width in widths[1:-1]:
            x = jax.nn.relu(p.dense(x, width))
        return p.dense(x, widths[-1])

    return training_step(net, drawn("x", (batch, widths[0])), drawn_labels(batch, widths[-1]), adam)


def vision_training(model: str, batch: int, side: int) -> Step:
    return training_step(zoo_network(model), images(batch, side), drawn_labels(batch, CLASSES), sgd)


def lstm_training(layers: int, width: int, batch: int, tokens: int) -> Step:
    shape = (tokens, batch, width)
    return training_step(partial(lstm, layers), drawn("x", shape), drawn("y", shape), adam)


def transformer_training(layers: int, width: int, heads: int, batch: int, tokens: int) -> Step:
    shape = (batch, tokens, width)
    return training_step(partial(transformer, layers, heads), drawn("x", shape), drawn("y", shape), adam)


def build(name: str, **sizes: Any) -> Step:
    workload = WORKLOADS[name].resized(**sizes)
    return globals()[workload.program](**workload.sizes)


finish = jax.block_until_ready
to_numpy = np.asarray
