"""Batches, their descriptions, and the base class of iterators."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from mxnet.base import mx_real_t


class _NameAndShape(NamedTuple):
    name: str
    shape: tuple[int, ...]


class DataDesc(_NameAndShape):
    """One input of a batch. It unpacks as `(name, shape)`; `layout` has a letter for each axis, N for the batch's."""

    dtype: Any
    layout: str | None

    def __new__(cls, name: str, shape: tuple[int, ...], dtype: Any = mx_real_t, layout: str | None = "NCHW") -> Self:
        description = super().__new__(cls, name, shape)
        description.dtype, description.layout = dtype, layout
        return description

    def _replace(self, **fields: Any) -> Self:
        """A copy with another name, shape, dtype or layout."""
        own: dict[str, Any] = {**self._asdict(), "dtype": self.dtype, "layout": self.layout}
        return type(self)(**own | fields)

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """The batch's axis: 0 without a layout, and -1 if the layout has none."""
        return (layout or "N").find("N")

    @staticmethod
    def get_list(shapes: Iterable[Any], types: Iterable[Any] | None) -> list["DataDesc"]:
        """Descriptions from `(name, shape)` pairs and, if there are any, `(name, dtype)` pairs."""
        dtypes = None if types is None else dict(types)
        return [DataDesc(name, shape, mx_real_t if dtypes is None else dtypes[name]) for name, shape in shapes]


class DataBatch:
    """Lists of data and label arrays. The last `pad` examples only fill the batch up."""

    def __init__(
        self,
        data: Sequence[Any] | None,
        label: Sequence[Any] | None = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Any = None,
        provide_label: Any = None,
    ) -> None:
        for what, arrays in (("data", data), ("label", label)):
            if arrays is not None and not isinstance(arrays, (list, tuple)):
                raise TypeError(f"a batch's {what} must be a list of arrays, not {type(arrays).__name__}")
        self.data, self.label, self.pad, self.index = data, label, pad, index
        self.bucket_key, self.provide_data, self.provide_label = bucket_key, provide_data, provide_label

    def __str__(self) -> str:
        data, label = ([x.shape for x in arrays] if arrays else None for arrays in (self.data, self.label))
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """The base of batch iterators. A subclass overrides `next`, or else `iter_next` and the getters."""

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """The next batch. After the last, it raises StopIteration until `reset`."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Go back to the first batch."""

    def iter_next(self) -> Any:
        """Move to the next batch, and say whether there is one."""

    def getdata(self) -> Any:
        """The current batch's data arrays."""

    def getlabel(self) -> Any:
        """The current batch's label arrays."""

    def getindex(self) -> Any:
        """The current examples' positions in the data set."""

    def getpad(self) -> Any:
        """How many of the current examples only fill the batch up."""
