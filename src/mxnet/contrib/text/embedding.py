"""Vectors for tokens, read from text files that have a token and its numbers on each line."""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from mxnet import ndarray, registry
from mxnet.contrib.text import _checksums
from mxnet.contrib.text.vocab import UNKNOWN_INDEX, Vocabulary
from mxnet.gluon._published import Archive, Root, home_folder, published_files
from mxnet.util import is_np_array

__all__ = [
    "CompositeEmbedding",
    "CustomEmbedding",
    "FastText",
    "GloVe",
    "create",
    "get_pretrained_file_names",
    "register",
]

Filler = Callable[..., Any]


class _TokenEmbedding(Vocabulary):
    """A vocabulary with a vector for each token. A registered subclass lists its files and their SHA-1 digests."""

    pretrained_file_name_sha1: ClassVar[dict[str, str]] = {}
    _idx_to_vec: Any = None

    @classmethod
    def _archive_of(cls, pretrained_file_name: str) -> Archive | None:
        return None

    @classmethod
    def _check_pretrained_file_names(cls, pretrained_file_name: str) -> None:
        if pretrained_file_name not in cls.pretrained_file_name_sha1:
            known = ", ".join(cls.pretrained_file_name_sha1)
            raise KeyError(f"{cls.__name__} has no file {pretrained_file_name!r}, but it has {known}")

    @classmethod
    def _get_pretrained_file(cls, embedding_root: Root, pretrained_file_name: str) -> str:
        cls._check_pretrained_file_names(pretrained_file_name)
        family = cls.__name__.lower()
        wanted = {pretrained_file_name: cls.pretrained_file_name_sha1[pretrained_file_name]}
        folder, archive = home_folder(embedding_root, "embeddings") / family, cls._archive_of(pretrained_file_name)
        return str(published_files(folder, f"gluon/embeddings/{family}", wanted, archive)[0])

    def _load_embedding(
        self, pretrained_file_path: Any, elem_delim: str, init_unknown_vec: Filler, encoding: str = "utf8"
    ) -> None:
        """Add the file's tokens. Those that were there before and are not in it get the unknown token's vector."""
        path = os.path.expanduser(pretrained_file_path)
        if not os.path.isfile(path):
            raise ValueError(f"there is no embedding file {path}")
        vectors: dict[str, np.ndarray] = {}
        width = 0
        with open(path, encoding=encoding, newline="\n") as lines:
            for number, line in enumerate(lines, 1):
                token, *fields = line.rstrip().split(elem_delim)
                if number == 1 and len(fields) == 1 and token.isdigit() and fields[0].isdigit():
                    continue  # fastText's header: the number of tokens, and their width
                width = width or len(fields)
                if not fields or len(fields) != width:
                    raise AssertionError(
                        f"{path}, line {number}: {token!r} has {len(fields)} numbers, not {width or 'some'}"
                    )
                if token in vectors:
                    warnings.warn(f"{path}, line {number}: the first vector of {token!r} is kept", stacklevel=3)
                    continue
                try:
                    vectors[token] = np.array(fields, np.float32)
                except ValueError as error:
                    raise ValueError(f"{path}, line {number}: {error}") from None
        if not vectors:
            raise ValueError(f"{path} holds no vectors")
        unknown = (
            vectors[self.unknown_token] if self.unknown_token in vectors else init_unknown_vec(shape=width).asnumpy()
        )
        self._number(dict.fromkeys([*self._idx_to_token, *vectors]))
        self._hold(ndarray.array(np.array([vectors.get(token, unknown) for token in self._idx_to_token])))

    def _hold(self, table: Any) -> None:
        self._idx_to_vec = table.as_np_ndarray() if is_np_array() else table

    def _adopt(self, vocabulary: Vocabulary | None, sources: Sequence["_TokenEmbedding"]) -> None:
        """Take over a vocabulary's tokens and indices, with the vectors that `sources` have for them, joined."""
        if vocabulary is None:
            return
        if not isinstance(vocabulary, Vocabulary):
            raise TypeError(f"vocabulary must be a text.vocab.Vocabulary, not a {type(vocabulary).__name__}")
        tokens = vocabulary.idx_to_token
        # The first row is for unknown tokens, even if a source knows a word that is spelt like `unknown_token`.
        parts = [source.get_vecs_by_tokens([source.unknown_token, *tokens[1:]]).as_nd_ndarray() for source in sources]
        self._hold(ndarray.concat(*parts, dim=1))
        self._number(tokens)
        self._unknown_token = vocabulary.unknown_token
        self._reserved_tokens = vocabulary.reserved_tokens and list(vocabulary.reserved_tokens)

    @property
    def vec_len(self) -> int:
        return self._idx_to_vec.shape[1]

    @property
    def idx_to_vec(self) -> Any:
        """The vectors, as the rows of a matrix."""
        return self._idx_to_vec

    def get_vecs_by_tokens(self, tokens: Any, lower_case_backup: bool = False) -> Any:
        """A token's vector, or a matrix for a list. With `lower_case_backup`, an unknown one is tried in lower case."""
        wanted = tokens if isinstance(tokens, list) else [tokens]
        if lower_case_backup:
            wanted = [token if token in self._token_to_idx else token.lower() for token in wanted]
        rows = self._idx_to_vec[np.array(self.to_indices(wanted), np.int64)]
        return rows if isinstance(tokens, list) else rows[0]

    def update_token_vectors(self, tokens: Any, new_vectors: Any) -> None:
        """Replace the vector of a token, or those of a list. To change that of unknown ones, name `unknown_token`."""
        wanted = tokens if isinstance(tokens, list) else [tokens]
        shape = len(wanted), self.vec_len
        if (1,) * (2 - new_vectors.ndim) + new_vectors.shape != shape:
            raise AssertionError(f"the new vectors must have the shape {shape}, not {new_vectors.shape}")
        if absent := [token for token in wanted if token not in self._token_to_idx]:
            unknown = self._idx_to_token[UNKNOWN_INDEX]
            raise ValueError(f"{absent[0]!r} has no vector of its own; to change that of all such, name {unknown!r}")
        self._idx_to_vec[np.array(self.to_indices(wanted), np.int64)] = new_vectors.reshape(shape)


def register(embedding_cls: Any) -> Any:
    """Make a subclass of `_TokenEmbedding` known to `create`, by its name in lower case."""
    return registry.get_register_func(_TokenEmbedding, "token embedding")(embedding_cls)


def _registered(name: str) -> Any:
    known = registry.get_registry(_TokenEmbedding)
    if name.lower() not in known:
        raise KeyError(f"there is no token embedding {name!r}; the registered ones are {', '.join(known)}")
    return known[name.lower()]


def create(embedding_name: str, **kwargs: Any) -> Any:
    """An embedding of a registered class, such as "glove" or "fasttext"."""
    return _registered(embedding_name)(**kwargs)


def get_pretrained_file_names(embedding_name: str | None = None) -> Any:
    """The files of one registered class; or those of each, in a dictionary."""
    if embedding_name is None:
        return {name: get_pretrained_file_names(name) for name in registry.get_registry(_TokenEmbedding)}
    return list(_registered(embedding_name).pretrained_file_name_sha1)


class CustomEmbedding(_TokenEmbedding):
    """The vectors in a file of your own, for all its tokens or for those of `vocabulary`.

    Unless the file has the unknown token, its vector is `init_unknown_vec(shape=...)`. `kwargs` are `Vocabulary`'s.
    """

    def __init__(
        self,
        pretrained_file_path: Any,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: Filler = ndarray.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._load_embedding(pretrained_file_path, elem_delim, init_unknown_vec, encoding)
        self._adopt(vocabulary, [self])


class _PublishedEmbedding(CustomEmbedding):
    _usual_file: ClassVar[str]

    def __init__(
        self,
        pretrained_file_name: str | None = None,
        embedding_root: Root = None,
        init_unknown_vec: Filler = ndarray.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        path = self._get_pretrained_file(embedding_root, pretrained_file_name or self._usual_file)
        super().__init__(path, init_unknown_vec=init_unknown_vec, vocabulary=vocabulary, **kwargs)


@register
class GloVe(_PublishedEmbedding):
    """Stanford's GloVe vectors, by default "glove.840B.300d.txt", kept under `$MXNET_HOME/embeddings`."""

    pretrained_file_name_sha1 = _checksums.GLOVE_FILES
    _usual_file = "glove.840B.300d.txt"

    @classmethod
    def _archive_of(cls, pretrained_file_name: str) -> Archive:
        archives = map(Archive._make, _checksums.GLOVE_ARCHIVES.items())
        return next(one for one in archives if pretrained_file_name.startswith(one.name.removesuffix("zip")))


@register
class FastText(_PublishedEmbedding):
    """Facebook's fastText vectors, by default "wiki.simple.vec", kept under `$MXNET_HOME/embeddings`."""

    pretrained_file_name_sha1 = {f"{stem}.vec": sha1 for stem, sha1 in _checksums.FASTTEXT_FILES.items()}
    _usual_file = "wiki.simple.vec"

    @classmethod
    def _archive_of(cls, pretrained_file_name: str) -> Archive:
        return Archive(pretrained_file_name.removesuffix(".vec") + ".zip")


class CompositeEmbedding(_TokenEmbedding):
    """For each token of `vocabulary`, its vectors in one or several embeddings, joined end to end."""

    def __init__(self, vocabulary: Vocabulary, token_embeddings: Any) -> None:
        super().__init__()
        sources = token_embeddings if isinstance(token_embeddings, list) else [token_embeddings]
        if vocabulary is None or not sources or not all(isinstance(source, _TokenEmbedding) for source in sources):
            raise TypeError("CompositeEmbedding takes a vocabulary, and a token embedding or a list of them")
        self._adopt(vocabulary, sources)
