"""Going back through an operator that spans devices, where each device's gradient needs those of the others."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

from glueball.runtime import postponed
from glueball.runtime.array import Array
from glueball.runtime.tape import Step, live_entry

Heads = tuple[Sequence[Array], Sequence[Array | None]]  # and their gradients


def _sources_of(step: Step) -> set[Step]:
    return {source[0] for source in step.sources if source is not None and isinstance(source[0], Step)}


def _meetings_behind(heads: Sequence[Array]) -> Counter[Any]:
    """For each meeting, how many of its devices' results lead to these heads."""
    seen = {entry[0] for entry in map(live_entry, heads) if entry and isinstance(entry[0], Step)}
    pending = list(seen)
    while pending:
        pending += (found := _sources_of(pending.pop()) - seen)
        seen |= found
    ordered = sorted(seen, key=lambda step: step.serial)
    return Counter(step.meeting for step in ordered if isinstance(step, postponed.Promise) and step.meeting)


def joined(heads: Sequence[Array], gradients: Sequence[Array | None], retry: Callable[[], Any]) -> Heads | None:
    """These heads, with those that other devices have given before. None while some devices' are still to come."""
    with postponed.lock:
        if postponed.later(retry, [*heads, *[gradient for gradient in gradients if gradient is not None]]):
            return None
        meetings = _meetings_behind(heads)
        earlier = {key: pair for meeting in meetings for key, pair in meeting.early_heads.items()}
        if not meetings:
            return heads, gradients
        own = {id(head): (head, gradient) for head, gradient in zip(heads, gradients, strict=True)}
        others = [pair for key, pair in earlier.items() if key not in own]
        heads, gradients = [*(head for head, _ in others), *heads], [*(g for _, g in others), *gradients]
        meetings = _meetings_behind(heads) if others else meetings
        is_whole = all(reached == meeting.recorded for meeting, reached in meetings.items())
        for meeting in meetings:
            meeting.early_heads = {} if is_whole else earlier | own
        return (heads, gradients) if is_whole else None


def latest_first(steps: Collection[Step]) -> list[Step]:
    """Each step before its sources. Serial numbers alone will not do: a promise is older than what fulfils it."""
    readers = Counter(source for step in steps for source in _sources_of(step))
    free = sorted((-step.serial, step) for step in steps if not readers[step])
    order = []
    while free:
        order.append(heapq.heappop(free)[1])
        for source in _sources_of(order[-1]):
            readers[source] -= 1
            if not readers[source]:
                heapq.heappush(free, (-source.serial, source))
    return order
