"""The Elman, LSTM and GRU cells with convolutions in place of their dense layers."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon.nn._windows import Extents, checked_rank, per_axis
from mxnet.gluon.rnn.rnn_cell import GRUCell, LSTMCell, RNNCell, _DenseCell

__all__ = [
    *("Conv1DGRUCell", "Conv2DGRUCell", "Conv3DGRUCell"),
    *("Conv1DLSTMCell", "Conv2DLSTMCell", "Conv3DLSTMCell"),
    *("Conv1DRNNCell", "Conv2DRNNCell", "Conv3DRNNCell"),
]


class _ConvCell(_DenseCell):
    """`input_shape` is that of one step of one sample, in `conv_layout` less its N; its channels may be 0, unknown.

    The states have the size of the input's convolution. Theirs is padded to keep it, so `h2h_kernel` must be odd.
    """

    _rank: int

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Extents,
        h2h_kernel: Extents,
        i2h_pad: Extents = 0,
        i2h_dilate: Extents = 1,
        h2h_dilate: Extents = 1,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._conv_layout = conv_layout or "NC" + "DHW"[-self._rank :]
        rank = checked_rank(self._conv_layout, self._rank)
        if len(input_shape) != rank + 1:
            raise ValueError(f"input_shape must have the axes {self._conv_layout[1:]}, and {input_shape} has not")
        self._channel_axis = self._conv_layout.index("C")
        self._hidden_channels, self._activation = hidden_channels, activation

        kernel, dilate = per_axis("h2h_kernel", h2h_kernel, rank), per_axis("h2h_dilate", h2h_dilate, rank)
        if not all(extent % 2 for extent in kernel):
            raise ValueError(f"h2h_kernel must be odd along each axis, not {h2h_kernel}")
        h2h = {"kernel": kernel, "dilate": dilate, "pad": tuple(k // 2 * d for k, d in zip(kernel, dilate))}
        given = {"kernel": i2h_kernel, "dilate": i2h_dilate, "pad": i2h_pad}
        i2h = {name: per_axis(f"i2h_{name}", value, rank) for name, value in given.items()}
        self._windows = {"i2h": i2h, "h2h": h2h}

        sides = list(input_shape)
        in_channels = sides.pop(self._channel_axis - 1)
        self._state_sides = [side and side + 2 * p - d * (k - 1) for side, k, d, p in zip(sides, *i2h.values())]
        rows = self._gate_count * hidden_channels
        self._declare(
            i2h_weight=(self._laid_out(rows, in_channels, i2h["kernel"]), i2h_weight_initializer),
            h2h_weight=(self._laid_out(rows, hidden_channels, kernel), h2h_weight_initializer),
            i2h_bias=((rows,), i2h_bias_initializer),
            h2h_bias=((rows,), h2h_bias_initializer),
        )

    def _laid_out(self, count: int, channels: int, sides: Sequence[int]) -> tuple[int, ...]:
        return (count, channels, *sides) if self._channel_axis == 1 else (count, *sides, channels)

    def _fit_input(self, position: int, x: Any, is_bidirectional: bool) -> None:
        """`x` may be a step or a sequence, so its channels cannot be told; the first call completes the shape."""

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        shape = self._laid_out(batch_size, self._hidden_channels, self._state_sides)
        return [{"shape": shape, "__layout__": self._conv_layout} for _ in range(self._state_count)]

    def _dense(self, F: Any, part: str, x: Any, weight: Any, bias: Any) -> Any:
        options = {"num_filter": self._gate_count * self._hidden_channels, "layout": self._conv_layout}
        return F.Convolution(x, weight, bias, **self._windows[part], **options, name=self._named(part))

    def __repr__(self) -> str:
        shape = self.i2h_weight.shape
        channels = f"{shape[self._channel_axis] or None} -> {shape[0]}"
        return f"{type(self).__name__}({channels}, {self._activation}, {self._conv_layout})"


class _ConvRNNCell(_ConvCell):
    hybrid_forward = RNNCell.hybrid_forward  # type: ignore[assignment]

    def _alias(self) -> str:
        return "conv_rnn"


class _ConvLSTMCell(_ConvCell):
    _gate_count, _state_count = 4, 2
    _recurrent_activation = "sigmoid"
    hybrid_forward = LSTMCell.hybrid_forward  # type: ignore[assignment]

    def _alias(self) -> str:
        return "conv_lstm"


class _ConvGRUCell(_ConvCell):
    _gate_count = 3
    hybrid_forward = GRUCell.hybrid_forward  # type: ignore[assignment]

    def _alias(self) -> str:
        return "conv_gru"


class Conv1DRNNCell(_ConvRNNCell):
    """A convolutional `RNNCell` whose steps are sequences, laid out NCW or NWC."""

    _rank = 1


class Conv2DRNNCell(_ConvRNNCell):
    """A convolutional `RNNCell` whose steps are images, laid out NCHW or NHWC."""

    _rank = 2


class Conv3DRNNCell(_ConvRNNCell):
    """A convolutional `RNNCell` whose steps are volumes, laid out NCDHW or NDHWC."""

    _rank = 3


class Conv1DLSTMCell(_ConvLSTMCell):
    """A convolutional `LSTMCell` whose steps are sequences, laid out NCW or NWC."""

    _rank = 1


class Conv2DLSTMCell(_ConvLSTMCell):
    """A convolutional `LSTMCell` whose steps are images, laid out NCHW or NHWC."""

    _rank = 2


class Conv3DLSTMCell(_ConvLSTMCell):
    """A convolutional `LSTMCell` whose steps are volumes, laid out NCDHW or NDHWC."""

    _rank = 3


class Conv1DGRUCell(_ConvGRUCell):
    """A convolutional `GRUCell` whose steps are sequences, laid out NCW or NWC."""

    _rank = 1


class Conv2DGRUCell(_ConvGRUCell):
    """A convolutional `GRUCell` whose steps are images, laid out NCHW or NHWC."""

    _rank = 2


class Conv3DGRUCell(_ConvGRUCell):
    """A convolutional `GRUCell` whose steps are volumes, laid out NCDHW or NDHWC."""

    _rank = 3
