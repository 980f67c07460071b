"""Optimizers, and the updaters that keep their states."""

from mxnet._api import API_2 as _API_2
from mxnet.optimizer import contrib, optimizer, v2
from mxnet.optimizer.optimizer import *  # noqa: F403
from mxnet.optimizer.v2 import LANS, AdaBelief, AdamW

_offered = {name: cls for name, cls in v2.CLASSES.items() if _API_2 or name not in optimizer.__all__}
optimizer.Optimizer.opt_registry.update({name.lower(): cls for name, cls in _offered.items()})
globals().update(_offered, **v2.MODULES)
