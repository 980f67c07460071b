"""Gluon 2's way of sharing parameters between blocks that are already built."""

from collections.abc import Iterator, Mapping
from typing import Any

from mxnet.gluon._shared import some_of
from mxnet.gluon.parameter import Parameter, ParameterDict
from mxnet.gluon.parameter._shapes import merge_shapes


def _slots(block: Any, start: str = "") -> Iterator[tuple[str, Any, str]]:
    """Each parameter's path, with the block and the attribute that hold it."""
    for attribute in block._reg_params:
        yield start + attribute, block, attribute
    for name, child in block._child_blocks.items():
        yield from _slots(child, f"{start}{name}.")


def _by_path(shared: Any) -> dict[str, Any]:
    if isinstance(shared, ParameterDict):
        members = set(shared.values())
        paths = {path: parameter for path, parameter in shared._paths.items() if parameter in members}
        return paths or {name.removeprefix(shared.prefix): parameter for name, parameter in shared.items()}
    if not isinstance(shared, Mapping) or not all(isinstance(one, Parameter) for one in shared.values()):
        raise ValueError(f"share_parameters takes collect_params(), or parameters by their paths, not {shared!r}")
    return dict(shared)


def share(block: Any, shared: Any) -> list[str]:
    """Put the parameters in their slots, or none if one does not fit. Returns the paths that have no slot."""
    offered = _by_path(shared)
    taken = {path: (owner, attribute) for path, owner, attribute in _slots(block) if path in offered}
    shapes = {}
    for path, (owner, attribute) in taken.items():
        own = owner._reg_params[attribute]
        if own.shape is not None:
            shapes[path] = merge_shapes(offered[path].shape, own.shape)
            if shapes[path] is None:
                raise ValueError(f"{some_of([path])} has the shape {own.shape}, and cannot share {offered[path].shape}")
    for path, (owner, attribute) in taken.items():
        if path in shapes and not offered[path]._has_full_shape:
            offered[path].shape = shapes[path]
        setattr(owner, attribute, offered[path])
    return [path for path in offered if path not in taken]
