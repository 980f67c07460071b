"""Which records of a data set an iterator reads, and in which order."""

import bisect
import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glueball.core.errors import require
from glueball.formats import listings
from glueball.formats.recordio import RecordFile
from glueball.formats.text import files_of
from mxnet.io.options import FileName, PartOptions, options


@options
class SourceOptions(PartOptions):
    path_imgrec: FileName
    path_imgidx: FileName = ""
    shuffle: bool = False
    seed: int = 0
    shuffle_chunk_size: int = 0
    shuffle_chunk_seed: int = 0


class Place(NamedTuple):
    file: RecordFile
    offset: int


class RecordSource:
    """One part of the records. The parts are MXNet's: equal counts with an index, and equal bytes without one.

    Positions count the bytes of all files as if they were one.
    """

    def __init__(self, given: SourceOptions) -> None:
        given.check_part()
        require(given.path_imgrec, "path_imgrec is empty")
        require(given.shuffle_chunk_size >= 0, f"shuffle_chunk_size cannot be {given.shuffle_chunk_size}")
        self._given = given
        self._files = [RecordFile(path) for path in files_of(given.path_imgrec)]
        self._starts = np.cumsum([0, *(file.size for file in self._files)]).tolist()
        self._positions: np.ndarray | None = None
        total = self._starts[-1]
        step = (-(-total // given.num_parts) + 3) & ~3
        self._bytes = range(total)[step * given.part_index :][:step]
        if given.path_imgidx:
            require(len(self._files) == 1, "path_imgidx goes with one file of records, not several")
            offsets = np.sort(np.fromiter((at for _, at in listings.read_index(given.path_imgidx, str)), np.int64))
            step = -(-len(offsets) // given.num_parts)
            self._positions = offsets[step * given.part_index :][:step]

    def _scan(self, span: range) -> Iterator[int]:
        for file, start in zip(self._files, self._starts):
            if span and span.start < start + file.size and start < span.stop:
                yield from (start + offset for offset in file.offsets(max(span.start - start, 0), span.stop - start))

    def _place(self, position: int) -> Place:
        index = bisect.bisect_right(self._starts, position, hi=len(self._files)) - 1
        return Place(self._files[index], int(position) - self._starts[index])

    def in_order(self) -> Iterator[Place]:
        return map(self._place, self._scan(self._bytes) if self._positions is None else self._positions)

    def whole_data_set(self) -> Iterator[Place]:
        """The records of all parts."""
        return map(self._place, self._scan(range(self._starts[-1])))

    def one_pass(self, number: int) -> Iterator[Place]:
        """The order depends only on the seeds and on the pass's number."""
        given = self._given
        shuffler = np.random.default_rng([given.seed % 2**64, number])
        if given.shuffle_chunk_size and not given.path_imgidx:
            size = given.shuffle_chunk_size << 20
            chunks = [self._bytes[start : start + size] for start in range(0, len(self._bytes), size)]
            random.Random(f"{given.shuffle_chunk_seed} {number}").shuffle(chunks)
            for chunk in chunks:
                positions = np.fromiter(self._scan(chunk), np.int64)
                yield from map(self._place, shuffler.permutation(positions) if given.shuffle else positions)
        elif given.shuffle:
            if self._positions is None:
                self._positions = np.fromiter(self._scan(self._bytes), np.int64)
            yield from map(self._place, shuffler.permutation(self._positions))
        else:
            yield from self.in_order()
