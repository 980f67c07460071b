"""NCCL among the simulated GPUs of one process, behind the signatures and constants of CuPy's binding."""

import ctypes

import numpy as np
from cupy.cuda import nccl as real

from support.cuda.signatures import signature_of

DTYPES = {
    getattr(real, f"NCCL_{name.upper()}"): np.dtype(name)
    for name in ("int8", "uint8", "int32", "int64", "float16", "float32", "float64")
}


def install(simulator, patch):
    waiting, group = [], []

    def values_at(address, count, datatype):
        simulator.require_owned(address, size := count * DTYPES[datatype].itemsize)
        return np.frombuffer((ctypes.c_char * size).from_address(address), DTYPES[datatype])

    class Communicator:
        def __init__(self, ndev, commId, rank):
            self.size, self.rank, self.device = ndev, rank, simulator.device

        @staticmethod
        def initAll(devices):
            members = [Communicator(len(devices), b"", rank) for rank in range(len(devices))]
            for member, device in zip(members, devices):
                member.device = device
            return members

        def reduce(self, sendbuf, recvbuf, count, datatype, op, root, stream):
            assert (op, stream, simulator.device) == (real.NCCL_SUM, 0, self.device)
            assert group or self.size == 1, "one thread would wait for itself"
            total = values_at(recvbuf, count, datatype) if self.rank == root else None
            waiting.append((values_at(sendbuf, count, datatype), total))
            if len(waiting) == self.size:
                [total] = [total for _, total in waiting if total is not None]
                total[...] = sum(part for part, _ in waiting)
                waiting.clear()

        def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
            assert self.size == 1, "the simulator has no other processes"
            self.reduce(sendbuf, recvbuf, count, datatype, op, 0, stream)

    def group_end():
        group.pop()
        assert not waiting, "a device was left out"

    for name in ("initAll", "reduce", "allReduce"):
        theirs, ours = (signature_of(getattr(kind, name)) for kind in (real.NcclCommunicator, Communicator))
        assert list(theirs.parameters) == list(ours.parameters), name
    assert list(signature_of(real.NcclCommunicator).parameters)[:3] == list(signature_of(Communicator).parameters)
    patch.setattr(real, "NcclCommunicator", Communicator)
    patch.setattr(real, "groupStart", lambda: group.append(True))
    patch.setattr(real, "groupEnd", group_end)
    patch.setattr(real, "get_unique_id", lambda: b"ring")
