"""Checks of the arguments that convolution and pooling layers share."""

import numbers
from collections.abc import Sequence
from typing import Any

# One number for all spatial axes, or one for each.
Extents = int | Sequence[int]

_LAYOUTS = {1: ("NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


def per_axis(argument: str, extents: Any, rank: int) -> tuple[int, ...]:
    given: list[Any] = [extents] * rank if isinstance(extents, numbers.Real) else list(extents)
    if len(given) != rank or any(extent != int(extent) for extent in given):
        raise ValueError(f"{argument} must be one integer or {rank} of them, not {extents!r}")
    return tuple(map(int, given))


def checked_rank(layout: str, rank: int | None) -> int:
    """The number of spatial axes in `layout`, which must be `rank` if that is given."""
    allowed = _LAYOUTS[rank] if rank else sum(_LAYOUTS.values(), ())
    if layout not in allowed:
        raise ValueError(f"the layout must be {' or '.join(allowed)}, not {layout!r}")
    return len(layout) - 2
