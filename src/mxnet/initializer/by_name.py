"""Initializers that look a parameter up by its name."""

import logging
import os
import re
from collections.abc import Callable, Mapping, Sequence

from mxnet import ndarray
from mxnet.initializer.base import assign
from mxnet.ndarray import NDArray

Fill = Callable[[str, NDArray], None]


class Load:
    """Copies values from a dict or a parameter file. What is not there is left to `default_init`.

    The `arg:` and `aux:` that checkpoints put before names are dropped.
    """

    def __init__(
        self, param: str | os.PathLike | Mapping[str, NDArray], default_init: Fill | None = None, verbose: bool = False
    ) -> None:
        stored = ndarray.load(os.fspath(param)) if isinstance(param, (str, os.PathLike)) else param
        if not isinstance(stored, Mapping):
            raise TypeError(f"Load needs arrays with names, but got a {type(stored).__name__}")
        self.param = {re.sub("^(arg|aux):", "", name): values for name, values in stored.items()}
        self.default_init = default_init
        self.verbose = verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        stored = self.param.get(name)
        if stored is not None:
            if stored.shape != arr.shape:
                raise ValueError(f"{name} has shape {arr.shape}, but its stored value has shape {stored.shape}")
            assign(arr, stored)
        elif self.default_init is None:
            raise ValueError(f"no value is stored for {name}, and there is no default_init")
        else:
            self.default_init(name, arr)
        if self.verbose:
            logging.info("Initialized %s by %s", name, "default" if stored is None else "loading")


class Mixed:
    """Uses the initializer of the first regular expression that matches the start of a parameter's name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Fill]) -> None:
        if len(patterns) != len(initializers):
            raise ValueError(f"there are {len(patterns)} patterns for {len(initializers)} initializers")
        self.map = [(re.compile(pattern), fill) for pattern, fill in zip(patterns, initializers)]

    def __call__(self, name: str, arr: NDArray) -> None:
        fill = next((fill for pattern, fill in self.map if pattern.match(name)), None)
        if fill is None:
            raise ValueError(f"no pattern matches {name}; a last pattern '.*' would catch all other names")
        fill(name, arr)
