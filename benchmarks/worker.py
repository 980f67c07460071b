"""One side's process for one workload: `python worker.py MODULE WORKLOAD ARGUMENTS_AS_JSON RESULTS.npy`.

It saves the first two results, so that a training step has shown its update. For each number of seconds that it then
reads, it steps for that long and prints the durations.
"""

import importlib
import json
import os
import sys
import time

import numpy as np
from catalogue import WORKLOADS


def main(module: str, workload: str, arguments: str, results: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print too
    programs = importlib.import_module(module)
    if hasattr(programs, "build"):
        step = programs.build(workload, **json.loads(arguments))
    else:
        step = getattr(programs, WORKLOADS[workload].program)(**json.loads(arguments))
    np.save(results, [np.array(programs.to_numpy(step())) for _ in range(2)])
    programs.finish(step())
    print("[]", file=answers, flush=True)
    for line in sys.stdin:
        durations: list[float] = []
        end = time.perf_counter() + float(line)
        while (start := time.perf_counter()) < end or not durations:
            programs.finish(step())
            durations.append(time.perf_counter() - start)
        print(json.dumps(durations), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
