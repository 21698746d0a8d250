import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxscreen.training.corpus.visits import Visit
from voxscreen.training.folds import make_splits, split_problems


@given(st.integers(5, 40), st.integers(5, 40), st.integers(0, 999))
def test_folds_are_disjoint_stratified_and_test_everybody_once(patients, controls, seed):
    visits = [Visit(str(number), int(number < patients)) for number in range(patients + controls)]
    everybody = list(range(len(visits)))
    splits = make_splits(visits, seed)
    assert split_problems(visits) == []
    assert sorted(index for split in splits for index in split.test) == everybody
    for split in splits:
        assert sorted(split.fit + split.validation + split.test) == everybody
        assert abs(sum(index < patients for index in split.test) - patients / 5) < 1
        assert abs(len(split.validation) - len(split.fit) / 4) <= 1.25
        assert {visits[index].label for index in split.validation} == {0, 1}


def test_folds_that_leave_no_class_to_learn_from_are_refused():
    by_label = [Visit(str(number), number % 2, fold=str(number % 2)) for number in range(12)]
    all_in_one = [Visit(str(number), number % 2, fold="1") for number in range(12)]
    assert all("left to learn from" in split_problems(visits)[0] for visits in (by_label, all_in_one))


@pytest.mark.parametrize("part", ["train", "dev", "test"])
def test_no_other_set_stands_in_for_one_whose_speakers_are_all_left_out(part):
    visits = [Visit(str(number), number % 2, fold=("train", "dev", "test")[number % 3]) for number in range(36)]
    theirs = [visit.name for visit in visits if visit.fold == part]
    assert split_problems(visits, theirs[:2]) == []
    assert split_problems(visits, theirs)[0].startswith(f"Every speaker of the {part} set is left out.")


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=4), max_size=20), st.integers(0, 999))
def test_no_speaker_has_visits_in_two_parts_of_a_split(histories, seed):
    histories = [[1, 0]] * 5 + histories
    visits = [Visit(str(n), label, id=str(at)) for n, labels in enumerate(histories) for at, label in enumerate(labels)]
    splits = make_splits(visits, seed)
    assert sorted(index for split in splits for index in split.test) == list(range(len(visits)))
    for split in splits:
        parts = [{visits[index].speaker for index in part} for part in (split.fit, split.validation, split.test)]
        assert sum(map(len, parts)) == len(histories)
        assert {visits[index].label for index in split.validation} == {0, 1}


def test_leaving_a_site_out_also_leaves_out_its_speakers_other_visits():
    sites = ("test", "north", "south")
    visits = [Visit(str(number), number % 2, site=sites[number % 3], fold="1") for number in range(30)]
    visits.append(Visit("0", 1, id="later", site="north"))
    assert split_problems(visits, folding="site") == []
    splits = make_splits(visits, 0, "site")
    assert [split.fold for split in splits] == sorted(sites)
    for split in splits:
        tested, learnt = ([visits[index] for index in part] for part in (split.test, split.fit + split.validation))
        assert {each.site for each in tested} == {split.fold} != {each.site for each in learnt}
        assert not {each.speaker for each in tested} & {each.speaker for each in learnt}
    assert "these have none: x" in split_problems([*visits, Visit("x", 0)], folding="site")[0]
