"""The operators that own subgraphs: `_foreach`, `_while_loop` and `_cond`, with MXNet's attributes.

They are registered here, above `glueball.ops`, because their bodies lower graphs.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from glueball.core import primitives as p
from glueball.core.errors import require
from glueball.core.extents import Shape, agree, is_known
from glueball.core.primitives.branch import bounded_while, branch
from glueball.core.primitives.loop import scan
from glueball.core.tensor import Tensor, Type
from glueball.graph.node import Subgraph
from glueball.graph.subgraphs import InnerGraph, Subgraphs, infer_inputs
from glueball.ops import context
from glueball.ops.attributes import Ints
from glueball.ops.record import Updated, operator


def _key_for(*graphs: InnerGraph) -> list[Tensor]:
    return [context.random_key()] if any(inner.is_random for inner in graphs) else []


def _unpacked(subgraphs: Sequence[Subgraph], count: int) -> Sequence[Subgraph]:
    require(len(subgraphs) == count, f"it needs {count} subgraphs, not {len(subgraphs)}")
    return subgraphs


def _input_names(at: Any) -> list[str]:
    return [f"arg{index}" for index in range(at.num_args - len(at.subgraphs))]  # MXNet counts the subgraphs too


def _named(sized: Mapping[int, Any]) -> dict[str, Any]:
    return {f"arg{source}": shape for source, shape in sized.items()}


def _others(count: int, *taken: Iterable[int]) -> list[int]:
    return sorted(set(range(count)).difference(*taken))


def _foreach_sources(
    in_data_locs: Sequence[int], in_state_locs: Sequence[int], remain_locs: Sequence[int]
) -> list[int]:
    """The attributes place each of the node's inputs in the subgraph; this is the other way round."""
    places = (*in_data_locs, *in_state_locs, *remain_locs)
    require(in_data_locs and sorted(places) == list(range(len(places))), f"the locations {places} are not in order")
    return sorted(range(len(places)), key=places.__getitem__)


def _item_shape(shape: Shape) -> Shape:
    require(shape, "the data must have an axis to loop over")
    return shape[1:] or (() if context.is_np_shape() else (1,))


def _foreach_sizes(at: Any, *shapes: Shape | None) -> dict[str, Any]:
    count = len(at.in_data_locs)
    items = [None if shape is None else _item_shape(shape) for shape in shapes[:count]]
    sources = _foreach_sources(at.in_data_locs, at.in_state_locs, at.remain_locs)
    states = range(count, count + len(at.in_state_locs))
    sized = infer_inputs(_unpacked(at.subgraphs, 1)[0], sources, [*items, *shapes[count:]], states)
    length = next((shape[0] for shape in shapes[:count] if shape and is_known(shape[0])), None)
    for source, shape in enumerate(shapes[:count]):
        if source in sized:
            sized[source] = (length,) if shape is not None and len(shape) == 1 else (length, *sized[source])
    return _named(sized)


@operator("_foreach", inputs=_input_names, outputs=lambda at: at.num_outputs, sizes=_foreach_sizes)
def foreach(
    *data: Tensor,
    num_args: int,
    num_outputs: int,
    num_out_data: int,
    in_state_locs: Ints,
    in_data_locs: Ints,
    remain_locs: Ints,
    subgraphs: Subgraphs,
) -> Updated:
    """Run a subgraph on each row of the first inputs, passing states along. See `mx.sym.contrib.foreach`."""
    [body] = _unpacked(subgraphs, 1)
    rows, states = range(len(in_data_locs)), range(len(in_data_locs), len(in_data_locs) + len(in_state_locs))
    sources = _foreach_sources(in_data_locs, in_state_locs, remain_locs)
    fits = len(sources) == len(data) and len(body.heads) == num_outputs == num_out_data + len(states)
    require(fits, "the counts of its inputs and outputs do not fit its subgraph")
    types = [Type(_item_shape(x.shape), x.dtype) if at in rows else x.type for at, x in enumerate(data)]
    inner = InnerGraph(body, sources, types)
    mutated = [at for at in inner.changed if at >= states.stop]
    carried, fixed = [*states, *mutated], _others(len(data), rows, states, mutated)
    length = data[0].shape[0]
    for at in rows:
        length = agree(length, data[at].shape[0], "all the data must have one length")

    def step(carries: list[Tensor], items: list[Tensor], constants: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        values = dict(zip(carried, carries)) | dict(zip(fixed, constants))
        values |= {at: p.reshape(items[at], types[at].shape) for at in rows}
        results = inner(values, constants[len(fixed) :], items[-1])
        return [*results[num_out_data:], *(values[at] for at in mutated)], results[:num_out_data]

    finals, stacks = scan(
        step,
        [data[at] for at in carried],
        [*data[: len(rows)], p.iota(length)],
        [*(data[at] for at in fixed), *_key_for(inner)],
        keep=context.is_training(),
    )
    return Updated([*stacks, *finals[: len(states)]], dict(zip(mutated, finals[len(states) :])))


def _loop_variables(func_input_locs: Sequence[int], func_var_locs: Sequence[int]) -> list[int]:
    require(all(0 <= at < len(func_input_locs) for at in func_var_locs), "func_var_locs must index func_input_locs")
    return [func_input_locs[at] for at in func_var_locs]


def _while_sizes(at: Any, *shapes: Shape | None) -> dict[str, Any]:
    test, body = _unpacked(at.subgraphs, 2)
    variables = _loop_variables(at.func_input_locs, at.func_var_locs)
    sized = infer_inputs(test, at.cond_input_locs, shapes)
    return _named(sized | infer_inputs(body, at.func_input_locs, shapes, variables))


@operator("_while_loop", inputs=_input_names, outputs=lambda at: at.num_outputs, sizes=_while_sizes)
def while_loop(
    *data: Tensor,
    num_args: int,
    num_outputs: int,
    num_out_data: int,
    max_iterations: int,
    cond_input_locs: Ints,
    func_input_locs: Ints,
    func_var_locs: Ints,
    subgraphs: Subgraphs,
) -> Updated:
    """Run one subgraph for as long as another gives true. See `mx.sym.contrib.while_loop`."""
    test_graph, body_graph = _unpacked(subgraphs, 2)
    variables, types = _loop_variables(func_input_locs, func_var_locs), [x.type for x in data]
    fits = len(test_graph.heads) == 1 and len(body_graph.heads) == num_outputs == num_out_data + len(variables)
    require(fits, "the count of its outputs does not fit its subgraphs")
    require(0 <= max_iterations < 1 << 62, f"max_iterations must be a count, not {max_iterations}")
    test, body = InnerGraph(test_graph, cond_input_locs, types), InnerGraph(body_graph, func_input_locs, types)
    require(not test.changed, "the condition cannot change auxiliary states")
    mutated = [at for at in body.changed if at not in variables]
    carried, fixed = [*variables, *mutated], _others(len(data), variables, mutated)

    def by_position(carries: list[Tensor], constants: list[Tensor]) -> dict[int, Tensor]:
        return dict(zip(carried, carries)) | dict(zip(fixed, constants))

    def holds(iteration: Tensor, carries: list[Tensor], constants: list[Tensor]) -> Tensor:
        return test(by_position(carries, constants), constants[len(fixed) :], 2 * iteration)[0]

    def step(iteration: Tensor, carries: list[Tensor], constants: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        values = by_position(carries, constants)
        results = body(values, constants[len(fixed) :], 2 * iteration + 1)
        return [*results[num_out_data:], *(values[at] for at in mutated)], results[:num_out_data]

    constants = [*(data[at] for at in fixed), *_key_for(test, body)]
    finals, stacks = bounded_while(holds, step, [data[at] for at in carried], constants, max_iterations)
    return Updated([*stacks, *finals[: len(variables)]], dict(zip(mutated, finals[len(variables) :])))


def _cond_sizes(at: Any, *shapes: Shape | None) -> dict[str, Any]:
    sized: dict[int, Any] = {}
    places = (at.cond_input_locs, at.then_input_locs, at.else_input_locs)
    for subgraph, sources in zip(_unpacked(at.subgraphs, 3), places):
        sized |= infer_inputs(subgraph, sources, shapes)
    return _named(sized)


@operator("_cond", inputs=_input_names, outputs=lambda at: at.num_outputs, sizes=_cond_sizes)
def cond(
    *data: Tensor,
    num_args: int,
    num_outputs: int,
    cond_input_locs: Ints,
    then_input_locs: Ints,
    else_input_locs: Ints,
    subgraphs: Subgraphs,
) -> Updated:
    """Run one of two subgraphs, as a third decides. See `mx.sym.contrib.cond`."""
    counts = [len(subgraph.heads) for subgraph in _unpacked(subgraphs, 3)]
    require(counts == [1, num_outputs, num_outputs], "the count of its outputs does not fit its subgraphs")
    types = [x.type for x in data]
    places = (cond_input_locs, then_input_locs, else_input_locs)
    test, then, otherwise = (InnerGraph(subgraph, sources, types) for subgraph, sources in zip(subgraphs, places))
    require(not test.changed, "the condition cannot change auxiliary states")
    mutated, key = sorted({*then.changed, *otherwise.changed}), _key_for(test, then, otherwise)

    def run(inner: InnerGraph, operands: list[Tensor]) -> list[Tensor]:
        values = dict(enumerate(operands))
        return [*inner(values, operands[len(data) :], 1), *(values[at] for at in mutated)]

    [condition] = test(dict(enumerate(data)), key)
    results = branch(condition, lambda x: run(then, x), lambda x: run(otherwise, x), [*data, *key])
    return Updated(results[:num_outputs], dict(zip(mutated, results[num_outputs:])))
