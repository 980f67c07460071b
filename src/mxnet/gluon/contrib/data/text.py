"""The WikiText corpora (Merity et al., Creative Commons Attribution-ShareAlike)."""

from collections import Counter
from typing import Any, ClassVar

import numpy as np

from mxnet import ndarray
from mxnet.contrib.text.vocab import Vocabulary
from mxnet.gluon._published import Archive, Root, home_folder, published_files
from mxnet.gluon.data.dataset import Dataset

__all__ = ["WikiText2", "WikiText103"]

EOS_TOKEN = "<eos>"

_FILE_NAMES = {"train": "wiki.train.tokens", "validation": "wiki.valid.tokens", "test": "wiki.test.tokens"}


class _WikiText(Dataset):
    """Pairs of `seq_len` token indices, the second one token further on. Each line ends in "<eos>"."""

    _name: str
    _archive: Archive
    _digests: ClassVar[dict[str, str]]

    def __init__(self, root: Root = None, segment: str = "train", vocab: Any = None, seq_len: int = 35) -> None:
        if segment not in _FILE_NAMES:
            raise ValueError(f"the segment must be one of {', '.join(_FILE_NAMES)}, not {segment!r}")
        if seq_len < 1:
            raise ValueError(f"seq_len must be positive, not {seq_len}")
        wanted = {_FILE_NAMES[segment]: self._digests[segment]}
        folder = home_folder(root, "datasets", self._name)
        (path,) = published_files(folder, f"gluon/dataset/{self._name}", wanted, self._archive)

        # Two passes, so that a hundred million words are never in memory as strings.
        with open(path, encoding="utf-8") as lines:
            self._counter = Counter(word for line in lines for word in line.split())
            self._vocab = Vocabulary(self._counter, reserved_tokens=[EOS_TOKEN]) if vocab is None else vocab
            lines.seek(0)
            sentences = (self._vocab.to_indices([*words, EOS_TOKEN]) for line in lines if (words := line.split()))
            indices = np.fromiter((index for sentence in sentences for index in sentence), np.int32)
        used = (len(indices) - 1) // seq_len * seq_len
        self._data, self._label = (
            ndarray.array(indices[start : start + used].reshape(-1, seq_len), dtype=np.int32) for start in (0, 1)
        )

    @property
    def vocabulary(self) -> Any:
        """The `vocab` that was given, or else one of this segment's words."""
        return self._vocab

    @property
    def frequencies(self) -> Counter[str]:
        return self._counter

    def __getitem__(self, idx: Any) -> tuple[Any, Any]:
        return self._data[idx], self._label[idx]

    def __len__(self) -> int:
        return len(self._label)


class WikiText2(_WikiText):
    """Two million words of Wikipedia, kept in `root` or `$MXNET_HOME/datasets/wikitext-2`."""

    _name = "wikitext-2"
    _archive = Archive("wikitext-2-v1.zip", "3c914d17d80b1459be871a5039ac23e752a53cbe")
    _digests = {
        "train": "863f29c46ef9d167fff4940ec821195882fe29d1",
        "validation": "0418625c8b4da6e4b5c7a0b9e78d4ae8f7ee5422",
        "test": "c7b8ce0aa086fb34dab808c5c49224211eb2b172",
    }


class WikiText103(_WikiText):
    """103 million words of Wikipedia, kept in `root` or `$MXNET_HOME/datasets/wikitext-103`."""

    _name = "wikitext-103"
    _archive = Archive("wikitext-103-v1.zip", "0aec09a7537b58d4bb65362fee27650eeaba625a")
    _digests = {
        "train": "b7497e2dfe77e72cfef5e3dbc61b7b53712ac211",
        "validation": "c326ac59dc587676d58c422eb8a03e119582f92b",
        "test": "8a5befc548865cec54ed4273cf87dbbad60d1e47",
    }
