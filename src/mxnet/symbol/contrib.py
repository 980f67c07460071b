"""Operators for detection, attention and other special uses, and control flow."""

import importlib
from typing import Any

from mxnet._frontend.zipfian import sample_zipfian
from mxnet.symbol.control_flow import cond, foreach, while_loop
from mxnet.symbol.register import populate
from mxnet.symbol.symbol import Symbol


def rand_zipfian(true_classes: Symbol, num_sampled: int, range_max: int) -> Any:
    """`mx.nd.contrib.rand_zipfian`, in a graph."""
    return sample_zipfian(importlib.import_module("mxnet.symbol"), true_classes, num_sampled, range_max)


__all__ = ["cond", "foreach", "rand_zipfian", "while_loop"]
__all__ += populate(globals(), "_contrib_")
