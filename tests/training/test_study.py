import pytest

from voxscreen.errors import BadInput
from voxscreen.training.config import configure
from voxscreen.training.corpus.visits import Corpus
from voxscreen.training.study import read_study


@pytest.mark.parametrize(
    ("name", "count", "accuracy"), [("table3", 36, "90.4"), ("table5", 3, "93.2±5.7"), ("table6", 5, "93.2±5.7")]
)
def test_the_papers_studies_have_distinct_variants_and_start_with_its_chosen_model(name, count, accuracy):
    study = read_study(name)
    configs = {configure(Corpus("Androids", ""), "paper", study.base | each.settings) for each in study.variants}
    assert len(configs) == count
    assert study.variants[0].published["accuracy"] == accuracy


def test_a_setting_for_the_whole_study_fixes_that_axis_and_keeps_the_published_figures():
    variants = read_study("table3").narrowed({"text_model": "bert", "segment_s": "45", "max_epochs": "1"})
    assert [each.published["accuracy"] for each in variants] == ["84.3", "77.3", "79.7"]


@pytest.mark.parametrize(
    ("grid", "words"), [("", "from 1 to"), ("reversal = []", "from 1 to"), ("speed = [1]", "no setting")]
)
def test_a_grid_with_nothing_to_run_is_refused(tmp_path, grid, words):
    (tmp_path / "grid.toml").write_text(grid)
    with pytest.raises(BadInput, match=words):
        read_study(str(tmp_path / "grid.toml"))
