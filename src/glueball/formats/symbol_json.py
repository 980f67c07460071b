"""MXNet's `-symbol.json` files, from version 0.7 on. docs/formats.md has the layout."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

from glueball.core.dtypes import BY_CODE
from glueball.core.errors import MXNetError, require
from glueball.graph.node import HIDDEN_KEYS, Entry, Node, Subgraph, is_annotation, is_attribute, post_order, stored_key
from glueball.ops import Operator, find_operator
from glueball.ops.attributes import literal, to_text

_WRITES_DEFAULTS = 20000
DEEPEST_SUBGRAPH = 32
MOST_PORTS = 1 << 17  # outputs of one node, and inputs that it claims but does not list

_WRITTEN_VERSION = 10901
_UNVERSIONED = 800
_ARGMAX_AXIS_CHANGED = 905  # before it, axis=-1 meant all axes


def dumps(heads: Sequence[Entry], np_shape: bool) -> str:
    """One line for each node, so that files compare well."""
    graph = _encode(heads)
    graph["attrs"] = ({"is_np_shape": ["int", 1]} if np_shape else {}) | {"mxnet_version": ["int", _WRITTEN_VERSION]}
    encode = json.JSONEncoder(ensure_ascii=False).encode  # MXNet's reader knows no \u escapes
    nodes = ",\n".join(f"    {encode(node)}" for node in graph.pop("nodes"))
    rest = ",\n".join(f"  {encode(key)}: {encode(value)}" for key, value in graph.items())
    return f'{{\n  "nodes": [\n{nodes}\n  ],\n{rest}\n}}'


def _encode(heads: Sequence[Entry]) -> dict[str, Any]:
    nodes = post_order(heads)
    position = {node: index for index, node in enumerate(nodes)}
    versions: dict[Node, int] = {}  # how often each variable has been mutated so far

    def reference(entry: Entry) -> list[int]:
        return [position[entry.node], entry.output, versions.get(entry.node, 0)]

    encoded = []
    for node in nodes:
        for mutated in node.mutated_positions():
            if (state := node.inputs[mutated].node).operator is None:
                versions[state] = versions.get(state, 0) + 1
        fields: dict[str, Any] = {"op": node.operator.name if node.operator else "null", "name": node.name}
        if node.attrs:
            fields["attrs"] = dict(sorted(node.attrs.items()))
        fields["inputs"] = [reference(entry) for entry in node.inputs]
        if node.subgraphs:
            fields["subgraphs"] = [_encode(subgraph.heads) for subgraph in node.subgraphs]
        encoded.append(fields)
    return {
        "nodes": encoded,
        "arg_nodes": [position[node] for node in nodes if node.operator is None],
        "node_row_ptr": list(itertools.accumulate((node.output_count() for node in nodes), initial=0)),
        "heads": [[position[node], index, 0] for node, index in heads],
    }


def _parsed(text: str | bytes, source: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text, strict=False)
    except json.JSONDecodeError as error:
        raise MXNetError(f"{source}: at line {error.lineno}, column {error.colno}: not JSON: {error.msg}") from None
    except UnicodeDecodeError as error:
        raise MXNetError(f"{source}: at byte {error.start}: not a symbol file, which is UTF-8 text") from None
    except (RecursionError, ValueError):
        raise MXNetError(f"{source}: not a symbol file: its nesting or one of its numbers is too large") from None


def loads(text: str | bytes, np_shape: bool, source: str) -> list[Entry]:
    """The graph's heads, for use with or without NumPy shapes. `source` stands for the file in errors."""
    graph = _parsed(text, source)
    try:
        return _Decoder(graph, np_shape).graph(graph, 0)
    except MXNetError as error:
        raise MXNetError(f"{source}: {error}") from None


def loads_as_saved(text: str | bytes, source: str) -> tuple[list[Entry], bool]:
    """The graph's heads, and whether it was saved with NumPy shapes, which it then needs."""
    heads, header = loads(text, False, source), _parsed(text, source).get("attrs", {})
    return (loads(text, True, source), True) if header.get("is_np_shape") == ["int", 1] else (heads, False)


def _field(holder: Any, key: str, kind: type, default: Any = None) -> Any:
    require(isinstance(holder, dict), f"expected an object with the field {key!r}")
    value = holder.get(key, default)
    require(isinstance(value, kind), f"the field {key!r} must be there, and be a {kind.__name__}")
    return value


class _Decoder:
    def __init__(self, graph: Any, np_shape: bool) -> None:
        header = _field(graph, "attrs", dict, {})
        self.version = self._header_number(header, "mxnet_version", _UNVERSIONED)
        self.zero_is_unknown = np_shape and not self._header_number(header, "is_np_shape", 0)

    @staticmethod
    def _header_number(header: dict[str, Any], key: str, default: int) -> int:
        pair = _field(header, key, list, ["int", default])
        require(len(pair) == 2 and isinstance(pair[1], int), f'the field {key!r} must be ["int", a number]')
        return pair[1]

    def graph(self, graph: Any, depth: int) -> list[Entry]:
        require(depth <= DEEPEST_SUBGRAPH, f"subgraphs are nested more than {DEEPEST_SUBGRAPH} deep")
        nodes: list[tuple[Node, int]] = []  # each with its number of outputs
        for index, fields in enumerate(_field(graph, "nodes", list)):
            try:
                node = self._node(fields, nodes, depth)
                nodes.append((node, node.output_count()))
                require(nodes[-1][1] <= MOST_PORTS, f"it has more than {MOST_PORTS} outputs")
            except MXNetError as error:
                name = f" ({fields['name']!r})" if isinstance(fields, dict) and "name" in fields else ""
                raise MXNetError(f"in node {index}{name}: {error}") from None
        heads = [_entry(reference, nodes, "head") for reference in _field(graph, "heads", list)]
        require(heads, "the graph has no heads")
        return heads

    def _node(self, fields: Any, earlier: Sequence[tuple[Node, int]], depth: int) -> Node:
        kind, name = _field(fields, "op", str), _field(fields, "name", str)
        attrs = {}
        for section in ("param", "attr", "attrs"):
            for key, value in _field(fields, section, dict, {}).items():
                attrs[stored_key(key)] = to_text(value)
        inputs = [_entry(reference, earlier, "input") for reference in _field(fields, "inputs", list, [])]
        if kind == "null":
            require(not inputs, "a variable cannot have inputs")
            return Node(None, name, self._variable_attrs(attrs))
        if kind == "_contrib_BatchNormWithReLU" and fields.get("subgraphs"):  # 2.0 saves a fusion under this name
            kind = "_sg_onednn_batch_norm"
        operator = find_operator(kind)
        if self.version < _ARGMAX_AXIS_CHANGED and operator.name in ("argmax", "argmin") and attrs.get("axis") == "-1":
            del attrs["axis"]
        if self.version >= _WRITES_DEFAULTS:  # among them are those of later options, such as Pooling's `output_size`
            attrs = {k: x for k, x in attrs.items() if x != "None" or is_annotation(k) or is_attribute(operator, k)}
        # Old files annotate an input on the operator, as in `weight_lr_mult`.
        for_inputs = {key: attrs.pop(key) for key in list(attrs) if _annotated_input(key, operator)}
        if "param" in fields:  # then `attr` holds users' notes, which today need underscores to sit on an operator
            for key in [key for key in fields.get("attr", ()) if key in attrs and not is_annotation(key)]:
                if not is_attribute(operator, key):
                    attrs[f"__{key}__"] = attrs.pop(key)
        subgraphs = [Subgraph(self.graph(graph, depth + 1)) for graph in _field(fields, "subgraphs", list, [])]
        node = Node(operator, name, attrs, inputs, subgraphs)
        _check_attributes(node, operator)
        _complete_inputs(node, operator, for_inputs)
        return node

    def _variable_attrs(self, attrs: dict[str, str]) -> dict[str, str]:
        if "__dtype__" in attrs:
            code = literal(attrs["__dtype__"])
            known = type(code) is int and -1 <= code < len(BY_CODE)
            require(known, f"there is no dtype number {attrs['__dtype__']!r}")
        shape = literal(attrs.get("__shape__", "None"))
        if shape is not None:
            extents = shape if isinstance(shape, (tuple, list)) else [shape]
            require(all(isinstance(extent, int) for extent in extents), f"{shape!r} is not a shape")
            if self.zero_is_unknown and not extents:
                del attrs["__shape__"]
            elif self.zero_is_unknown and 0 in extents:
                attrs["__shape__"] = str(tuple(extent or -1 for extent in extents))
        return attrs


def _entry(reference: Any, nodes: Sequence[tuple[Node, int]], role: str) -> Entry:
    if not (isinstance(reference, list) and len(reference) in (2, 3) and all(type(x) is int for x in reference)):
        raise MXNetError(f"each {role} must be [node, output] or [node, output, version]")
    position, output = reference[:2]
    if not 0 <= position < len(nodes):
        raise MXNetError(f"the {role} {reference} does not name an earlier node")
    node, count = nodes[position]
    if not 0 <= output < count:
        raise MXNetError(f"the {role} {reference} asks for an output that {node.name!r} does not have")
    return Entry(node, output)


def _annotated_input(key: str, operator: Operator) -> tuple[str, str] | None:
    """The input's name and the annotation, if `key` joins the two."""
    if key not in operator.attributes and key.endswith(HIDDEN_KEYS):
        for hidden in HIDDEN_KEYS:
            if key.endswith(f"_{hidden}"):
                return key.removesuffix(f"_{hidden}"), stored_key(hidden)
    return None


def _check_attributes(node: Node, operator: Operator) -> None:
    # MXNet takes any key on an operator that has no attributes.
    stray = {key: text for key, text in node.attrs.items() if not is_annotation(key)} if operator.attributes else {}
    if stray.keys() - node.given.keys():
        operator.parse(stray)
    require(not node.subgraphs or "subgraphs" in operator.attributes, f"{operator.name} takes no subgraphs")
    if operator.is_variadic or callable(operator.outputs):  # lists of names are built from such counts
        for key, value in vars(node.parsed).items():
            if type(value) is int and key.startswith(("num_", "sections", "indices_or_sections")):
                require(value <= max(MOST_PORTS, len(node.inputs) + 3), f"{key} cannot be more than {MOST_PORTS}")


def _complete_inputs(node: Node, operator: Operator, for_inputs: dict[str, str]) -> None:
    """Add the auxiliary states that files before 0.9 leave out, and annotate the input variables."""
    names = node.input_names()
    missing = names[len(node.inputs) :]
    if len(node.inputs) > len(names) or not set(missing) <= set(operator.mutated_inputs(node.parsed)):
        listed = ", ".join(names[:8])
        raise MXNetError(f"{operator.name} takes {len(names)} inputs ({listed}), but has {len(node.inputs)}")
    inherited = {key: text for key, text in node.attrs.items() if is_annotation(key)} if missing else {}
    node.inputs += [Entry(Node(None, f"{node.name}_{name}", inherited)) for name in missing]
    if not (operator.initializers or for_inputs):
        return
    variables = {name: entry.node for name, entry in zip(names, node.inputs) if entry.node.operator is None}
    for name in missing:
        if name in operator.initializers:
            variables[name].attrs["__init__"] = operator.initializers[name]
    for key, text in for_inputs.items():
        if (found := _annotated_input(key, operator)) and found[0] in variables:
            variables[found[0]].attrs[found[1]] = text
