"""A symbol bound to arrays, which runs forwards and backwards on them."""

import functools
import itertools
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from glueball.backends import Device, backend_for
from glueball.core import autodiff
from glueball.core.dtypes import float32, is_float
from glueball.core.graph import ancestors
from glueball.core.interrupts import switched
from glueball.core.primitives.effects import calls_host
from glueball.graph.inference import Inference
from glueball.graph.lowering import lower
from glueball.graph.node import Entry, Node, post_order
from glueball.graph.rewrites import merge_equal_nodes
from glueball.ops.context import Mode, Trace
from glueball.runtime import postponed
from glueball.runtime.array import Array
from glueball.runtime.backward import backward
from glueball.runtime.compiled_graph import CompiledGraph
from glueball.runtime.dispatch import placeholders
from glueball.runtime.route import GRAPH_THRESHOLD
from glueball.runtime.state import state
from glueball.runtime.tape import live_entry, mark_variable
from glueball.runtime.taps import tap_gradients
from mxnet._frontend.handles import lending
from mxnet._frontend.monitored import monitored_input_names
from mxnet._partition.symbols import partitioned_by_environment
from mxnet.base import MXNetError
from mxnet.context import Context, device_of
from mxnet.ndarray import sparse
from mxnet.ndarray.ndarray import NDArray

__all__ = ["Executor"]


def zeros(shape: tuple[int, ...], dtype: Any, ctx: Context, stype: str = "default") -> NDArray:
    return sparse.zeros(stype, shape, ctx, dtype)


def part_of(array: NDArray, shape: tuple[int, ...]) -> NDArray:
    """An array of this shape over the start of another's memory."""
    if array.shape == shape:
        return array
    if array.stype != "default":  # it has no memory to spare
        return zeros(shape, array.dtype, array.context, array.stype)
    return NDArray._view_of(array, array._data.reshape(-1)[: math.prod(shape)].reshape(shape))


def _by_name(names: Sequence[str], arrays: Sequence[Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, array in zip(names, arrays):
        if found.setdefault(name, array) is not array:
            raise ValueError(f"the name {name!r} stands for two arrays, so they can only be reached by position")
    return found


def _groups_apart(ctx: Context, group2ctx: Mapping[str, Context]) -> dict[str, Device]:
    """The groups' devices; or nothing if they share the executor's memory, so that one plan can serve them."""
    groups = {name: device_of(place) for name, place in group2ctx.items()}
    memories = {backend_for(device).memory for device in (device_of(ctx), *groups.values())}
    return groups if len(memories) > 1 else {}


class Executor:
    """Made by `Symbol.bind` and `Symbol.simple_bind`. It keeps its arrays, and each run overwrites `outputs`.

    It has a tape of its own, so it neither takes part in `autograd.record()` nor touches an array's `.grad`.
    """

    def __init__(
        self,
        symbol: Any,
        ctx: Context,
        arg_arrays: list[NDArray],
        grad_arrays: list[Any],
        requests: Sequence[str],
        aux_arrays: list[NDArray],
        output_contexts: Sequence[Context],
        group2ctx: Mapping[str, Context] | None = None,
    ) -> None:
        self.arg_arrays, self.grad_arrays, self.aux_arrays = arg_arrays, grad_arrays, aux_arrays
        self._symbol, self._ctx, self._output_contexts = symbol, ctx, output_contexts
        self._arguments, self._states = symbol._partition()
        self._requests = ["null" if g is None else request for g, request in zip(grad_arrays, requests)]
        self._np_shape = state.mode.np_shape
        self._arrays = [*arg_arrays, *aux_arrays]
        for node, array, gradient, request in zip(self._arguments, arg_arrays, grad_arrays, self._requests):
            if request != "null" and gradient.shape != array.shape:
                raise MXNetError(f"the gradient of {node.name} must have shape {array.shape}, not {gradient.shape}")
        self._group2ctx = group2ctx or {}
        variables, groups = [*self._arguments, *self._states], _groups_apart(ctx, self._group2ctx)
        heads = partitioned_by_environment(symbol._heads, dict(zip(variables, self._arrays)))
        self._graph = CompiledGraph(heads, variables, self._weight_positions(), GRAPH_THRESHOLD, groups)
        self._monitor: Callable[[Node, Sequence[Array], Sequence[Array]], None] | None = None
        self._recorded: Sequence[NDArray] | None = None  # the last run's outputs, on the private tape
        self._has_run = False
        self._merges_twins = os.environ.get("MXNET_ELIMINATE_COMMON_EXPR") != "0"
        self.outputs = [
            zeros(shape, dtype, ctx, stype) for (shape, dtype, stype), ctx in zip(self._output_types(), output_contexts)
        ]

    def _tracked(self) -> list[Array]:
        """The arrays' memory under identities of our own. An array bound twice is one variable, so its shares add."""
        variables: dict[tuple[int, int], Array] = {}
        found = []
        for array, gradient, request in itertools.zip_longest(self._arrays, self.grad_arrays, self._requests):
            found.append(variables.setdefault((id(array), id(gradient)), array._detached()))
            if self._monitor and request == "null" and array._spec.dtype.kind == "f":  # a monitor sees every gradient
                gradient, request = zeros(array.shape, array.dtype, array.context), "write"
            mark_variable(found[-1], gradient, request or "null")
        return found

    def _weight_positions(self) -> list[int]:
        """The variables that operators size for themselves. They seldom change, so their packed forms are kept."""
        weights = set(self._states)
        for node in post_order(self._symbol._heads):
            if node.operator is not None and node.operator.sizes is not None:
                names = node.input_names()
                weights.update(entry.node for entry, name in zip(node.inputs[1:], names[1:]) if name != "label")
        return [at for at, node in enumerate((*self._arguments, *self._states)) if node in weights]

    def _output_types(self) -> list[tuple[Any, Any, str]]:
        """Tracing the graph also checks the arrays. An output sized by values stays empty until the first run."""
        with self._own_state(recording=False, training=False):
            if not self._graph.is_dynamic:
                specs = self._graph.program_for(self._arrays, device_of(self._ctx)).specs
                return [(spec.shape, spec.dtype, spec.stype) for spec in specs]
        found = self._infer()
        shapes = [tuple(extent or 0 for extent in found.shapes.get(head, (0,))) for head in self._graph.heads]
        return [(shape, found.dtypes.get(head, float32), "default") for shape, head in zip(shapes, self._graph.heads)]

    def _infer(self) -> Inference:
        given = list(zip(self._graph.variables, self._arrays))
        return Inference(self._graph.heads, Mode(False, self._np_shape)).solve(
            {node: array.shape for node, array in given}, {node: array._spec.dtype for node, array in given}
        )

    def _own_state(self, recording: bool, training: bool) -> switched:
        if state.recorder is not None:
            state.recorder.refuse("runs an Executor")
        return switched(state, recording=recording, mode=Mode(bool(training), self._np_shape))

    @property
    def _wants_gradients(self) -> bool:
        return any(request != "null" for request in self._requests)

    @functools.cached_property
    def _is_repeatable(self) -> bool:
        """Whether running again changes nothing, so that inference need not save anything for a `backward`."""
        if self._graph.is_dynamic:
            return False
        with self._own_state(recording=False, training=False):
            program = self._graph.program_for(self._arrays, device_of(self._ctx))
        return not program.is_random and not program.updates

    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Copy the keyword arrays into the arguments of those names, and compute `outputs`."""
        for name, value in kwargs.items():
            if name not in self.arg_dict:
                raise TypeError(f"there is no argument named {name!r}")
            if not isinstance(value, (NDArray, np.ndarray)):
                raise ValueError(f"{name} must be an NDArray or a NumPy array, not {type(value).__name__}")
            if value.shape != self.arg_dict[name].shape:
                raise ValueError(f"{name} was bound with shape {self.arg_dict[name].shape}, not {value.shape}")
        self._store(self.arg_dict if kwargs else {}, kwargs)
        recording = self._wants_gradients and (is_train or not self._is_repeatable)
        self._recorded, self._has_run = None, False
        device = device_of(self._ctx)
        with self._own_state(recording, is_train):
            arrays = self._tracked() if recording else self._arrays
            if self._monitor or self._graph.is_dynamic:
                results = self._graph.run_stepwise(arrays, NDArray, self._monitor, device)
            else:
                results = self._graph(arrays, NDArray, None if recording else self.outputs, device)
        if not (postponed.tasks and postponed.later(lambda: self._keep(results), results, self.outputs)):
            self._keep(results)
        self._recorded, self._has_run = results if recording else None, True
        return self.outputs

    def _keep(self, results: Sequence[NDArray]) -> None:
        for index, (result, ctx) in enumerate(zip(results, self._output_contexts)):
            if result is self.outputs[index]:
                continue
            kept, spec = self.outputs[index]._spec, result._spec
            if (spec.shape, spec.dtype, spec.stype) != (kept.shape, kept.dtype, kept.stype):
                self.outputs[index] = zeros(spec.shape, spec.dtype, ctx, spec.stype)
                vars(self).pop("output_dict", None)
            self.outputs[index]._assign(result)

    def _store(self, targets: Mapping[str, NDArray], values: Mapping[str, Any]) -> None:
        with self._own_state(recording=False, training=False):
            for name, value in values.items():
                targets[name][...] = value

    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        """Fill `grad_arrays`, from the outputs' gradients: an array, a list or a dict. Those left out are ones.

        The gradient is that of the last `forward`, in the mode that it ran in. If there was none, it runs now.
        """
        if not self._wants_gradients:
            return
        if not self._has_run:
            self.forward(is_train)
        gradients = self._head_gradients(out_grads)
        with self._own_state(recording=True, training=False):
            if self._recorded is None:
                self._recorded = self._graph(self._tracked(), NDArray, None, device_of(self._ctx))
            live = [pair for pair in zip(self._recorded, gradients) if live_entry(pair[0])]
            if self._graph.groups:
                live = [(head, g if g is None else g.as_in_context(head.context)) for head, g in live]
            backward([head for head, _ in live], [g for _, g in live], retain_graph=True, train_mode=is_train)

    def _head_gradients(self, given: Any) -> list[Any]:
        if isinstance(given, Mapping):
            gradients = [given.get(name) for name in self._symbol.list_outputs()]
            if unknown := given.keys() - set(self._symbol.list_outputs()):
                raise MXNetError(f"there is no output named {unknown.pop()!r}")
        else:
            gradients = [] if given is None else list(given) if isinstance(given, (list, tuple)) else [given]
        if len(gradients) > len(self.outputs):  # MXNet takes them, so programs pass them
            warnings.warn(f"only {len(self.outputs)} of {len(gradients)} gradients have an output", stacklevel=3)
            del gradients[len(self.outputs) :]
        if not all(gradient is None or isinstance(gradient, NDArray) for gradient in gradients):
            raise TypeError("the gradients of the outputs must be NDArrays")
        for index, (gradient, output) in enumerate(zip(gradients, self.outputs)):
            # No gradient passes through an output such as shape_array's, and MXNet takes any array for one.
            if gradient is not None and gradient.shape != output.shape and not is_float(output._spec.dtype):
                gradients[index] = zeros(output.shape, output.dtype, self._ctx)
        return gradients + [None] * (len(self.outputs) - len(gradients))

    def set_monitor_callback(self, callback: Callable[[bytes, NDArray], Any], monitor_all: bool = False) -> None:
        """Have `forward` call `callback(name, array)` for each operator's outputs, and with `monitor_all` its inputs.

        After a training run, `backward` shows the gradient of input 1 of `fc` as `fc_backward_output1`. Names are
        bytes, as in MXNet. A monitored graph runs one operator at a time.
        """

        def show(name: str, array: Array) -> None:
            view = NDArray._view_of(array, array._data)
            with self._own_state(recording=False, training=False), lending(view):
                callback(name.encode(), view)

        def observe(node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
            for (source, _), name, array in (
                zip(node.inputs, monitored_input_names(node), inputs) if monitor_all else ()
            ):
                if source.operator is None:
                    show(source.name, array)
                show(f"{node.name}_{name}", array)
            for name, array in zip(node.output_names(), outputs):
                show(name, array)
            stem, is_numbered = f"{node.name}_backward_output", len(inputs) > 1
            tap_gradients(
                outputs, lambda position, gradient: show(f"{stem}{position if is_numbered else ''}", gradient)
            )

        self._monitor = observe

    @functools.cached_property
    def arg_dict(self) -> dict[str, NDArray]:
        return _by_name([node.name for node in self._arguments], self.arg_arrays)

    @functools.cached_property
    def grad_dict(self) -> dict[str, Any]:
        return _by_name([node.name for node in self._arguments], self.grad_arrays)

    @functools.cached_property
    def aux_dict(self) -> dict[str, NDArray]:
        return _by_name([node.name for node in self._states], self.aux_arrays)

    @functools.cached_property
    def output_dict(self) -> dict[str, NDArray]:
        return _by_name(self._symbol.list_outputs(), self.outputs)

    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy arrays into the arguments and auxiliary states of their names. If one does not fit, none is copied."""
        groups = (("argument", self.arg_dict, arg_params), ("auxiliary state", self.aux_dict, aux_params or {}))
        for role, targets, values in groups:
            for name, value in values.items():
                if name not in targets and not allow_extra_params:
                    raise ValueError(f"there is no {role} named {name!r}")
                if name in targets and value.shape != targets[name].shape:
                    raise MXNetError(f"the {role} {name} has shape {targets[name].shape}, not {value.shape}")
        for _, targets, values in groups:
            self._store(targets, {name: value for name, value in values.items() if name in targets})

    def reshape(self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Any) -> "Executor":
        """An executor for other input shapes, over the same memory wherever that is large enough.

        Arrays that are not named may change shape only with `partial_shaping`, and grow only with `allow_up_sizing`.
        """
        with self._own_state(recording=False, training=False):
            shapes = self._symbol._infer(kwargs, {}, with_dtypes=False).shapes

        def resized(node: Node, array: Any) -> Any:
            shape = shapes.get(Entry(node))
            if array is None or shape is None or None in shape or shape == array.shape:
                return array
            change = f"reshape would change {node.name} from {array.shape} to {shape}"
            if node.name not in kwargs and not partial_shaping:
                raise MXNetError(f"{change}; pass partial_shaping=True if that is meant")
            if math.prod(shape) <= array.size:
                return part_of(array, shape)
            if not allow_up_sizing:
                raise MXNetError(f"{change}, which needs new memory; pass allow_up_sizing=True")
            return zeros(shape, array.dtype, array.context, array.stype)

        other = Executor(
            self._symbol,
            self._ctx,
            list(map(resized, self._arguments, self.arg_arrays)),
            list(map(resized, self._arguments, self.grad_arrays)),
            self._requests,
            list(map(resized, self._states, self.aux_arrays)),
            self._output_contexts,
            self._group2ctx,
        )
        for index, (old, new) in enumerate(zip(self.outputs, other.outputs)):
            if new.size <= old.size:
                other.outputs[index] = part_of(old, new.shape)
        other._monitor = self._monitor
        if other._graph.heads == self._graph.heads:  # a partitioner may choose otherwise for other shapes
            other._graph = self._graph  # going back to a shape then finds its plan
        return other

    def get_optimized_symbol(self) -> Any:
        """The graph with repeated computations merged, unless `MXNET_ELIMINATE_COMMON_EXPR` was 0 at binding.

        This is the part of optimization that a Symbol can show; `glueball.explain` reports on fusion.
        """
        if not self._merges_twins or self._graph.is_dynamic:
            return type(self._symbol)(self._graph.heads)
        tensors, trace = placeholders(self._arrays), Trace(Mode(True, self._np_shape))
        values = lower(self._graph.heads, dict(zip(self._graph.variables, tensors)), trace).values

        def is_pure(node: Node) -> bool:
            own = ancestors(values[node], {values[source][index] for source, index in node.inputs})
            return not node.mutated_positions() and not any(x is trace.key or calls_host(x) for x in own)

        return type(self._symbol)(merge_equal_nodes(self._graph.heads, is_pure))

    def debug_str(self) -> str:
        """The graph, and the memory of the outputs and of the gradients that a run computes."""
        arrays = [array.size * array._spec.dtype.itemsize for array in self.outputs]
        if self._wants_gradients and not self._graph.is_dynamic:
            arrays += self._gradient_sizes()
        return f"{self._symbol.debug_str()}Total {sum(arrays) >> 20} MB allocated\n"

    def _gradient_sizes(self) -> list[int]:
        with self._own_state(recording=False, training=True):
            program = self._graph.program_for(self._arrays, device_of(self._ctx))
        wanted = [x for x, request in zip(program.inputs, self._requests) if request != "null"]
        found = autodiff.gradients(program.outputs, program.outputs, wanted)
        return [gradient.nbytes for gradient in found if gradient is not None]
