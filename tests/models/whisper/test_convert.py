import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import ctranslate2
import pytest

from voxscreen.errors import BadInput, ModelUnavailable
from voxscreen.models.whisper.checkpoint import read_checkpoint
from voxscreen.models.whisper.convert import converted
from voxscreen.settings import ScoringSettings
from voxscreen.spec import Pretrained


@pytest.fixture
def settings(tmp_path):
    return ScoringSettings(cache_dir=tmp_path / "cache", device="cpu")


@pytest.fixture
def local_model(checkpoint, tmp_path):
    """A folder of the user's own."""
    folder = shutil.copytree(checkpoint.folder, tmp_path / "mine", ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "model.safetensors").symlink_to(checkpoint.folder / "model.safetensors")
    return folder


def test_callers_at_once_share_one_whole_conversion(checkpoint, settings):
    def convert(_):
        folder = converted(checkpoint, settings)
        return folder, (folder / "model.bin").stat().st_mtime_ns

    with ThreadPoolExecutor(3) as pool:
        ((folder, _),) = set(pool.map(convert, range(3)))
    assert ctranslate2.models.Whisper(str(folder)).compute_type == "int8_float32"


def test_a_changed_model_is_converted_again_over_the_remains_of_a_crash(local_model, settings):
    checkpoint = read_checkpoint(Pretrained(name=str(local_model)))
    first = converted(checkpoint, settings)
    first.rename(f"{first}.partial")
    assert converted(checkpoint, settings) == first
    (local_model / "config.json").write_text((local_model / "config.json").read_text() + "\n")
    second = converted(checkpoint, settings)
    assert second != first
    assert {path for path in first.parent.iterdir() if path.is_dir()} == {first, second}


def test_a_cache_that_cannot_be_written_is_named(checkpoint, settings):
    settings.cache_dir.touch()
    with pytest.raises(ModelUnavailable, match="VOXSCREEN_CACHE_DIR"):
        converted(checkpoint, settings)


def test_an_english_only_model_is_refused(local_model):
    (local_model / "generation_config.json").write_text(json.dumps({"is_multilingual": False}))
    with pytest.raises(BadInput, match="not a multilingual Whisper"):
        read_checkpoint(Pretrained(name=str(local_model)))


def test_a_folder_without_a_whisper_model_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"has no config\.json"):
        read_checkpoint(Pretrained(name=str(tmp_path)))
