"""Block: children, parameters, hooks, and saving them."""

import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from glueball.runtime.recorder import is_recorded, suspended
from glueball.runtime.state import state
from mxnet._api import API_2
from mxnet.gluon._shared import Dependents, first_call, is_numpy, some_of
from mxnet.gluon.block import _model_files, _references, _sharing
from mxnet.gluon.block._naming import _BlockScope
from mxnet.gluon.block._nesting import leaves
from mxnet.gluon.block._summary import summarize
from mxnet.gluon.parameter import Parameter, ParameterDict
from mxnet.gluon.parameter._dictionary import ROLE_PREFIXES, load_into, read_arrays, write_arrays
from mxnet.gluon.utils import HookHandle, _indent
from mxnet.name import NameManager
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.util import is_np_array


class Block:
    """A layer or a network. Subclass it and write `forward`; blocks assigned to attributes become its children.

    `prefix` goes before the names of its parameters, and of children made inside `name_scope()`. With `params`,
    another block's `collect_params()`, it shares that block's parameters.
    """

    if API_2:
        _children: Any = _references.as_references

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        self._empty_prefix = prefix == ""
        self._prefix, self._params = _BlockScope.create(prefix, params, self._alias())
        self._name = self._prefix.removesuffix("_")
        self._child_names = NameManager()
        self._children = OrderedDict()
        self._reg_params: dict[str, Parameter] = {}
        self._forward_hooks: OrderedDict[int, Callable[..., Any]] = OrderedDict()
        self._forward_pre_hooks: OrderedDict[int, Callable[..., Any]] = OrderedDict()
        self._dependents = Dependents()

    @property
    def _child_blocks(self) -> OrderedDict[str, "Block"]:
        """`_children`, as the blocks themselves under either API."""
        return self.__dict__["_children"]

    def _alias(self) -> str:
        """The word that automatic names start with."""
        return type(self).__name__.lower()

    def __repr__(self) -> str:
        children = (f"  ({name}): {_indent(repr(child), 2)}" for name, child in self._child_blocks.items())
        return f"{type(self).__name__}(\n" + "\n".join(children) + "\n)"

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles hold nothing of compiled graphs; they trace their own."""
        return {name: value for name, value in vars(self).items() if name not in ("_dependents", "_traces")}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _dependents=Dependents())

    def __setattr__(self, name: str, value: Any) -> None:
        old = self.__dict__.get(name)
        if isinstance(old, (Block, Parameter)) and not isinstance(value, type(old)):
            raise TypeError(f"{self.name}.{name} is a {type(old).__name__}, and cannot become a {type(value).__name__}")
        if isinstance(value, (Block, Parameter)):
            if "_dependents" not in self.__dict__:
                raise AttributeError(f"{type(self).__name__} must call super().__init__() before it sets {name}")
            if isinstance(value, Block):
                self.register_child(value, name)
            else:
                self._register_parameter(name, value, old)
        elif state.recorder is not None and any(isinstance(x, NDArray) and is_recorded(x) for x in leaves(value)):
            state.recorder.refuse(f"keeps an array in self.{name}")
        elif isinstance(old, NDArray) and "_dependents" in self.__dict__:
            self._dependents.invalidate(old)
        super().__setattr__(name, value)

    def _register_parameter(self, name: str, parameter: Parameter, old: Any) -> None:
        self._reg_params[name] = parameter
        if isinstance(old, Parameter) and old is not parameter:
            listed = self._params._params
            if listed.get(old.name) is old and old not in self._reg_params.values():
                del listed[old.name]
            if parameter._is_listed:
                listed[parameter.name] = parameter
        self._dependents.invalidate()

    def register_child(self, block: "Block", name: str | None = None) -> None:
        """Make `block` a child. Assigning it to an attribute does so too."""
        block = _references.referent(block)
        if not isinstance(block, Block):
            raise TypeError(f"a child of {self.name} must be a block, not {type(block).__name__}")
        self._child_blocks[str(len(self._child_blocks)) if name is None else name] = block
        self._dependents.invalidate()

    @property
    def prefix(self) -> str:
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix without its closing underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """This block's own parameters. `collect_params` adds its children's."""
        return self._params

    def name_scope(self) -> _BlockScope:
        """A `with` statement in which new blocks and symbols are named after this block."""
        return _BlockScope(self)

    def _walk(self) -> Iterator["Block"]:
        """This block and all below it, parents first."""
        pending = [self]
        while pending:
            block = pending.pop()
            yield block
            pending.extend(reversed(block._child_blocks.values()))

    def _own_parameters(self) -> dict[str, Parameter]:
        """`params`, and what was assigned to attributes without it. Those have no unique names, so they get keys."""
        own = dict(self.params.items())
        for attribute, parameter in self._reg_params.items():
            if not parameter._is_listed and parameter.name not in own and parameter not in own.values():
                own.setdefault((self.prefix or f"{self._alias()}_") + attribute, parameter)
        return own

    def collect_params(self, select: str | None = None) -> Any:
        """The parameters of this block and all below it, or those whose keys start with the pattern `select`.

        They come as a `ParameterDict` by name; under `MXNET_API=2`, as a plain dictionary by path, such as "0.weight".
        """
        self._warn_of_hidden_blocks()
        if not API_2:
            return self._collect_by_name(select)
        # What `params.get` made need not be an attribute.
        found = {name: one for name, one in self._params.items() if one not in self._reg_params.values()}
        found |= self._reg_params
        for name, child in self._child_blocks.items():
            found |= {f"{name}.{path}": parameter for path, parameter in child.collect_params().items()}
        return {path: parameter for path, parameter in found.items() if not select or re.match(select, path)}

    def _every_parameter(self) -> ParameterDict:
        """`collect_params` as a `ParameterDict` that has each parameter once, under either API."""
        collected = self.collect_params()
        if isinstance(collected, ParameterDict):
            return collected
        distinct = ParameterDict()
        distinct.update({path: parameter for parameter, path in {v: k for k, v in collected.items()}.items()})
        return distinct

    def _collect_by_name(self, select: str | None) -> ParameterDict:
        collected = ParameterDict(self._params.prefix)
        collected.update({k: v for k, v in self._own_parameters().items() if not select or re.match(select, k)})
        seen = set(collected.values())
        collected._paths = paths = dict(self._reg_params)
        for name, child in self._child_blocks.items():
            below = child.collect_params(select)
            paths.update({f"{name}.{path}": parameter for path, parameter in getattr(below, "_paths", {}).items()})
            for key, parameter in below.items():
                if parameter not in seen:
                    while key in collected and not parameter._is_listed:  # copies of a block share its prefix
                        key += "_"
                    collected.update({key: parameter})
                    seen.add(parameter)
        return collected

    def share_parameters(self, shared: Any) -> Self:
        """Use another tree's parameters in place of those at the same paths, such as "0.weight", in this one.

        `shared` is that tree's `collect_params()`, or a dictionary by path. If a shape does not fit, nothing changes.
        """
        if shared is not None and (unused := _sharing.share(self, shared)):
            warnings.warn(f"{self.name} has no parameter at {some_of(unused)} to share", stacklevel=2)
        return self

    def _warn_of_hidden_blocks(self) -> None:
        def blocks_in(value: Any) -> Iterator[Block]:
            for item in leaves(list(value.values()) if isinstance(value, dict) else value):
                if isinstance(item, Block):
                    yield item
                elif isinstance(item, dict):
                    yield from blocks_in(item)

        children = {id(child) for child in self._child_blocks.values()}
        for name, value in vars(self).items():
            if isinstance(value, (list, tuple, dict)) and any(id(x) not in children for x in blocks_in(value)):
                warnings.warn(
                    f"{type(self).__name__}.{name} holds blocks that are not children, so their parameters are not "
                    "collected; put them in an nn.Sequential, or call register_child",
                    stacklevel=3,
                )

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Parameters by their path of attributes, such as "features.0.weight"."""
        start = f"{prefix}." if prefix else ""
        found = {start + attribute: parameter for attribute, parameter in self._reg_params.items()}
        for name, child in self._child_blocks.items():
            found |= child._collect_params_with_prefix(start + name)
        return found

    def save_parameters(self, filename: Any, deduplicate: bool = False) -> None:
        """Write the parameters under their attribute paths. `deduplicate` writes a shared one once."""
        parameters = self._collect_params_with_prefix()
        if deduplicate:
            last_path = {parameter: path for path, parameter in parameters.items()}
            parameters = {path: parameter for parameter, path in last_path.items()}
        write_arrays(filename, {path: parameter._reduce() for path, parameter in parameters.items()})

    def load_parameters(
        self,
        filename: Any,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read what `save_parameters`, `save_params` or `export` wrote. If it does not fit, nothing changes.

        With `cast_dtype`, dtypes that differ become the "current" or the "saved" one, as `dtype_source` says.
        """
        options = allow_missing, ignore_extra, cast_dtype, dtype_source
        self._load(read_arrays(filename), filename, ctx, *options)

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """`load_parameters`, from arrays by path."""
        self._load(param_dict, None, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)

    def _load(
        self, saved: Mapping[str, NDArray], filename: Any, ctx: Any, allow_missing: bool, ignore_extra: bool, *cast: Any
    ) -> None:
        by_path = self._collect_params_with_prefix()
        exported = any(name.startswith(ROLE_PREFIXES) for name in saved)
        if API_2 and exported:
            saved, exported = {name.partition(":")[2]: array for name, array in saved.items()}, False
        if not exported and (API_2 or any("." in name for name in saved) or saved.keys() <= by_path.keys()):
            source = "the dictionary" if filename is None else f"the file {filename}"
            load_into(by_path, saved, source, ctx, allow_missing, ignore_extra, *cast)
            return
        by_name = self._every_parameter()
        prefix = "" if exported and any(name[4:] in by_name for name in saved) else self.prefix
        by_name.load_dict(saved, ctx, allow_missing, ignore_extra, prefix, filename, *cast)

    def save_params(self, filename: Any) -> None:
        """The old form of `save_parameters`, which writes parameters under their names less this block's prefix."""
        warnings.warn("save_params is deprecated; use save_parameters, or export for SymbolBlock.imports", stacklevel=2)
        self._every_parameter().save(filename, strip_prefix="" if API_2 else self.prefix)

    def load_params(
        self, filename: Any, ctx: Any = None, allow_missing: bool = False, ignore_extra: bool = False
    ) -> None:
        """The old name of `load_parameters`."""
        warnings.warn("load_params is deprecated; use load_parameters", stacklevel=2)
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    def save(self, prefix: Any) -> None:
        """Write the tree's layout to `prefix-model.json`, and its parameters to `prefix-model.params`."""
        _model_files.save(self, prefix)

    def load(self, prefix: Any) -> None:
        """Read what `save` wrote into a tree that was built the same way, and hybridize what was hybridized."""
        _model_files.load(self, prefix)

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(block, inputs)` before each `forward`, until the returned handle is detached."""
        handle = HookHandle()
        handle.attach(self._forward_pre_hooks, hook)
        return handle

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(block, inputs, output)` after each `forward`, until the returned handle is detached."""
        handle = HookHandle()
        handle.attach(self._forward_hooks, hook)
        return handle

    def register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        """See `HybridBlock.register_op_hook`; it applies to every hybridized block below this one."""
        for child in self._child_blocks.values():
            child.register_op_hook(callback, monitor_all)

    def apply(self, fn: Callable[["Block"], Any]) -> Self:
        """Call `fn` on every block of the tree, children first."""
        for child in list(self._child_blocks.values()):
            child.apply(fn)
        fn(self)
        return self

    def initialize(self, init: Any = None, ctx: Any = None, verbose: bool = False, force_reinit: bool = False) -> None:
        """Initialize the tree's parameters. `init`, by default `mx.init.Uniform()`, serves those without their own."""
        self._every_parameter().initialize(init, ctx, verbose, force_reinit)

    def reset_ctx(self, ctx: Any) -> None:
        """Move the tree's parameters to other contexts."""
        self._every_parameter().reset_ctx(ctx)

    def reset_device(self, device: Any) -> None:
        """Gluon 2's name for `reset_ctx`."""
        self.reset_ctx(device)

    def zero_grad(self) -> None:
        """Clear the gradients of the tree's parameters."""
        self._every_parameter().zero_grad()

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute, such as "grad_req" or "lr_mult", of all the tree's parameters."""
        self._every_parameter().setattr(name, value)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Hybridize each HybridBlock below this block, or with `active=False` return them to plain Python."""
        for child in self._child_blocks.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Convert the tree's parameters to `dtype`."""
        for child in self._child_blocks.values():
            child.cast(dtype)
        for parameter in self._own_parameters().values():
            parameter.cast(dtype)

    def summary(self, *inputs: Any) -> None:
        """Call the block, which must not be hybridized, and print each layer's output shape and parameter count."""
        print(summarize(self, inputs))

    def __call__(self, *args: Any) -> Any:
        if self._forward_pre_hooks:
            for hook in list(self._forward_pre_hooks.values()):
                hook(self, args)
        output = self._evaluate_call(args)
        if self._forward_hooks:
            for hook in list(self._forward_hooks.values()):
                hook(self, args, output)
        if isinstance(output, (list, tuple)) and is_np_array():
            kinds = {is_numpy(leaf) for leaf in leaves(output) if isinstance(leaf, (NDArray, Symbol))}
            if len(kinds) > 1:
                raise TypeError(f"{type(self).__name__} returned both mx.np and mx.nd results; use as_np_ndarray()")
        return output

    def _evaluate_call(self, args: tuple[Any, ...]) -> Any:
        if self._reg_params and hasattr(self, "infer_shape"):
            self._initialize_deferred(self._reg_params.values(), args)
        return self.forward(*args)

    def _initialize_deferred(self, parameters: Any, args: tuple[Any, ...]) -> None:
        """Make those of `parameters` that wait for a shape, which `infer_shape` finds from `args`."""
        if any(parameter._deferred_init for parameter in parameters):
            with first_call, suspended():
                if not all(one._has_full_shape for one in parameters if one._deferred_init):
                    self.infer_shape(*args)  # type: ignore[attr-defined]
                for parameter in parameters:
                    parameter._finish_deferred_init()

    def forward(self, *args: Any) -> Any:
        """The block's computation on arrays."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")
