"""Statistics of the arrays inside a bound graph, for debugging."""

import logging
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet.executor import Executor
from mxnet.ndarray import NDArray


def _root_mean_square(array: NDArray) -> NDArray:
    wide = array if array.dtype is np.float64 else array.astype("float32", copy=False)
    return wide.norm() / math.sqrt(array.size or 1)


def _as_text(statistic: Any) -> str:
    """Each value is followed by a tab."""

    def shown(value: Any) -> Any:
        return (value.asscalar() if value.shape == (1,) else value.asnumpy()) if isinstance(value, NDArray) else value

    return "".join(f"{shown(value)!s}\t" for value in (statistic if isinstance(statistic, list) else [statistic]))


class Monitor:
    """Every `interval` batches, applies `stat_func` to each array whose name matches `pattern`.

    The arrays are the operators' outputs (with `monitor_all`, their inputs too), their gradients, and then the
    arguments and auxiliary states. The default statistic is the root mean square.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[NDArray], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        if interval < 1:
            raise ValueError(f"interval must be at least 1, not {interval}")
        self.interval, self.stat_func = interval, stat_func or _root_mean_square
        self.re_prog, self.sort, self.monitor_all = re.compile(pattern), sort, monitor_all
        self.exes: list[Executor] = []
        self.queue: list[tuple[int, str, str]] = []
        self.step, self.activated = 0, False

    def _observe(self, name: str, array: NDArray) -> None:
        """The text is made at once, since the statistic may be a view of an array that changes."""
        if self.activated and self.re_prog.match(name):
            self.queue.append((self.step, name, _as_text(self.stat_func(array))))

    def install(self, exe: Executor) -> None:
        """Watch an executor. `Module.install_monitor` does this for its own."""
        exe.set_monitor_callback(lambda name, array: self._observe(name.decode(), array), self.monitor_all)
        if exe not in self.exes:
            self.exes.append(exe)

    def tic(self) -> None:
        """Call before a batch."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call after a batch. If it was a watched one, gives `(step, name, statistic)` for each array."""
        for executor in self.exes if self.activated else ():
            for name, array in (*executor.arg_dict.items(), *executor.aux_dict.items()):
                self._observe(name, array)
        found, self.queue, self.activated = self.queue, [], False
        return sorted(found, key=lambda row: row[1]) if self.sort else found

    def toc_print(self) -> None:
        """`toc`, into the log."""
        for row in self.toc():
            logging.info("Batch: %7d %-30s %s", *row)
