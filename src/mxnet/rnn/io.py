"""Sentences as batches for language models."""

import bisect
import collections
import itertools
import random
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.io import DataBatch, DataDesc, DataIter


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """The sentences as numbers, and the vocabulary.

    Without `vocab`, words are numbered from `start_label` as they appear, and `invalid_key` stands for padding. With
    it, a word that it lacks is an error, or counts as `unknown_token`, which is added to it if need be.
    """
    known = {invalid_key: invalid_label} if vocab is None else vocab
    in_use = {invalid_label, *known.values()}
    free_labels = (label for label in itertools.count(start_label) if label not in in_use)

    def label_of(word: Hashable) -> int:
        if word not in known and vocab is not None:
            if unknown_token is None:
                raise ValueError(f"the word {word!r} is not in the vocabulary, and there is no unknown_token")
            word = unknown_token
        if word not in known:
            known[word] = next(free_labels)
        return known[word]

    encoded = [list(map(label_of, sentence)) for sentence in sentences]
    if vocab is None and unknown_token is not None:  # for the texts that will be encoded with this vocabulary
        label_of(unknown_token)
    return encoded, known


class BucketSentenceIter(DataIter):
    """Shuffled batches of sentences, each padded with `invalid_label` to its bucket's length. A label is the next word.

    `buckets` are lengths: by default, all those that fill a batch. Sentences that are longer than every bucket are
    dropped with a warning, and each epoch leaves out those that would only part fill a bucket's last batch.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        super().__init__(batch_size)
        if layout not in ("NT", "TN", "NTC", "TNC"):
            raise ValueError(f"the layout must be 'NT' or 'TN', not {layout!r}")
        self.data_name, self.label_name, self.dtype = data_name, label_name, dtype
        self.invalid_label, self.layout, self.major_axis = invalid_label, layout, layout.index("N")

        counts = collections.Counter(map(len, sentences))
        lengths = sorted(buckets or (length for length, count in counts.items() if length and count >= batch_size))
        members = collections.defaultdict(list)
        for sentence in sentences:
            members[bisect.bisect_left(lengths, len(sentence))].append(sentence)
        too_long = members.pop(len(lengths), ())
        if not members:
            raise ValueError(f"none of the {len(sentences)} sentences fits a bucket of {lengths}")
        if too_long:
            warnings.warn(f"{len(too_long)} sentences are dropped for having over {lengths[-1]} words", stacklevel=2)

        self.buckets = [lengths[at] for at in sorted(members)]
        self.data = [self._padded(members[at], lengths[at]) for at in sorted(members)]
        self.default_bucket_key = self.buckets[-1]
        self.provide_data = self._described(data_name, self.default_bucket_key)
        self.provide_label = self._described(label_name, self.default_bucket_key)
        # Each batch, as its bucket and its first row there.
        self.idx = [(at, n * batch_size) for at, rows in enumerate(self.data) for n in range(len(rows) // batch_size)]
        self.reset()

    def _padded(self, sentences: Sequence[Sequence[int]], length: int) -> np.ndarray:
        rows = np.full((len(sentences), length), self.invalid_label, self.dtype)
        for row, sentence in zip(rows, sentences):
            row[: len(sentence)] = sentence
        return rows

    def _described(self, name: str, length: int) -> list[DataDesc]:
        shape = (length, self.batch_size) if self.major_axis else (self.batch_size, length)
        return [DataDesc(name, shape, layout=self.layout)]

    def reset(self) -> None:
        """Start again, in a new order. As in MXNet, `random` and `numpy.random` decide it."""
        self.curr_idx = 0
        random.shuffle(self.idx)
        for rows in self.data:
            np.random.shuffle(rows)

    def next(self) -> DataBatch:
        if self.curr_idx >= len(self.idx):
            raise StopIteration
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words, length = self.data[bucket][start : start + self.batch_size], self.buckets[bucket]
        following = np.pad(words[:, 1:], ((0, 0), (0, 1)), constant_values=self.invalid_label)
        data, label = (ndarray.array(x.T if self.major_axis else x, dtype=self.dtype) for x in (words, following))
        provided = self._described(self.data_name, length), self._described(self.label_name, length)
        return DataBatch([data], [label], 0, None, length, *provided)
