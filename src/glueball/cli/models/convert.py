"""Convert a model to ONNX, safetensors or a checkpoint, and verify the result against the source."""

import argparse
import filecmp
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

from glueball.cli import reporting
from glueball.cli.models import options
from glueball.core.errors import MXNetError, require

DIFFERS = 3  # the exit status of a conversion that fails its verification
_EXAMPLES = """examples:
  glueball convert resnet-50 resnet.onnx --shape data=1,3,224,224 --free-batch
  glueball convert resnet-50 resnet.safetensors
  glueball convert model.onnx model-0000.params     also writes model-symbol.json

Inputs without a file are random. If the result differs from the source, nothing is written and the status is 3."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("target", help="the file to write: .onnx, .safetensors or .params")
    parser.add_argument("--free-batch", action="store_true", help="leave the inputs' first axis free in ONNX")
    parser.add_argument(
        "--tolerance", type=float, metavar="T", help="of an output's largest value (default: 1e-4; float16: 1e-2)"
    )
    reporting.add_json(parser, _EXAMPLES)


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    yield from facts["notes"]
    for check in facts["checks"]:
        yield f"{'verified' if check['passed'] else 'FAILED'}: {check['what']}; largest error {check['error']:.2g}"
    yield "wrote " + ", ".join(facts["written"]) if facts["verified"] else "nothing was written"


def _require_replaceable(path: str, draft: str, sources: Sequence[str], target_name: str) -> None:
    from glueball.cli.models.checkpoint import epochs_of

    if not os.path.exists(path):
        return
    is_source = any(os.path.samefile(path, one) for one in sources)
    require(not is_source, f"{path} is a file of the source; choose another name")
    require(os.path.isfile(path), f"{path} is there, and is not a file")
    if path.endswith(".json") and not filecmp.cmp(path, draft, shallow=False):
        others = ", ".join(one for one in epochs_of(path).values() if os.path.basename(one) != target_name)
        require(not others, f"{path} is another graph, that of {others}; choose another prefix")


def _staging_for(target: str) -> tempfile.TemporaryDirectory[str]:
    try:
        return tempfile.TemporaryDirectory(".partial", ".", os.path.dirname(target) or ".")
    except OSError as error:
        raise MXNetError(f"{target}: cannot be written: {error.strerror or error}") from None


def run(arguments: argparse.Namespace) -> int:
    from glueball.cli.models import checkpoint, conversions

    folder, name = os.path.split(arguments.target)
    suffix = os.path.splitext(name)[1].lower()
    require(suffix in conversions.WRITERS, f"{arguments.target}: the target must end in .onnx, .safetensors or .params")
    require(os.path.isdir(folder or "."), f"{folder}: there is no such folder")
    require(suffix == ".onnx" or not arguments.free_batch, "--free-batch applies to an .onnx target")
    require(arguments.tolerance is None or arguments.tolerance >= 0, "--tolerance must be a number of 0 or more")
    source = checkpoint.load(arguments.model, arguments.epoch, options.named_inputs(arguments))
    with _staging_for(arguments.target) as staging:
        draft = os.path.join(staging, name)
        notes, checks = conversions.convert(source, draft, suffix, arguments)
        is_verified = all(check["passed"] for check in checks)
        # The target comes last, so whoever sees it finds the files that go with it.
        made = sorted(os.listdir(staging), key=name.__eq__) if is_verified else []
        written = [os.path.join(folder, one) for one in made]
        for one, path in zip(made, written):
            _require_replaceable(path, os.path.join(staging, one), source.files, name)
        for one, path in zip(made, written):
            os.replace(os.path.join(staging, one), path)
    facts = {"files": source.files, "written": written, "verified": is_verified, "checks": checks, "notes": notes}
    reporting.show(arguments, facts, _lines)
    return 0 if is_verified else DIFFERS
