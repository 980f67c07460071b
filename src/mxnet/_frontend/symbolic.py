"""Calling an operator on symbols: adding a node to the operator graph."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from glueball.core.errors import MXNetError
from glueball.graph.node import Entry, Node, is_annotation, is_attribute, stored_key
from glueball.ops import OPERATORS, Operator
from glueball.ops.attributes import to_text
from mxnet._frontend.functions import arrange_inputs, split_arguments
from mxnet.attribute import AttrScope
from mxnet.name import NameManager

TRAILING = ("name", "attr", "out")


class Heads:
    """The base of `Symbol`: some outputs of an operator graph."""

    __slots__ = ("__weakref__", "_heads")

    def __init__(self, heads: Sequence[Entry] | None) -> None:
        self._heads = list(heads or ())  # MXNet's pickles pass None, and then set the state


def annotations(attr: Mapping[str, Any] | None) -> dict[str, str]:
    """The current scope's annotations and `attr`, as a node stores them."""
    return {stored_key(key): to_text(value) for key, value in AttrScope.current.get(attr).items()}


def _none_means_default(operator: Operator, key: str) -> bool:
    if key not in operator.attributes:
        return key == operator.count_attribute
    return operator.attributes[key].default is None or operator.parse_one(key, None) is not None


def make_node(
    operator: Operator,
    hint: str,
    positional: Sequence[Entry | None],
    named: dict[str, Entry | None],
    attributes: Mapping[str, Any],
    name: str | None = None,
    attr: Mapping[str, Any] | None = None,
) -> Node:
    """A named node. Each input that is not given becomes a variable with the node's name and attributes."""
    texts = annotations(attr)
    if operator.attributes and (stray := [key for key in texts if not is_annotation(key)]):
        operator.parse(dict(attributes) | {key: texts[key] for key in stray})  # MXNet could not load such a node
    for key, value in attributes.items():
        if key == "subgraphs" or (value is None and _none_means_default(operator, key)):
            continue
        if not is_attribute(operator, key) and not is_annotation(stored_key(key)):
            operator.parse({key: value})  # refuses it, and lists the attributes that there are
        texts[stored_key(key)] = to_text(value)
    node = Node(operator, NameManager.current.get(name, hint.lower()), texts, (), attributes.get("subgraphs", ()))
    count = sum(entry is not None for entry in (*positional, *named.values()))
    if operator.count_attribute:
        node.attrs.setdefault(operator.count_attribute, str(count))
    names = operator.input_names(node.parsed, count)
    for input_name, entry in zip(names, arrange_inputs(operator, names, positional, named)):
        if entry is None:
            entry = Entry(Node(None, f"{node.name}_{input_name}", node.attrs))
        if input_name in operator.initializers and entry.node.operator is None:
            entry.node.attrs.setdefault("__init__", operator.initializers[input_name])
        node.inputs.append(entry)
    return node


def _single(operator: Operator, symbol: Heads | None) -> Entry | None:
    if symbol is not None and len(symbol._heads) != 1:
        raise MXNetError(f"{operator.name}: an input must be one output, not a group of {len(symbol._heads)}")
    return None if symbol is None else symbol._heads[0]


def call_function(operator: Operator, hint: str, args: tuple[Any, ...], kwargs: dict[str, Any], cls: type) -> Any:
    """A symbol of class `cls` for the outputs of a new node, from the arguments of a generated function."""
    positional, named = split_arguments(operator, args, kwargs, Heads, TRAILING)
    name, attr = kwargs.pop("name", None), kwargs.pop("attr", None)
    if (out := kwargs.pop("out", None)) is not None:
        if not any(out is symbol for symbol in (*positional, *named.values())):
            raise TypeError(f"{operator.name}: a symbol has no memory, so out= cannot be used")
        # Code that serves arrays too asks for work in place this way. Plans do that unasked.
        warnings.warn(f"{operator.name}: out= leaves a symbol as it is; go on with the result", stacklevel=4)
    if named and not (operator.declared_inputs or operator.is_variadic):  # MXNet let these pass, so programs pass them
        warnings.warn(f"{operator.name} has no inputs, so {', '.join(map(repr, named))} has no effect", stacklevel=4)
        named = {}
    entries = [_single(operator, symbol) for symbol in positional]
    by_name = {key: _single(operator, symbol) for key, symbol in named.items()}
    return cls(make_node(operator, hint, entries, by_name, kwargs, name, attr).outputs())


def apply(operator_name: str, cls: type, /, *inputs: Heads, **attributes: Any) -> Any:
    """`call_function`, by the operator's name: the form for hand-written functions and methods."""
    return call_function(OPERATORS[operator_name], operator_name, inputs, attributes, cls)
