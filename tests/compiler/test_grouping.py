"""Grouping never closes a cycle, and refuses nothing that is legal."""

import graphlib
import random

import pytest

from glueball.core.grouping import Grouping, Refusal


def grouping_of(edges):
    grouping = Grouping()
    for item, sources in edges.items():
        grouping.add(item, sources)
    return grouping


def merge(grouping, a, b):
    return grouping.merge(grouping.group_of[a], grouping.group_of[b])


def is_acyclic(edges, label):
    sorter = graphlib.TopologicalSorter()
    for item, sources in edges.items():
        sorter.add(label[item], *(label[source] for source in sources if label[source] != label[item]))
    try:
        sorter.prepare()
    except graphlib.CycleError:
        return False
    return True


def test_a_path_around_an_edge_forbids_merging_its_ends():
    assert merge(grouping_of({"a": [], "x": ["a"], "b": ["a", "x"]}), "a", "b") is Refusal.CYCLE


@pytest.mark.parametrize(("first", "second"), [("ac", "bd"), ("bd", "ac")])
def test_two_merges_that_are_legal_alone_and_cyclic_together(first, second):
    edges = {"a": [], "b": [], "x": ["a"], "y": ["b"], "c": ["a", "y"], "d": ["b", "x"]}
    assert not isinstance(merge(grouping_of(edges), *second), Refusal)
    grouping = grouping_of(edges)
    assert not isinstance(merge(grouping, *first), Refusal)
    assert merge(grouping, *second) is Refusal.CYCLE


@pytest.mark.parametrize("seed", range(60))
def test_random_merges_are_refused_exactly_when_they_would_close_a_cycle(seed):
    draw = random.Random(seed)
    edges = {item: draw.sample(range(item), min(item, draw.randint(0, 3))) for item in range(draw.randint(2, 40))}
    grouping, label = grouping_of(edges), {item: item for item in edges}
    for _ in range(60):
        a, b = draw.sample(sorted(edges), 2)
        if label[a] != label[b]:
            joined = {item: label[a] if own == label[b] else own for item, own in label.items()}
            accepted = not isinstance(merge(grouping, a, b), Refusal)
            assert accepted == is_acyclic(edges, joined)
            label = joined if accepted else label
    done = set()
    for group in grouping.schedule():
        for item in group.members:
            assert done.issuperset(edges[item])
            done.add(item)
    assert done == set(edges)
