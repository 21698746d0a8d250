import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxscreen import spans
from voxscreen.pieces import in_files

edges = st.sets(st.integers(1, 200)).map(sorted)


def test_a_turn_is_cut_where_its_file_ends_and_rounding_leaves_no_sliver():
    assert in_files([(2, 12), (15, 20.001)], [0, 10, 20]) == [(0, 2, 10), (1, 0, 2), (1, 5, 10)]


@given(edges, edges)
def test_the_pieces_put_back_on_the_recordings_clock_are_the_turns(times, cuts):
    turns, starts = list(zip(times[::2], times[1::2], strict=False)), [0, *cuts]
    back = [(starts[file] + start, starts[file] + end) for file, start, end in in_files(turns, starts)]
    assert spans.merge(back) == turns
    assert spans.total(back) == pytest.approx(spans.total(turns))
