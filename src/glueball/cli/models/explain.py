"""Show the steps that a model is compiled to: what is fused, what is not and why, and how long each takes."""

import argparse
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from glueball.backends.watch import watch
from glueball.cli import reporting
from glueball.cli.models import options, plan_page
from glueball.compiler.plan import Step
from glueball.core.errors import require
from glueball.formats.files import replacing

_EXAMPLES = """example:
  glueball explain resnet-50 --shape data=1,3,224,224 --html plan.html

Inputs without a file are random. A graph without weights can be explained too."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    reporting.add_device(parser)
    parser.add_argument(
        "--html", metavar="FILE", help="write a picture of the plan, as a page that needs no other file"
    )
    parser.add_argument("--repeat", type=reporting.count, default=5, metavar="N", help="time N runs (default: 5)")
    reporting.add_json(parser, _EXAMPLES)


def _timed(call: Callable[[], object]) -> list[tuple[Step, int, int]]:
    from glueball.tools.stopwatch import outermost

    seen: list[tuple[Step, int, int]] = []
    outer, watch.observer = watch.observer, lambda step, start, end: seen.append((step, start, end))
    try:
        call()
    finally:
        watch.observer = outer
    return outermost(seen)


def _feeds(step: Step, position: dict[Step, int]) -> Iterator[tuple[int, str]]:
    """A step with nothing to run, such as a join whose parts are written in place, stands for those before it."""
    pending = list(step.refusals.items())
    while pending:
        other, why = pending.pop()
        if other in position:
            yield position[other], why
        else:
            pending += other.refusals.items()


def _steps(runs: list[list[tuple[Step, int, int]]]) -> Iterator[dict[str, Any]]:
    position = {step: index for index, (step, _, _) in enumerate(runs[0])}
    for timings in zip(*runs):
        step = timings[0][0]
        feeds = sorted(dict(_feeds(step, position)).items())
        yield {
            "kind": step.kind,
            "nodes": [{"name": origin.name, "operator": origin.operator} for origin in step.origins],
            "shape": step.nodes[-1].shape if step.nodes else None,
            "after": [{"step": index, "not_fused": why} for index, why in feeds],
            "milliseconds": statistics.median(end - start for _, start, end in timings) / 1e6,
        }


def _lines(facts: dict[str, Any]) -> Iterator[str]:
    rows = [
        (index, x["kind"], f"{x['milliseconds']:.3f}", ", ".join(node["operator"] for node in x["nodes"]) or "(a copy)")
        for index, x in enumerate(facts["steps"])
    ]
    yield from [] if facts["html"] else reporting.table([("step", "kind", "ms", "operators"), *rows])
    yield plan_page.summary(facts)
    yield from [f"wrote {facts['html']}"] if facts["html"] else []


def run(arguments: argparse.Namespace) -> int:
    from glueball.cli.models import checkpoint, feeding

    require(arguments.repeat, "--repeat must be at least 1")
    model = checkpoint.load(arguments.model, arguments.epoch, options.named_inputs(arguments))
    values = feeding.inputs(model, arguments, makes_up=True)
    runner = feeding.Runner(model, values, arguments.device, threshold=0)
    require(not runner.graph.is_dynamic, "a shape in this model depends on values, so its operators run one by one")
    for _ in range(2):  # the first run compiles, and does the work on the weights alone
        _timed(runner)
    steps = list(_steps([_timed(runner) for _ in range(arguments.repeat)]))
    require(steps, "the model has no compiled steps; is GLUEBALL_COMPILE set to never?")
    facts = {
        "files": model.files,
        "device": "{}({})".format(*arguments.device),
        "inputs": [{"name": name, "shape": x.shape, "dtype": x.dtype.name} for name, x in values.items()],
        "operators": sum(node.operator is not None for node in runner.graph.nodes),
        "milliseconds": sum(step["milliseconds"] for step in steps),
        "steps": steps,
        "html": arguments.html,
    }
    if arguments.html:
        with replacing(arguments.html) as file:
            file.write(plan_page.render(facts).encode())
    reporting.show(arguments, facts, _lines)
    return 0
