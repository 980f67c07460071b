"""Checkpoints with one array for each gate, which fused and plain cells can both load."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from glueball.formats.files import Path
from mxnet import symbol as sym
from mxnet.callback import _every
from mxnet.module._checkpoints import Arrays, Given, load_checkpoint, save_checkpoint
from mxnet.rnn._base import BaseRNNCell, Unrolled
from mxnet.symbol import Symbol

Cells = BaseRNNCell | Sequence[BaseRNNCell]


def _each(cells: Cells) -> Sequence[BaseRNNCell]:
    return [cells] if isinstance(cells, BaseRNNCell) else cells


def save_rnn_checkpoint(
    cells: Cells, prefix: Path, epoch: int, symbol: Symbol | None, arg_params: Arrays, aux_params: Given
) -> None:
    """`mx.model.save_checkpoint`, with the cells' weights unpacked."""
    for cell in _each(cells):
        arg_params = cell.unpack_weights(arg_params)
    save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(cells: Cells, prefix: Path, epoch: int) -> tuple[Symbol, Arrays, Arrays]:
    """`mx.model.load_checkpoint`, with the weights packed for these cells."""
    symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
    for cell in _each(cells):
        arg_params = cell.pack_weights(arg_params)
    return symbol, arg_params, aux_params


def do_rnn_checkpoint(cells: Cells, prefix: Path, period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that calls `save_rnn_checkpoint` every `period` epochs."""
    return _every(period, lambda *checkpoint: save_rnn_checkpoint(cells, prefix, *checkpoint))


def rnn_unroll(
    cell: BaseRNNCell,
    length: int,
    inputs: Any = None,
    begin_state: Any = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> Unrolled:
    """The old spelling of `cell.unroll`. Without `inputs`, each step gets a variable `<input_prefix>t<step>_data`."""
    warnings.warn("rnn_unroll is deprecated; use the cell's unroll", stacklevel=2)
    if inputs is None:
        inputs = [sym.var(f"{input_prefix}t{step}_data") for step in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)
