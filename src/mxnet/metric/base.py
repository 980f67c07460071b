"""The base of all metrics, metrics made of functions or of other metrics, and the registry."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy

from mxnet import registry
from mxnet.ndarray import NDArray

Names = Sequence[str] | None


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Both arguments, if their lengths (or, with `shape`, their shapes) agree. `wrap` puts a lone array in a list."""
    measured = [each.shape if shape else len(each) for each in (labels, preds)]
    if measured[0] != measured[1]:
        what = "shape" if shape else "length"
        raise ValueError(f"the labels have {what} {measured[0]}, but the predictions {measured[1]}")
    return (as_list(labels), as_list(preds)) if wrap else (labels, preds)


def as_list(arrays: Any) -> Any:
    return [arrays] if isinstance(arrays, (NDArray, numpy.ndarray)) else arrays


def on_host(array: Any) -> numpy.ndarray:
    return array.asnumpy() if isinstance(array, NDArray) else numpy.asarray(array)


def pairs(labels: Any, preds: Any) -> Iterator[tuple[numpy.ndarray, numpy.ndarray]]:
    """Each label array with its prediction, in NumPy."""
    labels, preds = check_label_shapes(as_list(labels), as_list(preds))
    return zip(map(on_host, labels), map(on_host, preds))


def _mean(total: Any, count: Any) -> Any:
    if not count:
        return math.nan
    mean = total / count
    # A subclass may sum whole arrays, such as one score for each class.
    return float(on_host(mean).item()) if numpy.size(mean) == 1 else mean


def _paired(names: Any, values: Any) -> list[tuple[str, Any]]:
    return list(zip(*(each if isinstance(each, list) else [each] for each in (names, values))))


def _chosen(arrays: Mapping[str, Any], names: Names) -> dict[str, Any]:
    return dict(arrays) if names is None else {name: arrays[name] for name in names}


class EvalMetric:
    """A running mean, `sum_metric / num_inst`. A subclass defines `update`, which adds to both.

    `output_names` and `label_names` pick what `update_dict` passes on. A metric made with `has_global_stats=True` also
    adds to `global_sum_metric` and `global_num_inst`, which `reset_local` leaves alone. The other keyword arguments go
    into `get_config`.
    """

    sum_metric: Any
    num_inst: Any
    global_sum_metric: Any
    global_num_inst: Any

    def __init__(self, name: Any, output_names: Names = None, label_names: Names = None, **kwargs: Any) -> None:
        self.name = str(name)
        self.output_names, self.label_names = output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, Any]:
        """The arguments from which `create` makes an equal metric."""
        names = {"name": self.name, "output_names": self.output_names, "label_names": self.label_names}
        return {**self._kwargs, "metric": type(self).__name__, **names}

    def update(self, labels: Any, preds: Any) -> None:
        """Take in a batch: one array of labels and one of predictions, or a list of each."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """`update`, from arrays with names."""
        self.update(list(_chosen(label, self.label_names).values()), list(_chosen(pred, self.output_names).values()))

    def _add(self, total: Any, count: int) -> None:
        total = float(total)  # sums in float32 would stall
        self.sum_metric, self.num_inst = self.sum_metric + total, self.num_inst + count
        self.global_sum_metric, self.global_num_inst = self.global_sum_metric + total, self.global_num_inst + count

    def reset(self) -> None:
        """Forget all batches."""
        EvalMetric.reset_local(self)
        self.global_sum_metric = 0.0
        self.global_num_inst = 0

    def reset_local(self) -> None:
        """Start `get` afresh, while `get_global` goes on."""
        self.sum_metric = 0.0
        self.num_inst = 0

    def get(self) -> tuple[Any, Any]:
        """The name and the value, which is NaN before the first batch."""
        return self.name, _mean(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """`get`, over all batches since `reset`."""
        return (
            (self.name, _mean(self.global_sum_metric, self.global_num_inst)) if self._has_global_stats else self.get()
        )

    def get_name_value(self) -> list[tuple[str, Any]]:
        """`get`, as a list of (name, value) pairs."""
        return _paired(*self.get())

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """`get_global`, as a list of (name, value) pairs."""
        return _paired(*self.get_global())


register = registry.get_register_func(EvalMetric, "metric")
alias = registry.get_alias_func(EvalMetric, "metric")
_create_registered = registry.get_create_func(EvalMetric, "metric")


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """A metric from its name, its configuration, a function of NumPy arrays, or a list of such."""
    if isinstance(metric, list):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    return (CustomMetric if callable(metric) else _create_registered)(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics that see the same batches. `get` returns a list of names and a list of values."""

    def __init__(
        self,
        metrics: Iterable[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []  # the base class resets, and the parts may already hold batches
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self.metrics.extend(map(create, metrics or ()))

    def add(self, metric: Any) -> None:
        """Add a metric, given as `create` takes it."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """The metric at that position."""
        if not -len(self.metrics) <= index < len(self.metrics):
            raise IndexError(f"there is no metric {index} among {len(self.metrics)}")
        return self.metrics[index]

    def update(self, labels: Any, preds: Any) -> None:
        for part in self.metrics:
            part.update(labels, preds)

    def update_dict(self, labels: Mapping[str, Any], preds: Mapping[str, Any]) -> None:
        chosen = _chosen(labels, self.label_names), _chosen(preds, self.output_names)
        for part in self.metrics:
            part.update_dict(*chosen)

    def reset(self) -> None:
        for part in self.metrics:
            part.reset()

    def reset_local(self) -> None:
        for part in self.metrics:
            part.reset_local()

    def _gathered(self, method: str) -> tuple[list[str], list[Any]]:
        found = [pair for part in self.metrics for pair in getattr(part, method)()]
        return [name for name, _ in found], [value for _, value in found]

    def get(self) -> tuple[list[str], list[Any]]:
        return self._gathered("get_name_value")

    def get_global(self) -> tuple[list[str], list[Any]]:
        return self._gathered("get_global_name_value")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"metrics": [part.get_config() for part in self.metrics]}


@register
class CustomMetric(EvalMetric):
    """The mean of `feval(label, pred)`, which takes NumPy arrays and returns a number or a (sum, count) tuple.

    With `allow_extra_outputs`, predictions that have no label are left out.
    """

    def __init__(
        self,
        feval: Callable[..., Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        own_name = getattr(feval, "__name__", type(feval).__name__)
        name = name or (f"custom({own_name})" if "<" in own_name else own_name)
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def update(self, labels: Any, preds: Any) -> None:
        labels, preds = as_list(labels), as_list(preds)
        for label, pred in pairs(labels, preds[: len(labels)] if self._allow_extra_outputs else preds):
            result = self._feval(label, pred)
            total, count = result if isinstance(result, tuple) else (result, 1)
            self._add(on_host(total).item(), count)

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("a CustomMetric holds a function, which has no configuration")


def np(numpy_feval: Callable[..., Any], name: str | None = None, allow_extra_outputs: bool = False) -> CustomMetric:
    """A `CustomMetric` of a function of NumPy arrays."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
