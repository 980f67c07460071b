"""The ONNX nodes that are MXNet's own operators, so that fine-tuning, quantization and AMP know them as layers.

A translation takes a step and the declared shapes of its inputs, which are all floats of known rank. It gives the
operator and its attributes, or None where the two do not agree in everything.
"""

from collections.abc import Callable, Sequence
from typing import Any

from glueball.ops.onnx.programs import Step

Shapes = Sequence[tuple[Any, ...]]
Layer = tuple[str, dict[str, Any]] | None


def _geometry(step: Step, rank: int) -> dict[str, Any] | None:
    pads = step.attrs.get("pads", [0] * 2 * rank)
    if not 1 <= rank <= 3 or pads[:rank] != pads[rank:] or step.attrs.get("auto_pad", "").startswith("SAME"):
        return None
    return {"stride": tuple(step.attrs.get("strides", [1] * rank)), "pad": tuple(pads[:rank])}


def _convolution(step: Step, shapes: Shapes) -> Layer:
    weight = shapes[1]
    geometry = _geometry(step, len(weight) - 2)
    if geometry is None or not all(isinstance(extent, int) for extent in weight):
        return None
    sizes = {"kernel": weight[2:], "num_filter": weight[0], "num_group": step.attrs.get("group", 1)}
    dilate = tuple(step.attrs.get("dilations", [1] * (len(weight) - 2)))
    return "Convolution", geometry | sizes | {"dilate": dilate, "no_bias": len(shapes) < 3}


def _pooling(step: Step, shapes: Shapes) -> Layer:
    kernel = tuple(step.attrs.get("kernel_shape", ()))
    geometry = _geometry(step, len(kernel))
    if geometry is None or step.attrs.get("ceil_mode") or set(step.attrs.get("dilations", ())) - {1}:
        return None
    if step.op == "MaxPool":
        return "Pooling", geometry | {"kernel": kernel, "pool_type": "max"}
    counts_padding = bool(step.attrs.get("count_include_pad"))
    return "Pooling", geometry | {"kernel": kernel, "pool_type": "avg", "count_include_pad": counts_padding}


def _global_pooling(step: Step, shapes: Shapes) -> Layer:
    attrs = {
        "global_pool": True,
        "kernel": (1,) * (len(shapes[0]) - 2),
        "pool_type": "max" if "Max" in step.op else "avg",
    }
    return ("Pooling", attrs) if 3 <= len(shapes[0]) <= 5 else None


def _dense(step: Step, shapes: Shapes) -> Layer:
    attrs, width = step.attrs, shapes[1][0]
    is_plain = attrs.get("alpha", 1) == attrs.get("beta", 1) == attrs.get("transB") == 1 and not attrs.get("transA")
    if not (
        is_plain and len(shapes[0]) == 2 and isinstance(width, int) and all(bias == (width,) for bias in shapes[2:])
    ):
        return None
    return "FullyConnected", {"num_hidden": width, "no_bias": len(shapes) < 3}


def _batch_norm(step: Step, shapes: Shapes) -> Layer:
    """A model that was exported for inference keeps its statistics when it is trained further."""
    if step.attrs.get("training_mode") or len(shapes[0]) < 2:
        return None
    attrs = {"eps": step.attrs.get("epsilon", 1e-5), "momentum": step.attrs.get("momentum", 0.9)}
    return "BatchNorm", attrs | {"fix_gamma": False, "use_global_stats": True}


def _activation(step: Step, shapes: Shapes) -> Layer:
    return "Activation", {"act_type": step.op.lower()}


def _arithmetic(step: Step, shapes: Shapes) -> Layer:
    return None if step.attrs else (f"broadcast_{step.op.lower()}", {})


def _softmax(step: Step, shapes: Shapes) -> Layer:
    axis = step.attrs.get("axis", -1 if step.opset >= 13 else 1)
    is_one_axis = step.opset >= 13 or axis in (-1, len(shapes[0]) - 1)
    return ("softmax", {"axis": axis}) if is_one_axis else None


LAYERS: dict[str, Callable[[Step, Shapes], Layer]] = {
    "Conv": _convolution,
    "Gemm": _dense,
    "BatchNormalization": _batch_norm,
    **dict.fromkeys(["MaxPool", "AveragePool"], _pooling),
    **dict.fromkeys(["GlobalMaxPool", "GlobalAveragePool"], _global_pooling),
    **dict.fromkeys(["Relu", "Sigmoid", "Tanh", "Softsign"], _activation),
    **dict.fromkeys(["Add", "Sub", "Mul", "Div"], _arithmetic),
    "Softmax": _softmax,
    "LeakyRelu": lambda step, shapes: ("LeakyReLU", {"act_type": "leaky", "slope": step.attrs.get("alpha", 0.01)}),
    "Flatten": lambda step, shapes: ("Flatten", {}) if step.attrs.get("axis", 1) == 1 else None,
    "Concat": lambda step, shapes: ("Concat", {"dim": step.attrs.get("axis", 1), "num_args": len(shapes)}),
}
