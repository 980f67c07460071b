"""Numbering tokens."""

import numbers
from collections import Counter
from collections.abc import Iterable
from typing import Any

UNKNOWN_INDEX = 0


class Vocabulary:
    """Indices for tokens: 0 for `unknown_token`, then the reserved ones, then those of `counter` by falling count.

    Of the last it takes at most `most_freq_count`, and none that is rarer than `min_freq`. Ties go alphabetically.
    """

    def __init__(
        self,
        counter: Counter[Any] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Any = "<unk>",
        reserved_tokens: Iterable[Any] | None = None,
    ) -> None:
        if min_freq < 1:
            raise AssertionError(f"min_freq must be at least 1, not {min_freq}")
        self._unknown_token = unknown_token
        self._reserved_tokens = None if reserved_tokens is None else list(reserved_tokens)
        special = [unknown_token, *(self._reserved_tokens or ())]
        if len(set(special)) != len(special):
            raise AssertionError(f"the unknown and the reserved tokens must all differ, but are {special}")
        counts = counter or Counter()
        common = [token for token in counts if counts[token] >= min_freq and token not in special]
        common.sort(key=lambda token: (-counts[token], token))
        self._number([*special, *common[:most_freq_count]])

    def _number(self, tokens: Iterable[Any]) -> None:
        self._idx_to_token = list(tokens)
        self._token_to_idx = {token: index for index, token in enumerate(self._idx_to_token)}

    def __len__(self) -> int:
        return len(self._idx_to_token)

    @property
    def token_to_idx(self) -> dict[Any, int]:
        return self._token_to_idx

    @property
    def idx_to_token(self) -> list[Any]:
        return self._idx_to_token

    @property
    def unknown_token(self) -> Any:
        return self._unknown_token

    @property
    def reserved_tokens(self) -> list[Any] | None:
        return self._reserved_tokens

    def to_indices(self, tokens: Any) -> Any:
        """The index of a token, or those of a list of tokens."""
        if isinstance(tokens, list):
            return [self._token_to_idx.get(token, UNKNOWN_INDEX) for token in tokens]
        return self._token_to_idx.get(tokens, UNKNOWN_INDEX)

    def to_tokens(self, indices: Any) -> Any:
        """The token at an index, or those at a list of indices."""
        if isinstance(indices, list):
            return list(map(self.to_tokens, indices))
        if not isinstance(indices, numbers.Integral) or indices not in range(len(self)):
            raise ValueError(f"a vocabulary of {len(self)} tokens has no index {indices!r}")
        return self._idx_to_token[int(indices)]
