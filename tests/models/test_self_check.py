import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

from tests.support.releases import FIXTURES
from voxscreen import demo
from voxscreen.bundle import FORMAT, read_bundle, seal_bundle
from voxscreen.cli import app
from voxscreen.errors import BadBundle, BadInput
from voxscreen.models.loaded import LoadedModels
from voxscreen.models.pretrained import fetch
from voxscreen.models.screener import Screener
from voxscreen.models.self_check import record_check
from voxscreen.models.whisper import engines
from voxscreen.models.whisper.arithmetic import Arithmetic
from voxscreen.models.whisper.transcriber import Transcriber
from voxscreen.settings import ScoringSettings, Settings
from voxscreen.spec import Pretrained
from voxscreen.store import bundles, jobs
from voxscreen.worker.job import load

SETTINGS = ScoringSettings(device="cpu")
FORMAT_2 = FIXTURES / "bundle-2"


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """A bundle with the answers that training would have stored."""
    bundle = read_bundle(shutil.copytree(FORMAT_2, tmp_path_factory.mktemp("checked") / "bundle"))
    loaded = LoadedModels(bundle, SETTINGS)
    parts = (loaded.ensemble.models, loaded.preprocessor.extractor, loaded.transcriber.listen)
    changes = {"format": FORMAT, "self_check": record_check(bundle.folder, bundle.spec, *parts)}
    return seal_bundle(bundle.folder, bundle.contents.model_copy(update=changes))


def with_spec(bundle, scratch, **changes):
    contents = bundle.contents.model_copy(update={"spec": bundle.spec.model_copy(update=changes)})
    return seal_bundle(shutil.copytree(bundle.folder, scratch / "bundle"), contents)


def copied(model, scratch, without=()):
    folder = shutil.copytree(fetch(model), scratch / "model", ignore=shutil.ignore_patterns(*without))
    return Pretrained(name=str(folder))


def fine_tuned(model, scratch, share):
    """Another revision of `model`, whose matrices have moved by `share` of their size."""
    copy = copied(model, scratch)
    weights = load_file(path := f"{copy.name}/model.safetensors")
    matrices = {name: each for name, each in weights.items() if each.dim() == 2 and each.is_floating_point()}
    moved = {name: each + share * each.std() * torch.randn_like(each) for name, each in matrices.items()}
    save_file({name: each.clone() for name, each in (weights | moved).items()}, f"{path}.new", {"format": "pt"})
    shutil.move(f"{path}.new", path)
    return copy


def test_another_engine_and_a_copy_of_the_model_pass(checked, tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "_fast_arithmetic", lambda *_: Arithmetic(torch.device("cpu"), torch.float32))
    moved = with_spec(checked, tmp_path, text_model=copied(checked.spec.text_model, tmp_path))
    assert LoadedModels(moved, ScoringSettings(device="cpu", cache_dir=tmp_path)).engine.startswith("pytorch")


@pytest.mark.parametrize("change", [{"n_fft": 2048}, {"hop_length": 480}, {"n_mels": 64}], ids=str)
def test_a_changed_mel_setting_is_caught(checked, tmp_path, change):
    with pytest.raises(BadBundle, match=r"self-check.*`audio` features.*mel settings"):
        LoadedModels(with_spec(checked, tmp_path, **change), SETTINGS)


@pytest.mark.parametrize(("part", "share"), [("text", 0.05), ("whisper", 0.3)])
def test_another_revision_of_a_model_is_caught_and_named(checked, tmp_path, part, share):
    model = fine_tuned(getattr(checked.spec, f"{part}_model"), tmp_path, share)
    settings = ScoringSettings(device="cpu", cache_dir=tmp_path)
    with pytest.raises(BadBundle, match=f"`{part}` features differ by .*{model.name}"):
        LoadedModels(with_spec(checked, tmp_path, **{f"{part}_model": model}), settings)


def test_whisper_hears_the_clips_again_only_when_its_files_have_changed(checked, tmp_path, monkeypatch):
    heard, listen = [], Transcriber.listen
    monkeypatch.setattr(Transcriber, "listen", lambda self, clip: heard.append(clip) or listen(self, clip))
    whisper = copied(checked.spec.whisper_model, tmp_path)
    bundle, settings = (
        with_spec(checked, tmp_path, whisper_model=whisper),
        ScoringSettings(device="cpu", cache_dir=tmp_path),
    )
    for _ in range(2):
        LoadedModels(bundle, settings)
    assert len(heard) == 3
    other = fine_tuned(whisper, tmp_path / "other", 0.3)
    shutil.move(f"{other.name}/model.safetensors", f"{whisper.name}/model.safetensors")
    with pytest.raises(BadBundle, match="`whisper` features differ"):
        LoadedModels(bundle, settings)


def test_a_converted_copy_that_is_damaged_in_place_is_caught(checked, tmp_path):
    settings = ScoringSettings(device="cpu", cache_dir=tmp_path)
    LoadedModels(checked, settings)
    (copy,) = tmp_path.glob("whisper/*/model.bin")
    before, whole = copy.stat(), copy.read_bytes()
    with copy.open("r+b") as file:
        file.seek(whole.index(b"encoder/conv2/weight") + 1000)
        file.write(bytes(400_000))
    os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(BadBundle, match="`whisper` features differ"):
        LoadedModels(checked, settings)


def test_logits_that_have_moved_are_caught(checked, tmp_path):
    stored = checked.contents.self_check
    shifted = stored.model_copy(update={"logits": [stored.logits[0] + 0.7, *stored.logits[1:]]})
    folder = shutil.copytree(checked.folder, tmp_path / "bundle")
    with pytest.raises(BadBundle, match=r"a logit differs by 0\.70"):
        LoadedModels(seal_bundle(folder, checked.contents.model_copy(update={"self_check": shifted})), SETTINGS)


@pytest.mark.parametrize("number", [1, 2, 3])
def test_a_missing_tokenizer_is_refused_in_every_format(checked, tmp_path, number):
    bundle = [read_bundle(demo.BUNDLE), read_bundle(FORMAT_2), checked][number - 1]
    bare = copied(bundle.spec.text_model, tmp_path, without=("tokenizer*", "vocab*", "special_tokens*"))
    with pytest.raises(BadInput, match=r"tokenizer of .* is missing"):
        Screener(with_spec(bundle, tmp_path, text_model=bare), SETTINGS).warm_up()


def test_no_command_and_no_worker_takes_a_bundle_that_fails(checked, store, location, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # doctor sets it for the whole process
    failing = with_spec(checked, tmp_path, n_fft=2048)
    runner = CliRunner(env={f"VOXSCREEN_{name.upper()}": str(value) for name, value in location.items()})
    for command in (["models", "add", failing.folder], ["score", demo.SAMPLE, "--model", failing.folder]):
        with pytest.raises(BadBundle, match="self-check"):
            runner.invoke(app, list(map(str, command)), catch_exceptions=False)
    with store.read() as tx:
        assert not bundles.added(tx)

    bundles.add(store, failing)  # as another machine, which passed, would have
    assert runner.invoke(app, ["models", "activate", failing.id]).exit_code == 0
    assert "FAIL models    The bundle" in runner.invoke(app, ["doctor"]).stdout
    with store.read() as tx, pytest.raises(BadBundle, match="self-check"):
        load(jobs.serving(tx, demo.BUNDLE)[0], store.blobs, Settings(**location))
