"""Finding the range that each quantized value should cover, from what it holds on sample data."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glueball.core.errors import InvalidValue
from glueball.graph.node import Entry, post_order, variables
from glueball.ops.quantized.entropy import best_threshold
from glueball.runtime.compiled_graph import CompiledGraph
from mxnet import autograd, ndarray
from mxnet._frontend.handles import lending
from mxnet.io import DataBatch
from mxnet.ndarray import NDArray

BINS = 8001  # odd, so that one bin lies around 0
Ranges = dict[str, tuple[float, float]]


class Histogram(NamedTuple):
    counts: np.ndarray
    edges: np.ndarray  # evenly spaced from `-reach` to `reach`
    low: float
    high: float
    reach: float


def combine_histogram(
    old_hist: Sequence[Any], arr: np.ndarray, new_min: float, new_max: float, new_th: float
) -> Histogram:
    """A histogram (counts, edges, least, greatest, reach) with `arr` added, whose magnitudes are at most `new_th`.

    To reach further, an odd number of neighbouring bins merge into each new one, so no count is split.
    """
    old = Histogram(*old_hist)
    bins, counts, reach = len(old.counts), old.counts, old.reach
    if new_th > reach:
        factor = min(math.ceil(new_th / reach) | 1, 2 * bins + 1) if reach else 2 * bins + 1
        merged = (np.arange(bins) + (factor - 1) // 2 * bins) // factor
        counts = np.bincount(merged, counts, bins).astype(np.int64)
        reach = new_th if factor > 2 * bins else reach * factor  # beside such values, all the old ones are 0
    added, edges = np.histogram(np.asarray(arr, np.float64), bins, (-reach, reach))
    return Histogram(counts + added, edges, min(old.low, new_min), max(old.high, new_max), reach)


class Collector:
    """Keeps the extremes of the values named in `include_layer`, and histograms of them if asked to.

    `collect` also serves as an executor's monitor callback.
    """

    def __init__(self, include_layer: Collection[str], keeps_histograms: bool) -> None:
        self.include_layer, self._keeps_histograms = include_layer, keeps_histograms
        self.min_max_dict: Ranges = {}
        self.hist_dict: dict[str, Histogram] = {}

    def collect(self, name: str | bytes, arr: NDArray) -> None:
        name = name.decode() if isinstance(name, bytes) else name
        if name not in self.include_layer or not arr.size:
            return
        values = arr.asnumpy()
        low, high = float(values.min()), float(values.max())
        if not math.isfinite(high - low):
            raise InvalidValue(f"{name} cannot be calibrated: it is not finite on this data")
        before = self.min_max_dict.get(name, (low, high))
        self.min_max_dict[name] = min(before[0], low), max(before[1], high)
        if self._keeps_histograms:
            old = self.hist_dict.get(name, (np.zeros(BINS, np.int64), None, low, high, 0))
            self.hist_dict[name] = combine_histogram(old, values, low, high, max(-low, high))


def entropy_ranges(histograms: Mapping[str, Histogram], quantized_dtype: str) -> Ranges:
    ranges = {}
    for name, histogram in histograms.items():
        is_unsigned = histogram.low >= 0 and quantized_dtype != "int8"
        threshold, _ = best_threshold(histogram.counts, histogram.edges, 256 if is_unsigned else 128)
        threshold = min(threshold, max(-histogram.low, histogram.high))
        ranges[name] = (0.0 if histogram.low >= 0 else -threshold), threshold
    return ranges


def as_array(x: Any) -> NDArray:
    """NumPy's arrays become float32, as everywhere in `nd`."""
    return (x if isinstance(x, NDArray) else ndarray.array(x)).as_nd_ndarray()


def batches_of(calib_data: Any, data_names: Sequence[str], label_names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The inputs by name, from a `DataIter`, or from a loader of arrays or of tuples that start with the inputs."""
    if not isinstance(calib_data, Iterable) or isinstance(calib_data, (NDArray, np.ndarray)):
        raise ValueError(
            f"calibration needs a DataIter or a DataLoader as calib_data, not a {type(calib_data).__name__}"
        )
    if hasattr(calib_data, "reset"):
        calib_data.reset()
    provided = [description[0] for description in getattr(calib_data, "provide_data", ())]
    names = provided if set(provided) >= set(data_names) else data_names
    for batch in calib_data:
        if isinstance(batch, DataBatch):
            yield dict(zip(label_names, batch.label or ())) | dict(zip(names, batch.data or ()))
        else:
            yield dict(zip(names, batch if isinstance(batch, (list, tuple)) else [batch]))


def observe(
    heads: Sequence[Entry],
    params: Mapping[str, NDArray],
    batches: Iterable[Mapping[str, Any]],
    names: Collection[str],
    collector: Any,
    most_examples: int | None,
    ctx: Any,
) -> int:
    """Show the collector the float32 graph's values of these names for each batch. Returns the number of examples."""
    watched = [
        entry for node in post_order(heads) for entry in node.outputs() if node.output_name(entry.output) in names
    ]
    inputs, examples = variables(watched), 0
    stored = {node.name: params[node.name].as_nd_ndarray().as_in_context(ctx) for node in inputs if node.name in params}
    graph = CompiledGraph(watched, inputs, [at for at, node in enumerate(inputs) if node.name in stored])
    for batch in batches:
        given = {name: as_array(x).as_in_context(ctx) for name, x in batch.items()}
        arrays = given | stored
        if missing := [node.name for node in inputs if node.name not in arrays]:
            raise InvalidValue(f"calibration needs {', '.join(missing)}, which is neither a parameter nor in the data")
        with autograd.pause():
            for (node, index), value in zip(watched, graph([arrays[node.name] for node in inputs], NDArray)):
                with lending(value):
                    collector.collect(node.output_name(index), value)
        examples += len(next(iter(given.values())))
        if most_examples is not None and examples >= most_examples:
            break
    if not examples:
        raise InvalidValue("calib_data holds no examples")
    return examples
