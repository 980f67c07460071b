"""A plan as one HTML page without scripts: a row for each step, with the graph drawn down the left side."""

import collections
import html
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from glueball.cli.reporting import counted, printable, shape_text

_LANE = 14  # pixels between two lines of the graph
_MOST_LANES = 12  # more would leave no room for the boxes
_JOIN = 22  # pixels from the top of a row to its dot
_SLOWEST_LISTED, _NAMES_LISTED = 5, 4
_KINDS = {
    "fused": "generated kernel",
    "library": "matrix product, convolution or pooling",
    "host": "loop, branch or NumPy",
}
_STYLE = """
:root { color-scheme: light dark; --fused: #1f8a70; --library: #3b6fd4; --host: #d9730d; --faint: #8884 }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 22px; margin: 0 } h2 { font-size: 16px; margin: 1.6em 0 .4em } h1, p, li { overflow-wrap: anywhere }
a { color: inherit } small, summary, .number { opacity: .7; font-size: 12px } summary { cursor: pointer }
.fused { --kind: var(--fused) } .library { --kind: var(--library) } .host { --kind: var(--host) }
.shares { display: flex; height: 14px; gap: 2px } .shares i, .bar, .key { background: var(--kind) }
.key { display: inline-block; width: 10px; height: 10px; margin-right: 5px } .legend span { margin-right: 1.5em }
.step { display: flex; gap: 10px } .step:target, .step:hover { background: #8882 }
.lanes { position: relative; flex: none } svg { position: absolute; height: calc(100% + 1px); width: 100% }
path, line { fill: none; stroke: #888; stroke-width: 1.5 } circle { fill: var(--kind) }
.number { width: 2.4em; flex: none; text-align: right; padding-top: 13px }
.group { flex: 1; min-width: 0; margin: 4px 0; padding: 3px 8px; border: 1px solid var(--faint);
  border-left: 4px solid var(--kind); border-radius: 5px; overflow-wrap: anywhere }
.node { display: inline-block; margin: 2px 4px 2px 0; padding: 1px 7px; border-radius: 4px; background: #8882 }
.time { width: 17%; flex: none; padding-top: 8px; font-variant-numeric: tabular-nums }
.far { display: block } .bar { height: 6px; min-width: 1px } ul { margin: 2px 0; font-size: 12px }
"""


def _text(value: object) -> str:
    """Everything that comes from the model passes through here."""
    return html.escape(printable(value))


def _drawn_sources(steps: Sequence[dict[str, Any]]) -> list[list[int]]:
    """For each step, those that a line comes from. Where too many lines run side by side, the longest are left out."""
    reach = len(steps)
    while True:
        near = [[x["step"] for x in step["after"] if index - x["step"] <= reach] for index, step in enumerate(steps)]
        changes = [0] * len(steps)
        for source, reader in _last_readers(near).items():
            changes[source] += 1
            changes[reader] -= 1
        if max(itertools.accumulate(changes)) < _MOST_LANES:
            return near
        reach //= 2


def _last_readers(sources: Sequence[Sequence[int]]) -> dict[int, int]:
    return {source: index for index, own in enumerate(sources) for source in own}


def _drawings(drawn: Sequence[Sequence[int]]) -> tuple[list[str], int]:
    """Each row's part of the graph, and the width. A result keeps its lane until its last reader."""
    last_reader = _last_readers(drawn)
    lanes: dict[int, int] = {}
    drawings, width = [], 0
    for index, read in enumerate(drawn):
        sources = [lanes[source] for source in read if source in lanes]
        lanes = {owner: x for owner, x in lanes.items() if last_reader.get(owner, 0) > index}
        own = min(set(range(_LANE // 2, _LANE * (len(lanes) + 1), _LANE)) - set(lanes.values()))
        marks = [f'<line x1="{x}" x2="{x}" y1="0" y2="100%"/>' for x in lanes.values()]
        marks += [f'<path d="M{x} 0C{x} {_JOIN * 0.7:g} {own} {_JOIN * 0.3:g} {own} {_JOIN}"/>' for x in sources]
        marks += [f'<line x1="{own}" x2="{own}" y1="{_JOIN}" y2="100%"/>'] * (index in last_reader)
        drawings.append("".join(marks) + f'<circle cx="{own}" cy="{_JOIN}" r="5"/>')
        lanes[index], width = own, max(width, own + _LANE // 2)
    return drawings, width


def _rows(steps: Sequence[dict[str, Any]], total: float) -> Iterator[str]:
    drawn = _drawn_sources(steps)
    (drawings, width), longest = _drawings(drawn), max(step["milliseconds"] for step in steps) or 1
    for index, (step, drawing) in enumerate(zip(steps, drawings)):
        nodes = (f'<span class="node"><b>{_text(x["operator"])}</b> {_text(x["name"])}</span>' for x in step["nodes"])
        reasons = "".join(
            f'<li><a href="#step{x["step"]}">step {x["step"]}</a>: {_text(x["not_fused"])}</li>' for x in step["after"]
        )
        far = [f'<a href="#step{x["step"]}">{x["step"]}</a>' for x in step["after"] if x["step"] not in drawn[index]]
        time = step["milliseconds"]
        yield (
            f'<div class="step {step["kind"]}" id="step{index}"><span class="number">{index}</span>'
            f'<div class="lanes" style="width:{width}px"><svg aria-hidden="true">{drawing}</svg></div>'
            f'<div class="group">{"".join(nodes) or "a copy "}<small>{shape_text(step["shape"])}</small>'
            + f'<small class="far">also reads step{"s" * (len(far) > 1)} {", ".join(far)}</small>' * bool(far)
            + (
                f"<details><summary>why it is not fused with its inputs</summary><ul>{reasons}</ul></details>"
                * bool(reasons)
            )
            + f'</div><div class="time">{time:.3f} ms <small>{time / total:.1%}</small>'
            f'<div class="bar" style="width:{time / longest:.1%}"></div></div></div>'
        )


def _names(step: dict[str, Any]) -> str:
    names = [node["name"] for node in step["nodes"]] or ["a copy"]
    return ", ".join(names[:_NAMES_LISTED]) + f" and {len(names) - _NAMES_LISTED} more" * (len(names) > _NAMES_LISTED)


def summary(facts: dict[str, Any]) -> str:
    work = f"{counted(facts['operators'], 'operator')} in {counted(len(facts['steps']), 'step')}"
    return f"{work}, {facts['milliseconds']:.3f} ms on {facts['device']}"


def render(facts: dict[str, Any]) -> str:
    steps, total, title = facts["steps"], facts["milliseconds"] or 1, _text(os.path.basename(facts["files"][0]))
    times: dict[str, float] = collections.defaultdict(float)
    for step in steps:
        times[step["kind"]] += step["milliseconds"]
    shares = "".join(f'<i class="{kind}" style="width:{time / total:.1%}"></i>' for kind, time in times.items())
    legend = (f'<span class="{x}"><i class="key"></i>{_KINDS[x]} {times[x] / total:.0%}</span>' for x in times)
    inputs = ", ".join(_text(f"{x['name']} ({shape_text(x['shape'])}, {x['dtype']})") for x in facts["inputs"])
    slowest = (
        f'<li><a href="#step{index}">step {index}</a>, {step["milliseconds"]:.3f} ms: {_text(_names(step))}</li>'
        for index, step in sorted(enumerate(steps), key=lambda pair: -pair[1]["milliseconds"])[:_SLOWEST_LISTED]
    )
    return "\n".join([
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">""",
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        f"<p>{summary(facts)}, for {inputs or 'no input'}.</p>",
        f'<div class="shares">{shares}</div><p class="legend">{"".join(legend)}</p>',
        f"<h2>Slowest steps</h2><ol>{''.join(slowest)}</ol>",
        "<h2>Steps</h2><p>A box holds the operators fused into one step, and the shape that it computes. Lines lead to "
        "the steps that read it. An operator that takes several steps is in each of them.</p>",
        *_rows(steps, total),
        "</html>",
    ])  # fmt: skip
