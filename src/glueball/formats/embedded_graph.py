"""`_CachedOp`: a whole graph as one operator. It may come as JSON text, which is why it is registered here."""

import functools
from collections.abc import Sequence
from typing import Annotated

from glueball.core.errors import require
from glueball.core.tensor import Tensor
from glueball.formats import symbol_json
from glueball.graph.embedding import rules_of, run_inline
from glueball.graph.node import Subgraph
from glueball.graph.subgraphs import Subgraphs
from glueball.ops.record import Updated, operator


@functools.lru_cache(16)
def _parse_graph(text: str) -> Subgraph:
    return Subgraph(symbol_json.loads(str(text), False, "the subgraph of _CachedOp"))


def _graph(subgraph: Subgraph | None, subgraphs: Sequence[Subgraph]) -> Subgraph:
    found = subgraphs or ([] if subgraph is None else [subgraph])
    require(len(found) == 1, "_CachedOp needs one subgraph")
    return found[0]


@operator("_CachedOp", "_CachedOpThreadSafe", **rules_of(lambda at: _graph(at.subgraph, at.subgraphs)))
def cached_op(
    *data: Tensor,
    subgraph: Annotated[Subgraph, _parse_graph] | None = None,
    subgraphs: Subgraphs = (),
    static_alloc: bool = False,
    static_shape: bool = False,
) -> Updated:
    """The outputs of a graph whose variables, in order, are these inputs. The two flags are tuning hints."""
    return run_inline(_graph(subgraph, subgraphs), data)
