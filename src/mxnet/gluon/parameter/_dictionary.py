"""Parameters by name, with the prefix and the sharing that blocks build on."""

import os
from collections import OrderedDict
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.context import Context
from mxnet.gluon._shared import some_of
from mxnet.gluon.parameter._constant import Constant
from mxnet.gluon.parameter._parameter import Parameter
from mxnet.gluon.parameter._shapes import as_shape, merge_shapes
from mxnet.ndarray import NDArray

ROLE_PREFIXES = ("arg:", "aux:")  # what exports and checkpoints put before names


def read_arrays(filename: Any) -> dict[str, NDArray]:
    arrays = ndarray.load(os.fspath(filename))
    if arrays and not isinstance(arrays, dict):
        raise ValueError(f"{filename} holds a list of arrays without names, not parameters")
    return dict(arrays)


def write_arrays(filename: Any, arrays: Mapping[str, NDArray]) -> None:
    ndarray.save(os.fspath(filename), {name: array.as_nd_ndarray() for name, array in arrays.items()})


def load_into(
    parameters: Mapping[str, Parameter],
    saved: Mapping[str, NDArray],
    source: str,
    ctx: Any,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """Give parameters the arrays of their names. If anything does not fit, none of them changes."""
    matched = {name: parameters[name] for name in saved if name in parameters}
    supplied = set(matched.values())  # a shared parameter needs only one of its names
    missing = [name for name, parameter in parameters.items() if parameter not in supplied]
    if missing and not allow_missing:
        raise AssertionError(
            f"{source} lacks the parameters {some_of(missing)}; it has {some_of(saved)}. "
            "allow_missing=True leaves them as they are"
        )
    if len(matched) < len(saved) and not ignore_extra:
        raise ValueError(
            f"{source} has {some_of(name for name in saved if name not in matched)}, for which there are no "
            f"parameters among {some_of(parameters)}. ignore_extra=True skips them"
        )
    for name, parameter in matched.items():
        parameter._check_loadable(saved[name], ctx, cast_dtype, dtype_source)
    for name, parameter in matched.items():
        parameter._load_init(saved[name], ctx, cast_dtype, dtype_source)


class ParameterDict:
    """An ordered dictionary of parameters. `get` puts `prefix` before names, and looks in `shared` before creating."""

    _paths: Mapping[str, Parameter] = {}  # from `collect_params`: where the parameters are in their tree of blocks

    def __init__(self, prefix: str = "", shared: "ParameterDict | None" = None) -> None:
        self._prefix, self._shared = prefix, shared
        self._params: OrderedDict[str, Parameter] = OrderedDict()

    def __repr__(self) -> str:
        listed = "\n".join(f"  {parameter!r}" for parameter in self.values())
        return f"{self._prefix}{' ' if self._prefix else ''}(\n{listed}\n)"

    def __getitem__(self, key: str) -> Parameter:
        return self._params[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __contains__(self, key: object) -> bool:
        return key in self._params

    def items(self) -> ItemsView[str, Parameter]:
        return self._params.items()

    def keys(self) -> KeysView[str]:
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        return self._params.values()

    @property
    def prefix(self) -> str:
        """What `get` puts before a name."""
        return self._prefix

    def _find(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared:
            self._params[name] = self._shared[name]
        return self._params.get(name)

    def _add(self, parameter: Parameter) -> Any:
        parameter._is_listed = True
        self._params[parameter.name] = parameter
        return parameter

    def get(self, name: str, **kwargs: Any) -> Parameter:
        """The parameter `prefix + name`, created from `kwargs` if it is new. An old one must agree with them."""
        parameter = self._find(self._prefix + name)
        if parameter is None:
            return self._add(Parameter(self._prefix + name, **kwargs))
        for key, wanted in kwargs.items():
            present = getattr(parameter, key, None)
            if wanted is None:
                continue
            if present is None:
                setattr(parameter, key, wanted)
            elif key == "shape" and merge_shapes(present, as_shape(wanted) or ()) is not None:
                parameter.shape = wanted
            elif not (np.dtype(wanted) == np.dtype(present) if key == "dtype" else wanted == present):
                raise AssertionError(f"Parameter {parameter.name!r} exists with {key}={present}, not {wanted}")
        return parameter

    def get_constant(self, name: str, value: Any = None) -> Constant:
        """The constant `prefix + name`, created from `value` if it is new. An old one must have that value."""
        name = self._prefix + name
        constant = self._find(name)
        if constant is None:
            if value is None:
                raise KeyError(f"there is no constant {name!r} yet, so it needs a value")
            return self._add(Constant(name, value))
        if value is not None:
            if not isinstance(constant, Constant):
                raise AssertionError(f"{name!r} exists, as a parameter that is not constant")
            values = value.asnumpy() if isinstance(value, NDArray) else np.asarray(value, constant.value.dtype)
            if not np.array_equal(constant.value.asnumpy(), values, equal_nan=True):
                raise AssertionError(f"Constant {name!r} exists with another value")
        return constant  # type: ignore[return-value]

    def update(self, other: "ParameterDict | Mapping[str, Parameter]") -> None:
        """Add the parameters of `other`."""
        for name, parameter in other.items():
            if self._params.get(name, parameter) is not parameter:
                raise AssertionError(f"two different parameters are named {name!r}; give their blocks other prefixes")
        self._params.update(other.items())

    def initialize(self, init: Any = None, ctx: Any = None, verbose: bool = False, force_reinit: bool = False) -> None:
        """Initialize every parameter. `init`, by default `mx.init.Uniform()`, serves those without their own."""
        from mxnet import initializer

        init = initializer.Uniform() if init is None else initializer.create(init) if isinstance(init, str) else init
        if verbose:
            init.set_verbosity(verbose=True)
        for parameter in self.values():
            parameter.initialize(None, ctx, init, force_reinit=force_reinit)

    def zero_grad(self) -> None:
        """Clear every parameter's gradients."""
        for parameter in self.values():
            parameter.zero_grad()

    def reset_ctx(self, ctx: Any) -> None:
        """Move every parameter to other contexts."""
        for parameter in self.values():
            parameter.reset_ctx(ctx)

    def reset_device(self, device: Any) -> None:
        """Gluon 2's name for `reset_ctx`."""
        self.reset_ctx(device)

    def list_ctx(self) -> list[Context]:
        """Every context that one of the parameters is on."""
        return list(dict.fromkeys(ctx for parameter in self.values() for ctx in parameter.list_ctx()))

    def list_device(self) -> list[Context]:
        """Gluon 2's name for `list_ctx`."""
        return self.list_ctx()

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute of every parameter, as in `setattr("grad_req", "null")`."""
        for parameter in self.values():
            setattr(parameter, name, value)

    def save(self, filename: Any, strip_prefix: str = "") -> None:
        """Write the arrays under their full names, less `strip_prefix`."""
        if strangers := [name for name in self if not name.startswith(strip_prefix)]:
            raise ValueError(
                f"the prefix {strip_prefix!r} cannot be stripped from {some_of(strangers)}; "
                "their blocks were probably made outside `with self.name_scope():`"
            )
        write_arrays(filename, {name.removeprefix(strip_prefix): one._reduce() for name, one in self.items()})

    def load(
        self,
        filename: Any,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """`load_dict`, from a file that `save` or `HybridBlock.export` wrote."""
        saved = read_arrays(filename)
        self.load_dict(saved, ctx, allow_missing, ignore_extra, restore_prefix, filename, cast_dtype, dtype_source)

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: Any = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Take arrays by name, after `restore_prefix` is put before each. `filename` is for error messages.

        With `cast_dtype`, dtypes that differ become the "current" or the "saved" one, as `dtype_source` says.
        """
        saved = {
            restore_prefix + (name[4:] if name.startswith(ROLE_PREFIXES) else name): array
            for name, array in param_dict.items()
        }
        source = "the dictionary" if filename is None else f"the file {filename}"
        try:
            load_into(self._params, saved, source, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)
        except ValueError as error:
            raise AssertionError(str(error)) from None  # the type that callers of this method catch
