"""`foreach`, `while_loop` and `cond` on symbols: each calls the user's functions once and keeps them as subgraphs."""

from collections.abc import Callable, Sequence
from typing import Any

from glueball.graph.node import Entry, Node, Subgraph, next_serial
from glueball.graph.rewrites import cut
from glueball.ops import OPERATORS
from mxnet._frontend.nesting import iteration_limit, leaves, refilled, step_results
from mxnet._frontend.symbolic import make_node
from mxnet.attribute import AttrScope
from mxnet.base import _as_list
from mxnet.symbol.symbol import Symbol


def _symbols(nest: Any, what: str) -> list[Symbol]:
    """One symbol for each output of those in the nest."""
    return [output for symbol in leaves(nest, Symbol, what) for output in _outputs(symbol)]


def _outputs(symbol: Symbol) -> list[Symbol]:
    return [type(symbol)([entry]) for entry in symbol._heads]


def _ungrouped(nest: Any) -> Any:
    """With a list in the place of each symbol that has several outputs, as the operator gives on arrays."""
    if isinstance(nest, (list, tuple)):
        return [_ungrouped(part) for part in nest]
    return _outputs(nest) if isinstance(nest, Symbol) and len(nest._heads) > 1 else nest


def _entries(nest: Any, what: str) -> list[Entry]:
    return [symbol._heads[0] for symbol in _symbols(nest, what)]


def _like(nest: Any, entries: Sequence[Entry]) -> Any:
    """Symbols for `entries`, nested like those in `nest` and of their classes."""
    nest = _ungrouped(nest)
    return refilled(nest, [type(old)([entry]) for old, entry in zip(_symbols(nest, "symbols"), entries)])


class _Body:
    """A subgraph being made. It takes in the nodes made from now on; older ones stay outside, as inputs."""

    def __init__(self, label: str) -> None:
        self.label = AttrScope._unique_subgraph_name(label)
        self.parameters: list[Node] = []
        self.first_serial = next_serial()

    def stand_ins(self, nest: Any, what: str) -> tuple[Any, list[Entry]]:
        """A nest of variables that belong to the subgraph, and their entries."""
        start = len(self.parameters)
        self.parameters += [Node(None, f"{self.label}_input{start + at}") for at in range(len(_symbols(nest, what)))]
        entries = [Entry(node) for node in self.parameters[start:]]
        return _like(nest, entries), entries

    def node(self, operator_name: str, *inputs: Entry) -> Entry:
        return Entry(make_node(OPERATORS[operator_name], f"{self.label}_{operator_name}", inputs, {}, {}))

    def unused(self, heads: Sequence[Entry]) -> set[Entry]:
        return set(map(Entry, self.parameters)) - set(cut(heads, self.first_serial)[1])

    def keeping(self, old: Sequence[Entry], new: Sequence[Entry], others: Sequence[Entry]) -> list[Entry]:
        """The new states, each tied to its old one if nothing reads that: the format needs a place for every state."""
        unused = self.unused([*others, *new])
        return [self.node("_identity_with_attr_like_rhs", b, a) if a in unused else b for a, b in zip(old, new)]

    def close(self, heads: Sequence[Entry]) -> tuple[Subgraph, list[Entry]]:
        """The subgraph, and for each of its inputs the stand-in or the outer entry that it is."""
        distinct: dict[Entry, None] = {}  # MXNet needs each output to be an array of its own
        for head in heads:
            is_own = head.node.operator is not None and head.node.serial >= self.first_serial and head not in distinct
            distinct[head if is_own else self.node("_copy", head)] = None
        return cut(list(distinct), self.first_serial)


def _add_node(
    operator_name: str, inputs: Sequence[Entry], subgraphs: Sequence[Subgraph], **attributes: Any
) -> list[Entry]:
    attributes |= {"num_args": len(inputs) + len(subgraphs), "subgraphs": tuple(subgraphs)}
    return make_node(OPERATORS[operator_name], operator_name, inputs, {}, attributes).outputs()


def foreach(body: Callable[[Any, Any], Any], data: Any, init_states: Any, name: str = "foreach") -> tuple[Any, Any]:
    """A loop of `body(row, states)`, which returns `(outputs, new_states)`, over the rows of `data`.

    Returns the outputs, stacked along a new first axis, and the last states. Each may be nested lists of symbols.
    """
    inside = _Body(name)
    row, rows = inside.stand_ins(data, "data")
    given, states = inside.stand_ins(init_states, "init_states")
    if not rows:
        raise ValueError(f"{name} needs data to loop over")
    outputs, following = step_results(_ungrouped(body(row, given)), Symbol, len(states))
    stacked = _entries(outputs, "a loop's outputs")
    carried = inside.keeping(states, _entries(following, "a loop's new states"), stacked)
    # Data that only sets the length needs a place in the subgraph too, so it gets an output that nobody reads.
    unused = inside.unused([*stacked, *carried])
    stacked += [inside.node("size_array", entry) for entry in rows if entry in unused]
    subgraph, sources = inside.close([*stacked, *carried])
    place = {entry: index for index, entry in enumerate(sources)}
    own = {*rows, *states}
    free = [entry for entry in sources if entry not in own]
    results = _add_node(
        "_foreach",
        [*_entries(data, "data"), *_entries(init_states, "init_states"), *free],
        [subgraph],
        num_outputs=len(subgraph.heads),
        num_out_data=len(stacked),
        in_data_locs=[place[entry] for entry in rows],
        in_state_locs=[place[entry] for entry in states],
        remain_locs=[place[entry] for entry in free],
    )
    return _like(outputs, results), _like(following, results[len(stacked) :])


def _locations(sources: Sequence[Entry], inputs: dict[Any, int], numbered: Sequence[Entry] = ()) -> list[int]:
    """The position of each source among `inputs`, which grows. A loop variable is known there by its number."""
    number = {entry: index for index, entry in enumerate(numbered)}
    return [inputs.setdefault(number.get(entry, entry), len(inputs)) for entry in sources]


def while_loop(
    cond: Callable[..., Any],
    func: Callable[..., Any],
    loop_vars: Any,
    max_iterations: Any = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """A loop of `func(*loop_vars)`, which returns `(outputs, new_loop_vars)`, while `cond(*loop_vars)` is true.

    Returns the outputs, stacked and padded with zeros to `max_iterations` rows, and the last loop variables.
    """
    limit, initial = iteration_limit(max_iterations), _entries(loop_vars, "loop_vars")
    if not initial:
        raise ValueError(f"{name} needs at least one loop variable")
    inputs: dict[Any, int] = {}

    test = _Body(f"{name}_cond")
    given, variables = test.stand_ins(loop_vars, "loop_vars")
    test_graph, sources = test.close(_condition(cond(*_as_list(given))))
    test_locations = _locations(sources, inputs, variables)

    step = _Body(f"{name}_func")
    given, variables = step.stand_ins(loop_vars, "loop_vars")
    outputs, following = step_results(_ungrouped(func(*_as_list(given))), Symbol, len(initial))
    stacked = _entries(outputs, "a loop's outputs")
    step_graph, sources = step.close([*stacked, *step.keeping(variables, _entries(following, "loop_vars"), stacked)])
    step_locations = _locations(sources, inputs, variables)

    results = _add_node(
        "_while_loop",
        [initial[key] if isinstance(key, int) else key for key in inputs],
        [test_graph, step_graph],
        num_outputs=len(step_graph.heads),
        num_out_data=len(stacked),
        max_iterations=limit,
        cond_input_locs=test_locations,
        func_input_locs=step_locations,
        func_var_locs=[sources.index(entry) for entry in variables],
    )
    return _like(outputs, results), _like(loop_vars, results[len(stacked) :])


def _condition(symbol: Any) -> list[Entry]:
    found = _entries(symbol, "a condition")
    if len(found) != 1:
        raise ValueError(f"a condition must be one symbol, not {len(found)}")
    return found


def cond(pred: Any, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond") -> Any:
    """What `then_func()` gives if the one element of `pred` is not zero, and otherwise what `else_func()` gives.

    Both must give the same shapes and dtypes. Only the chosen one is computed.
    """
    parts = [_Body(f"{name}_pred").close(_condition(pred))]
    for label, function in (("then", then_func), ("else", else_func)):
        arm = _Body(f"{name}_{label}")
        outputs = function()
        parts.append(arm.close(_entries(outputs, "a branch's outputs")))
    counts = [len(subgraph.heads) for subgraph, _ in parts[1:]]
    if counts[0] != counts[1] or not counts[0]:
        raise ValueError(f"{name}: both branches must give as many outputs, and at least one, not {counts}")
    inputs: dict[Any, int] = {}
    locations = [_locations(sources, inputs) for _, sources in parts]
    results = _add_node(
        "_cond",
        list(inputs),
        [subgraph for subgraph, _ in parts],
        num_outputs=counts[0],
        **dict(zip(("cond_input_locs", "then_input_locs", "else_input_locs"), locations)),
    )
    return _like(outputs, results)
