"""Merges the nodes of a directed acyclic graph into groups, and refuses any merge that would close a cycle.

Every group has a level above those of its predecessors. A merge gives the union the lowest level that it can
have, and then pushes successors up until that holds again. If the push comes back to the union, there is a
cycle. Levels are repaired after each merge, so two merges that are each legal alone cannot close one together.
"""

import enum
import heapq
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

Item = TypeVar("Item", bound=Hashable)

# How many edges one merge may look at before it is given up. This bound makes grouping linear.
SEARCH_BUDGET = 512
# A group with more predecessors keeps its level in a merge, where a search might find a lower one.
MOST_PREDECESSORS_SEARCHED = 64


class Refusal(enum.Enum):
    CYCLE = "a step between them needs the first and feeds the second"
    TOO_FAR = "too many other steps lie between them"


class Group(Generic[Item]):
    __slots__ = ("barred", "level", "members", "predecessors", "successors")

    def __init__(self, member: Item, predecessors: set["Group[Item]"]) -> None:
        self.members = [member]
        self.predecessors = predecessors
        self.successors: set[Group[Item]] = set()
        self.barred: set[Group[Item]] = set()  # groups that the user of this module keeps apart from this one
        self.level: int = 1 + max((group.level for group in predecessors), default=0)


class Grouping(Generic[Item]):
    def __init__(self) -> None:
        self.group_of: dict[Item, Group[Item]] = {}
        self._position: dict[Item, int] = {}

    def add(self, item: Item, sources: Iterable[Item]) -> Group[Item]:
        """A group of one. Items arrive in topological order."""
        group = Group(item, {self.group_of[source] for source in sources})
        for predecessor in group.predecessors:
            predecessor.successors.add(group)
        self.group_of[item], self._position[item] = group, len(self._position)
        return group

    @staticmethod
    def bar(first: Group[Item], second: Group[Item]) -> None:
        first.barred.add(second)
        second.barred.add(first)

    def merge(self, first: Group[Item], second: Group[Item]) -> Group[Item] | Refusal:
        pair = {first, second}
        level = max(self._lowest_level(first, pair), self._lowest_level(second, pair))
        raised = self._push_successors(pair, level)
        if isinstance(raised, Refusal):
            return raised
        for group, new_level in raised.items():
            group.level = new_level
        keeper, absorbed = sorted((first, second), key=lambda group: -len(group.members) - len(group.successors))
        keeper.level = level
        keeper.members += absorbed.members
        self.group_of.update(dict.fromkeys(absorbed.members, keeper))
        for forward, backward in (("predecessors", "successors"), ("successors", "predecessors"), ("barred", "barred")):
            getattr(keeper, forward).discard(absorbed)
            for neighbour in getattr(absorbed, forward) - pair:
                getattr(keeper, forward).add(neighbour)
                getattr(neighbour, backward).remove(absorbed)
                getattr(neighbour, backward).add(keeper)
        return keeper

    @staticmethod
    def _lowest_level(group: Group[Item], pair: set[Group[Item]]) -> int:
        if len(group.predecessors) > MOST_PREDECESSORS_SEARCHED:
            return group.level
        return 1 + max((other.level for other in group.predecessors if other not in pair), default=0)

    @staticmethod
    def _push_successors(pair: set[Group[Item]], level: int) -> dict[Group[Item], int] | Refusal:
        """The new levels of the groups downstream. They are visited lowest first, so each is visited once."""
        raised: dict[Group[Item], int] = {}
        queue = [(group.level, id(group), group) for group in pair if group.level < level]
        heapq.heapify(queue)
        budget = SEARCH_BUDGET
        while queue:
            group = heapq.heappop(queue)[2]
            budget -= len(group.successors)
            if budget < 0:
                return Refusal.TOO_FAR
            needed = raised.get(group, level) + 1
            for successor in group.successors:
                if successor in pair:
                    if group not in pair:
                        return Refusal.CYCLE
                elif raised.get(successor, successor.level) < needed:
                    if successor not in raised:
                        heapq.heappush(queue, (successor.level, id(successor), successor))
                    raised[successor] = needed
        return raised

    def schedule(self) -> list[Group[Item]]:
        """The groups in an order that respects their edges and stays close to the items' own. Members are sorted."""
        groups = list(dict.fromkeys(self.group_of.values()))
        for group in groups:
            group.members.sort(key=self._position.__getitem__)
        waiting = {group: len(group.predecessors) for group in groups}
        ready = [(self._position[group.members[-1]], group) for group in groups if not group.predecessors]
        heapq.heapify(ready)
        order = []
        while ready:
            order.append(heapq.heappop(ready)[1])
            for successor in order[-1].successors:
                waiting[successor] -= 1
                if not waiting[successor]:
                    heapq.heappush(ready, (self._position[successor.members[-1]], successor))
        assert len(order) == len(groups), "grouping closed a cycle"
        return order
