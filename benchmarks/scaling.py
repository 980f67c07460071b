"""What ten times the graph, batch or data set costs in processor time and peak memory: the least of three processes.

    python benchmarks/scaling.py [STORY ...]

It needs Linux, which can reset a process's peak. The exit status is 1 if any cost grows more than twentyfold.
"""

import gc
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scaling_stories import STORIES

FACTOR, WORST, RUNS = 10, 20, 3
# Less than these is noise: a ratio is taken against them instead.
LEAST_SECONDS, LEAST_MEGABYTES = 0.01, 2


def megabytes(field):
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def costs(story, size):
    """For each stage, its seconds and how far the memory has risen since the story began."""
    import mxnet as mx

    gc.collect()
    gc.freeze()
    mx.cpu().empty_cache()
    found, resident, stages = {}, megabytes("VmRSS"), story(size)
    while True:
        gc.collect()  # or one stage would pay for looking through the objects of another
        Path("/proc/self/clear_refs").write_text("5")
        start = time.process_time()
        if (stage := next(stages, None)) is None:
            return found
        if stage:
            found[stage] = time.process_time() - start, max(megabytes("VmHWM") - resident, 0)


def measure_here(name, factor):
    import mxnet as mx

    story, size = STORIES[name]
    mx.nd.ones((1024, 1024)).softmax()  # loads LLVM, which a story may need only at its larger size
    costs(story, max(size // 10, 2))  # imports and kernels are paid for once, whatever the size
    print(json.dumps(costs(story, size * factor)))


def in_own_process(name, factor):
    command = [sys.executable, os.path.abspath(__file__), "--measure", name, str(factor)]
    with tempfile.TemporaryDirectory() as folder:  # one thread, since idle helpers' polling would count as time
        return json.loads(subprocess.check_output(command, cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}))


def least_costs(runs):
    return {stage: [*map(min, zip(*(run[stage] for run in runs)))] for stage in runs[0]}


def report(names):
    print("| Ten times the | Stage | 1× (s) | 10× (s) | Ratio | 1× (MB) | 10× (MB) | Ratio |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    worst = 0
    for name in names:
        story, size = STORIES[name]
        # The sizes alternate, so that a slow spell of the machine does not fall on one of them alone.
        rounds = [(in_own_process(name, 1), in_own_process(name, FACTOR)) for _ in range(RUNS)]
        small, large = map(least_costs, zip(*rounds))
        title = story.__doc__.format(f"{size:,}")
        for stage, (seconds, memory) in small.items():
            more_seconds, more_memory = large[stage]
            slower, larger = more_seconds / max(seconds, LEAST_SECONDS), more_memory / max(memory, LEAST_MEGABYTES)
            times = f"{seconds:.3f} | {more_seconds:.2f} | {slower:.1f}"
            print(f"| {title} | {stage} | {times} | {memory:.0f} | {more_memory:.0f} | {larger:.1f} |", flush=True)
            title, worst = "", max(worst, slower, larger)
    print(f"\nThe largest ratio is {worst:.1f}.")
    return worst <= WORST


if __name__ == "__main__" and sys.argv[1:2] == ["--measure"]:
    measure_here(sys.argv[2], int(sys.argv[3]))
elif __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(STORIES):
        sys.exit(f"no story is named {', '.join(sorted(unknown))}; there are {', '.join(STORIES)}")
    sys.exit(0 if report(sys.argv[1:] or STORIES) else 1)
