"""A checkpoint is `prefix-symbol.json` and `prefix-0007.params`, where 7 is the number of epochs done."""

import logging
from collections.abc import Mapping
from typing import TypeAlias

from glueball.core.interrupts import interrupts_held
from glueball.formats.files import Path, local_path
from mxnet import ndarray
from mxnet import symbol as symbols
from mxnet.base import MXNetError
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

Arrays: TypeAlias = dict[str, NDArray]
Given: TypeAlias = Mapping[str, NDArray] | None


def epoch_file(prefix: Path, epoch: int, extension: str) -> str:
    return f"{local_path(prefix)}-{int(epoch):04d}.{extension}"


def write_params(fname: Path, arg_params: Given, aux_params: Given) -> None:
    groups = {"arg": arg_params or {}, "aux": aux_params or {}}
    ndarray.save(fname, {f"{kind}:{name}": array for kind, group in groups.items() for name, array in group.items()})


def read_params(fname: Path) -> tuple[Arrays, Arrays]:
    stored = ndarray.load(fname) or {}
    if not isinstance(stored, dict):
        raise MXNetError(f"{local_path(fname)}: its arrays have no names, so it is not a checkpoint")
    groups: dict[str, Arrays] = {"arg": {}, "aux": {}}
    for key, array in stored.items():
        kind, colon, name = key.partition(":")
        if not colon:
            raise ValueError(
                f"{local_path(fname)}: {key!r} starts with neither 'arg:' nor 'aux:'. "
                "If Gluon's save_parameters wrote the file, load it into the block and export that"
            )
        groups.setdefault(kind, {})[name] = array  # some tools store their own kinds beside the two
    return groups["arg"], groups["aux"]


def save_checkpoint(
    prefix: Path, epoch: int, symbol: Symbol | None, arg_params: Given, aux_params: Given, remove_amp_cast: bool = True
) -> None:
    """Write the parameters of an epoch, and the graph unless `symbol` is None. Each file is replaced atomically."""
    fname = epoch_file(prefix, epoch, "params")
    with interrupts_held():  # a new graph may not fit old parameters
        if symbol is not None:
            symbol.save(f"{local_path(prefix)}-symbol.json", remove_amp_cast)
        write_params(fname, arg_params, aux_params)
    logging.info('Saved checkpoint to "%s"', fname)


def load_params(prefix: Path, epoch: int) -> tuple[Arrays, Arrays]:
    """A checkpoint's arguments and auxiliary states, by name."""
    return read_params(epoch_file(prefix, epoch, "params"))


def load_checkpoint(prefix: Path, epoch: int) -> tuple[Symbol, Arrays, Arrays]:
    """A checkpoint's graph, arguments and auxiliary states."""
    return symbols.load(f"{local_path(prefix)}-symbol.json"), *load_params(prefix, epoch)
