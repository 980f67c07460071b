"""One executor for each context, each with its share of the batch."""

import itertools
import logging
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from mxnet import autograd, ndarray
from mxnet._frontend.copies import mean_on_cpu
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.executor import Executor
from mxnet.executor_manager import _split_input_slice
from mxnet.io import DataDesc
from mxnet.module._checkpoints import Arrays, Given
from mxnet.module._inputs import described, looks_like_label, with_batch_size
from mxnet.ndarray import NDArray
from mxnet.symbol.inference import listed

_SHAPES_KEPT = 8  # training and validation alternate between a few shapes, and binding one takes a while


def _placements(group2ctxs: Any, count: int) -> list[Any]:
    """A `group2ctx` for each executor, from a list of them or from one whose values may be lists."""
    if not isinstance(group2ctxs, Mapping):
        placements = [None] * count if group2ctxs is None else list(group2ctxs)
        if len(placements) != count:
            raise ValueError(f"group2ctxs has {len(placements)} entries for {count} contexts")
        return placements
    choices = {group: [given] if isinstance(given, Context) else given for group, given in group2ctxs.items()}
    if wrong := [group for group, contexts in choices.items() if len(contexts) not in (1, count)]:
        raise ValueError(f"group2ctxs must give {listed(wrong)} one context or {count}")
    return [{group: contexts[at % len(contexts)] for group, contexts in choices.items()} for at in range(count)]


def _batch_axis(description: DataDesc) -> int:
    axis = DataDesc.get_batch_axis(description.layout)
    return axis if axis < len(description.shape) else -1


def _divided(array: Any, axis: int, parts: Sequence[slice]) -> list[Any]:
    if len(parts) == 1 or axis < 0:
        return [array] * len(parts)
    return [array[(*[slice(None)] * axis, part) if axis else part] for part in parts]


def _divided_like(array: NDArray, axis: int, models: Sequence[NDArray]) -> list[NDArray]:
    """By the extents of the parts themselves, since an output may have several rows for each example."""
    if len(models) == 1 or axis < 0:
        return [array] * len(models)
    bounds = [0, *itertools.accumulate(model.shape[axis] for model in models)]
    if axis >= array.ndim or array.shape[axis] != bounds[-1]:
        raise ValueError(f"an array of shape {array.shape} does not divide into {[model.shape for model in models]}")
    return _divided(array, axis, list(itertools.starmap(slice, itertools.pairwise(bounds))))


def _joined(groups: list[list[NDArray]], axes: Sequence[int], merge: bool) -> list[Any]:
    def join(parts: list[NDArray], axis: int) -> NDArray:
        if len(parts) == 1 or axis < 0:
            return parts[0]
        return ndarray.concat(*(part.as_in_context(parts[0].context) for part in parts), dim=axis)

    return list(map(join, groups, axes)) if merge else groups


class DataParallelExecutorGroup:
    """The executors of a `Module`. Lists such as `param_arrays` have, for each name, an array on each context."""

    def __init__(
        self,
        symbol: Any,
        contexts: Sequence[Context],
        workload: Sequence[float],
        data_shapes: Any,
        label_shapes: Any,
        param_names: Sequence[str],
        for_training: bool,
        inputs_need_grad: bool,
        shared_group: "DataParallelExecutorGroup | None" = None,
        logger: Any = logging,
        fixed_param_names: Sequence[str] | None = None,
        grad_req: Any = "write",
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
    ) -> None:
        self.symbol, self.contexts, self.workload, self.logger = symbol, contexts, workload, logger
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self.arg_names, self.aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self.param_names, self.output_names = list(param_names), symbol.list_outputs()
        self.fixed_param_names, self.state_names = list(fixed_param_names or ()), list(state_names or ())
        self.output_layouts = [DataDesc.get_batch_axis(output.attr("__layout__")) for output in symbol]
        self._state_axes = self._declared_axes(self.state_names)
        self.group2ctxs = _placements(group2ctxs, len(contexts))
        self.shared_data_arrays: list[Arrays] = (
            shared_group.shared_data_arrays if shared_group else [{} for _ in contexts]
        )
        self._monitor: Any = None

        data, labels = described(data_shapes), described(label_shapes)
        self.grad_req = self._requests(grad_req, [one.name for one in data])
        if shared_group is not None:
            self._check_sharing(shared_group)
        executors = [
            symbol.simple_bind(
                contexts[at],
                self.grad_req,
                {one.name: one.dtype for one in (*data, *labels)},
                group2ctx=self.group2ctxs[at],
                shared_arg_names=self.param_names,
                shared_exec=shared_group and shared_group.execs[at],
                shared_buffer=self.shared_data_arrays[at],
                **shapes,
            )
            for at, shapes in enumerate(self._shares(data, labels))
        ]
        self._first = executors
        self._by_shapes: OrderedDict[Any, list[Executor]] = OrderedDict({(*data, *labels): executors})
        self._use(executors, data, labels)

    def _declared_axes(self, names: Sequence[str]) -> list[int]:
        annotations = self.symbol.attr_dict() if names else {}
        return [DataDesc.get_batch_axis(annotations.get(name, {}).get("__layout__")) for name in names]

    def _requests(self, grad_req: Any, data_names: Sequence[str]) -> dict[str, str]:
        if not self.for_training:
            return dict.fromkeys(self.arg_names, "null")
        if isinstance(grad_req, (list, tuple)):
            if len(grad_req) != len(self.arg_names):
                raise ValueError(f"grad_req has {len(grad_req)} entries for {len(self.arg_names)} arguments")
            return dict(zip(self.arg_names, grad_req))
        if not isinstance(grad_req, (str, Mapping)):
            raise ValueError(f"grad_req must be a string, a list or a dict, not {type(grad_req).__name__}")
        usual, special = (grad_req, {}) if isinstance(grad_req, str) else ("write", grad_req)
        wanted = {*self.param_names, *(data_names if self.inputs_need_grad else ())} - {*self.fixed_param_names}
        return {name: special.get(name, usual if name in wanted else "null") for name in self.arg_names}

    def _check_sharing(self, shared: "DataParallelExecutorGroup") -> None:
        if len(shared.execs) < len(self.contexts):
            raise ValueError(f"the shared module has {len(shared.execs)} contexts, and this one {len(self.contexts)}")
        offered = {*shared.arg_names, *shared.aux_names}
        if lacking := [name for name in (*self.param_names, *self.aux_names) if name not in offered]:
            raise MXNetError(f"the shared module (with buckets, the default one) lacks {listed(lacking)}")

    def _split(self, data: Sequence[DataDesc]) -> tuple[int, list[slice]]:
        size = next((one.shape[_batch_axis(one)] for one in data if _batch_axis(one) >= 0), 1)
        return size, _split_input_slice(size, self.workload) if len(self.contexts) > 1 else [slice(0, size)]

    def _shares(self, data: Sequence[DataDesc], labels: Sequence[DataDesc]) -> list[dict[str, Any]]:
        """The shapes of the inputs on each context."""
        inputs = [one for one in (*data, *labels) if one.name in self.arg_names]
        size, parts = self._split(data)
        if len(parts) == 1:
            return [dict(inputs)]
        for one in inputs:
            if _batch_axis(one) >= 0 and one.shape[_batch_axis(one)] != size:
                raise ValueError(f"a batch has {size} examples, but {one.name} is {one.shape} in layout {one.layout}")
        return [dict(with_batch_size(one, part.stop - part.start) for one in inputs) for part in parts]

    def _use(self, executors: list[Executor], data: list[DataDesc], labels: list[DataDesc]) -> None:
        self.execs, self.data_shapes, self.label_shapes = executors, data, labels or None
        self.batch_size, self.slices = self._split(data)
        self.data_names, self.label_names = [one.name for one in data], [one.name for one in labels]
        self.data_layouts, self.label_layouts = list(map(_batch_axis, data)), list(map(_batch_axis, labels))

        def gathered(table: str, names: Sequence[str]) -> list[list[Any]]:
            return [[getattr(executor, table)[name] for executor in executors] for name in names]

        self.param_arrays = gathered("arg_dict", self.param_names)
        self.grad_arrays = gathered("grad_dict", self.param_names)
        self.aux_arrays = gathered("aux_dict", self.aux_names)
        self.state_arrays = gathered("arg_dict", self.state_names)
        self.input_grad_arrays = gathered("grad_dict", self.data_names)

    def reshape(self, data_shapes: Any, label_shapes: Any) -> None:
        """Change the inputs' shapes, and keep the parameters. If that fails, the group stays as it was."""
        data, labels = described(data_shapes), described(label_shapes)
        key = (*data, *labels)
        executors = self._by_shapes.get(key) or list(map(self._resized, self._first, self._shares(data, labels)))
        self._by_shapes[key] = executors
        self._by_shapes.move_to_end(key)
        if len(self._by_shapes) > _SHAPES_KEPT:
            self._by_shapes.popitem(last=False)
        if executors is not self.execs:
            self.release()
            self._hand_over_monitor(executors)
        self._use(executors, data, labels)

    def _resized(self, executor: Executor, shapes: dict[str, Any]) -> Executor:
        resized = executor.reshape(partial_shaping=True, allow_up_sizing=True, **shapes)
        before, after = executor.arg_dict | executor.aux_dict, resized.arg_dict | resized.aux_dict
        for name in (*self.param_names, *self.aux_names):
            if after[name].shape != before[name].shape and not looks_like_label(name):
                raise MXNetError(f"inputs of {shapes} need {name} to be {after[name].shape}, not {before[name].shape}")
        return resized

    def release(self) -> None:
        """Let go of the activations kept for `backward`, as other executors take over."""
        for executor in self.execs:
            executor._recorded, executor._has_run = None, False

    def install_monitor(self, mon: Any) -> None:
        self._monitor = mon
        for executor in self.execs:
            mon.install(executor)

    def _hand_over_monitor(self, executors: Sequence[Executor]) -> None:
        watched = getattr(self._monitor, "exes", [])
        for old, new in zip(self.execs, executors):
            new._monitor = old._monitor
            watched[:] = [new if executor is old else executor for executor in watched]

    def set_params(self, arg_params: Given, aux_params: Given, allow_extra: bool = False) -> None:
        for executor in self.execs:
            executor.copy_params_from(arg_params or {}, aux_params, allow_extra)

    def get_params(self, arg_params: Arrays, aux_params: Arrays) -> None:
        """Write the mean over the contexts into the dicts: into their arrays, where those fit."""
        groups = (arg_params, self.param_names, self.param_arrays), (aux_params, self.aux_names, self.aux_arrays)
        with autograd.pause():
            for target, names, arrays in groups:
                for name, mean in zip(names, map(mean_on_cpu, arrays)):
                    if name in target and (target[name].shape, target[name].dtype) == (mean.shape, mean.dtype):
                        mean.copyto(target[name])
                    else:
                        target[name] = mean.copy()

    def _by_context(self, arrays: Sequence[Any], axes: Sequence[int]) -> list[Sequence[Any]]:
        divided = [_divided(array, axis, self.slices) for array, axis in zip(arrays, axes)]
        return [[parts[at] for parts in divided] for at in range(len(self.execs))]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Run on a batch of the current shapes, or on a list with one batch for each context."""
        if isinstance(data_batch, list):
            data, labels = [part.data for part in data_batch], [part.label or () for part in data_batch]
        else:
            data = self._by_context(data_batch.data, self.data_layouts)
            labels = self._by_context(getattr(data_batch, "label", None) or (), self.label_layouts)
        for executor, its_data, its_labels in zip(self.execs, data, labels):
            inputs = (*zip(self.data_names, its_data), *zip(self.label_names, its_labels))
            used = {name: array for name, array in inputs if name in executor.arg_dict}
            executor.forward(self.for_training if is_train is None else is_train, **used)

    def backward(self, out_grads: Any = None) -> None:
        if not self.for_training:
            raise MXNetError("backward needs a module that was bound with for_training=True")
        given = [out_grads] if isinstance(out_grads, NDArray) else out_grads or ()
        divided = list(map(_divided_like, given, self.output_layouts, self.get_outputs(merge_multi_context=False)))
        for at, (executor, context) in enumerate(zip(self.execs, self.contexts)):
            executor.backward([parts[at].as_in_context(context) for parts in divided])

    def get_outputs(self, merge_multi_context: bool = True, begin: int = 0, end: int | None = None) -> list[Any]:
        outputs = [list(parts) for parts in zip(*(executor.outputs[begin:end] for executor in self.execs))]
        return _joined(outputs, self.output_layouts[begin:end], merge_multi_context)

    def get_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        def whole(parts: list[NDArray], axis: int) -> tuple[int, ...]:
            extents = zip(*(part.shape for part in parts))
            return tuple(sum(each) if at == axis else each[0] for at, each in enumerate(extents))

        return list(zip(self.output_names, map(whole, self.get_outputs(False), self.output_layouts)))

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        if not self.inputs_need_grad:
            raise MXNetError("the gradients of the inputs need a module that was bound with inputs_need_grad=True")
        return _joined(self.input_grad_arrays, self.data_layouts, merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return _joined(self.state_arrays, self._state_axes, merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """A state is one array for the whole batch, or a list with one part for each context."""
        if (states is None) == (value is None):
            raise ValueError("set_states takes either states or a value")
        if states is None:
            states = [[value] * len(self.execs)] * len(self.state_names)
        if len(states) < len(self.state_names):
            raise ValueError(f"{len(states)} arrays were given for the states {listed(self.state_names)}")
        for state, axis, targets in zip(states, self._state_axes, self.state_arrays):
            parts = state if isinstance(state, (list, tuple)) else _divided_like(state, axis, targets)
            for target, part in zip(targets, parts, strict=True):
                target[...] = part

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Labels that the group was not bound with are named after the graph's, and divided along the first axis."""
        spare = [name for name in self.arg_names if looks_like_label(name) and name not in self.label_names]
        if not pre_sliced:
            labels = self._by_context(labels or (), [*self.label_layouts, *[0] * len(labels or ())])
        for executor, its_labels in zip(self.execs, labels, strict=True):
            names = self.label_names or [*spare, *(f"label{at}" for at in range(len(spare), len(its_labels or ())))]
            outputs = OrderedDict(zip(self.output_names, executor.outputs))
            eval_metric.update_dict(OrderedDict(zip(names, its_labels or ())), outputs)
