"""The inputs that the command line describes, and a checkpoint made ready to run on them."""

import argparse
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import mxnet as mx
from glueball.cli.models.checkpoint import Checkpoint
from glueball.core.dtypes import BY_CODE, DType, as_dtype, float32, is_float
from glueball.core.errors import MXNetError, require
from glueball.formats import images
from glueball.formats.files import reading
from glueball.graph.inference import Inference
from glueball.graph.node import Entry, Node, post_order
from glueball.graph.partitioning import unused_name
from glueball.graph.roles import with_labels
from glueball.ops.attributes import literal
from glueball.ops.context import Mode
from glueball.runtime.compiled_graph import CompiledGraph
from mxnet.symbol.inference import listed


def _by_input(checkpoint: Checkpoint, pairs: Iterable[tuple[str, Any]], flag: str) -> dict[str, list[Any]]:
    names, found = checkpoint.inputs, dict[str, list[Any]]()
    for name, value in pairs:
        require(names, f"{flag} describes an input, and the model has none; one that looks like a weight needs NAME=")
        require(name or len(names) == 1, f"{flag} needs NAME=, since the model's inputs are {listed(names)}")
        require(not name or name in names, f"the model has no input {name!r}; its inputs are {listed(names)}")
        found.setdefault(name or names[0], []).append(value)
        require(flag == "--input" or len(found[name or names[0]]) == 1, f"{flag} is given twice for one input")
    return found


def described(checkpoint: Checkpoint, arguments: argparse.Namespace) -> dict[str, tuple[Any, DType]]:
    """Each input's shape and dtype, from the flags or else from the model. What is unknown of a shape is None."""
    shapes, dtypes = (
        _by_input(checkpoint, arguments.shape, "--shape"),
        _by_input(checkpoint, arguments.dtype, "--dtype"),
    )
    attrs, types = {node.name: node.attrs for node in checkpoint.variables}, {}
    floats = [array.dtype for array in checkpoint.arrays.values() if is_float(array.dtype) and array.ndim > 1]
    usual = floats[0] if len(set(floats)) == 1 else float32
    for name in checkpoint.inputs:
        noted, code = literal(attrs[name].get("__shape__", "()")), int(attrs[name].get("__dtype__", -1))
        extents = [noted] if isinstance(noted, int) else noted or ()
        shape = checkpoint.declared_shapes.get(name, tuple(n if n > 0 else None for n in extents) or None)
        dtype = as_dtype(dtypes[name][0]) if name in dtypes else BY_CODE[code] if code >= 0 else usual
        types[name] = shapes.get(name, [shape])[0], dtype
    return types


def inferred(checkpoint: Checkpoint, types: Mapping[str, tuple[Any, DType]]) -> Inference:
    types = {**{name: (array.shape, array.dtype) for name, array in checkpoint.arrays.items()}, **types}
    known = {node: types[node.name] for node in checkpoint.variables if node.name in types}
    shapes = {node: shape for node, (shape, _) in known.items() if shape is not None}
    found = Inference(checkpoint.heads, Mode(np_shape=checkpoint.np_shape))
    return found.solve(shapes, {node: dtype for node, (_, dtype) in known.items()})


def _takes_gray(checkpoint: Checkpoint) -> bool:
    convolutions = (x for x in post_order(checkpoint.heads) if x.operator and x.operator.name == "Convolution")
    first = next(convolutions, None)
    weight = checkpoint.arrays.get(first.inputs[1].node.name) if first else None
    return first is not None and weight is not None and weight.shape[1] * first.parsed.num_group == 1


def _image(path: str, shape: Sequence[int | None] | None, is_gray: bool, arguments: argparse.Namespace) -> np.ndarray:
    """A batch of one. Its channels come first, unless `shape` has room for them only at the end."""
    import cv2

    shape = shape or (1, 1 if is_gray else 3, None, None)
    is_last = shape[1:2] not in ((1,), (3,))
    fits = len(shape) == 4 and (not is_last or shape[3] in (1, 3))
    require(fits, f"{path}: an image needs a --shape such as 1,3,224,224, and the input's is {tuple(shape)}")
    channels, height, width = (shape[3], *shape[1:3]) if is_last else shape[1:]
    with reading(path) as file:
        encoded = file.read()
    try:
        pixels = images.decode(encoded, images.GRAY if channels == 1 else images.COLOR)
    except MXNetError as error:
        raise MXNetError(f"{path}: {error}") from None
    size = (width or pixels.shape[1], height or pixels.shape[0])
    pixels = np.atleast_3d(cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR))[..., :: 1 if arguments.bgr else -1]
    mean, std = arguments.mean or [0], arguments.std or [1]
    require({len(mean), len(std)} <= {1, channels}, f"--mean and --std take one number, or {channels}")
    require(all(std), "--std cannot be 0")
    return ((pixels - np.array(mean)) / std)[None].transpose((0, 1, 2, 3) if is_last else (0, 3, 1, 2))


def _is_array_file(path: str) -> bool:
    return path.lower().endswith(".npy")


def _array(path: str) -> np.ndarray:
    with reading(path) as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
            return array.astype(as_dtype(array.dtype.name))
        except (ValueError, EOFError) as error:
            raise MXNetError(f"{path}: this is not a .npy file of numbers: {error}") from None


def sample(shape: Sequence[int], dtype: DType, generator: np.random.Generator) -> np.ndarray:
    """Below 1 for floats, and 0 or 1 for integers, so that it is also valid as indices."""
    return np.asarray(generator.random(shape) if is_float(dtype) else generator.integers(0, 2, shape)).astype(dtype)


def _require_shapes(shapes: Mapping[str, Any]) -> None:
    """The advice has as many axes as the input, and the sizes that the model declares."""
    flags = [
        f"--shape {name}={'1,3,224,224' if shape is None else ','.join(str(extent or 'N') for extent in shape)}"
        for name, shape in shapes.items()
        if shape is None or None in shape[1:]
    ]
    require(not flags, f"the model does not tell the shape of each input; give it, as in {' '.join(flags)}")


def inputs(checkpoint: Checkpoint, arguments: argparse.Namespace, makes_up: bool) -> dict[str, np.ndarray]:
    """A value for each input. With `makes_up`, those without a file are random, and a free batch is 1."""
    files, values = _by_input(checkpoint, arguments.input, "--input"), {}
    has_images = not all(_is_array_file(path) for _, path in arguments.input)
    is_for_images = arguments.mean or arguments.std or arguments.bgr
    require(has_images or not is_for_images, "--mean, --std and --bgr apply to images, and no --input is one")
    stated, generator = _by_input(checkpoint, arguments.shape, "--shape"), np.random.default_rng(0)
    missing = [name for name in checkpoint.inputs if name not in files]
    require(makes_up or not missing, f"give --input NAME=FILE for {listed(missing)}")
    types = described(checkpoint, arguments)
    _require_shapes({name: types[name][0] for name in missing})
    for name, (shape, dtype) in types.items():
        if name in missing:
            values[name] = sample([1 if extent is None else extent for extent in shape], dtype, generator)
            continue
        is_gray = _takes_gray(checkpoint)
        parts = [_array(x) if _is_array_file(x) else _image(x, shape, is_gray, arguments) for x in files[name]]
        sizes = sorted({part.shape[1:] for part in parts})
        require(len(sizes) == 1, f"the files for {name!r} make no batch: their shapes end in {sizes}; give --shape")
        require(len(parts) == 1 or all(x.ndim for x in parts), f"the files for {name!r} make no batch: one has no axis")
        value = np.concatenate(parts) if parts[1:] else parts[0]
        agrees = name not in stated or value.shape == shape or (has_images and shape[0] == 1 == len(parts[0]))
        require(agrees, f"--shape gives {name!r} the shape {shape}, but its files make {value.shape}")
        values[name] = value.astype(dtype)
        is_whole = is_float(dtype) or np.array_equal(values[name], value)
        require(is_whole, f"the values for {name!r} do not fit its dtype, {dtype}")
    if has_images and not stated:
        _require_fit(checkpoint, values)
    return values


def _require_fit(checkpoint: Checkpoint, values: Mapping[str, np.ndarray]) -> None:
    try:
        inferred(checkpoint, {name: (x.shape, x.dtype) for name, x in values.items()})
    except MXNetError as error:
        raise MXNetError(
            f"{error}\nAn image keeps its size; to resize it, give a --shape such as 1,3,224,224"
        ) from None


class Runner:
    """A checkpoint's prediction. Labels are zeros, and weights that it lacks are made up."""

    def __init__(
        self, checkpoint: Checkpoint, values: Mapping[str, np.ndarray], device: Any = ("cpu", 0), **options: Any
    ) -> None:
        # What computes a label may need a shape that nothing tells, so each loss head gets a variable of its own.
        taken = {node.name for node in checkpoint.variables}
        heads = with_labels(checkpoint.heads, lambda _: [Entry(Node(None, unused_name("label", taken)))])
        model = dataclasses.replace(checkpoint, heads=heads)
        self.np_shape, nodes, given = model.np_shape, model.variables, {**model.arrays, **values}
        if absent := [node for node in nodes if node.name not in given]:
            found = inferred(model, {name: (x.shape, x.dtype) for name, x in values.items()})
            for node in absent:
                shape: Any = found.shapes.get(Entry(node))
                require(shape is not None and None not in shape, f"the shape of {node.name!r} cannot be inferred")
                filler = 0 if node.name in model.labels else 1 / np.prod(shape[1:])
                given[node.name] = np.full(shape, filler, found.dtypes.get(Entry(node), float32))
        with mx.np_shape(self.np_shape):
            self.arrays = [mx.nd.array(given[x.name], mx.Context(*device), given[x.name].dtype) for x in nodes]
        stable = [at for at, node in enumerate(nodes) if node.name not in values]
        self.graph = CompiledGraph(heads, nodes, stable, **options)

    def __call__(self) -> list[np.ndarray]:
        with mx.np_shape(self.np_shape):
            return [output.asnumpy() for output in self.graph(self.arrays, mx.nd.NDArray)]
