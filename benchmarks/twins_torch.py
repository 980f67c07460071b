"""The workloads in PyTorch, with the parameters of their MXNet twins.

    step = build("resnet50_inference", device="cuda", compiled=True, batch=8)

Images are channels-last, optimizers are fused, and inference has its BatchNorms folded and, if compiled, its weights
frozen. A half `dtype` trains under autocast.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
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
from torch import Tensor, nn
from torch.nn import functional as F

Step = Callable[[], Tensor]


class Settings(NamedTuple):
    device: str = "cpu"
    dtype: str = "float32"
    compiled: bool | str = False  # a string is the `mode` of `torch.compile`
    channels_last: bool = True


class Gelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return 0.5 * x * (1 + torch.tanh((x + 0.044715 * x * x * x) * math.sqrt(2) / math.sqrt(math.pi)))


class NormalizeSoftmax(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean(1, keepdim=True)
        normal = centred / torch.sqrt(centred.square().mean(1, keepdim=True) + EPSILON)
        weights = torch.exp(normal - normal.amax(1, keepdim=True))
        return weights / weights.sum(1, keepdim=True)


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.first_norm = nn.LayerNorm(width, EPSILON)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.second_norm = nn.LayerNorm(width, EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.project(x).chunk(3, 2)
        )
        heads = F.scaled_dot_product_attention(query, key, value)
        x = self.first_norm(x + self.mix(heads.transpose(1, 2).flatten(2)))
        return self.second_norm(x + self.narrow(F.gelu(self.widen(x))))


class Lstm(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.LSTM(width, width, layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)[0]


class Residual(nn.Module):
    def __init__(self, branch: Sequence[nn.Module], shortcut: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.branch, self.shortcut = nn.Sequential(*branch), nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(x)


class Fire(nn.Module):
    def __init__(self, inputs: int, squeezed: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(inputs, squeezed, 1)
        self.point, self.window = nn.Conv2d(squeezed, 4 * squeezed, 1), nn.Conv2d(squeezed, 4 * squeezed, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.squeeze(x).relu_()
        return torch.cat([self.point(x).relu_(), self.window(x).relu_()], 1)


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1, bias: bool = False) -> list:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=bias)
    return [convolution, nn.BatchNorm2d(outputs, EPSILON)]


def resnet(depth: int) -> nn.Module:
    """As in Gluon's zoo, a bottleneck strides in its first convolution, and its 1×1 ones have biases."""
    layers, inputs = [*conv_norm(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for stage, units in enumerate(RESNET_DEPTHS[depth]):
        width = 64 << stage
        outputs = width if depth < 50 else 4 * width
        for unit in range(units):
            stride = 2 if stage and not unit else 1
            if depth < 50:
                branch = [*conv_norm(inputs, width, 3, stride), nn.ReLU(True), *conv_norm(width, width, 3)]
            else:
                branch = [*conv_norm(inputs, width, 1, stride, bias=True), nn.ReLU(True)]
                branch += [*conv_norm(width, width, 3), nn.ReLU(True), *conv_norm(width, outputs, 1, bias=True)]
            shortcut = conv_norm(inputs, outputs, 1, stride) if inputs != outputs else []
            layers += [Residual(branch, shortcut), nn.ReLU(True)]
            inputs = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, CLASSES))


def mobilenet(multiplier: float) -> nn.Module:
    layers = [*conv_norm(3, int(32 * multiplier), 3, 2), nn.ReLU6(True)]
    for inputs, wide, outputs, stride in mobilenet_units(multiplier):
        branch = [*conv_norm(inputs, wide, 1), nn.ReLU6(True), *conv_norm(wide, wide, 3, stride, wide), nn.ReLU6(True)]
        branch += conv_norm(wide, outputs, 1)
        layers += [Residual(branch)] if (stride, inputs) == (1, outputs) else branch
    layers += [*conv_norm(outputs, 1280, 1), nn.ReLU6(True), nn.AdaptiveAvgPool2d(1)]
    return nn.Sequential(*layers, nn.Conv2d(1280, CLASSES, 1, bias=False), nn.Flatten())


def squeezenet() -> nn.Module:
    layers, inputs = [nn.Conv2d(3, 64, 3, 2), nn.ReLU(True)], 64
    for stage in SQUEEZENET_STAGES:
        layers.append(nn.MaxPool2d(3, 2, ceil_mode=True))
        for squeezed in stage:
            layers.append(Fire(inputs, squeezed))
            inputs = 8 * squeezed
    return nn.Sequential(*layers, nn.Conv2d(inputs, CLASSES, 1), nn.ReLU(True), nn.AvgPool2d(13), nn.Flatten())


def zoo_network(model: str) -> nn.Module:
    if model.startswith("resnet") and model.endswith("_v1"):
        return resnet(int(model.removeprefix("resnet").removesuffix("_v1")))
    if model.startswith("mobilenetv2_"):
        return mobilenet(float(model.removeprefix("mobilenetv2_")))
    if model == "squeezenet1.1":
        return squeezenet()
    raise ValueError(f"{model} has no twin in PyTorch")


def transformer(layers: int, width: int, heads: int) -> nn.Module:
    return nn.Sequential(*(EncoderLayer(width, heads) for _ in range(layers)))


def with_parameters(net: nn.Module) -> nn.Module:
    state = [(name, tensor) for name, tensor in net.state_dict().items() if tensor.is_floating_point()]
    for position, (name, tensor) in enumerate(state):
        is_scale = tensor.ndim == 1 and name.endswith(("weight", "var"))
        tensor.copy_(torch.from_numpy(drawn_parameter(position, tuple(tensor.shape), is_scale)))
    return net


def placed(net: nn.Module, values: np.ndarray, settings: Settings, dtype: torch.dtype) -> tuple[nn.Module, Tensor]:
    torch.backends.cudnn.benchmark = True
    layout = {"memory_format": torch.channels_last} if values.ndim == 4 and settings.channels_last else {}
    return net.to(settings.device, dtype, **layout), torch.from_numpy(values).to(settings.device, dtype, **layout)


def maybe_compiled(function: Callable, settings: Settings) -> Callable:
    if not settings.compiled:
        return function
    return torch.compile(function, mode=None if settings.compiled is True else settings.compiled, dynamic=False)


def fold_batch_norms(net: nn.Module) -> None:
    for layers in [module for module in net.modules() if isinstance(module, nn.Sequential)]:
        for index in reversed(range(1, len(layers))):
            if isinstance(layers[index], nn.BatchNorm2d):
                layers[index - 1] = nn.utils.fuse_conv_bn_eval(layers[index - 1], layers[index])
                del layers[index]


def inference_step(net: nn.Module, values: np.ndarray, settings: Settings) -> Step:
    fold_batch_norms(with_parameters(net).eval())
    net, x = placed(net, values, settings, getattr(torch, settings.dtype))
    if settings.compiled:
        from torch._inductor import config

        config.freezing = True
    forward = maybe_compiled(net, settings)
    return torch.inference_mode()(lambda: forward(x))


def training_step(net: nn.Module, values: np.ndarray, targets: np.ndarray, adam: bool, settings: Settings) -> Step:
    dtype = getattr(torch, settings.dtype)
    stored = torch.promote_types(dtype, torch.float32)
    net, x = placed(with_parameters(net), values, settings, stored)
    y = torch.from_numpy(targets).to(settings.device, torch.int64 if targets.ndim == 1 else stored)
    if adam:
        optimizer = torch.optim.Adam(net.parameters(), ADAM_RATE, eps=ADAM_EPSILON, fused=True)
    else:
        optimizer = torch.optim.SGD(net.parameters(), SGD_RATE, MOMENTUM, fused=True)

    def losses_and_mean(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        if y.ndim == 1:
            losses = F.cross_entropy(net(x), y, reduction="none")
        else:
            losses = F.mse_loss(net(x), y, reduction="none").mean((1, 2)) / 2
        return losses.detach(), losses.mean()

    forward = maybe_compiled(losses_and_mean, settings)
    if dtype != stored:
        forward = torch.autocast(x.device.type, dtype)(forward)

    def step() -> Tensor:
        optimizer.zero_grad()
        losses, mean = forward(x, y)
        mean.backward()
        optimizer.step()
        return losses

    return step


# Each inference program's network and input.
NETWORKS: dict[str, Callable[..., tuple[nn.Module, np.ndarray]]] = {
    "gelu": lambda rows, columns: (Gelu(), drawn("x", (rows, columns), -4, 4)),
    "normalize_softmax": lambda rows, columns: (NormalizeSoftmax(), drawn("x", (rows, columns), -4, 4)),
    "vision_inference": lambda model, batch, side: (zoo_network(model), drawn("x", (batch, 3, side, side))),
    "transformer_inference": lambda layers, width, heads, batch, tokens: (
        transformer(layers, width, heads),
        drawn("x", (batch, tokens, width)),
    ),
}


def dispatch(settings: Settings, count: int, size: int) -> Step:
    x = torch.from_numpy(drawn("x", (size,))).to(settings.device, getattr(torch, settings.dtype))

    def step() -> Tensor:
        total = x
        for _ in range(count):
            total = total + x
        return total

    return maybe_compiled(step, settings)


def mlp_training(settings: Settings, widths: Sequence[int], batch: int) -> Step:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(True))]
    x, labels = drawn("x", (batch, widths[0])), drawn_labels(batch, widths[-1])
    return training_step(nn.Sequential(*layers[:-1]), x, labels, True, settings)


def vision_training(settings: Settings, model: str, batch: int, side: int) -> Step:
    x, labels = drawn("x", (batch, 3, side, side)), drawn_labels(batch, CLASSES)
    return training_step(zoo_network(model), x, labels, False, settings)


imperative_training = vision_training


def lstm_training(settings: Settings, layers: int, width: int, batch: int, tokens: int) -> Step:
    shape = (tokens, batch, width)
    return training_step(Lstm(width, layers), drawn("x", shape), drawn("y", shape), True, settings)


def transformer_training(settings: Settings, layers: int, width: int, heads: int, batch: int, tokens: int) -> Step:
    shape = (batch, tokens, width)
    return training_step(transformer(layers, width, heads), drawn("x", shape), drawn("y", shape), True, settings)


def build(
    name: str,
    device: str = "cpu",
    dtype: str = "float32",
    compiled: bool | str = False,
    channels_last: bool = True,
    **sizes: Any,
) -> Step:
    workload, settings = WORKLOADS[name].resized(**sizes), Settings(device, dtype, compiled, channels_last)
    if workload.program in NETWORKS:
        return inference_step(*NETWORKS[workload.program](**workload.sizes), settings)
    return globals()[workload.program](settings, **workload.sizes)


def finish(result: Tensor) -> None:
    if result.is_cuda:
        torch.cuda.synchronize()


def to_numpy(result: Tensor) -> np.ndarray:
    return result.float().cpu().numpy()
