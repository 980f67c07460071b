"""cuDNN on the simulator. The real library checks each description; its engines need a GPU, so NumPy stands in."""

import ctypes
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from glueball.backends.cuda.libraries import cudnn_api as api
from glueball.backends.cuda.libraries.cudnn_api import Attribute, Kind, Note, Type

NOT_SUPPORTED = 3000
NEED_A_GPU = {Kind.OPERATIONGRAPH, Kind.ENGINEHEUR, Kind.ENGINECFG, Kind.ENGINE, Kind.EXECUTION_PLAN}
DTYPES = {api.CUDNN_DATA_FLOAT: "float32", api.CUDNN_DATA_DOUBLE: "float64", api.CUDNN_DATA_HALF: "float16"}
# For each form, which of the weight, the data and the result it writes.
WRITTEN = {
    Kind.OPERATION_CONVOLUTION_BACKWARD_FILTER: 0,
    Kind.OPERATION_CONVOLUTION_BACKWARD_DATA: 1,
    Kind.OPERATION_CONVOLUTION_FORWARD: 2,
}


class Engine(NamedTuple):
    milliseconds: float
    notes: tuple = ()
    behaviours: tuple = ()
    workspace: int = 0


# In the order in which they are suggested.
ENGINES = {
    "declining": Engine(1),
    "fft": Engine(1, (Note.FFT,)),
    "compiling": Engine(1, behaviours=(api.CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION,)),
    "greedy": Engine(1, workspace=1 << 40),
    "tensor cores": Engine(2, (Note.TENSOR_CORE,), workspace=1000),
    "atomic": Engine(5, (Note.NONDETERMINISTIC,), workspace=3000),
    "plain": Engine(6),
    "underrated": Engine(4, workspace=70_000),
}


def convolve(form, weight, data, result, sliding):
    """The operand that `form` writes, in float64."""
    before, after = sliding[Attribute.CONVOLUTION_PRE_PADDINGS], sliding[Attribute.CONVOLUTION_POST_PADDINGS]
    strides, dilations = sliding[Attribute.CONVOLUTION_FILTER_STRIDES], sliding[Attribute.CONVOLUTION_DILATIONS]
    operands = [x.astype("float64") for x in (weight, data, result)]
    operands[WRITTEN[form]][...] = 0
    batch, groups = len(data), data.shape[1] // weight.shape[1]
    w = operands[0].reshape(groups, -1, *weight.shape[1:])
    x = np.pad(operands[1], [(0, 0), (0, 0), *zip(before, after)])
    x, y = x.reshape(batch, groups, -1, *x.shape[2:]), operands[2].reshape(batch, groups, w.shape[1], -1)
    for tap in np.ndindex(weight.shape[2:]):
        moves = zip(tap, dilations, strides, result.shape[2:])
        met = x[..., *(slice(at * gap, at * gap + (count - 1) * step + 1, step) for at, gap, step, count in moves)]
        if WRITTEN[form] == 0:
            w[..., *tap] = (y @ met.reshape(*met.shape[:3], -1).swapaxes(2, 3)).sum(0)
        elif WRITTEN[form] == 1:
            met += (w[..., *tap].swapaxes(1, 2) @ y).reshape(met.shape)
        else:
            y += w[..., *tap] @ met.reshape(*met.shape[:3], -1)
    x = x[..., *(slice(start, start + extent) for start, extent in zip(before, data.shape[2:]))]
    return (w.reshape(weight.shape), x.reshape(data.shape), y.reshape(result.shape))[WRITTEN[form]]


class Cudnn:
    """Its methods are the library's functions. `executed` lists the engines that have been started."""

    def __init__(self, simulator, real):
        self._simulator, self._real, self._objects, self.executed = simulator, real, {}, []
        self.cudnnGetVersion, self.cudnnGetErrorString = real.cudnnGetVersion, real.cudnnGetErrorString

    def cudnnCreate(self, handle):
        handle._obj.value = next(self._simulator.numbers)
        self._objects[handle._obj.value] = SimpleNamespace(device=self._simulator.device, stream=0)
        return 0

    def cudnnSetStream(self, handle, stream):
        self._objects[handle.value].stream = stream
        return 0

    def cudnnBackendCreateDescriptor(self, kind, descriptor):
        if kind in NEED_A_GPU:
            descriptor._obj.value = next(self._simulator.numbers)
        else:
            assert not self._real.cudnnBackendCreateDescriptor(kind, descriptor)
        self._objects[descriptor._obj.value] = SimpleNamespace(kind=kind, values={})
        return 0

    def cudnnBackendDestroyDescriptor(self, descriptor):
        kind = self._objects.pop(descriptor.value).kind
        return 0 if kind in NEED_A_GPU else self._real.cudnnBackendDestroyDescriptor(descriptor)

    def cudnnBackendSetAttribute(self, descriptor, name, element, count, content):
        own, refers = self._objects[descriptor.value], element in (Type.HANDLE, Type.BACKEND_DESCRIPTOR)
        own.values[name] = [self._objects[value] if refers else value for value in content[:count]]
        if own.kind in NEED_A_GPU:
            return 0
        return self._real.cudnnBackendSetAttribute(descriptor, name, element, count, content)

    def cudnnBackendFinalize(self, descriptor):
        own = self._objects[descriptor.value]
        if own.kind is Kind.EXECUTION_PLAN:
            [configuration] = own.values[Attribute.EXECUTION_PLAN_ENGINE_CONFIG]
            own.engine, own.graph = configuration.engine, configuration.graph
            return NOT_SUPPORTED if own.engine == "declining" else 0
        return 0 if own.kind in NEED_A_GPU else self._real.cudnnBackendFinalize(descriptor)

    def cudnnBackendGetAttribute(self, descriptor, name, element, most, count, content):
        own = self._objects[descriptor.value]
        if element is Type.BACKEND_DESCRIPTOR:
            if name is Attribute.ENGINEHEUR_RESULTS:
                [graph], found = own.values[Attribute.ENGINEHEUR_OPERATION_GRAPH], list(ENGINES)
            else:
                graph, found = own.graph, [own.engine]
            for blank, engine in zip(content[:most], found):
                vars(self._objects[blank]).update(graph=graph, engine=engine)
        else:
            engine = ENGINES[own.engine]
            found = {
                (Attribute.ENGINE_NUMERICAL_NOTE, Type.NUMERICAL_NOTE): engine.notes,
                (Attribute.ENGINE_BEHAVIOR_NOTE, Type.BEHAVIOR_NOTE): engine.behaviours,
                (Attribute.EXECUTION_PLAN_WORKSPACE_SIZE, Type.INT64): [engine.workspace],
            }[name, element]
            content[: len(found)] = found
        count._obj.value = len(found)
        return 0

    def cudnnBackendExecute(self, handle, plan, pack):
        simulator = self._simulator
        handle, plan, pack = (self._objects[one.value] for one in (handle, plan, pack))
        assert handle.device == simulator.device and plan.values[Attribute.EXECUTION_PLAN_HANDLE][0] is handle
        [operation], engine = plan.graph.values[Attribute.OPERATIONGRAPH_OPS], ENGINES[plan.engine]
        [alpha], [beta], [sliding], *tensors = (operation.values[name] for name in sorted(operation.values))
        assert (alpha, beta) == (1, 0)
        identities, addresses, [workspace] = (pack.values[name] for name in sorted(pack.values))
        operands = [self._operand(tensor.values, dict(zip(identities, addresses))) for [tensor] in tensors]
        if engine.workspace:
            simulator.require_owned(workspace, engine.workspace)
            assert not workspace % 128
        self.executed.append(plan.engine)

        def run():
            ctypes.memset(workspace, 0xFF, engine.workspace)
            with np.errstate(all="ignore"):
                operands[WRITTEN[operation.kind]][...] = convolve(operation.kind, *operands, sliding.values)
            simulator.clock += engine.milliseconds

        simulator.enqueue(handle.stream, run)
        return 0

    def _operand(self, tensor, addresses):
        dtype = np.dtype(DTYPES[tensor[Attribute.TENSOR_DATA_TYPE][0]])
        shape, strides = tensor[Attribute.TENSOR_DIMENSIONS], np.array(tensor[Attribute.TENSOR_STRIDES])
        address, size = addresses[tensor[Attribute.TENSOR_UNIQUE_ID][0]], int(np.prod(shape)) * dtype.itemsize
        self._simulator.require_owned(address, size)
        assert not address % tensor[Attribute.TENSOR_BYTE_ALIGNMENT][0]
        return np.ndarray(shape, dtype, (ctypes.c_char * size).from_address(address), 0, strides * dtype.itemsize)
