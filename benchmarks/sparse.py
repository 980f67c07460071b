"""Sparse products and embeddings, on whichever `mxnet` this Python has.

    python benchmarks/sparse.py [--against PYTHON] [--only dot|embedding]

With `--against`, the Python of another MXNet runs the same cases, and the table gives the ratios.
"""

import argparse
import json
import subprocess
import sys
import time
from typing import Any, Callable, Dict, Iterator, List, Sequence, Tuple  # noqa: UP035  (MXNet's last Python lacks the newer forms)

import numpy as np

Case = Tuple[str, Callable[[], Any]]  # noqa: UP006

# Rows, columns and stored values a row of the csr matrix, and the width of the dense factor.
PRODUCTS = [
    (128, 10_000, 20, 16),
    (1024, 1_000_000, 40, 1),
    (1024, 1_000_000, 40, 16),
    (512, 50_000, 200, 128),
    (4096, 4096, 40, 64),
    (4096, 10_000, 100, 1),
]
HEIGHTS = (100_000, 10_000_000)
WORDS, EMBEDDING_WIDTH, BATCHES = 4096, 16, 64


def dot_cases(mx: Any) -> Iterator[Case]:
    import scipy.sparse

    generator = np.random.RandomState(0)
    for rows, columns, stored, width in PRODUCTS:
        places = np.repeat(np.arange(rows), stored), generator.randint(columns, size=rows * stored)
        values = generator.rand(rows * stored).astype("float32")
        matrix = mx.nd.sparse.array(scipy.sparse.csr_matrix((values, places), (rows, columns)))
        tall, short = mx.nd.ones((columns, width)), mx.nd.ones((rows, width))
        title = f"{rows}x{columns}, {stored} a row, width {width}"
        yield f"csr . dense    {title}", lambda: mx.nd.sparse.dot(matrix, tall)  # noqa: B023  (run before the next)
        yield f"csr.T . dense  {title}", lambda: mx.nd.sparse.dot(matrix, short, transpose_a=True)  # noqa: B023
        if columns <= 50_000:
            table, wide = tall.tostype("row_sparse"), short.T
            yield f"csr . rows     {title}", lambda: mx.nd.sparse.dot(matrix, table)  # noqa: B023
            yield f"dense . csr    {title}", lambda: mx.nd.sparse.dot(wide, matrix)  # noqa: B023


def embedding_step(mx: Any, height: int, hybridized: bool) -> Callable[[], None]:
    """Forward, backward and a lazy update with momentum, on other words in each step."""
    layer = mx.gluon.nn.Embedding(height, EMBEDDING_WIDTH, sparse_grad=True)
    layer.initialize(mx.init.One())
    layer.hybridize(hybridized)
    trainer = mx.gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 0.01, "momentum": 0.9})
    generator = np.random.RandomState(0)
    batches = [mx.nd.array(generator.randint(height, size=WORDS), dtype="int32") for _ in range(BATCHES)]

    def step() -> None:
        batches.append(batches.pop(0))
        with mx.autograd.record():
            loss = mx.nd.square(layer(batches[0]))
        loss.backward()
        trainer.step(WORDS)

    for _ in batches:  # the first touch of a state's page is the system's cost
        step()
    return step


def embedding_name(height: int, hybridized: bool) -> str:
    return f"embedding step, {height:,} rows{', hybridized' if hybridized else ''}"


def medians(mx: Any, runs: Sequence[Callable[[], Any]], budget: float) -> List[float]:  # noqa: UP006
    """Milliseconds for each. They take turns until the budget's seconds are spent; two rounds do not count."""
    times = []
    while len(times) < 7 or np.sum(times[2:]) < budget:
        times.append([])
        for run in runs:
            start = time.perf_counter()
            run()
            mx.nd.waitall()
            times[-1].append(time.perf_counter() - start)
    return (1e3 * np.median(times[2:], axis=0)).tolist()


def measure(only: str) -> Dict[str, float]:  # noqa: UP006
    import mxnet as mx

    found = {name: medians(mx, [run], 0.2)[0] for name, run in (dot_cases(mx) if only != "embedding" else ())}
    for hybridized in (False, True) if only != "dot" else ():
        times = medians(mx, [embedding_step(mx, height, hybridized) for height in HEIGHTS], 1)
        found.update(zip([embedding_name(height, hybridized) for height in HEIGHTS], times))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", metavar="PYTHON", help="the Python of another MXNet")
    parser.add_argument("--only", choices=["", "dot", "embedding"], default="")
    parser.add_argument("--json", action="store_true", help="print the times alone, as JSON")
    options = parser.parse_args()
    theirs = {}
    if options.against:
        command = [options.against, "-I", __file__, "--json", "--only", options.only]
        theirs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    ours = measure(options.only)
    if options.json:
        json.dump(ours, sys.stdout)
        return
    for name, taken in ours.items():
        beside = f"{theirs[name]:9.3f} ms there, {theirs[name] / taken:5.2f} times ours" if theirs else ""
        print(f"{name:56}{taken:9.3f} ms{beside}")
    for hybridized in (False, True) if options.only != "dot" else ():
        short, tall = (ours[embedding_name(height, hybridized)] for height in HEIGHTS)
        print(f"{embedding_name(HEIGHTS[1], hybridized)} costs {tall / short:.2f} times that of {HEIGHTS[0]:,}")


if __name__ == "__main__":
    main()
