"""Sequences in their two forms, a list of steps or one merged array, and the states that they start from."""

from collections.abc import Callable, Sequence
from typing import Any

from mxnet import ndarray, symbol
from mxnet.gluon._flavour import flavoured
from mxnet.gluon._shared import is_numpy, makes_numpy
from mxnet.util import is_np_shape


def is_merged(sequence: Any) -> bool:
    return isinstance(sequence, (ndarray.NDArray, symbol.Symbol))


def operators_for(x: Any) -> Any:
    return flavoured(symbol if isinstance(x, symbol.Symbol) else ndarray, x)


def time_axis(layout: str) -> int:
    if sorted(layout[:2]) != ["N", "T"]:
        raise ValueError(f"a sequence's layout begins with NT or TN, as NTC does; {layout!r} does not")
    return layout.index("T")


def split(x: Any, count: int, axis: int, **options: Any) -> list[Any]:
    parts = operators_for(x).split(x, num_outputs=count, axis=axis, **options)
    return [parts[index] for index in range(count)] if count > 1 else [parts]


def steps_of(sequence: Any, length: int | None, axis: int) -> list[Any]:
    if isinstance(sequence, symbol.Symbol):
        if length is None:
            raise ValueError("a symbol can be unrolled only for a given length")
        return split(sequence, length, axis, squeeze_axis=True)
    found = sequence.shape[axis] if is_merged(sequence) else len(sequence)
    if length not in (None, found):
        raise ValueError(f"cannot unroll {length} steps of a sequence that has {found}")
    return split(sequence, found, axis, squeeze_axis=True) if is_merged(sequence) else list(sequence)


def merged(sequence: Any, axis: int) -> Any:
    return sequence if is_merged(sequence) else operators_for(sequence[0]).stack(*sequence, axis=axis)


def arranged(sequence: Any, merge: bool | None, length: int | None, axis: int) -> Any:
    """The sequence merged or as steps; with None, in the form that it has."""
    if merge is None:
        return sequence
    return merged(sequence, axis) if merge else steps_of(sequence, length, axis)


def masked(sequence: Any, valid_length: Any, axis: int) -> Any:
    """The merged sequence, with zeros past each sample's length."""
    whole = merged(sequence, axis)
    return operators_for(whole).SequenceMask(whole, valid_length, use_sequence_length=True, axis=axis)


def last_valid(steps: Sequence[Any], valid_length: Any) -> Any:
    return operators_for(steps[0]).SequenceLast(merged(steps, 0), valid_length, use_sequence_length=True)


def backwards(steps: Sequence[Any], valid_length: Any) -> list[Any]:
    """Each sample's valid steps in reverse order, with its padding still at the end."""
    if valid_length is None:
        return list(steps[::-1])
    turned = operators_for(steps[0]).SequenceReverse(merged(steps, 0), valid_length, use_sequence_length=True)
    return steps_of(turned, len(steps), 0)


def make_state(func: Callable[..., Any], name: str, info: dict[str, Any] | None, options: dict[str, Any]) -> Any:
    """One initial state, from an entry of `state_info`."""
    options = {"name": name, **(info or {}), **options}
    if getattr(func, "__module__", "").startswith("mxnet.numpy"):  # these take neither names nor annotations
        shape = options["shape"]
        options = {key: value for key, value in options.items() if key not in ("name", "shape", "__layout__")}
        options["size" if "random" in func.__module__ else "shape"] = shape
    state = func(**options)
    return state.as_np_ndarray() if makes_numpy() else state


def zero_states(block: Any, x: Any, batch_axis: int) -> list[Any]:
    """Initial states that suit the input `x` and the block's parameters. In a graph, inference finds the batch size."""
    parameters = list(block.collect_params().values())
    options = {"dtype": parameters[0].dtype} if parameters else {}
    if isinstance(x, symbol.Symbol):
        states = block.begin_state(batch_size=-1 if is_np_shape() else 0, func=symbol.zeros, **options)
    else:
        states = block.begin_state(batch_size=x.shape[batch_axis], func=ndarray.zeros, ctx=x.context, **options)
    return [state.as_np_ndarray() if is_numpy(x) else state for state in states]
