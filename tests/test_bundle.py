import json
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file

from tests.support.bundles import clinical_copy
from voxscreen.bundle import CHECKSUMS, CONTENTS, FORMAT, Thresholds, read_bundle, seal_bundle
from voxscreen.demo import BUNDLE
from voxscreen.errors import BadBundle
from voxscreen.models.ensemble import Ensemble
from voxscreen.settings import ScoringSettings
from voxscreen.spec import Architecture

FILES = read_bundle(BUNDLE).files


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(BUNDLE, tmp_path / "bundle")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_the_id_follows_the_content_and_not_the_place(copy, tmp_path):
    (copy / ".DS_Store").write_text("litter")
    assert read_bundle(copy).id == read_bundle(BUNDLE).id != read_bundle(clinical_copy(tmp_path / "other")).id


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_or_missing_is_refused(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:-9])
    with pytest.raises(BadBundle, match="damaged"):
        read_bundle(copy)
    (copy / name).unlink()
    with pytest.raises(BadBundle, match=name):
        read_bundle(copy)


@pytest.mark.parametrize("content", ["[]", "null", '{"format": "1"}', '{"format": 1, "weights": [7]}'])
def test_json_of_another_shape_is_refused(copy, content):
    (copy / CONTENTS).write_text(content)
    with pytest.raises(BadBundle, match="damaged"):
        read_bundle(copy)


def test_the_demo_mark_cannot_be_edited_away(copy):
    edit(copy / CONTENTS, demo=False)
    with pytest.raises(BadBundle, match="checksum"):
        read_bundle(copy)


def test_a_later_format_asks_for_an_upgrade(copy):
    edit(copy / CONTENTS, format=FORMAT + 1)
    with pytest.raises(BadBundle, match="Upgrade"):
        read_bundle(copy)


def test_the_heads_of_format_1_stay_unbounded(copy):
    contents = read_bundle(copy).contents
    for name in contents.weights:
        weights = load_file(copy / name)
        save_file({key: value.clone() for key, value in weights.items() if not key.startswith("bounds.")}, copy / name)
    models = Ensemble(seal_bundle(copy, contents.model_copy(update={"format": 1})), ScoringSettings()).models
    for model in models:
        assert all(low.isneginf().all() and high.isposinf().all() for low, high in model.bounds.values())
        assert any(head.any() for head in model.heads.values())


def test_a_bundle_cannot_list_a_file_outside_its_folder(copy):
    shutil.copy(copy / CONTENTS, copy.parent)
    edit(copy / CHECKSUMS, **{f"../{CONTENTS}": json.loads((copy / CHECKSUMS).read_text())[CONTENTS]})
    with pytest.raises(BadBundle):
        read_bundle(copy)


def test_weights_of_another_network_are_refused(tmp_path):
    bundle = read_bundle(clinical_copy(tmp_path / "bundle", architecture=Architecture()))
    with pytest.raises(BadBundle, match="weights"):
        Ensemble(bundle, ScoringSettings())


def test_outcomes_follow_the_thresholds_except_in_a_demo(tmp_path):
    bundle = read_bundle(clinical_copy(tmp_path / "bundle", thresholds=Thresholds(negative=-1, positive=1)))
    assert [bundle.decide(logit) for logit in (-1, -0.99, 1, 1.01)] == ["negative", *["indeterminate"] * 2, "positive"]
    assert read_bundle(BUNDLE).decide(9) == "demo_only"


def test_exactly_one_half_is_negative():
    assert (Thresholds().decide(0), Thresholds().decide(1e-9)) == ("negative", "positive")


def test_reading_a_bundle_does_not_import_torch():
    code = "import sys, voxscreen.bundle; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
