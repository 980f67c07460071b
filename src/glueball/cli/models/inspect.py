"""Show the layers, shapes and sizes of a model, or the records of a .rec file."""

import argparse
import collections
import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from glueball.cli import reporting
from glueball.cli.models import options
from glueball.cli.reporting import counted, shape_text, size_text, table
from glueball.core.errors import MXNetError, require
from glueball.formats import images, recordio
from glueball.graph.node import Entry, post_order

_EXAMPLES = """examples:
  glueball inspect resnet-50 --shape data=1,3,224,224
  glueball inspect train.rec --records 3"""
_USUAL_RECORDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser, f"{options.MODEL}; or a .rec file", with_files=False)
    parser.add_argument("--records", type=reporting.count, metavar="N", help="of a .rec file, list N (default: 10)")
    reporting.add_json(parser, _EXAMPLES)


def _record(offset: int, content: bytes) -> dict[str, Any]:
    """A record need not have a header, nor an image after it."""
    facts: dict[str, Any] = {"offset": offset, "bytes": len(content), "id": None, "label": None, "image": None}
    with contextlib.suppress(MXNetError):
        header, payload = recordio.unpack(content)
        facts |= {"id": header.id, "label": np.asarray(header.label).tolist()}
        facts["image"] = images.decode(payload, images.UNCHANGED).shape
    return facts


def _records(path: str, most: int) -> dict[str, Any]:
    file, listed, total = recordio.RecordFile(path), [], 0
    for total, offset in enumerate(file.offsets(0, file.size), 1):
        if total <= most:
            listed.append(_record(offset, file.read(offset)[0]))
    return {"files": [path], "bytes": file.size, "count": total, "records": listed}


def _record_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield f"{facts['files'][0]}: {counted(facts['count'], 'record')}, {size_text(facts['bytes'])}"
    rows = [
        (x["offset"], x["bytes"], x["id"], shape_text(x["image"]) if x["image"] else "", str(x["label"])[:60])
        for x in facts["records"]
    ]
    yield from ["", *table([("offset", "bytes", "id", "image", "label"), *rows])] if rows else []


def _model(arguments: argparse.Namespace) -> dict[str, Any]:
    from glueball.cli.models import checkpoint, feeding

    model = checkpoint.load(arguments.model, arguments.epoch, options.named_inputs(arguments))
    arrays = [{"name": k, "shape": x.shape, "dtype": x.dtype.name, "bytes": x.nbytes} for k, x in model.arrays.items()]
    facts = {"files": model.files, "arrays": arrays, "bytes": sum(x.nbytes for x in model.arrays.values())}
    facts["parameters"] = sum(x.size for x in model.arrays.values())
    if not (model.heads or arguments.shape or arguments.dtype):
        return facts
    types = feeding.described(model, arguments)
    found, layers = feeding.inferred(model, types), []
    uncounted = {node for node in model.variables if node.name not in types.keys() | model.labels}
    for node in post_order(model.heads):
        if node.operator is not None:
            own = uncounted.intersection(entry.node for entry in node.inputs)
            uncounted -= own
            shapes: list[Any] = [found.shapes.get(Entry(weight), (None,)) for weight in own]
            size = None if any(None in shape for shape in shapes) else sum(map(math.prod, shapes))
            outputs = [found.shapes.get(entry) for entry in node.outputs()]
            layers.append({"name": node.name, "operator": node.operator.name, "shapes": outputs, "parameters": size})
    if not arrays:
        sizes: list[Any] = [layer["parameters"] for layer in layers]
        facts["parameters"] = None if None in sizes else sum(sizes)
    inputs = [{"name": name, "shape": shape, "dtype": dtype.name} for name, (shape, dtype) in types.items()]
    outputs = [{"name": x.node.output_name(x.output), "shape": found.shapes.get(x)} for x in model.heads]  # type: ignore[misc]
    return facts | {"inputs": inputs, "outputs": outputs, "layers": layers}


def _number(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def _model_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield from [", ".join(facts["files"]), ""]
    if "layers" in facts:
        rows = [
            (x["name"], x["operator"], ", ".join(map(shape_text, x["shapes"][:3])), _number(x["parameters"]))
            for x in facts["layers"]
        ]
        yield from [*table([("layer", "operator", "output", "parameters"), *rows]), ""]
        yield from (f"input   {x['name']}  {shape_text(x['shape'])} {x['dtype']}" for x in facts["inputs"])
        yield from (f"output  {x['name']}  {shape_text(x['shape'])}" for x in facts["outputs"])
        if any(x["shape"] is None or None in x["shape"] for x in facts["inputs"]):
            yield "Give --shape NAME=SHAPE to see the shapes that are marked ?."
    else:
        rows = [(x["name"], shape_text(x["shape"]), x["dtype"], size_text(x["bytes"])) for x in facts["arrays"]]
        yield from [*table([("array", "shape", "dtype", "size"), *rows]), ""]
    dtypes = collections.Counter(x["dtype"] for x in facts["arrays"])
    kinds = " and ".join(counted(number, f"{dtype} array") for dtype, number in dtypes.items())
    stored = f"{size_text(facts['bytes'])} in {kinds}"
    yield f"{_number(facts['parameters'])} parameters; {stored if dtypes else 'no file of weights'}"


def run(arguments: argparse.Namespace) -> int:
    if arguments.model.endswith(".rec"):
        is_plain = not (arguments.shape or arguments.dtype) and arguments.epoch is None
        require(is_plain, "--shape, --dtype and --epoch apply to a model, not to a .rec file")
        most = _USUAL_RECORDS if arguments.records is None else arguments.records
        reporting.show(arguments, _records(arguments.model, most), _record_lines)
    else:
        require(arguments.records is None, "--records applies to a .rec file")
        reporting.show(arguments, _model(arguments), _model_lines)
    return 0
