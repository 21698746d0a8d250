import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxscreen import timeline
from voxscreen.timeline import in_files

edges = st.sets(st.integers(1, 200)).map(sorted)

lists = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 8)).map(lambda pair: (pair[0], sum(pair))), max_size=8)


def seconds(times):
    return {second for start, end in times for second in range(int(start), int(end))}


@given(lists, lists)
def test_spans_behave_like_sets_of_seconds(first, second):
    assert timeline.total(timeline.merge(first)) == len(seconds(first))
    assert seconds(timeline.subtract(first, second)) == seconds(first) - seconds(second)
    assert seconds(timeline.intersect(timeline.merge(first), timeline.merge(second))) == seconds(first) & seconds(
        second
    )


@given(lists, lists)
def test_turns_hold_all_of_a_speakers_speech_and_none_of_the_others(own, others):
    turns = timeline.turns_of(timeline.merge(own), others, 50)
    assert timeline.intersect(turns, timeline.merge(others)) == []
    assert timeline.subtract(timeline.subtract(own, others), turns) == []


def test_a_pause_stays_in_a_turn_unless_somebody_else_speaks_in_it():
    assert timeline.turns_of([(0, 2), (5, 6), (10, 12)], [(7, 9)], 12) == [(0, 6.15), (9.85, 12)]


def test_a_turn_is_cut_where_its_file_ends_and_rounding_leaves_no_sliver():
    assert in_files([(2, 12), (15, 20.001)], [0, 10, 20]) == [(0, 2, 10), (1, 0, 2), (1, 5, 10)]


@given(edges, edges)
def test_the_pieces_put_back_on_the_recordings_clock_are_the_turns(times, cuts):
    turns, starts = list(zip(times[::2], times[1::2], strict=False)), [0, *cuts]
    back = [(starts[file] + start, starts[file] + end) for file, start, end in in_files(turns, starts)]
    assert timeline.merge(back) == turns
    assert timeline.total(back) == pytest.approx(timeline.total(turns))
