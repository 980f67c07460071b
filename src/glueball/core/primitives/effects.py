"""Which nodes do more than compute their results."""

from glueball.core.primitives.branch import BRANCH
from glueball.core.primitives.custom import HOST_CALL
from glueball.core.primitives.loop import SCAN
from glueball.core.tensor import Tensor


def calls_host(node: Tensor) -> bool:
    """Whether running it runs Python code, which may keep state. Such a node is neither merged nor kept for later."""
    if node.primitive is SCAN:
        return any(map(calls_host, node.params["loop"].step.nodes))
    if node.primitive is BRANCH:
        return any(calls_host(inner) for arm in node.params["choice"].arms for inner in arm.nodes)
    return node.primitive is HOST_CALL
