from hypothesis import given
from hypothesis import strategies as st

from voxscreen import spans

lists = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 8)).map(lambda pair: (pair[0], sum(pair))), max_size=8)


def seconds(times):
    return {second for start, end in times for second in range(int(start), int(end))}


@given(lists, lists)
def test_spans_behave_like_sets_of_seconds(first, second):
    assert spans.total(spans.merge(first)) == len(seconds(first))
    assert seconds(spans.subtract(first, second)) == seconds(first) - seconds(second)
    assert seconds(spans.intersect(spans.merge(first), spans.merge(second))) == seconds(first) & seconds(second)


@given(lists, lists)
def test_turns_hold_all_of_a_speakers_speech_and_none_of_the_others(own, others):
    turns = spans.turns_of(spans.merge(own), others, 50)
    assert spans.intersect(turns, spans.merge(others)) == []
    assert spans.subtract(spans.subtract(own, others), turns) == []


def test_a_pause_stays_in_a_turn_unless_somebody_else_speaks_in_it():
    assert spans.turns_of([(0, 2), (5, 6), (10, 12)], [(7, 9)], 12) == [(0, 6.15), (9.85, 12)]
