"""Run a model on images or .npy files."""

import argparse
import io
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from glueball.cli import reporting
from glueball.cli.models import options
from glueball.cli.reporting import shape_text, table
from glueball.core.errors import require
from glueball.formats.files import reading, replacing

_EXAMPLES = """examples:
  glueball predict resnet-50 --input data=photo.jpg --shape data=1,3,224,224 \\
      --mean 123.7,116.3,103.5 --std 58.4,57.1,57.4 --labels synset.txt
  glueball predict model.onnx --input ids=ids.npy --input mask=mask.npy --output results.npz"""
_MOST_ROWS_SHOWN = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    reporting.add_device(parser)
    add = parser.add_argument_group("results").add_argument
    add("--top", type=reporting.count, default=5, metavar="K", help="rank K in each row of scores (default: 5)")
    add("--labels", metavar="FILE", help="the classes' names, one on each line")
    add("--output", metavar="FILE.npz", help="save all outputs by name; --json then leaves out their values")
    reporting.add_json(parser, _EXAMPLES)


def _scores(output: np.ndarray) -> np.ndarray | None:
    """An output as (examples, classes), if it has that form."""
    is_table = output.ndim >= 2 and output.shape[1] > 1 and output.size == len(output) * output.shape[1]
    return output.reshape(output.shape[:2]).astype(float) if is_table else None


def _described(name: str, output: np.ndarray, top: int, labels: Sequence[str]) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": name, "shape": output.shape, "dtype": output.dtype.name}
    if output.size:
        facts |= {"min": float(output.min()), "mean": float(output.mean(dtype=float)), "max": float(output.max())}
    if (scores := _scores(output)) is not None:
        names = labels if len(labels) == scores.shape[1] else [None] * scores.shape[1]
        ranked = np.argsort(-scores, kind="stable")[:, :top].tolist()
        facts["top"] = [
            [{"index": i, "label": names[i], "value": row[i]} for i in best] for row, best in zip(scores, ranked)
        ]
    return facts


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    for output in facts["outputs"]:
        summary = "".join(f", {key} {output[key]:.4g}" for key in ("min", "mean", "max") if key in output)
        yield f"{output['name']}: {shape_text(output['shape'])} {output['dtype']}{summary}"
        rows = output.get("top", [])
        yield from table(
            ("" if rank else f"  row {number}", x["index"], f"{x['value']:.4g}", x["label"] or "")
            for number, best in enumerate(rows[:_MOST_ROWS_SHOWN])
            for rank, x in enumerate(best)
        )
        if len(rows) > _MOST_ROWS_SHOWN:
            yield f"  and {len(rows) - _MOST_ROWS_SHOWN} more rows; --json or --output gives all"


def _save(path: str, names: Sequence[str], outputs: Sequence[np.ndarray]) -> None:
    """`np.savez` would mistake an output named "file" for its own argument."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for at, (name, output) in enumerate(zip(names, outputs)):
            with archive.open(
                f"{name}_{at}.npy" if name in names[:at] else f"{name}.npy", "w", force_zip64=True
            ) as one:
                np.save(one, output)
    with replacing(path) as file:
        file.write(buffer.getbuffer())


def run(arguments: argparse.Namespace) -> int:
    from glueball.cli.models import checkpoint, feeding

    require(not arguments.output or arguments.output.endswith(".npz"), "--output takes the name of an .npz file")
    labels: list[str] = []
    if arguments.labels:
        with reading(arguments.labels) as file:
            labels = file.read().decode(errors="replace").rstrip().splitlines()
    model = checkpoint.load(arguments.model, arguments.epoch, options.named_inputs(arguments))
    model.require_weights()
    names, values = model.symbol.list_outputs(), feeding.inputs(model, arguments, makes_up=False)
    outputs = feeding.Runner(model, values, arguments.device)()
    widths = [output.shape[1] for output in outputs if _scores(output) is not None]
    fits = not arguments.labels or len(labels) in widths
    require(fits, f"{arguments.labels} names {len(labels)} classes, but the outputs have {widths or 'none'}")
    described = [_described(name, output, arguments.top, labels) for name, output in zip(names, outputs)]
    if arguments.output:
        _save(arguments.output, names, outputs)
    elif arguments.json:
        described = [facts | {"values": output.tolist()} for facts, output in zip(described, outputs)]
    reporting.show(arguments, {"files": model.files, "outputs": described}, _lines)
    return 0
