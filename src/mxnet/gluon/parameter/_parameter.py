"""A parameter: an array on each context, its gradient, and how to make them once the shape is known."""

import warnings
import weakref
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from glueball.backends import CPU
from glueball.runtime.recorder import untracked
from glueball.runtime.state import state
from glueball.runtime.tape import mark_variable
from mxnet import autograd, ndarray, symbol
from mxnet._api import API_2
from mxnet._frontend.copies import mean_on_cpu
from mxnet.base import MXNetError
from mxnet.context import Context, cpu, current_context
from mxnet.gluon._shared import Dependents, array_class, first_call, is_numpy, makes_numpy
from mxnet.gluon.parameter._shapes import Shape, as_shape, merge_shapes
from mxnet.ndarray import NDArray
from mxnet.util import is_np_shape

STORAGE_TYPES = ("default", "row_sparse", "csr")


class DeferredInitializationError(MXNetError):
    """A parameter has no array yet, because its shape waits for the first call."""


def _contexts(ctx: Context | Sequence[Context] | None) -> list[Context]:
    contexts = [current_context()] if ctx is None else [ctx] if isinstance(ctx, Context) else list(ctx)
    if not contexts or not all(isinstance(one, Context) for one in contexts):
        raise TypeError(f"ctx must be a context such as mx.cpu(), or a list of them, not {ctx!r}")
    return contexts


def _place(ctx: Context) -> tuple[bool, int]:
    """Pinned and shared memory count as the CPU of the same id."""
    return ctx.device_type == "gpu", ctx.device_id


class Parameter:
    """A weight or state of a block.

    An extent of 0 or -1 in `shape` is unknown; with `allow_deferred_init` the first call of the block supplies it.
    `grad_req` is "write", "add" (clear it with `zero_grad`) or "null". `lr_mult` and `wd_mult` scale the
    optimizer's rates for this parameter, and `init` wins over the initializer that the whole block is given.
    """

    _kind = "Parameter"

    def __init__(
        self,
        name: str = "weight",
        grad_req: str = "write",
        shape: Any = None,
        dtype: Any = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        for argument, value in (("stype", stype), ("grad_stype", grad_stype)):
            if value not in STORAGE_TYPES:
                raise AssertionError(f"Parameter {name!r}: {argument} must be one of {STORAGE_TYPES}, not {value!r}")
        self.name, self.init = name, init
        self.lr_mult, self.wd_mult = lr_mult, wd_mult
        self._shape, self._dtype = as_shape(shape), dtype
        self._stype, self._grad_stype = stype, grad_stype
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._deferred_init: tuple[Any, ...] = ()  # (init, contexts, default_init, values given by set_data)
        self._data: Any = None  # these three are lists with one item a context, once initialized
        self._grad: Any = None
        self._ctx_list: Any = None
        self._ctx_map: Any = None  # from a context's place to its index in those lists
        self._var: Any = None
        self._weak_trainer: weakref.ref[Any] | None = None  # the trainer holds the parameter, and a cycle would linger
        self._dependents = Dependents()
        self._is_listed = False  # made by a ParameterDict, and not directly as Gluon 2 does
        self._grad_req = "null"
        self.grad_req = grad_req

    def __repr__(self) -> str:
        return f"{self._kind} {self.name} (shape={self.shape}, dtype={self.dtype})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_var": None, "_weak_trainer": None, "_dependents": None}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _dependents=Dependents())
        for array, gradient in zip(self._data or (), self._grad or ()):  # a copied array is off the tape
            mark_variable(array, gradient, self._grad_req)

    @property
    def grad_req(self) -> str:
        """ "write", "add" or "null". Assigning to it makes or drops the gradients."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        if req not in ("write", "add", "null"):
            raise AssertionError(f"Parameter {self.name!r}: grad_req must be 'write', 'add' or 'null', not {req!r}")
        req = req if self._differentiable else "null"
        if req != self._grad_req:
            self._grad_req = req
            if self._data is not None:
                self._attach_gradients(self._data)

    @property
    def dtype(self) -> Any:
        """Assigning to it casts."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def shape(self) -> Any:
        """Assigning to it may fill in unknown extents, and change nothing else."""
        if self._shape is None or (self._data is not None or not is_np_shape()):
            return self._shape
        return tuple(extent or -1 for extent in self._shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        self._shape = self._merged_shape(shape)

    def _merged_shape(self, shape: Any) -> Shape:
        merged = merge_shapes(self._shape, as_shape(shape) or ())
        if merged is None:
            raise AssertionError(f"Parameter {self.name!r} has the shape {self._shape}, which {shape} does not fit")
        return merged

    @property
    def _has_full_shape(self) -> bool:
        return self._shape is not None and all(x > 0 for x in self._shape) and (bool(self._shape) or is_np_shape())

    def initialize(
        self, init: Any = None, ctx: Any = None, default_init: Any = None, force_reinit: bool = False
    ) -> None:
        """Make the arrays on `ctx`, or at the first call if the shape is incomplete.

        The values come from the first that is given of `init`, the parameter's own `init`, `default_init` and
        `mx.init.Uniform()`.
        """
        if self._data is not None and not force_reinit:
            warnings.warn(
                f"Parameter {self.name!r} keeps its values; force_reinit=True would replace them", stacklevel=2
            )
            return
        if not (self._has_full_shape or self._allow_deferred_init):
            raise ValueError(
                f"Parameter {self.name!r} cannot be initialized, because its shape {self.shape} is incomplete; "
                "give the whole shape, or allow_deferred_init=True"
            )
        if default_init is None:
            from mxnet.initializer import Uniform

            default_init = Uniform()
        init = next(choice for choice in (init, self.init, default_init) if choice is not None)
        if self._has_full_shape:
            self._install(self._draw(init, default_init), _contexts(ctx))
        else:
            self._deferred_init = (init, _contexts(ctx), default_init, None)

    def _finish_deferred_init(self) -> None:
        with first_call:
            if not self._deferred_init:
                return
            init, contexts, default_init, values = self._deferred_init
            if not self._has_full_shape:
                raise AssertionError(
                    f"Parameter {self.name!r} cannot be initialized, because its shape {self.shape} is still "
                    "incomplete; tell the layer the size of its input (in_units, in_channels, …)"
                )
            self._install(self._draw(init, default_init) if values is None else values, contexts)

    def _draw(self, init: Any, default_init: Any) -> NDArray:
        from mxnet import initializer

        with untracked():
            values = ndarray.zeros(self._shape, cpu(), self._dtype)
            values = values.as_np_ndarray() if makes_numpy() else values
            if not isinstance(init, (str, initializer.Initializer)):  # Mixed, Load or a function: they go by name
                init(initializer.InitDesc(self.name), values)
            else:
                # The block's initializer makes the call, so that it can report it and be `global_init`.
                caller = default_init if isinstance(default_init, (str, initializer.Initializer)) else init
                initializer.create(caller)(initializer.InitDesc(self.name, {"__init__": init}), values)
        return values

    def _install(self, values: NDArray, contexts: list[Context], numpy: bool | None = None) -> None:
        """Replace the arrays by copies of `values`."""
        with untracked():
            values = values.as_nd_ndarray()
            values = values if values.stype == self._stype else values.tostype(self._stype)
            arrays = [values.astype(self._dtype, copy=False).copyto(ctx) for ctx in contexts]
            if self._stype == "default" and (makes_numpy() if numpy is None else numpy):
                arrays = [array_class(True)._new(array._data, array._spec) for array in arrays]
            self._attach_gradients(arrays)
        self._ctx_list = contexts
        self._ctx_map = {_place(ctx): index for index, ctx in enumerate(contexts)}
        replaces = self._data is not None
        self._data, self._deferred_init = arrays, ()  # last, since other threads take `_data` for "ready"
        if replaces:
            self._dependents.invalidate()
        self._tell_trainer()

    def _tell_trainer(self) -> None:
        """Its store may hold the old values, and other workers need the new ones."""
        if notice := getattr(self._live_trainer(), "_notice_new_values", None):
            notice(self)

    def _attach_gradients(self, arrays: list[NDArray]) -> None:
        with untracked():
            for array in arrays:
                if self._grad_req == "null":
                    mark_variable(array, None, "null")
                elif self._grad_stype == self._stype == "default":
                    array.attach_grad(self._grad_req)
                else:
                    NDArray.attach_grad(array, self._grad_req, stype=self._grad_stype)
        self._grad = None if self._grad_req == "null" else [array.grad for array in arrays]

    def _check_loadable(self, data: NDArray | np.ndarray, ctx: Any, cast_dtype: bool, dtype_source: str) -> None:
        if cast_dtype and dtype_source not in ("current", "saved"):
            raise AssertionError(f"dtype_source must be 'current' or 'saved', not {dtype_source!r}")
        if self._shape and merge_shapes(self._shape, data.shape) is None:
            raise AssertionError(f"Parameter {self.name!r} has the shape {self._shape}, but {data.shape} was saved")
        if not cast_dtype and np.dtype(self._dtype) != np.dtype(data.dtype):
            raise AssertionError(
                f"Parameter {self.name!r} has the dtype {np.dtype(self._dtype)}, but {np.dtype(data.dtype)} was "
                "saved; cast_dtype=True converts"
            )
        is_placed = self._data is not None or self._deferred_init
        if ctx is not None and is_placed and set(_contexts(ctx)) != set(self.list_ctx()):
            raise AssertionError(
                f"Parameter {self.name!r} was initialized on {self.list_ctx()}, so it cannot be loaded on {ctx}"
            )

    def _load_init(
        self, data: NDArray | np.ndarray, ctx: Any, cast_dtype: bool = False, dtype_source: str = "current"
    ) -> None:
        """Take saved values, whether or not the parameter was initialized."""
        self._check_loadable(data, ctx, cast_dtype, dtype_source)
        if cast_dtype and dtype_source == "saved" and np.dtype(self._dtype) != np.dtype(data.dtype):
            self.cast(data.dtype)
        self._shape = data.shape
        if isinstance(data, np.ndarray):
            data = NDArray._from_values(data, np.dtype(self._dtype), CPU)
        if self._data is not None:
            self.set_data(data)
        else:
            self._install(data, self.list_ctx() if self._deferred_init else _contexts(cpu() if ctx is None else ctx))

    def _reduce(self) -> NDArray:
        """The mean of the contexts' arrays, as a new array on the CPU."""
        arrays = self._check_and_get(self._data, list)
        with untracked():
            is_averaged = len(arrays) > 1 and self._stype == "default" and np.dtype(self._dtype).kind == "f"
            return mean_on_cpu(arrays) if is_averaged else arrays[0].copyto(cpu())

    def reset_ctx(self, ctx: Any) -> None:
        """Move to other contexts. Gradients start again from zero."""
        if self._data is not None:
            self._install(self._reduce(), _contexts(ctx), is_numpy(self._data[0]))
        elif self._deferred_init:
            init, _, *rest = self._deferred_init
            self._deferred_init = (init, _contexts(ctx), *rest)
        else:
            raise ValueError(f"Parameter {self.name!r} is not initialized, so it has no context to move from")

    def reset_device(self, device: Any) -> None:
        """Gluon 2's name for `reset_ctx`."""
        self.reset_ctx(device)

    def set_data(self, data: Any) -> None:
        """Write these values to the array on every context."""
        if self._data is None and not self._deferred_init:
            raise AssertionError(f"Parameter {self.name!r} must be initialized before it is given values")
        with untracked():
            if not isinstance(data, NDArray):
                data = ndarray.array(data, dtype=self._dtype)
            self.shape = data.shape
            if self._data is None:
                self._deferred_init = (*self._deferred_init[:3], data.copy())
                return
            values = data.as_nd_ndarray()
            values = values if values.stype == self._stype else values.tostype(self._stype)
            for array in self._data:
                values.astype(array.dtype, copy=False).copyto(array.as_nd_ndarray())
        self._tell_trainer()

    def _slot(self, ctx: Context | None) -> int:
        """The index of a context's array in `_data`."""
        if self._data is None and self._deferred_init:
            raise DeferredInitializationError(
                f"Parameter {self.name!r} has no array yet: its shape {self.shape} is completed by the block's first "
                "call. Call the block first, or tell the layer the size of its input (in_units, in_channels, …)"
            )
        if self._data is None:
            raise RuntimeError(
                f"Parameter {self.name!r} has not been initialized. Call initialize() or load_parameters() on the "
                "outermost block; its collect_params(), unlike its params, includes those of its children"
            )
        if ctx is None and len(self._data) == 1:
            return 0
        ctx = ctx or current_context()
        slot = self._ctx_map.get(_place(ctx))
        if slot is None:
            raise RuntimeError(f"Parameter {self.name!r} was not initialized on {ctx}, only on {self._ctx_list}")
        return slot

    def _check_and_get(self, arr_list: Any, ctx: Any) -> Any:
        """The item of `_data` or `_grad` for a context; or all of them, if `ctx` is the class `list`."""
        if ctx is list:
            self._slot(self._ctx_list and self._ctx_list[0])
            found = arr_list
        else:
            slot = self._slot(ctx)
            found = arr_list[slot]
        recorder = state.recorder
        if recorder is None:
            return found
        if arr_list is not self._data or ctx is list:
            recorder.refuse("uses a parameter's gradient, or its arrays on all contexts")
        return recorder.stand_in_for(found, self.name, self)

    def _require_stype(self, wanted: str, method: str, instead: str) -> None:
        if self._stype != wanted:
            raise RuntimeError(f"Parameter {self.name!r} is stored as {self._stype!r}: use {instead}, not {method}")

    def data(self, ctx: Context | None = None) -> Any:
        """The array on `ctx`, which may be left out if there is only one or it is the current context."""
        self._require_stype("default", "data()", "row_sparse_data()")
        return self._check_and_get(self._data, ctx)

    def list_data(self) -> list[Any]:
        """The arrays, in the order of `list_ctx`."""
        self._require_stype("default", "list_data()", "list_row_sparse_data()")
        return self._check_and_get(self._data, list)

    def _rows(self, row_id: NDArray, every_context: bool) -> list[Any]:
        if not isinstance(row_id, NDArray):
            raise TypeError(f"row_id must be an NDArray, not {type(row_id).__name__}")
        if self._live_trainer() is None:
            raise RuntimeError(f"the rows of Parameter {self.name!r} come through its Trainer, and it has none yet")
        arrays = self._check_and_get(self._data, list if every_context else row_id.context)
        # A trainer keeps every context's array whole, so there is nothing to fetch. The rows stand for the parameter,
        # and so pass it their gradient even if they were asked for before recording began.
        with autograd.record(autograd.is_training()) if state.recorder is None else nullcontext():
            return [ndarray.sparse.retain(x, row_id) for x in (arrays if every_context else [arrays])]

    def row_sparse_data(self, row_id: NDArray) -> Any:
        """A row-sparse array on the context of `row_id`, with those rows of a row-sparse parameter."""
        self._require_stype("row_sparse", "row_sparse_data()", "data()")
        return self._rows(row_id, every_context=False)[0]

    def list_row_sparse_data(self, row_id: NDArray) -> list[Any]:
        """`row_sparse_data` on every context."""
        self._require_stype("row_sparse", "list_row_sparse_data()", "list_data()")
        return self._rows(row_id, every_context=True)

    def grad(self, ctx: Context | None = None) -> Any:
        """The gradient on `ctx`."""
        return self._gradients(ctx)

    def list_grad(self) -> list[Any]:
        """The gradients, in the order of `list_ctx`."""
        return self._gradients(list)

    def _gradients(self, ctx: Any) -> Any:
        if self._data is not None and self._grad is None:
            raise RuntimeError(f"Parameter {self.name!r} has no gradient, because its grad_req is 'null'")
        return self._check_and_get(self._grad, ctx)

    def list_ctx(self) -> list[Context]:
        """The contexts that the parameter was initialized on."""
        if self._data is None and not self._deferred_init:
            raise RuntimeError(f"Parameter {self.name!r} has not been initialized")
        return self._deferred_init[1] if self._data is None else self._ctx_list

    def list_device(self) -> list[Context]:
        """Gluon 2's name for `list_ctx`."""
        return self.list_ctx()

    def zero_grad(self) -> None:
        """Clear the gradients, as grad_req="add" needs between steps."""
        for gradient in self._grad or ():
            if gradient.stype == "default":
                gradient._data.fill(0)
                gradient._touch()
            else:
                with untracked():
                    ndarray.sparse.zeros(gradient.stype, gradient.shape, dtype=gradient.dtype).copyto(gradient)

    def _new_var(self, name: str) -> symbol.Symbol:
        init = self.init if isinstance(self.init, str) or hasattr(self.init, "dumps") else None
        return symbol.var(name, None, self.shape, self.lr_mult, self.wd_mult, self.dtype, init, self._stype)

    def var(self) -> Any:
        """The symbol that stands for this parameter in graphs."""
        with first_call:
            if self._var is None:
                self._var = self._new_var(self.name)
            return self._var.as_np_ndarray() if makes_numpy() else self._var

    def cast(self, dtype: Any) -> None:
        """Convert the arrays and gradients to `dtype`."""
        if self._data is not None:
            with untracked():
                arrays = [array.astype(dtype) for array in self._data]
                self._grad = self._grad and [gradient.astype(dtype) for gradient in self._grad]
            for array, gradient in zip(arrays, self._grad or ()):
                mark_variable(array, gradient, self._grad_req)
            self._data = arrays
            self._tell_trainer()
        self._dtype, self._var = dtype, None
        self._dependents.invalidate()

    def _live_trainer(self) -> Any:
        return None if self._weak_trainer is None else self._weak_trainer()

    @property
    def _trainer(self) -> Any:
        """Libraries read and set this. Gluon 2 shows them the weak reference."""
        return self._weak_trainer if API_2 else self._live_trainer()

    @_trainer.setter
    def _trainer(self, trainer: Any) -> None:
        self._weak_trainer = None if trainer is None else weakref.ref(trainer)

    def _set_trainer(self, trainer: Any) -> None:
        current = self._live_trainer()
        if self._stype != "default" and current and trainer and current is not trainer:
            raise RuntimeError(f"Parameter {self.name!r} is {self._stype}, and so can have only one Trainer")
        self._trainer = trainer
