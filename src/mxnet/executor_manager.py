"""Dividing a batch among contexts."""

import itertools
from collections.abc import Sequence


def _split_input_slice(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Consecutive parts of a batch, in proportion to the loads. Detection libraries import it by this name."""
    shares = (round(batch_size * load / sum(work_load_list)) for load in work_load_list[:-1])
    bounds = [0, *itertools.accumulate(shares), batch_size]
    if any(start >= stop for start, stop in itertools.pairwise(bounds)):
        raise ValueError(f"a batch of {batch_size} leaves a context without work at loads {list(work_load_list)}")
    return [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
