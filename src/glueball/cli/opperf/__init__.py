"""Time operators, forward and backward."""

import argparse
import json
import re
import sys
from typing import Any

from glueball.cli.reporting import add_device
from glueball.core.errors import MXNetError

_STATISTICS = ("mean", "p50", "p90", "p99")


def _shape(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*([x×,][1-9]\d*)*", text):
        raise argparse.ArgumentTypeError(f"a shape is written as 8x64x28x28, not {text!r}")
    return tuple(map(int, re.split("[x×,]", text)))


def _attribute(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"an attribute is written as NAME=VALUE, not {text!r}")
    return name, value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("operators", nargs="*", metavar="OPERATOR", help="a name, or a pattern such as 'broadcast_*' (default: all)")
    add("--json", action="store_true", help="print JSON instead of a table")
    add("--runs", type=int, default=100, help="timed calls (default: 100)")
    add("--warmup", type=int, default=3, help="calls before those; the first one compiles (default: 3)")
    add_device(parser)
    add("--dtype", choices=("float16", "float32", "float64"), default="float32", help="of the real-valued inputs")
    add(
        "--input", type=_shape, action="append", default=[], metavar="SHAPE", help="one for each input of your own call"
    )
    add("--attr", type=_attribute, action="append", default=[], metavar="NAME=VALUE", help="as kernel='(3, 3)'")


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    import mxnet as mx
    from glueball.cli.opperf import timing

    if arguments.runs < 1 or arguments.warmup < 0:
        raise MXNetError("--runs must be at least 1, and --warmup at least 0")
    context, rows, failed = mx.Context(*arguments.device), [], False
    mx.nd.zeros(1, context)  # a missing device is one error, not one for each operator
    for case in tqdm(_cases(arguments), disable=None, leave=False):
        case = timing.in_dtype(case, arguments.dtype)
        row = {"operator": case.operator, "note": case.note, "inputs": [x.shape for x in case.inputs]}
        try:
            with context:
                times = timing.measure(case, arguments.warmup, arguments.runs)
            rows.append(row | {"attributes": case.attributes} | times)
        except MXNetError as error:
            tqdm.write(f"glueball opperf: {error}", sys.stderr)
            failed = True
    if arguments.json:
        settings = {"unit": "ms", "ctx": str(context), "dtype": arguments.dtype, "runs": arguments.runs}
        print(json.dumps(settings | {"results": rows}, indent=1))
    elif rows:
        print(_table(rows))
    return int(failed)


def _cases(arguments: argparse.Namespace) -> list[Any]:
    from glueball.cli.opperf import timing

    operators, attributes = timing.operators_matching(arguments.operators), dict(arguments.attr)
    if (arguments.input or attributes) and not arguments.operators:
        raise MXNetError("--input and --attr describe a call, so name its operator")
    if arguments.input:
        return [timing.given_case(operator, arguments.input, attributes) for operator in operators]
    usual = {operator.name: timing.usual_cases(operator) for operator in operators}
    if missing := [name for name, cases in usual.items() if not cases]:
        complaint = f"there is no usual call of {', '.join(missing)}; describe one with --input and --attr"
        if len(missing) == len(usual):
            raise MXNetError(complaint)
        print(f"glueball opperf: {complaint}", file=sys.stderr)
    return [case._replace(attributes=case.attributes | attributes) for cases in usual.values() for case in cases]


def _table(rows: list[dict[str, Any]]) -> str:
    from glueball.tools.timeline import aligned

    lines = [["operator", "inputs", "pass", *(f"{name}, ms" for name in _STATISTICS)]]
    for row in rows:
        shapes = ["x".join(map(str, shape)) for shape in row["inputs"]]
        title = [
            ", ".join(filter(None, (row["operator"], row["note"]))),
            " ".join(shapes[:3]) + " ..." * (len(shapes) > 3),
        ]
        for direction in ("forward", "backward"):
            if row[direction]:
                lines.append([*title, direction, *(f"{row[direction][name]:.4f}" for name in _STATISTICS)])
                title = ["", ""]
    return aligned(lines, texts=3)
