"""Cells whose states are feature maps."""

from collections.abc import Sequence
from typing import Any, ClassVar

from mxnet import symbol as sym
from mxnet.rnn._base import RNNParams
from mxnet.rnn._gated import GRURecurrence, LSTMRecurrence, PlainRecurrence, ProjectingCell
from mxnet.symbol import Symbol


def _leaky_relu(data: Symbol, **kwargs: Any) -> Symbol:
    return sym.LeakyReLU(data, act_type="leaky", slope=0.2, **kwargs)


class BaseConvRNNCell(ProjectingCell):
    """`input_shape` is that of one step, batch included. The state's convolution is padded to keep its size."""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int],
        h2h_dilate: Sequence[int],
        i2h_kernel: Sequence[int],
        i2h_stride: Sequence[int],
        i2h_pad: Sequence[int],
        i2h_dilate: Sequence[int],
        i2h_weight_initializer: Any,
        h2h_weight_initializer: Any,
        i2h_bias_initializer: Any,
        h2h_bias_initializer: Any,
        activation: Any,
        prefix: str = "",
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        super().__init__(prefix, params)
        if not all(extent % 2 for extent in h2h_kernel):
            raise ValueError(f"h2h_kernel must be odd, so that the state keeps its size, but is {h2h_kernel}")
        self._declare(
            num_hidden,
            i2h_weight=i2h_weight_initializer,
            h2h_weight=h2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_bias=h2h_bias_initializer,
        )
        self._activation, self._conv_layout, self._gate_axis = activation, conv_layout, conv_layout.index("C")
        same_size = tuple(spacing * (extent // 2) for extent, spacing in zip(h2h_kernel, h2h_dilate))
        self._windows: dict[str, dict[str, Any]] = {
            "i2h": {"kernel": i2h_kernel, "stride": i2h_stride, "pad": i2h_pad, "dilate": i2h_dilate},
            "h2h": {"kernel": h2h_kernel, "pad": same_size, "dilate": h2h_dilate},
        }
        trial = sym.Convolution(sym.var("step"), num_filter=num_hidden, layout=conv_layout, **self._windows["i2h"])
        self._state_shape = (0, *trial.infer_shape(step=(1, *input_shape[1:]))[1][0][1:])

    @property
    def state_info(self) -> list[dict[str, Any]]:
        return [{"shape": self._state_shape, "__layout__": self._conv_layout} for _ in range(self._state_count)]

    def _conv_forward(self, inputs: Symbol, states: Sequence[Symbol], name: str) -> tuple[Symbol, Symbol]:
        """Both convolutions, under the name that subclasses call."""
        common = {"num_filter": self._num_hidden * len(self._gate_names), "layout": self._conv_layout}
        return (
            sym.Convolution(inputs, self._iW, self._iB, name=f"{name}i2h", **common, **self._windows["i2h"]),
            sym.Convolution(states[0], self._hW, self._hB, name=f"{name}h2h", **common, **self._windows["h2h"]),
        )

    def _project(self, inputs: Symbol, state: Symbol, step: str) -> tuple[Symbol, Symbol]:
        return self._conv_forward(inputs, [state], step)


class _WithDefaults(BaseConvRNNCell):
    _usual_prefix: ClassVar[str]

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        activation: Any = _leaky_relu,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        windows = h2h_kernel, h2h_dilate, i2h_kernel, i2h_stride, i2h_pad, i2h_dilate
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        prefix = self._usual_prefix if prefix is None else prefix
        super().__init__(input_shape, num_hidden, *windows, *initializers, activation, prefix, params, conv_layout)


class ConvRNNCell(_WithDefaults, PlainRecurrence):
    """`RNNCell` with convolutions. The default activation of all three such cells is a leaky ReLU of slope 0.2."""

    _usual_prefix = "ConvRNN_"


class ConvLSTMCell(_WithDefaults, LSTMRecurrence):
    """`LSTMCell` with convolutions, and `activation` in the place of tanh."""

    _usual_prefix = "ConvLSTM_"


class ConvGRUCell(_WithDefaults, GRURecurrence):
    """`GRUCell` with convolutions, and `activation` in the place of tanh."""

    _usual_prefix = "ConvGRU_"
