"""The table that `Block.summary` prints."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from mxnet.gluon.block._nesting import map_leaves
from mxnet.ndarray import NDArray

_WIDTH = 80


def _row(layer: str, shapes: str, count: Any) -> str:
    return f"{layer:>20}  {shapes:>42} {count:>15}"


def _shapes(value: Any) -> str:
    text = str(map_leaves(lambda x: x.shape if isinstance(x, NDArray) else x, value))
    return text[1:-1] if isinstance(value, (list, tuple)) else text


def summarize(root: Any, inputs: Sequence[Any]) -> str:
    from mxnet.gluon.nn.containers import HybridSequential, Sequential

    blocks = list(dict.fromkeys(root._walk()))
    if hybridized := [block.name for block in blocks if getattr(block, "_active", False)]:
        raise AssertionError(f"summary needs to see every layer run, but {hybridized[0]!r} is hybridized")
    rows = [_row("Input", _shapes(inputs), 0)]
    used: list[Any] = []  # a parameter appears once for each call that it takes part in

    def note(block: Any, _: Any, output: Any) -> None:
        parameters = [one for one in block._own_parameters().values() if one._data is not None]
        used.extend(parameters)
        rows.append(_row(f"{type(block).__name__}-{len(rows)}", _shapes(output), _size(parameters)))

    with ExitStack() as hooks:
        for block in blocks:
            if not isinstance(block, (Sequential, HybridSequential)):
                hooks.enter_context(block.register_forward_hook(note))
        root(*inputs)
    total, unique = _size(used), _size(list(set(used)))
    trainable = _size([parameter for parameter in used if parameter.grad_req != "null"])
    lines = ["-" * _WIDTH, _row("Layer (type)", "Output Shape", "Param #"), "=" * _WIDTH, *rows, "=" * _WIDTH]
    lines += [
        "Parameters in forward computation graph, duplicate included",
        f"   Total params: {total}",
        f"   Trainable params: {trainable}",
        f"   Non-trainable params: {total - trainable}",
        f"Shared params in forward computation graph: {total - unique}",
        f"Unique parameters in model: {unique}",
    ]
    return "\n".join([*lines, "-" * _WIDTH])


def _size(parameters: Sequence[Any]) -> int:
    return sum(math.prod(parameter.shape) for parameter in parameters)
