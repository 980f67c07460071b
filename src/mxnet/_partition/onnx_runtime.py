"""The `"onnxruntime"` partitioner: ONNX Runtime predicts with the subgraphs that it has kernels for."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from glueball.core.dtypes import DType, float32, is_float
from glueball.core.graph import ancestors
from glueball.core.tensor import Type, placeholder
from glueball.formats.onnx.library import load_onnx, load_onnx_runtime
from glueball.graph.node import Entry, Node
from glueball.ops.context import Mode, Trace
from glueball.ops.record import OPERATORS
from glueball.runtime.state import state
from mxnet._partition.views import NodeView
from mxnet.base import MXNetError

# ONNX has these only as loops, which are far slower than LAPACK.
_FACTORIZATIONS = {"qr", "eigh", "eigvalsh", "svd", "singular_values"}
_RESIZES = ("_image_resize", "_cvimresize")


class OnnxRuntime:
    """`providers` are its execution providers, best first. `excluded` names operators or nodes that it must leave."""

    def __init__(
        self, providers: Sequence[str] = ("CPUExecutionProvider",), excluded: Sequence[str] = (), threads: int = 0
    ) -> None:
        from glueball.backends.cpu.threads import threads as cpu_threads  # it loads LLVM

        self._providers = [providers] if isinstance(providers, str) else list(providers)
        self._excluded = {excluded} if isinstance(excluded, str) else set(excluded)
        if not (isinstance(threads, int) and threads >= 0):
            raise ValueError(f"threads must be a count, or 0 for as many as Glueball uses, not {threads!r}")
        self._threads = threads or cpu_threads.count
        self._verdicts: dict[Hashable, bool] = {}  # networks repeat a few signatures
        load_onnx()
        available = load_onnx_runtime().get_available_providers()
        if missing := [name for name in self._providers if name not in available]:
            raise MXNetError(f"this ONNX Runtime has no provider {missing[0]!r}; it has {', '.join(available)}")

    def warn_of_strays(self, node_names: set[str]) -> None:
        if strays := sorted(map(str, self._excluded - node_names - OPERATORS.keys())):
            cause = "no operator or node has such a name"
            warnings.warn(f"'onnxruntime': excluded has no effect for {strays}: {cause}", stacklevel=2)

    def supports(self, view: NodeView) -> bool:
        node, types = view._node, []
        if view.name in self._excluded or not self._excluded.isdisjoint(node.operator.names if node.operator else ()):
            return False
        for (source, _), shape, dtype in zip(node.inputs, view.input_shapes, view.input_dtypes):
            if shape is not None and None not in shape:
                types.append(Type(shape, float32 if dtype is None else dtype))
            elif source.operator is None:
                raise MXNetError(f"'onnxruntime' needs the shape of {source.name!r}; give it in args or shape_dict")
        if len(types) < len(node.inputs):  # a shape depends on values
            return False
        signature = (node.operator, *node.given.items(), *types)
        if signature not in self._verdicts:
            self._verdicts[signature] = not _must_stay(node, types) and self._runs(node, types)
        return self._verdicts[signature]

    def _runs(self, node: Node, types: Sequence[Type]) -> bool:
        """Only a session tells whether there is a kernel: Conv is valid ONNX in float64, for one, and has none."""
        inputs = {f"input{position}": one for position, one in enumerate(types)}
        heads = node.with_inputs([Entry(Node(None, name)) for name in inputs]).outputs()
        try:
            return len(self._session(heads, inputs, threads=1).get_outputs()) == len(heads)  # more would be updates
        except MXNetError:
            return False

    def compile(
        self, subgraph: Any, shapes: Mapping[str, tuple[int, ...]], dtypes: Mapping[str, DType]
    ) -> Callable[..., Any]:
        types = {name: Type(shape, dtypes[name]) for name, shape in shapes.items()}
        session = self._session(subgraph._heads, types, self._threads)

        def run(*arrays: np.ndarray) -> Any:
            try:
                return session.run(None, {name: np.asarray(x, order="C") for name, x in zip(types, arrays)})
            except Exception as error:  # its errors share no base class
                raise MXNetError(f"ONNX Runtime failed in the subgraph of {subgraph!r}: {error}") from None

        return run

    def _session(self, heads: Sequence[Entry], inputs: Mapping[str, Type], threads: int) -> Any:
        from glueball.formats.onnx.export import to_model

        model, library = to_model(heads, inputs, {}, state.mode.np_shape).SerializeToString(), load_onnx_runtime()
        options = library.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # what goes wrong is raised
        options.add_session_config_entry("session.force_spinning_stop", "1")  # our own kernels need the cores next
        try:
            return library.InferenceSession(model, options, providers=self._providers)
        except Exception as error:
            raise MXNetError(f"ONNX Runtime cannot run the subgraph of {heads[0].node.name!r}: {error}") from None


def _must_stay(node: Node, types: Sequence[Type]) -> bool:
    """ONNX Runtime's random numbers would not follow `mx.random.seed`, and it rounds resized integers otherwise."""
    assert node.operator is not None
    if node.operator.name in _RESIZES and node.parsed.interp and not is_float(types[0].dtype):
        return True
    trace = Trace(Mode(False, state.mode.np_shape))
    outputs = node.operator.trace(trace, [placeholder(*one) for one in types], node.parsed, node.name).outputs
    return trace.key is not None or any(x.primitive.name in _FACTORIZATIONS for x in ancestors(outputs))
