"""`Block.save` and `Block.load`: a tree's layout as JSON, beside its parameters.

Each block is an object under the key `<class in lower case><position in the tree, parents first>`.
"""

import itertools
import json
import os
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from glueball.core.interrupts import interrupts_held
from glueball.formats.files import reading, replacing
from mxnet.base import MXNetError


def _key(block: Any, positions: Iterator[int]) -> str:
    return f"{type(block).__name__.lower()}{next(positions)}"


def _describe(block: Any, positions: Iterator[int]) -> dict[str, Any]:
    key = _key(block, positions)
    fields = {"orig_name": block.name, "children": {child.name: name for name, child in block._child_blocks.items()}}
    if hasattr(block, "_traces"):
        trace = block._traces.symbolic if block._active else None
        fields["hybridized"] = trace is not None
        if trace is not None:
            inputs, graph, _ = trace.exported()
            fields |= {"in_format": block._in_format, "out_format": block._out_format}
            fields |= {"inputs": [variable.tojson() for variable in inputs], "symbol": graph.tojson()}
        fields["active"] = block._active  # also for a block without a graph of symbols
    fields["keys"] = list(block._child_blocks)  # "children" loses one of two children with the same name
    for child in block._child_blocks.values():
        fields |= _describe(child, positions)
    return {key: fields}


def save(root: Any, prefix: Any) -> None:
    layout = json.dumps(_describe(root, itertools.count()))
    with interrupts_held():  # the two files belong together
        root.save_parameters(f"{os.fspath(prefix)}-model.params")
        with replacing(f"{os.fspath(prefix)}-model.json") as file:
            file.write(layout.encode())


def _match(block: Any, parent: dict[str, Any], positions: Iterator[int], path: str) -> list[tuple[Any, Any, list[str]]]:
    """Each block, parents first, with its saved fields and the keys that its children had."""
    key = _key(block, positions)
    if key not in parent:
        raise ValueError(f"{path} was saved from another network: it has no {type(block).__name__} for {block.name!r}")
    fields = parent[key]
    below = [_match(child, fields, positions, path) for child in block._child_blocks.values()]
    keys = fields.get("keys") or [fields["children"][subtree[0][1]["orig_name"]] for subtree in below]
    if len(keys) != len(below):
        raise ValueError(f"{path} was saved from another network: {block.name!r} had {len(keys)} children")
    return [(block, fields, keys), *itertools.chain.from_iterable(below)]


def load(root: Any, prefix: Any) -> None:
    """Graphs are not read back: the blocks' own code makes them again at the next call."""
    path = f"{os.fspath(prefix)}-model.json"
    with reading(path) as file:
        try:
            layout = json.load(file)  # from bytes, so that a BOM is passed over
        except (ValueError, RecursionError) as error:
            raise MXNetError(f"{path}: not JSON: {error}") from None
    matches = _match(root, layout, itertools.count(), path)
    before = [(block, block._child_blocks) for block, _, _ in matches]
    for block, _, keys in matches:  # parameters are saved by these keys, which may hold automatic names
        block._children = OrderedDict(zip(keys, block._child_blocks.values()))
    try:
        root.load_parameters(f"{os.fspath(prefix)}-model.params")
    except Exception:
        for block, children in before:
            block._children = children
        raise
    for block, fields, _ in matches:
        if fields.get("active", fields.get("hybridized")):
            block.hybridize()
