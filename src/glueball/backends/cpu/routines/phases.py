"""Along one axis, which taps of a window bring which elements of a source to each place of the result."""

import math
from typing import NamedTuple


class Phase(NamedTuple):
    """Evenly spaced places that the same taps reach. Source elements may lie outside the source, in its padding."""

    first: int
    places: int
    step: int
    first_tap: int
    taps: int
    tap_step: int
    first_source: int  # of the first place and the first tap
    source_step: int  # from one place to the next
    reach: int  # from one tap to the next


def forward_phase(places: int, kernel: int, stride: int, dilation: int, before: int) -> Phase:
    return Phase(0, places, 1, 0, kernel, 1, -before, stride, dilation)


def backward_phases(extent: int, kernel: int, stride: int, dilation: int, before: int) -> list[Phase]:
    """For the way back to data of `extent`: elements that are whole strides apart were met by the same taps."""
    phases, common = [], math.gcd(stride, dilation)
    tap_step = stride // common
    first_taps = {(tap * dilation - before) % stride: tap for tap in range(min(tap_step, kernel))}
    for first in range(min(stride, extent)):
        tap = taps = source = 0
        if first in first_taps:
            tap = first_taps[first]
            taps, source = len(range(tap, kernel, tap_step)), (first + before - tap * dilation) // stride
        places = len(range(first, extent, stride))
        phases.append(Phase(first, places, stride, tap, taps, tap_step, source, 1, -dilation // common))
    return phases
