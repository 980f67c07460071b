"""Recurrent layers, which run whole sequences through the fused `RNN` operator."""

import functools
from collections.abc import Callable
from typing import Any

from mxnet import ndarray
from mxnet._api import API_2
from mxnet.gluon._flavour import flavoured
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.parameter import Parameter
from mxnet.gluon.rnn import _sequences as sequences
from mxnet.gluon.rnn import rnn_cell
from mxnet.initializer.recurrent import LayerLayout, RNNFused

__all__ = ["GRU", "LSTM", "RNN"]

# The cell that takes one step of each mode.
_MODES: dict[str, Callable[..., Any]] = {
    "rnn_relu": functools.partial(rnn_cell.RNNCell, activation="relu"),
    "rnn_tanh": functools.partial(rnn_cell.RNNCell, activation="tanh"),
    "lstm": rnn_cell.LSTMCell,
    "gru": rnn_cell.GRUCell,
}


class _RNNLayer(HybridBlock):
    """Its parameters are named `l0_i2h_weight` and so on: the direction (l or r), the layer, and the part.

    Under `MXNET_API=2` they are one vector, `rnn_param`, which `gluon.utils.split_rnn_params` takes apart.
    """

    l0_i2h_weight: Parameter
    rnn_param: Parameter

    def __init__(
        self,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        i2h_weight_initializer: Any,
        h2h_weight_initializer: Any,
        i2h_bias_initializer: Any,
        h2h_bias_initializer: Any,
        mode: str,
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        lstm_state_clip_min: float | None = None,
        lstm_state_clip_max: float | None = None,
        lstm_state_clip_nan: bool = False,
        dtype: Any = "float32",
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        if layout not in ("TNC", "NTC"):
            raise ValueError(f"the layout must be TNC or NTC, not {layout!r}")
        super().__init__(**kwargs)
        self._mode, self._layout, self._dropout, self._dtype = mode, layout, dropout, dtype
        self._hidden_size, self._input_size, self._projection_size = hidden_size, input_size, projection_size or None
        self._num_layers, self._dir, self._use_sequence_length = (
            num_layers,
            1 + bool(bidirectional),
            use_sequence_length,
        )
        self._clipping = {
            "lstm_state_clip_min": lstm_state_clip_min,
            "lstm_state_clip_max": lstm_state_clip_max,
            "lstm_state_clip_nan": lstm_state_clip_nan,
        }
        initializers = {
            "i2h_weight": i2h_weight_initializer,
            "h2h_weight": h2h_weight_initializer,
            "i2h_bias": i2h_bias_initializer,
            "h2h_bias": h2h_bias_initializer,
            "h2r_weight": h2r_weight_initializer,
        }
        parts = self._parts
        declared: dict[str, tuple[tuple[int, ...], Any]]
        if API_2:
            init = RNNFused(*parts, **{f"{part}_initializer": init for part, init in initializers.items()})
            declared = {"rnn_param": ((input_size and parts.length(input_size),), init)}
        else:
            shapes = parts.shapes(input_size)
            declared = {name: (shapes[name], initializers[name.partition("_")[2]]) for name in shapes}
        for name, (shape, init) in declared.items():
            setattr(self, name, self.params.get(name, shape=shape, dtype=dtype, init=init, allow_deferred_init=True))

    @property
    def _parts(self) -> LayerLayout:
        return LayerLayout(self._mode, self._num_layers, self._hidden_size, self._dir == 2, self._projection_size)

    def infer_shape(self, *args: Any) -> None:
        if API_2:
            self.rnn_param.shape = (self._parts.length(args[0].shape[-1]),)
        else:
            super().infer_shape(*args)

    @property
    def _directions(self) -> str:
        return "lr"[: self._dir]

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Parameter files know a layer as the stack of cells that it once was."""
        if API_2:
            return super()._collect_params_with_prefix(prefix)
        found = {}
        for name, parameter in self._reg_params.items():
            place, _, part = name.partition("_")
            cell = [place[1:], f"{place[0]}_cell"][: self._dir]
            found[".".join(filter(None, [prefix, "_unfused", *cell, part]))] = parameter
        return found

    def _unfuse(self) -> rnn_cell.HybridSequentialRNNCell:
        """An equal stack of cells that shares this layer's parameters."""
        if self._projection_size or self._clipping["lstm_state_clip_min"] is not None:
            raise ValueError("no cell has this layer's projection or clipping")
        stack = rnn_cell.HybridSequentialRNNCell(prefix=self.prefix, params=self.params)
        with stack.name_scope():
            for layer in range(self._num_layers):
                if layer and self._dropout:
                    stack.add(rnn_cell.DropoutCell(self._dropout))
                cells = [self._cell(f"{direction}{layer}_") for direction in self._directions]
                stack.add(rnn_cell.BidirectionalCell(*cells) if len(cells) == 2 else cells[0])
        return stack

    def _cell(self, place: str) -> Any:
        own = {name.removeprefix(place): one for name, one in self._reg_params.items() if name.startswith(place)}
        initializers = {f"{part}_initializer": parameter.init for part, parameter in own.items()}
        return _MODES[self._mode](
            self._hidden_size, input_size=own["i2h_weight"].shape[1], prefix=place, **initializers
        )

    def cast(self, dtype: Any) -> None:
        self._dtype = dtype
        super().cast(dtype)

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """For each state, its "shape" (layers times directions, batch, size), "__layout__" and "dtype"."""
        sizes = [self._projection_size or self._hidden_size, self._hidden_size][: 2 if self._mode == "lstm" else 1]
        depth = self._num_layers * self._dir
        return [{"shape": (depth, batch_size, size), "__layout__": "LNC", "dtype": self._dtype} for size in sizes]

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = ndarray.zeros, **kwargs: Any) -> list[Any]:
        """The first states. `func` makes each from a `name`, its entry of `state_info`, and `kwargs`."""
        infos = enumerate(self.state_info(batch_size))
        return [sequences.make_state(func, f"{self.prefix}h0_{index}", info, kwargs) for index, info in infos]

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:
        """The last layer's outputs; and, if `states` were given, the last states too."""
        if self._use_sequence_length != (sequence_length is not None):
            raise ValueError("sequence_length is given exactly when the layer was made with use_sequence_length=True")
        if sequences.is_merged(states):
            states = [states]
        if states is None and self._active and isinstance(inputs, ndarray.NDArray):
            # A hybridized block keeps the arguments of its first call, and a later call may have states.
            return self(inputs, sequences.zero_states(self, inputs, self._layout.index("N")), sequence_length)[0]
        if sequence_length is not None:
            return super().__call__(inputs, states, sequence_length)
        return super().__call__(inputs) if states is None else super().__call__(inputs, states)

    def hybrid_forward(  # type: ignore[override]
        self, F: Any, inputs: Any, states: Any = None, sequence_length: Any = None, **kwargs: Any
    ) -> Any:
        F = flavoured(F, inputs)

        def swap_layout(x: Any) -> Any:  # the operator wants time first
            return x if self._layout == "TNC" else F.swapaxes(x, dim1=0, dim2=1)

        # The parameters were made in the operator's order, except that it wants all biases after all weights.
        parts = [
            F.reshape(kwargs[name], shape=(-1,)) for name in sorted(kwargs, key=lambda name: name.endswith("bias"))
        ]
        first = sequences.zero_states(self, inputs, self._layout.index("N")) if states is None else states
        if len(first) != len(self.state_info()):
            raise ValueError(f"{self.name} has {len(self.state_info())} states, but was given {len(first)}")
        results = F.RNN(
            swap_layout(inputs),
            F._internal._rnn_param_concat(*parts, dim=0),
            *first,
            sequence_length=sequence_length,
            use_sequence_length=self._use_sequence_length,
            mode=self._mode,
            state_size=self._hidden_size,
            projection_size=self._projection_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            p=self._dropout,
            state_outputs=True,
            **self._clipping,
        )
        outputs = swap_layout(results[0])
        return outputs if states is None else (outputs, [results[1 + index] for index in range(len(first))])

    def __repr__(self) -> str:
        if API_2:
            inputs = self.rnn_param._has_full_shape and self._parts.input_size(self.name, self.rnn_param.shape[0])
        else:
            inputs = self.l0_i2h_weight.shape[1]
        shown = [f"{inputs or None} -> {self._hidden_size}", self._layout]
        extras = {
            f"num_layers={self._num_layers}": self._num_layers > 1,
            f"dropout={self._dropout}": self._dropout,
            "bidirectional": self._dir == 2,
        }
        return f"{type(self).__name__}({', '.join(shown + [text for text, applies in extras.items() if applies])})"


class RNN(_RNNLayer):
    """`num_layers` Elman layers with the `activation` "relu" or "tanh". The other arguments are as in `LSTM`."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        if f"rnn_{activation}" not in _MODES:
            raise ValueError(f"the activation must be 'relu' or 'tanh', not {activation!r}")
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        structure = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        super().__init__(*structure, *initializers, f"rnn_{activation}", dtype=dtype, **kwargs)


class LSTM(_RNNLayer):
    """`num_layers` layers of `LSTMCell`, with `dropout` between them. Its states are the outputs and the memories.

    `projection_size` maps each output to fewer numbers. The memory is clipped to `state_clip_min` and `state_clip_max`,
    and with `state_clip_nan` a NaN in it is clipped too. A layer made with `use_sequence_length=True` is called with
    each sample's length, and ignores the padding after it.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        structure = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        extras = projection_size, h2r_weight_initializer, state_clip_min, state_clip_max, state_clip_nan, dtype
        super().__init__(*structure + initializers + ("lstm",) + extras, **kwargs)


class GRU(_RNNLayer):
    """`num_layers` layers of `GRUCell`. The arguments are as in `LSTM`."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        structure = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        super().__init__(*structure, *initializers, "gru", dtype=dtype, **kwargs)
