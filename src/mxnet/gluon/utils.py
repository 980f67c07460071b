"""Splitting batches, clipping gradients, hooks and downloads."""

import math
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from mxnet import autograd, ndarray
from mxnet._api import API_2
from mxnet.context import Context
from mxnet.gluon._download import _get_repo_file_url, _get_repo_url, check_sha1, download, replace_file
from mxnet.gluon._shared import is_numpy
from mxnet.ndarray import NDArray
from mxnet.util import is_np_array, is_np_shape

__all__ = [
    "split_rnn_params",
    "HookHandle",
    "_get_repo_file_url",
    "_get_repo_url",
    "check_sha1",
    "clip_global_norm",
    "download",
    "replace_file",
    "shape_is_known",
    "split_and_load",
    "split_data",
]


def split_data(data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True) -> list[Any]:
    """`num_slice` parts along `batch_axis`. Without `even_split`, the first ones may be longer by one."""
    if num_slice < 1:
        raise ValueError(f"num_slice must be at least 1, not {num_slice}")
    length, longer = divmod(data.shape[batch_axis], num_slice)
    if longer and even_split:
        raise ValueError(
            f"axis {batch_axis} of the shape {data.shape} does not divide into {num_slice} equal parts; "
            "choose another batch size, or pass even_split=False"
        )
    if not length and not (is_np_shape() or is_numpy(data)):
        raise ValueError(f"axis {batch_axis} of the shape {data.shape} is too short for {num_slice} parts")
    bounds = [index * length + min(index, longer) for index in range(num_slice + 1)]
    before = (slice(None),) * (batch_axis % data.ndim)
    parts = [slice(begin, end) for begin, end in zip(bounds, bounds[1:])]
    if data.stype != "default":
        return [data[(*before, part) if before else part] for part in parts]
    # Copies, so that a part can be written to by itself.
    plain = data.as_nd_ndarray()
    copies = [ndarray.slice_axis(plain, axis=batch_axis, begin=part.start, end=part.stop) for part in parts]
    return [copy.as_np_ndarray() for copy in copies] if is_numpy(data) else copies


def split_and_load(data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True) -> list[Any]:
    """`split_data`, with one part on each context."""
    if not isinstance(data, NDArray):
        data = ndarray.array(data, ctx_list[0])
        data = data.as_np_ndarray() if is_np_array() else data
    parts = [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list)]


def clip_global_norm(arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True) -> Any:
    """Scale the arrays in place so that their joint 2-norm is at most `max_norm`, and return the norm before.

    With `check_isfinite` the norm is a number, and a warning says if it is not finite; without, it is an array.
    """
    if not arrays:
        raise AssertionError("clip_global_norm needs at least one array")
    with autograd.pause():
        plain = [array.as_nd_ndarray() for array in arrays]
        norm = math.sqrt(sum(_sum_of_squares(array) for array in plain))
        if check_isfinite and not math.isfinite(norm):
            warnings.warn(f"the arrays' norm is {norm}, so clipping cannot mend them", stacklevel=2)
        scale = max_norm / (norm + 1e-8)
        if scale < 1:
            for array in plain:
                array *= scale
        result = ndarray.array([norm], arrays[0].context, "float64" if plain[0].dtype is np.float64 else "float32")
    if check_isfinite:
        return result.asscalar()
    return result.as_np_ndarray() if API_2 else result


def _sum_of_squares(array: NDArray) -> float:
    values = array if array.stype == "default" else array.data
    if not values.size:
        return 0.0
    values = values.astype("float64" if values.dtype is np.float64 else "float32", copy=False)
    return float(ndarray.norm(values).asscalar()) ** 2


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether a shape has no unknown extent: no -1 with NumPy shapes, and otherwise no 0."""
    if shape is None:
        return False
    return all(extent >= 0 for extent in shape) if is_np_shape() else bool(shape) and all(x > 0 for x in shape)


def _indent(text: str, spaces: int) -> str:
    """Indent every line but the first."""
    return text.replace("\n", "\n" + " " * spaces)


class HookHandle:
    """A hook's place in a block. `detach()`, or leaving a `with` statement, removes the hook."""

    def __init__(self) -> None:
        self._hooks: Callable[[], Any] | None = None
        self._key: Any = None

    def attach(self, hooks_dict: Any, hook: Callable[..., Any]) -> None:
        """Put `hook` among a block's hooks."""
        if self._hooks is not None:
            raise AssertionError("a HookHandle holds one hook, and this one has been attached")
        self._hooks, self._key = weakref.ref(hooks_dict), id(hook)
        hooks_dict[self._key] = hook

    def detach(self) -> None:
        """Remove the hook. A second call does nothing."""
        hooks = self._hooks and self._hooks()
        if hooks:
            hooks.pop(self._key, None)

    def __getstate__(self) -> tuple[Any, Any]:
        return self._hooks and self._hooks(), self._key

    def __setstate__(self, fields: tuple[Any, Any]) -> None:
        hooks, self._key = fields
        self._hooks = None if hooks is None else weakref.ref(hooks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.detach()


def split_rnn_params(
    param: Any,
    mode: str,
    num_layers: int,
    input_size: int,
    hidden_size: int,
    bidirectional: bool = False,
    projection_size: int | None = None,
) -> dict[str, Any]:
    """The parts of a recurrent layer's packed vector, by names such as "l0_i2h_weight"."""
    from mxnet.initializer.recurrent import LayerLayout

    layout = LayerLayout(mode, num_layers, hidden_size, bidirectional, projection_size)
    if param.shape != (layout.length(input_size),):
        raise ValueError(f"such a layer has a vector of {layout.length(input_size)} numbers, not shape {param.shape}")
    return {name: param[place].reshape(shape) for name, shape, place in layout.packed(input_size)}
