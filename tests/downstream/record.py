"""Write the fixtures with the real MXNet: `make downstream-fixtures [ONLY="FILE FILE.SCENARIO …"]`."""

import importlib.util
import os
import sys

import numpy as np

os.environ["MPLBACKEND"] = "agg"
os.environ["MXNET_SUBGRAPH_BACKEND"] = "NONE"  # its fusion on the CPU gives wrong results for some graphs


def main(wanted):
    from downstream.harness import all_scenarios

    if importlib.util.find_spec("glueball"):
        sys.exit("Fixtures come from the real MXNet, and this Python has Glueball.")
    chosen = list(all_scenarios(wanted))
    if not chosen:
        sys.exit(f"No scenario is called {' or '.join(wanted)}.")
    for scenario in chosen:
        results = {key: value for variant in scenario.variants for key, value in scenario.run(variant).items()}
        np.savez_compressed(scenario.fixture, **results)
        print(f"{scenario.fixture.name}: {len(results)} results, {scenario.fixture.stat().st_size} bytes")


if __name__ == "__main__":
    main(sys.argv[1:])
