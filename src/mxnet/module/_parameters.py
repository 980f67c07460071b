"""The CPU copy of a module's parameters, which users read and which outlives a binding."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

from mxnet import autograd
from mxnet.base import MXNetError
from mxnet.context import cpu
from mxnet.executor import zeros
from mxnet.initializer import InitDesc
from mxnet.module._checkpoints import Arrays, Given
from mxnet.module._inputs import looks_like_label
from mxnet.module.executor_group import DataParallelExecutorGroup
from mxnet.symbol.inference import listed


def warn_of_unused(known: Collection[str], *groups: Given) -> None:
    """Only a warning: MXNet takes them, and programs load a whole checkpoint into a part of its network."""
    if unused := [name for group in groups for name in group or () if name not in known]:
        warnings.warn(f"the module does not use {listed(unused)}: it has no such parameters", stacklevel=4)


class HostParameters:
    """Modules that share their executors' parameters share one of these."""

    def __init__(self) -> None:
        self.args: Arrays = {}
        self.aux: Arrays = {}
        self.stale = False  # whether the executors have newer values

    def refresh(self, group: DataParallelExecutorGroup) -> None:
        group.get_params(self.args, self.aux)
        self.stale = False

    def restore(self, group: DataParallelExecutorGroup) -> None:
        """Fill new executors, with values from a checkpoint or from an earlier binding."""
        bound = group.execs[0].arg_dict
        fitting = {name: x for name, x in self.args.items() if not looks_like_label(name) or self._fits(name, bound)}
        warn_of_unused({*group.arg_names, *group.aux_names}, fitting, self.aux)
        group.set_params(fitting, self.aux, allow_extra=True)
        needed = [name for name in (*group.param_names, *group.aux_names) if not looks_like_label(name)]
        if missing := [name for name in needed if name not in self.args and name not in self.aux]:
            warnings.warn(f"the checkpoint has no values for {listed(missing)}, which are zeros", stacklevel=3)
            self.stale = True

    def _fits(self, name: str, bound: Mapping[str, Any]) -> bool:
        return name in bound and bound[name].shape == self.args[name].shape

    def initialize(
        self,
        group: DataParallelExecutorGroup,
        initializer: Any,
        arg_params: Given,
        aux_params: Given,
        allow_missing: bool,
    ) -> None:
        """All values are made before any is stored, so a failure changes nothing."""
        annotations = group.symbol.attr_dict() if initializer is not None else {}

        def values_of(names: list[str], arrays: list[list[Any]], given: Given) -> Arrays:
            if given is not None and not allow_missing and (missing := [name for name in names if name not in given]):
                raise MXNetError(f"no value is given for {listed(missing)}; pass allow_missing=True if that is meant")
            found = {}
            for name, (bound, *_) in sorted(zip(names, arrays), key=lambda pair: pair[0]):
                if given is not None and name in given:
                    found[name] = given[name]
                elif initializer is not None:
                    found[name] = zeros(bound.shape, bound.dtype, cpu(), bound.stype)
                    initializer(InitDesc(name, annotations.get(name)), found[name])
                elif not allow_missing:
                    raise MXNetError(f"there is neither a value nor an initializer for {name}")
            return found

        with autograd.pause():
            args = values_of(group.param_names, group.param_arrays, arg_params)
            group.set_params(args, values_of(group.aux_names, group.aux_arrays, aux_params))
        self.refresh(group)
