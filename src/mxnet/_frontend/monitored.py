"""The names under which monitors and operator hooks see an operator's inputs."""

from collections.abc import Sequence

from glueball.graph.node import Node

# MXNet numbers the only input of a function, and names that of a layer, which it spells with a capital. Except these:
_EXCEPTIONS = ("Activation", "BlockGrad", "Cast", "Flatten", "Reshape", "SoftmaxActivation", "log_softmax", "softmax")


def monitored_input_names(node: Node) -> Sequence[str]:
    assert node.operator is not None
    name = node.operator.name
    is_layer = name[0].isupper() != (name in _EXCEPTIONS)
    return node.input_names() if is_layer or node.operator.is_variadic or len(node.inputs) != 1 else ["input0"]
