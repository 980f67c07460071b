"""The chart of docs/performance.md, as SVG: for each workload, the times of Glueball, MXNet and the best other peer."""

from collections.abc import Iterator, Mapping
from html import escape

from catalogue import WORKLOADS
from sides import MXNETS, OTHER_PEERS, SIDES

WIDTH, MARGIN, LONGEST_BAR, BAR, GROUP = 860, 16, 270, 15, 86
COLOURS = {("glueball",): "#0b6bcb", MXNETS: "#d9822b", OTHER_PEERS: "#8b949e"}
LEGEND = ("Glueball", "MXNet 1.9.1 at its best", "the fastest other peer")
TOP = 66


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{0 if seconds >= 0.1 else 1 if seconds >= 0.01 else 2}f}"


def _text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{style}>{escape(content)}</text>'


def _box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 2}" fill="{colour}"/>'


def _group(x: float, y: float, workload: str, seconds: Mapping[str, float]) -> Iterator[str]:
    yield _text(x, y + 12, str(WORKLOADS[workload]), ' font-weight="600"')
    best = {min(seconds.keys() & sides, key=seconds.get): colour for sides, colour in COLOURS.items()}
    slowest = max(seconds[side] for side in best)
    for row, (side, colour) in enumerate(best.items()):
        length, top = max(LONGEST_BAR * seconds[side] / slowest, 1), y + 20 + row * BAR
        yield _box(x, top, length, colour)
        yield _text(x + length + 5, top + 11, f"{milliseconds(seconds[side])}  {SIDES[side].title}", ' font-size="11"')


def chart(figures: Mapping[str, Mapping[str, float]]) -> str:
    rows = -(-len(figures) // 2)
    title = "Milliseconds for one step: shorter is faster, and each workload has its own scale"
    parts = [f'<rect width="100%" height="100%" fill="white"/><title>{title}</title>']
    parts.append(_text(MARGIN, 24, title, ' font-size="15" font-weight="600"'))
    for x, name, colour in zip((MARGIN, MARGIN + 100, MARGIN + 290), LEGEND, COLOURS.values()):
        parts += [_box(x, 36, BAR - 2, colour), _text(x + BAR + 4, 47, name)]
    for index, (workload, seconds) in enumerate(figures.items()):
        column, row = divmod(index, rows)
        parts += _group(MARGIN + column * (WIDTH - MARGIN) / 2, TOP + row * GROUP, workload, seconds)
    size = f'viewBox="0 0 {WIDTH} {TOP + rows * GROUP}" width="{WIDTH}"'
    style = 'font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"])
