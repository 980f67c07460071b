"""Lists the operators that are over 2× slower than in the real MXNet 1.9.1: imperative calls, one thread, CPU time."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from glueball.cli.opperf import calls, timing
from glueball.cli.opperf.cases import CASES, Case
from glueball.ops import OPERATORS

# MXNet's engine must run in the calling thread: the CPU clock lags for a thread that is still running elsewhere.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MXNET_ENGINE_TYPE": "NaiveEngine"}
SLOW_RATIO = 2
DOUBTFUL_RATIO, MORE_ROUNDS = 1.5, 3  # a case this slow is timed again, since a busy moment may be the cause
AGREEMENT = (
    0.05  # of the results' mean magnitude: loose enough for samplers, and it shows a case that is set up wrongly
)


class Worker:
    """A process that times cases. It is started anew after a case that kills it."""

    def __init__(self, python: str) -> None:
        self.python = python
        self.process: subprocess.Popen[str] | None = None

    def measure(self, case: Case) -> dict:
        if self.process is None:
            environment = os.environ | ONE_THREAD
            if self.python != sys.executable:
                environment.pop("PYTHONPATH", None)
            command = [self.python, "-W", "ignore", str(Path(__file__).with_name("operator_worker.py")), calls.__file__]
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)
        print(json.dumps(case._asdict()), file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("{"):  # libraries print here too
                return json.loads(line)
        self.close()
        return {"error": "the process died"}

    def close(self) -> None:
        if self.process is not None:
            self.process.communicate()
            self.process = None


def compare(cases: list[Case], reference: str, notes: dict[str, list[str]]) -> list[tuple[Case, float, float]]:
    """The seconds of Glueball and of MXNet for each case that both can run. The others go to `notes`."""
    timings = []
    with closing(Worker(sys.executable)) as glueball, closing(Worker(reference)) as mxnet:
        for case in cases:
            ours, theirs = glueball.measure(case), mxnet.measure(case)
            for title, answer in (("Glueball cannot run", ours), ("MXNet cannot run this call on the CPU", theirs)):
                if "error" in answer:
                    notes.setdefault(title, []).append(case.title)
                    print(f"{title}: {case.title}: {answer['error']}", file=sys.stderr, flush=True)
            if "error" in ours or "error" in theirs:
                continue
            if not math.isclose(ours["magnitude"], theirs["magnitude"], rel_tol=AGREEMENT, abs_tol=1e-6):
                magnitudes = f"{ours['magnitude']:.3g} against {theirs['magnitude']:.3g}"
                notes.setdefault("The results' mean magnitudes differ", []).append(f"{case.title} ({magnitudes})")
            best = [ours["seconds"], theirs["seconds"]]
            for _ in range(MORE_ROUNDS if best[0] > DOUBTFUL_RATIO * best[1] else 0):
                best = [min(seconds, side.measure(case)["seconds"]) for seconds, side in zip(best, (glueball, mxnet))]
            timings.append((case, *best))
    return timings


def print_table(timings: list[tuple[Case, float, float]], least_ratio: float) -> None:
    print("| Operator | Inputs | Glueball, ms | MXNet 1.9.1, ms | Slower by |\n|---|---|--:|--:|--:|")
    for case, ours, theirs in sorted(timings, key=lambda row: row[2] / row[1]):
        if ours > least_ratio * theirs:
            print(f"| {case.title} | {case.shapes} | {ours * 1e3:.2f} | {theirs * 1e3:.2f} | {ours / theirs:.1f}× |")
    ratios = [ours / theirs for _, ours, theirs in timings]
    print(
        f"\n{sum(ratio > SLOW_RATIO for ratio in ratios)} of {len(ratios)} cases, "
        f"of {len({case.operator for case, _, _ in timings})} operators, are over {SLOW_RATIO}× slower. "
        f"In the geometric mean Glueball takes {statistics.geometric_mean(ratios):.2f} of MXNet's time."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="OPERATOR", help="a name or a pattern, such as '_contrib_*'")
    parser.add_argument("--reference", required=True, help="a Python that has the real MXNet 1.9.1")
    parser.add_argument("--all", action="store_true", help="list every case, not only the slow ones")
    arguments = parser.parse_args()
    operators = set(timing.operators_matching(arguments.names))
    cases = [case for case in CASES if OPERATORS[case.operator] in operators]
    uncovered = operators - {OPERATORS[case.operator] for case in cases}
    notes = {"Without a case": sorted(f"`{operator.name}`" for operator in uncovered)} if uncovered else {}
    if timings := compare(cases, arguments.reference, notes):
        print_table(timings, 0 if arguments.all else SLOW_RATIO)
    for title, entries in notes.items():
        print(f"\n{title}: {'; '.join(entries)}.")


if __name__ == "__main__":
    main()
