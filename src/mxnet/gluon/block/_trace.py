"""A traced block: its graph, and where the graph's arrays come from."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from glueball.backends import Device
from glueball.graph.node import Entry, Node, auxiliary_states, post_order, substitute
from glueball.runtime.array import Array
from glueball.runtime.compiled_graph import CompiledGraph
from mxnet import symbol
from mxnet._api import API_2
from mxnet._frontend.handles import lending
from mxnet._frontend.monitored import monitored_input_names
from mxnet.context import Context
from mxnet.gluon.block._nesting import fill
from mxnet.gluon.parameter import Parameter
from mxnet.ndarray import NDArray


def input_names(count: int) -> list[str]:
    return ["data"] if count == 1 else [f"data{index}" for index in range(count)]


class OperatorHook(NamedTuple):
    callback: Callable[..., Any]
    with_inputs: bool

    def observe(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        assert node.operator is not None
        names = monitored_input_names(node) if self.with_inputs else ()
        seen = [(f"{node.name}_{name}", array) for name, array in zip(names, inputs)]
        for name, array in (*seen, *zip(node.output_names(), outputs)):
            labels = name, node.operator.name
            with lending(array):
                self.callback(*(labels if API_2 else map(str.encode, labels)), array)


class Trace:
    """`heads` as a function of `inputs`. Its other variables stand for parameters, or for arrays that it keeps.

    `template` nests the results, and `classes` has the class of each. The parameters in `computed` are asked for
    their `data` in every call, because a subclass makes it (to drop weights out, for one).
    """

    def __init__(
        self,
        heads: Sequence[Entry],
        inputs: Sequence[Node],
        parameters: dict[Node, Parameter],
        template: Any,
        classes: Sequence[type[NDArray]],
        *,
        computed: dict[Node, Parameter] | None = None,
        constants: dict[Node, Any] | None = None,
    ) -> None:
        self.inputs, self.template, self.classes = list(inputs), template, list(classes)
        self._stored, self._computed = list(parameters.values()), list((computed or {}).values())
        self.parameters = parameters | (computed or {})
        self.constants = constants or {}
        variables = [*inputs, *parameters, *self.constants, *(computed or {})]
        stable = range(len(inputs), len(variables) - len(self._computed))
        self.graph = CompiledGraph(heads, variables, stable)
        self._class = self.classes[0] if classes else NDArray
        self._mixes_classes = len(set(classes)) > 1
        self._slots: dict[Device, list[tuple[Parameter, int]]] = {}

    def is_ready_on(self, device: Device) -> bool:
        return device in self._slots

    def prepare(self, device: Device) -> None:
        """Find the parameters' arrays. A parameter that changes its contexts drops the trace."""
        ctx = Context(*device)
        for parameter in self._stored:
            parameter.data(ctx)  # says what is wrong with it
        self._slots[device] = [(parameter, parameter._slot(ctx)) for parameter in self._stored]

    def arrays(self, inputs: Sequence[NDArray], device: Device) -> list[NDArray]:
        """One for each variable of the graph."""
        arrays = [*inputs, *[parameter._data[slot] for parameter, slot in self._slots[device]]]
        if self.constants:
            arrays += self.constants.values()
        if self._computed:
            arrays += [parameter.data(Context(*device)) for parameter in self._computed]
        return arrays

    def run(self, arrays: Sequence[NDArray], device: Device, hook: OperatorHook | None = None) -> Any:
        if hook is None:
            results = self.graph(arrays, self._class, None, device)
        else:
            results = self.graph.run_stepwise(arrays, self._class, hook.observe, device)
        if self._mixes_classes:
            results = [x if type(x) is cls else cls._alias_of(x) for x, cls in zip(results, self.classes)]
        return fill(self.template, iter(results))

    def exported(self) -> tuple[list[symbol.Symbol], symbol.Symbol, dict[str, NDArray]]:
        """The inputs, a graph whose variables have unique names, and their arrays as "arg:name" or "aux:name"."""
        sources: dict[Node, Any] = self.parameters | self.constants
        used = [node for node in self.graph.nodes if node in sources]
        counts = Counter(node.name for node in self.inputs)
        reserved = {*counts, *(node.name for node in used)}
        variables: dict[int, Entry] = {}
        values: dict[Node, NDArray] = {}
        for node in used:
            source, name = sources[node], node.name
            if id(source) in variables:
                continue
            while counts[node.name] and name in reserved:  # Gluon 2 calls many parameters just "weight"
                name = f"{node.name}{counts[node.name]}"
                counts[node.name] += 1
            counts[node.name] += not counts[node.name]
            reserved.add(name)
            if isinstance(source, Parameter):
                variable, value = source._new_var(name), source._reduce()
            else:
                variable, value = symbol.var(name, shape=source.shape, dtype=source.dtype), source
            [variables[id(source)]] = [entry] = variable._heads
            entry.node.attrs = node.attrs | entry.node.attrs
            values[entry.node] = value
        heads = substitute(self.graph.heads, {node: variables[id(sources[node])] for node in used})
        states = auxiliary_states(post_order(heads))
        arrays = {f"{'aux' if node in states else 'arg'}:{node.name}": value for node, value in values.items()}
        return [symbol.Symbol([Entry(node)]) for node in self.inputs], symbol.Symbol(heads), arrays
