from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxscreen.models.segments import cut

SEGMENT = 30 * 16_000


@pytest.mark.parametrize(
    ("length", "count"),
    [
        (SEGMENT // 4 - 1, 0),
        (SEGMENT // 4, 1),
        (SEGMENT, 1),
        (SEGMENT + 1, 1),
        (SEGMENT + SEGMENT // 4 - 1, 1),
        (SEGMENT + SEGMENT // 4, 2),
        (2 * SEGMENT, 2),
    ],
)
def test_a_last_piece_is_kept_from_a_quarter_of_a_segment(length, count):
    assert len(cut(length, 30)) == count


@given(st.integers(0, 10**7), st.integers(1, 120))
def test_segments_follow_each_other_and_lose_less_than_a_quarter_of_one(length, segment_s):
    pieces = [(0, 0), *cut(length, segment_s)]
    assert all(before[1] == after[0] for before, after in pairwise(pieces))
    assert all(end - start == segment_s * 16_000 for start, end in pieces[1:-1])
    assert 0 <= length - pieces[-1][1] < segment_s * 4000
