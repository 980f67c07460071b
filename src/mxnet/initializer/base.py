"""The base class of initializers, which picks a rule from a parameter's name, and their registry."""

import json
import logging
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from mxnet import registry
from mxnet.ndarray import NDArray

# A rule is a method, so that subclasses can replace it. The first ending that matches wins.
_RULE_BY_ENDING = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "min": "_init_zero",
    "max": "_init_one",
    "weight_quantize": "_init_quantized_weight",
    "bias_quantize": "_init_quantized_bias",
    "moving_mean": "_init_zero",
    "moving_var": "_init_one",
    "moving_inv_var": "_init_zero",
    "moving_avg": "_init_zero",
}


def assign(array: Any, values: Any) -> None:
    """Overwrite an array of any kind (`nd`, `np`, sparse) and rank with a number or with broadcast values."""
    if isinstance(array, NDArray):
        array = array.as_nd_ndarray()
    if isinstance(values, NDArray):
        values = values.as_nd_ndarray() if isinstance(array, NDArray) else values.asnumpy()
    if array.size:
        array[slice(None) if array.ndim else ...] = values


def bilinear_filter(height: int, width: int) -> np.ndarray:
    """The kernel with which a transposed convolution interpolates linearly along both axes."""

    def tent(extent: int) -> np.ndarray:
        radius = (extent + 1) // 2
        peak = radius - (1 + radius % 2) / 2
        return 1 - np.abs(np.arange(extent) - peak) / radius

    return np.outer(tent(height), tent(width))


def _root_mean_square(array: NDArray) -> str:
    return str(np.sqrt(np.mean(np.square(array.asnumpy(), dtype=np.float64))))


def _as_json(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic, NDArray)):
        return np.asarray(value).tolist()
    raise TypeError(f"an initializer's argument of type {type(value).__name__} cannot be written as JSON")


class InitDesc(str):
    """A parameter's name, with its Symbol's attributes and the initializer of the model as a whole."""

    attrs: dict[str, Any]
    global_init: "Initializer | None"

    def __new__(cls, name: str, attrs: dict[str, Any] | None = None, global_init: "Initializer | None" = None) -> Self:
        described = str.__new__(cls, name)
        described.attrs, described.global_init = attrs or {}, global_init
        return described


class Initializer:
    """Fills parameters in place. A subclass defines `_init_weight(name, arr)`.

    The keyword arguments are what `dumps` records, so a subclass passes on those that rebuild it.
    """

    # Class-level defaults serve subclasses that never call `__init__`.
    _kwargs: dict[str, Any] = {}
    _verbose = False
    _print_func: Callable[[NDArray], str] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def __eq__(self, other: object) -> bool:
        """Equal if of one class and made with equal arguments, so blocks that share a parameter can both name one."""
        if not isinstance(other, Initializer) or type(other) is not type(self):
            return False
        mine, theirs = self._kwargs, other._kwargs
        return mine.keys() == theirs.keys() and all(np.array_equal(mine[key], theirs[key]) for key in mine)

    def __hash__(self) -> int:
        return hash(type(self))

    def set_verbosity(self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None) -> Self:
        """Log each filled array, summed up by `print_func` (its root mean square, by default)."""
        self._verbose, self._print_func = verbose, print_func
        return self

    def dumps(self) -> str:
        """JSON from which `create` builds an equal initializer."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=_as_json)

    def __call__(self, desc: str, arr: NDArray) -> None:
        """Fill `arr` as the `__init__` attribute of `desc` says, or else by the ending of the name.

        Weights get this initializer's own values, `gamma` ones, and `bias` and `beta` zeros.
        """
        if not isinstance(desc, str):
            raise TypeError(f"a parameter is described by a string or an InitDesc, not by {type(desc).__name__}")
        own = None
        if isinstance(desc, InitDesc):
            desc.global_init = desc.global_init or self
            own = desc.attrs.get("__init__")
        if own:
            create(own)._init_weight(desc, arr)
        else:
            self._rule_for(desc)(desc, arr)
        if self._verbose:
            summary = (self._print_func or _root_mean_square)(arr)
            logging.info("Initialized %s by %s: %s", desc, own or type(self).__name__, summary)

    def _rule_for(self, name: str) -> Callable[[str, NDArray], None]:
        if not isinstance(name, InitDesc):
            # Before names carried attributes, two kinds of layer were told by how their names began.
            if name.startswith("upsampling"):
                return self._init_bilinear
            if name.startswith("stn_loc") and name.endswith(("weight", "bias")):
                return self._init_zero if name.endswith("weight") else self._init_loc_bias
        rules = (rule for ending, rule in _RULE_BY_ENDING.items() if name.endswith(ending))
        return getattr(self, next(rules, "_init_default"))

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight to initialize {name}")

    def _init_zero(self, name: str, arr: NDArray) -> None:
        assign(arr, 0)

    def _init_one(self, name: str, arr: NDArray) -> None:
        assign(arr, 1)

    _init_bias = _init_beta = _init_quantized_bias = _init_zero
    _init_gamma = _init_one

    def _init_quantized_weight(self, name: str, arr: NDArray) -> None:
        from mxnet.ndarray import random

        assign(arr, random.randint(-127, 127, shape=arr.shape))

    def _init_bilinear(self, name: str, arr: NDArray) -> None:
        if arr.ndim != 4:
            raise ValueError(f"a bilinear filter has four axes, but {name} has shape {arr.shape}")
        assign(arr, np.broadcast_to(bilinear_filter(*arr.shape[2:]), arr.shape))

    def _init_loc_bias(self, name: str, arr: NDArray) -> None:
        """The identity, as the affine map of a spatial transformer."""
        if arr.shape != (6,):
            raise ValueError(f"an affine map has six numbers, but {name} has shape {arr.shape}")
        assign(arr, np.eye(2, 3).ravel())

    def _init_default(self, name: str, arr: NDArray) -> None:
        raise ValueError(
            f"cannot tell how to initialize {name}: its name ends in none of weight, bias, gamma and beta. "
            "Give it an initializer of its own, as in mx.sym.var(name, init=mx.init.Uniform())"
        )


register = registry.get_register_func(Initializer, "initializer")
alias = registry.get_alias_func(Initializer, "initializer")
create = registry.get_create_func(Initializer, "initializer")
