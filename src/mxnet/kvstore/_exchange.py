"""Arrays between the ranks of a job: dense ones in buckets, row-sparse ones as rows, and signs in two bits."""

import functools
import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from glueball.backends import Device, collectives
from glueball.core.dtypes import convert, float32
from mxnet.kvstore._arguments import Key
from mxnet.kvstore._compression import packed, unpacked
from mxnet.kvstore._job import Job
from mxnet.kvstore._sums import Parcel, copy_into, sum_of_rows
from mxnet.ndarray import NDArray

Arrays = Mapping[Key, NDArray]

BUCKET_BYTES = 4 << 20  # large enough to hide a message's latency, small enough to stay in the cache


def described(arrays: Arrays) -> list[str]:
    """What the ranks must agree on."""
    stored = {"default": "", "row_sparse": "row-sparse ", "csr": "csr "}
    return [
        f"has the key {name!r} as {stored[x.stype]}{x._spec.dtype} of shape {x.shape}" for name, x in arrays.items()
    ]


def buckets(arrays: Arrays) -> Iterator[dict[Key, NDArray]]:
    """Runs of one dtype that fit in a bucket. A larger array goes alone."""
    for dtype in dict.fromkeys(array._spec.dtype for array in arrays.values()):
        bucket: dict[Key, NDArray] = {}
        room = BUCKET_BYTES // dtype.itemsize
        for name, array in arrays.items():
            if array._spec.dtype != dtype:
                continue
            if bucket and array.size > room:
                yield bucket
                bucket, room = {}, BUCKET_BYTES // dtype.itemsize
            bucket[name], room = array, room - array.size
        yield bucket


def _spans(bucket: Arrays) -> list[slice]:
    ends = itertools.accumulate((array.size for array in bucket.values()), initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def _flattened(bucket: Arrays) -> NDArray:
    first, spans = next(iter(bucket.values())), _spans(bucket)
    flat = NDArray._empty((spans[-1].stop,), first._spec.dtype, first._spec.device)
    for span, array in zip(spans, bucket.values()):
        flat._data[span] = array.as_in_context(first.context)._data.reshape(-1)
    return flat


def _pieces(flat: NDArray, bucket: Arrays) -> dict[Key, NDArray]:
    return {
        name: NDArray._view_of(flat, flat._data[span].reshape(array.shape)).as_in_context(array.context)
        for span, (name, array) in zip(_spans(bucket), bucket.items())
    }


class Exchange:
    """All ranks make the same calls, with arrays that they have agreed on."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._rings: dict[tuple[Device, ...], collectives.ProcessRing | None] = {}

    def broadcast(self, arrays: Arrays) -> None:
        """Overwrite the arrays with rank 0's."""
        for bucket in buckets(arrays):
            parcels = self.job.comm.bcast(list(map(Parcel.of, bucket.values())) if self.job.rank == 0 else None)
            for parcel, array in zip(parcels, bucket.values()) if self.job.rank else ():
                copy_into(parcel.opened(array.context), [array])

    def sums(self, arrays: Arrays) -> dict[Key, NDArray]:
        totals = {}
        if tables := {name: array for name, array in arrays.items() if array.stype == "row_sparse"}:
            everyones = self.job.comm.allgather(list(map(Parcel.of, tables.values())))
            for (name, array), parcels in zip(tables.items(), zip(*everyones)):
                totals[name] = sum_of_rows(parcels, array.context)
        filled = list(buckets({name: array for name, array in arrays.items() if name not in tables}))
        places = [next(iter(bucket.values()))._spec.device for bucket in filled]
        for bucket, devices in zip(filled, zip(*self.job.comm.allgather(places)) if filled else ()):
            totals |= _pieces(self._summed(_flattened(bucket), self._ring_of(devices)), bucket)
        return totals

    def _ring_of(self, devices: tuple[Device, ...]) -> collectives.ProcessRing | None:
        """It goes by every rank's device, since a ring that only some ranks enter would hang."""
        if devices not in self._rings:
            self._rings[devices] = collectives.among_processes(devices, self.job.rank, self.job.comm.allgather)
        return self._rings[devices]

    def _summed(self, flat: NDArray, ring: collectives.ProcessRing | None) -> NDArray:
        dtype, device = flat._spec.dtype, flat._spec.device
        if ring is not None and ring.accepts(dtype):
            ring.sum_in_place(flat._data)
            return flat
        is_native = dtype.kind in "iu" or (dtype.kind == "f" and dtype.itemsize >= 4)  # MPI cannot add the others
        host = np.asarray(flat._data) if is_native else convert(np.asarray(flat._data), float32)
        self.job.comm.Allreduce(self.job.mpi.IN_PLACE, host)
        return NDArray._wrap(host if is_native else convert(host, dtype), device)

    def sums_of_signs(self, signs: Arrays) -> dict[Key, NDArray]:
        """Each rank adds up one share of the elements, so its traffic does not grow with the number of ranks."""
        totals: dict[Key, NDArray] = {}
        comm, size = self.job.comm, self.job.size
        for bucket in buckets(signs):
            flat = _flattened(bucket)
            mine = np.pad(np.asarray(flat._data).astype(np.int8), (0, -flat.size % (4 * size)))
            shares = np.empty((size, len(mine) // (4 * size)), np.uint8)
            comm.Alltoall(packed(mine), shares)
            counts = np.empty(len(mine), np.min_scalar_type(-size - 1))
            comm.Allgather(unpacked(shares).sum(0, counts.dtype), counts)
            totals |= _pieces(NDArray._wrap(counts[: flat.size].astype(flat._spec.dtype), flat._spec.device), bucket)
        return totals


@functools.cache
def exchange_of(job: Job) -> Exchange:
    """A job's stores share one, and so its rings."""
    return Exchange(job)
