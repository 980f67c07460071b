import pytest

from glueball.core.errors import MXNetError
from glueball.core.extents import Dim, UnknownExtent, agree, broadcast_shapes, learning

N, T = Dim.named("N"), Dim.named("T")


def test_arithmetic_cancels():
    assert (N * 12 * T) // (T * 4) == 3 * N
    assert (N + 2) - N == 2
    assert (N * 6) % 3 == 0
    assert N // 2 == N // 2 != N // 3


def test_a_value_cannot_be_asked_of_an_unknown():
    for ask in (int, range, lambda extent: extent < 3):
        with pytest.raises(UnknownExtent):
            ask(N)


def test_agreeing_solves_for_an_unknown_or_names_the_rule():
    with learning() as facts:
        assert agree(2 * N + 1, 9, "") == 9
    assert facts == {N: 4}
    with pytest.raises(MXNetError, match="they must match, but 3 is not 4"):
        agree(3, 4, "they must match")


def test_broadcasting_prefers_the_known():
    assert broadcast_shapes((N, 1, T), (5, 4)) == (N, 5, 4)
