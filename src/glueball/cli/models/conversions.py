"""Writing a checkpoint in each format, and comparing what was written with the source."""

import argparse
import collections
import dataclasses
import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import mxnet as mx
from glueball.cli.models import checkpoint, feeding
from glueball.cli.models.checkpoint import Checkpoint
from glueball.core.errors import MXNetError, require
from glueball.formats import params, safetensors_files, symbol_json
from glueball.formats.files import replacing
from glueball.formats.onnx.library import load_onnx_runtime
from glueball.graph.embedding import unpacked
from glueball.graph.node import post_order
from mxnet.onnx.mx2onnx import FixedAxisWarning
from mxnet.symbol.inference import listed

Values = Mapping[str, np.ndarray]
Check = dict[str, Any]
_TOLERANCE, _HALF_TOLERANCE = 1e-4, 1e-2
_DRAWS = 5  # a random choice among few values may come out the same several times


def _write_onnx(model: Checkpoint, path: str, values: Values, free_batch: bool) -> None:
    inputs = [x for name, x in values.items() if name not in model.labels]
    shapes, dtypes = [x.shape for x in inputs], [x.dtype for x in inputs]
    patterns = [("batch", *shape[1:]) if shape else () for shape in shapes] if free_batch else None
    with mx.np_shape(model.np_shape), warnings.catch_warnings():
        warnings.simplefilter("error", FixedAxisWarning)
        try:
            mx.onnx.export_model(model.symbol, model.arrays, shapes, dtypes, path, False, free_batch, patterns)
        except FixedAxisWarning as warning:
            raise MXNetError(f"the batch cannot be free: {warning}; convert it without --free-batch") from None


def _write_safetensors(model: Checkpoint, path: str, *_: Any) -> None:
    metadata = {checkpoint.STATES_KEY: json.dumps(model.states)}
    if model.heads:
        metadata[checkpoint.GRAPH_KEY] = symbol_json.dumps(model.heads, model.np_shape)
    with replacing(path) as file:
        safetensors_files.write(file, list(model.arrays.values()), list(model.arrays), metadata)


def _write_params(model: Checkpoint, path: str, *_: Any) -> None:
    names = list(model.arrays)
    if model.heads or model.states:
        names = [f"{'aux' if name in model.states else 'arg'}:{name}" for name in names]
    if model.heads:
        with replacing(checkpoint.graph_file_beside(path)) as file:
            file.write(symbol_json.dumps(model.heads, model.np_shape).encode())
    with replacing(path) as file:
        params.write(file, list(model.arrays.values()), names, model.np_shape)


WRITERS: dict[str, Callable[..., None]] = {
    ".onnx": _write_onnx,
    ".safetensors": _write_safetensors,
    ".params": _write_params,
}


def _fixed_gammas(model: Checkpoint) -> list[str]:
    """The arrays that only `fix_gamma` layers read, which compute as if they held ones."""
    is_fixed = collections.defaultdict(list)
    for node in post_order(model.heads):
        for entry, role in zip(node.inputs, node.input_names()):
            is_fixed[entry.node.name].append(role == "gamma" and getattr(node.parsed, "fix_gamma", False))
    return [name for name, x in model.arrays.items() if is_fixed[name] and all(is_fixed[name]) and (x != 1).any()]


def _in_onnx_runtime(path: str, values: Values) -> list[np.ndarray]:
    onnxruntime = load_onnx_runtime()
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4  # its errors come as exceptions too
    try:
        session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
        return session.run(None, {one.name: values[one.name] for one in session.get_inputs()})
    except Exception as error:  # its exceptions have no base of their own
        raise MXNetError(f"ONNX Runtime cannot run the model, so the result cannot be verified: {error}") from None


def _error(got: np.ndarray, want: np.ndarray) -> float:
    """The largest difference, as a share of the largest value. NaN and infinity must be in the same places."""
    got, want = np.atleast_1d(got).astype(float), np.atleast_1d(want).astype(float)
    finite = np.isfinite(want)
    if got.shape != want.shape or not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return math.inf
    error = np.abs(got[finite] - want[finite]).max(initial=0) / np.abs(want[finite]).max(initial=1e-30)
    return math.inf if np.isnan(error) else float(error)


def _varies(output: np.ndarray) -> bool:
    """Whether an output is more than NaN, or than the one value that a saturated or empty prediction repeats."""
    finite = output[np.isfinite(output)]
    return bool(finite.size) and (output.size == 1 or finite.min() < finite.max())


def _runner(model: Checkpoint, values: Values) -> feeding.Runner:
    """Subgraphs run as their own operators, which are what is converted: their back end may be unknown here."""
    return feeding.Runner(dataclasses.replace(model, heads=unpacked(model.symbol._heads)), values)


def _random_outputs(model: Checkpoint, values: Values) -> list[int]:
    """The positions of the outputs that change between runs. Each starts afresh, since an input may be updated."""
    runs = [_runner(model, values)() for _ in range(_DRAWS)]
    outputs = enumerate(zip(*runs))
    return [at for at, (first, *later) in outputs if not all(np.array_equal(x, first, equal_nan=True) for x in later)]


def _same_outputs(
    what: str,
    got: Sequence[np.ndarray],
    want: Sequence[np.ndarray],
    tolerance: float | None,
    random: Sequence[int] = (),
) -> Check:
    """Of the `random` outputs, only the shapes can agree."""
    got = [want[at] if at in random and x.shape == want[at].shape else x for at, x in enumerate(got)]
    if tolerance is None:
        tolerance = _HALF_TOLERANCE if any(x.dtype == np.float16 for x in want) else _TOLERANCE
    error = max(map(_error, got, want)) if len(got) == len(want) else math.inf
    return {"what": what, "error": error, "tolerance": tolerance, "passed": error <= tolerance}


def _same_contents(got: Checkpoint, want: Checkpoint) -> Check:
    def outline(model: Checkpoint) -> Any:
        nodes = [(x.operator, x.name, None if x.subgraphs else x.parsed) for x in post_order(model.heads)]
        return {name: (x.shape, x.dtype) for name, x in model.arrays.items()}, set(model.states), nodes

    def bits(array: np.ndarray) -> np.ndarray:
        return array.view(f"u{array.itemsize}")

    pairs = ((got.arrays[name], x) for name, x in want.arrays.items())
    is_same = outline(got) == outline(want) and all(np.array_equal(bits(a), bits(b)) for a, b in pairs)
    what = f"{len(want.arrays)} arrays, read back and compared bit for bit"
    return {"what": what, "error": 0.0 if is_same else math.inf, "tolerance": 0.0, "passed": is_same}


def convert(source: Checkpoint, path: str, suffix: str, arguments: argparse.Namespace) -> tuple[list[str], list[Check]]:
    """Write `source` to `path`. Gives notes for the user, and the comparisons that were made."""
    from_onnx, to_onnx = source.files[0].lower().endswith(".onnx"), suffix == ".onnx"
    describes_inputs = arguments.input or arguments.shape or arguments.dtype or arguments.tolerance is not None
    runs = from_onnx or to_onnx or describes_inputs or arguments.mean or arguments.std or arguments.bgr
    require(source.arrays or runs, f"{source.files[0]} has no weights to convert")
    if runs:
        source.require_weights()
    values = feeding.inputs(source, arguments, makes_up=True) if runs else {}
    model, notes = source, []
    if suffix == safetensors_files.SUFFIX and (fixed := _fixed_gammas(source)):
        model = dataclasses.replace(source, arrays=source.arrays | {x: np.ones_like(source.arrays[x]) for x in fixed})
        notes.append(f"{len(fixed)} gamma arrays are written as ones, which is what their fix_gamma layers use")
    WRITERS[suffix](model, path, values, arguments.free_batch)

    result = None if to_onnx else checkpoint.load(path)
    checks = [_same_contents(result, model)] if result else []
    batches = [values] * bool(runs)
    if arguments.free_batch:
        batches.append({name: np.concatenate([x, x[:1], x[::-1]]) if x.ndim else x for name, x in values.items()})
    for batch in batches:
        want = _in_onnx_runtime(source.files[0], batch) if from_onnx else _runner(source, batch)()
        got = _runner(result, batch)() if result else _in_onnx_runtime(path, batch)[: len(want)]
        shapes = ", ".join(f"{name} {x.shape}" for name, x in batch.items()) or "no input"
        peer = " against ONNX Runtime" if from_onnx else " in ONNX Runtime" if to_onnx else ""
        check = _same_outputs(f"the outputs{peer}, for {shapes}", got, want, arguments.tolerance)
        if not check["passed"] and (random := _random_outputs(source, batch)):
            check = _same_outputs(check["what"], got, want, arguments.tolerance, random)
            names = listed(source.symbol.list_outputs()[at] for at in random)
            notes.append(f"these outputs are random, so only their shapes are compared: {names}")
        checks.append(check)
        if batch is values and not any(map(_varies, want)):
            notes.append(
                "the outputs hardly vary for these inputs, so the comparison shows little; give a real --input"
            )
    return list(dict.fromkeys(notes)), checks
