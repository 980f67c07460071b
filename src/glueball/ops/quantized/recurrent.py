"""The LSTM of a graph that MXNet quantized."""

from typing import Any, Literal

from glueball.core.dtypes import float32, uint8
from glueball.core.errors import require
from glueball.core.extents import Shape
from glueball.core.primitives import cast  # the name `p` is taken by an attribute
from glueball.core.tensor import Tensor
from glueball.ops.nn.recurrent import Stack, rnn
from glueball.ops.quantized.ranges import one_number
from glueball.ops.record import operator

_FLOATS = ("parameters", "state", "state_cell", "data_scale", "data_shift")
_OUTPUTS = ("output", "state_output", "statecell_ouput")  # as MXNet spells them


def _sizes(at: Any, data: Shape, *_: Any) -> dict[str, Shape]:
    stack = Stack(at.mode, at.state_size, at.num_layers, 1 + at.bidirectional, at.projection_size)
    return stack.input_shapes(data) | {"data_scale": (1,), "data_shift": (1,)}


@operator(
    "_contrib_quantized_rnn",
    outputs=lambda at: _OUTPUTS if at.state_outputs else 1,
    sizes=_sizes,
    dtypes=lambda at, first: dict.fromkeys(_FLOATS, float32),
    precision="own",
)
def quantized_rnn(
    data: Tensor,
    parameters: Tensor,
    state: Tensor,
    state_cell: Tensor,
    data_scale: Tensor,
    data_shift: Tensor,
    *,
    state_size: int,
    num_layers: int,
    bidirectional: bool = False,
    mode: Literal["lstm"],
    p: float = 0,
    state_outputs: bool = False,
    projection_size: int | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: Literal["False", "0"] = "False",
    quantized: Literal["true"] = "true",
) -> list[Tensor]:
    """An LSTM, in float32, of the values that the three results of `quantize_asym` stand for. See `RNN`."""
    require(data.dtype == uint8, f"the data must be uint8, not {data.dtype}")
    values = (cast(data, float32) - one_number(data_shift)) / one_number(data_scale)
    return rnn(
        values, parameters, state, state_cell, state_size=state_size, num_layers=num_layers, mode=mode, p=p,
        bidirectional=bidirectional, state_outputs=state_outputs, projection_size=projection_size,
        lstm_state_clip_min=lstm_state_clip_min, lstm_state_clip_max=lstm_state_clip_max,
        lstm_state_clip_nan=lstm_state_clip_nan,
    )  # fmt: skip
