"""Whether a graph is compiled or interpreted. It depends on the graph alone, so equal calls give equal bits."""

import os

from glueball.backends import Device, Executable, backend_for
from glueball.backends.interface import Conventions
from glueball.compiler.cost import work
from glueball.core.errors import MXNetError
from glueball.core.graph import Graph

# Below this much work, NumPy is done before planning would pay off. A single operator has less to gain.
# A block is hybridized to be called many times, while many an executor runs once.
BLOCK_THRESHOLD = 1 << 11
GRAPH_THRESHOLD = 1 << 14
OPERATOR_THRESHOLD = 1 << 17


def is_compiled(graph: Graph, threshold: int) -> bool:
    choice = os.environ.get("GLUEBALL_COMPILE") or "auto"
    if choice not in ("auto", "always", "never"):
        raise MXNetError(f"GLUEBALL_COMPILE must be auto, always or never, not {choice!r}")
    return choice == "always" or (choice == "auto" and work(graph) >= threshold)


def executable_for(graph: Graph, conventions: Conventions, device: Device, threshold: int) -> Executable:
    backend = backend_for(device)
    return (backend.compile if is_compiled(graph, threshold) else backend.interpret)(graph, conventions)
