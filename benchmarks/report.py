"""Writes the figures that `run.py` saved into docs/performance.md, between its markers, and draws the chart."""

import argparse
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from catalogue import USUAL, WORKLOADS
from chart import chart, milliseconds
from sides import HERE, IMPERATIVE, MXNETS, OTHER_PEERS, SIDES

Figures = dict[str, dict[str, float]]  # seconds, by workload and side

SMALL = ("dispatch", "gelu", "normalize_softmax")
COMPILED = [name for name, workload in USUAL.items() if workload.program not in IMPERATIVE]
NETWORKS = [name for name in COMPILED if name not in SMALL]


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows))


def speed_up(seconds: dict[str, float], others: Sequence[str]) -> float:
    """Glueball's, over the fastest of the others."""
    return min(seconds[side] for side in others if side in seconds) / seconds["glueball"]


def times(figures: Figures) -> str:
    sides = [side for side in SIDES if any(side in seconds for seconds in figures.values())]
    rivals = {"Over MXNet": MXNETS} | ({"Over the others": OTHER_PEERS} if "torch" in sides else {})
    rows = [
        [
            WORKLOADS[name],
            *(milliseconds(seconds[side]) if side in seconds else "" for side in sides),
            *(f"{speed_up(seconds, others):.2f}×" for others in rivals.values()),
        ]
        for name, seconds in figures.items()
    ]
    return table(["Milliseconds", *(SIDES[side].title for side in sides), *rivals], rows)


def at_least(title: str, goal: float, value: float, where: str = "") -> list[str]:
    return [title, f"at least {goal:g}×", f"{value:.2f}×{where}", "yes" if value >= goal else "**no**"]


def at_most(title: str, goal: float, value: float, where: str = "", unit: str = "×") -> list[str]:
    measured = value if isinstance(value, int) else f"{value:.2f}"
    return [title, f"at most {goal:g}{unit}", f"{measured}{unit}{where}", "yes" if value <= goal else "**no**"]


def extreme(choose: Any, ratios: dict[str, float]) -> tuple[float, str]:
    name = choose(ratios, key=ratios.get)
    return ratios[name], f" (`{name}`)"


def speed_targets(usual: Figures) -> Iterator[list[str]]:
    over_mxnet = {name: speed_up(usual[name], MXNETS) for name in NETWORKS}
    yield at_least("The seven networks over MXNet, geometric mean", 1.6, geometric_mean(over_mxnet.values()))
    yield at_least("The least of them", 1, *extreme(min, over_mxnet))
    for name in SMALL:
        yield at_least(f"{USUAL[name]}, over MXNet", 10, speed_up(usual[name], MXNETS))
    over_others = {name: speed_up(usual[name], OTHER_PEERS) for name in COMPILED}
    title = "The nine compiled workloads over the fastest other peer, geometric mean"
    yield at_least(title, 1.2, geometric_mean(over_others.values()))
    yield at_least("The least of them", 0.95, *extreme(min, over_others))
    yield at_most("Imperative dispatch, of PyTorch's time", 2, 1 / speed_up(usual["dispatch"], ["torch"]))
    yield at_least("Imperative ResNet-18 training over MXNet", 1, speed_up(usual["resnet18_imperative"], MXNETS))


def targets(results: dict[str, Any]) -> str:
    rows = list(speed_targets(results["usual"])) if "usual" in results else []
    if "odd" in results:
        for title, others, goal in (("MXNet", MXNETS, 1), ("PyTorch eager, ONNX Runtime and JAX", OTHER_PEERS, 0.95)):
            ratios = {name: speed_up(seconds, others) for name, seconds in results["odd"].items()}
            rows.append(at_least(f"Odd sizes and other networks over {title}, the least", goal, *extreme(min, ratios)))
    if "cold" in results:
        rows.append(at_most("First result of ResNet-50 with a cold cache", 2, results["cold"]["seconds"], unit=" s"))
    if "kernels" in results:
        most = max(count for case in results["kernels"] for count in case["kernels"])
        rows.append(at_most("Kernels compiled for a new batch size or length, at worst", 0, most, unit=""))
    if "memory" in results:
        peaks = {
            name: peak["glueball"]["process"] / peak["mxnet"]["process"] for name, peak in results["memory"].items()
        }
        rows.append(at_most("The process's peak memory in training, of MXNet's, at worst", 1, *extreme(max, peaks)))
    return table(["Target", "Goal", "Measured", "Met"], rows)


def kernels(cases: list[dict[str, Any]]) -> str:
    rows = [
        [
            WORKLOADS[case["workload"]],
            f"{case['size']} {', '.join(map(str, case['values']))}",
            ", ".join(map(str, case["kernels"])),
        ]
        for case in cases
    ]
    return table(["After", "Then", "New kernels"], rows)


def memory(peaks: dict[str, Any]) -> str:
    header = ["Peak megabytes", "Glueball", "MXNet", "Glueball, beyond its import", "MXNet, beyond its import"]
    columns = [(side, kind) for kind in ("process", "growth") for side in ("glueball", "mxnet")]
    rows = [[WORKLOADS[name], *(round(peak[side][kind]) for side, kind in columns)] for name, peak in peaks.items()]
    return table(header, rows)


def busy(figures: dict[str, Figures]) -> str:
    sides = list(next(iter(figures.values()))["alone"])
    rows = [
        [
            WORKLOADS[name],
            *(" → ".join(milliseconds(both[when][side]) for when in ("alone", "beside")) for side in sides),
        ]
        for name, both in figures.items()
    ]
    return table(["Milliseconds: alone → beside it", *(SIDES[side].title for side in sides)], rows)


WRITERS = {"usual": times, "odd": times, "data": times, "kernels": kernels, "memory": memory, "busy": busy}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default="build/results", help="as given to run.py")
    parser.add_argument("--page", type=Path, default=HERE.parent / "docs" / "performance.md")
    options = parser.parse_args()
    results = {path.stem: json.loads(path.read_text()) for path in options.results.glob("*.json")}
    if not results:
        parser.error(f"{options.results} holds no figures; run.py saves them")
    sections = {part: write(results[part]) for part, write in WRITERS.items() if part in results}
    sections["targets"] = targets(results)
    if "usual" in results:
        (picture := options.page.with_suffix(".svg")).write_text(chart(results["usual"]), encoding="utf-8")
        sections["chart"] = f"![The times in the table below, as bars]({picture.name})"
    if "setting" in results:
        sections["setting"] = results["setting"]

    def filled(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{sections[match[1]]}\n<!-- end -->" if match[1] in sections else match[0]

    page = options.page.read_text(encoding="utf-8")
    options.page.write_text(re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", filled, page, flags=re.S), encoding="utf-8")
    print(*sections.values(), sep="\n\n")


if __name__ == "__main__":
    main()
