import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxscreen.training.corpus.speakers import Speaker
from voxscreen.training.folds import make_splits, split_problems


@given(st.integers(5, 40), st.integers(5, 40), st.integers(0, 999))
def test_folds_are_disjoint_stratified_and_test_everybody_once(patients, controls, seed):
    speakers = [Speaker(str(number), int(number < patients)) for number in range(patients + controls)]
    everybody = list(range(len(speakers)))
    splits = make_splits(speakers, seed)
    assert split_problems(speakers) == []
    assert sorted(index for split in splits for index in split.test) == everybody
    for split in splits:
        assert sorted(split.fit + split.validation + split.test) == everybody
        assert abs(sum(index < patients for index in split.test) - patients / 5) < 1
        assert abs(len(split.validation) - len(split.fit) / 4) <= 1.25
        assert {speakers[index].label for index in split.validation} == {0, 1}


def test_folds_that_leave_no_class_to_learn_from_are_refused():
    by_label = [Speaker(str(number), number % 2, fold=str(number % 2)) for number in range(12)]
    all_in_one = [Speaker(str(number), number % 2, fold="1") for number in range(12)]
    assert all("left to learn from" in split_problems(speakers)[0] for speakers in (by_label, all_in_one))


@pytest.mark.parametrize("part", ["train", "dev", "test"])
def test_no_other_set_stands_in_for_one_whose_speakers_are_all_left_out(part):
    speakers = [Speaker(str(number), number % 2, fold=("train", "dev", "test")[number % 3]) for number in range(36)]
    theirs = [speaker.id for speaker in speakers if speaker.fold == part]
    assert split_problems(speakers, theirs[:2]) == []
    assert split_problems(speakers, theirs)[0].startswith(f"Every speaker of the {part} set is left out.")
