"""The arguments that name a model and describe its inputs."""

import argparse
import math

from glueball.cli.reporting import count

MODEL = "a checkpoint's prefix, its -symbol.json or .params file, or an .onnx or .safetensors file"
_MOST_ELEMENTS = 1 << 56


def _named(text: str) -> tuple[str, str]:
    name, separator, value = text.partition("=")
    return (name, value) if separator else ("", text)


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, value = _named(text)
    extents = value.strip("()[]").replace("x", ",").replace(",", " ").split()
    if not extents or not all(extent.isdecimal() and int(extent) for extent in extents):
        raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as data=1,3,224,224")
    if math.prod(map(int, extents)) > _MOST_ELEMENTS:
        raise argparse.ArgumentTypeError(f"no array can be as large as {text!r}")
    return name, tuple(map(int, extents))


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not one number, or one for each channel") from None


def named_inputs(arguments: argparse.Namespace) -> set[str]:
    return {name for flag in ("shape", "dtype", "input") for name, _ in getattr(arguments, flag, ())}


def add_model(parser: argparse.ArgumentParser, help: str = MODEL, with_files: bool = True) -> None:
    parser.add_argument("model", help=help)
    parser.add_argument("--epoch", type=count, help="the checkpoint's epoch (default: the last)")
    group = parser.add_argument_group("inputs", "Repeat these for each input. With only one, NAME= may be left out.")

    def add(flag: str, kind: object, value: str, help: str) -> None:
        group.add_argument(flag, type=kind, action="append", default=[], metavar=f"NAME={value}", help=help)  # type: ignore[arg-type]

    add("--shape", _named_shape, "SHAPE", "such as data=1,3,224,224; an image is resized to it")
    add("--dtype", _named, "DTYPE", "default: what the model declares, or float32")
    if not with_files:
        return
    add("--input", _named, "FILE", "an image or a .npy file; several for one name make a batch")
    images = parser.add_argument_group("images", "Pixels are RGB from 0 to 255, then (pixel - mean) / std.")
    images.add_argument("--mean", type=_numbers, metavar="R,G,B", help="default: 0")
    images.add_argument("--std", type=_numbers, metavar="R,G,B", help="default: 1")
    images.add_argument("--bgr", action="store_true", help="order the channels blue, green, red; so are mean and std")
