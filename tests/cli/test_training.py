"""The training commands, run as a user runs them, on small real models."""

import csv
import functools
import io
import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import version

import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import voxscreen as package
from tests.support import corpora, dam
from tests.support.features import QUICK
from tests.support.formats import encode
from tests.support.releases import FIXTURES
from tests.support.speech import silence, speak, telephone, wav, whispered, with_burst, write_corpus
from voxscreen.bundle import read_bundle
from voxscreen.cli import app
from voxscreen.demo import BUNDLE
from voxscreen.errors import BadBundle, BadInput
from voxscreen.models.screener import Screener
from voxscreen.models.speakers.patient import Selection
from voxscreen.settings import ScoringSettings

SETTINGS = QUICK | {"text_model": "sentence-transformers/all-MiniLM-L6-v2"}
OPTIONS = ["--preset=tiny", "--language=en", *(f"--set={key}={value}" for key, value in SETTINGS.items())]
MARKUP = "<script>alert(1)</script>"


def voxscreen(*arguments):
    result = CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def load(path):
    with path.open(encoding="utf-8", newline="") as file:
        return json.load(file) if path.suffix == ".json" else list(csv.DictReader(file))


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    """A run on ten speakers whose label is audible, one who says nothing, and one whose file is not audio."""
    folder = tmp_path_factory.mktemp("voices")
    manifest = write_corpus(folder)
    corpora.write(folder / "mute.wav", wav(silence(10)))
    corpora.write(folder / "broken.wav", "not audio")
    corpora.write(manifest, manifest.read_text() + "mute,mute.wav,1\nbroken,broken.wav,0\n")
    voxscreen("train", manifest, "--out", folder / "run", *OPTIONS, "--set=robustness_speakers=1")
    return folder


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    """A run on a text-only corpus with hostile names, and a Whisper that would fail to load."""
    folder = tmp_path_factory.mktemp("texts")
    manifest = corpora.text_corpus(folder / "manifest.csv", site=MARKUP)
    corpora.write(manifest, manifest.read_text().replace("s0,", "=1+1,"))
    (folder / "no-whisper").mkdir()
    extra = [f"--set=whisper_model={folder / 'no-whisper'}", f"--set=terms=Research only {MARKUP}"]
    voxscreen("train", manifest, "--out", folder / "run", *OPTIONS, *extra)
    return folder


def test_metrics_follow_from_the_predictions(voices):
    rows, metrics = load(voices / "run" / "predictions.csv"), load(voices / "run" / "metrics.json")
    labels, logits = [int(row["label"]) for row in rows], [float(row["mean_logit"]) for row in rows]
    assert sorted(row["speaker"] for row in rows) == [f"s{number}" for number in range(10)]
    assert [float(row["probability"]) for row in rows] == pytest.approx(expit(logits))
    assert metrics["pooled"]["auc"] == roc_auc_score(labels, logits) >= 0.9
    assert [{"accuracy", "precision", "recall", "f1", "auc"} <= fold.keys() for fold in metrics["folds"]] == [True] * 5
    assert list(metrics["robustness"]) == ["lossy_coding", "telephone", "noise"]
    assert [metrics["robustness"][name]["refused"] for name in ("lossy_coding", "telephone")] == [0, 1]


def test_speakers_who_cannot_be_scored_are_left_out_openly(voices):
    assert list(load(voices / "run" / "metrics.json")["left_out"]) == ["broken", "mute"]
    assert "Left out mute" in (voices / "run" / "report.html").read_text(encoding="utf-8")
    assert not [path for path in (voices / "run").glob("*.*") if b"broken.wav" in path.read_bytes()]


def test_what_tells_of_speakers_is_closed_to_other_accounts_in_any_folder(voices):
    private = [voices / "run" / "predictions.csv", *(voices / "run" / "features").iterdir()]
    assert {path.stat().st_mode & 0o007 for path in private} == {0}


def test_evaluate_says_who_speaks_too_little_for_a_screening_and_a_demo_stays_one(voices, monkeypatch, tmp_path):
    monkeypatch.setenv("VOXSCREEN_MIN_SPEECH_S", "60")
    options = ["--out", tmp_path, "--features", voices / "run" / "features", "--robustness-speakers=0"]
    assert "too little for a screening: 10." in voxscreen("evaluate", BUNDLE, voices, *options)
    assert {row["outcome"] for row in load(tmp_path / "predictions.csv")} == {"demo_only"}


def test_leaving_one_speaker_out_does_not_put_each_ones_label_in_the_report(texts, tmp_path):
    rows = [(f"mrn{n}", corpora.WORDS[n % 2][n // 2], n % 2, f"mrn{n}") for n in range(10)]
    manifest = corpora.table(tmp_path / "manifest.csv", [("speaker", "text", "label", "fold"), *rows])
    voxscreen("train", manifest, "--out", tmp_path, *OPTIONS, "--set=probe=false", "--set=max_epochs=1")
    assert len(load(tmp_path / "metrics.json")["folds"]) == 10
    assert not [
        name for name in ("metrics.json", "report.html") if re.search(r"\bmrn\d\b", (tmp_path / name).read_text())
    ]


def test_evaluate_scores_as_a_screening_does_and_notices_its_own_training_speakers(voices, tmp_path):
    run = voices / "run"
    options = ["--out", tmp_path, "--features", run / "features", "--robustness-speakers=0"]
    assert "10 of these speakers were in the bundle's" in voxscreen("evaluate", run / "bundle", voices, *options)
    with (voices / "s0.wav").open("rb") as file:
        result = Screener(read_bundle(run / "bundle"), ScoringSettings()).screen([file], Selection("all"))
    assert result.mean_logit == pytest.approx(float(load(tmp_path / "predictions.csv")[0]["mean_logit"]), abs=1e-5)


def test_running_again_resumes_and_gives_the_same_bundle(voices):
    run = voices / "run"
    first, (lost, *kept) = read_bundle(run / "bundle").id, sorted((run / "folds").glob("*.json"))
    lost.unlink()
    times = {path: path.stat().st_mtime_ns for path in [*kept, *(run / "features").iterdir()]}
    voxscreen("train", voices / "manifest.csv", "--out", run, *OPTIONS, "--set=robustness_speakers=1")
    assert read_bundle(run / "bundle").id == first
    assert times == {path: path.stat().st_mtime_ns for path in times}


def test_a_bundle_carries_its_self_check_and_refuses_the_telephone_whatever_the_setting(voices):
    bundle = read_bundle(voices / "run" / "bundle")
    assert len(bundle.contents.self_check.logits) == 3
    screener = Screener(bundle, ScoringSettings(min_bandwidth_hz=3000))
    assert screener.screen([io.BytesIO(wav(telephone(speak(30))))], Selection("all")).reasons[0].code == "narrow_band"


def test_unfamiliar_speech_is_indeterminate_and_the_report_gives_its_rate(voices):
    pooled = load(voices / "run" / "metrics.json")["pooled"]
    assert pooled["unfamiliar"] == pytest.approx((pooled["unfamiliar_patients"] + pooled["unfamiliar_controls"]) / 2)
    assert pooled["unfamiliar"] <= pooled["abstained"]
    assert "Unfamiliar speech" in (voices / "run" / "report.html").read_text(encoding="utf-8")
    for folder in (voices / "run" / "bundle", FIXTURES / "bundle-2"):
        screener = Screener(read_bundle(folder), ScoringSettings())
        plain = speak(30, seed=50)
        known = (wav(plain), encode(plain, format="mp3", codec="libmp3lame"))
        for recording in (*known, wav(whispered(plain)), wav(with_burst(plain, 10, 15, loudness=3))):
            result = screener.screen([io.BytesIO(recording)], Selection("all"))
            assert result.unfamiliar == (recording not in known)
            assert result.outcome == "indeterminate" if result.unfamiliar else result.mean_logit < 0
            assert result.mean_logit is not None


def test_a_model_of_telephone_calls_accepts_them_without_a_setting(tmp_path):
    manifest = write_corpus(tmp_path, through=telephone)
    brief = ["robustness_speakers=0", "probe=false", "rerecordings=0", "modality=audio"]
    voxscreen("train", manifest, "--out", tmp_path / "run", *OPTIONS, *(f"--set={each}" for each in brief))
    result = json.loads(voxscreen("score", tmp_path / "s0.wav", "--model", tmp_path / "run" / "bundle", "--json"))
    assert result["segments"]
    assert result["release"] == version("voxscreen")
    assert result["engine"].endswith(("-cpu-int8", "-cuda-float16"))


def test_the_wrong_language_stops_training_early(voices, tmp_path):
    with pytest.raises(BadInput, match=r"(?s)Over a third.*sounds like the language 'en'"):
        voxscreen("train", voices, "--out", tmp_path, *OPTIONS, "--language=it", "--set=max_tokens=4")


def test_a_text_model_carries_over_to_new_speakers(texts, tmp_path):
    other = corpora.text_corpus(tmp_path / "other.csv", seed=1)
    found = json.loads(voxscreen("evaluate", texts / "run" / "bundle", other, "--json"))
    assert (found["pooled"]["auc"], found["seen_in_training"]) == (1, 0)


def test_evaluate_leaves_out_the_speakers_that_the_bundle_learnt_from(texts, tmp_path):
    new = corpora.text_corpus(tmp_path / "new.csv", seed=1).read_text().replace("\ns", "\nnew").splitlines()[1:]
    mixed = corpora.write(tmp_path / "mixed.csv", (texts / "manifest.csv").read_text() + "\n".join(new))
    found = json.loads(voxscreen("evaluate", texts / "run" / "bundle", mixed, "--json", "--out", tmp_path))
    assert (found["speakers"], found["seen_in_training"]) == (12, 12)
    assert (
        len(list((texts / "run" / "bundle").glob("evaluation-*.json"))) >= len(list(tmp_path.glob("evaluation-*"))) == 1
    )
    assert {row["speaker"][:3] for row in load(tmp_path / "predictions.csv")} == {"new"}


def test_visits_with_a_questionnaire_are_scored_one_by_one_with_a_site_left_out(tmp_path):
    rows = [
        (f"p{n}", visit, f"{corpora.WORDS[ill][n % 8]} {corpora.WORDS[ill][n // 3]}", 12 * ill + n % 7, "abc"[n % 3])
        for n in range(18)
        for visit, ill in (("before", 1), ("after", n % 2))
    ]
    manifest = corpora.table(tmp_path / "a.csv", [("speaker", "visit", "text", "PHQ-9", "site"), *rows])
    for folds in ("site", "speaker"):
        options = ["--label=phq9>=10", f"--set=folds={folds}", "--set=probe=false", "--features", tmp_path / "cache"]
        printed = voxscreen("train", manifest, "--out", tmp_path / folds, *OPTIONS, *options)
    assert "18 speakers at 36 visits: 27 with label 1 (of 18 speakers)" in printed
    assert "Balanced accuracy" in printed
    found, metrics = load(tmp_path / "site" / "predictions.csv"), load(tmp_path / "site" / "metrics.json")
    assert {(row["speaker"], row["visit"], float(row["score"]), row["fold"]) for row in found} == {
        (*row[:2], *row[3:]) for row in rows
    }
    assert (metrics["speakers"], metrics["visits"], metrics["label"]) == (18, 36, "phq9>=10")
    assert metrics["severity_correlation"] > 0.5
    card = (tmp_path / "site" / "bundle" / "model-card.md").read_text(encoding="utf-8")
    assert ("`phq9>=10`" in card, "leave-one-site-out" in card) == (True, True)
    assert "Score against severity" in (tmp_path / "site" / "report.html").read_text(encoding="utf-8")
    assert "on 18 speakers" in voxscreen("compare", tmp_path / "site", tmp_path / "speaker")


def test_each_segment_has_its_logit_and_named_values_and_the_report_their_effects(voices):
    segments, metrics = load(voices / "run" / "segments.csv"), load(voices / "run" / "metrics.json")
    for row in load(voices / "run" / "predictions.csv"):
        own = [float(each["logit"]) for each in segments if each["speaker"] == row["speaker"]]
        assert sum(own) / len(own) == pytest.approx(float(row["mean_logit"]))
    assert {"start_s", "prosody_pitch_st_mean", *metrics["effects"]} <= segments[0].keys()
    slower = metrics["effects"]["wording_log_word_rate"]
    assert max(*slower["difference"], slower["logit"]) < 0
    assert "wording_log_word_rate" in (voices / "run" / "report.html").read_text(encoding="utf-8")


def test_the_clinical_encoder_feeds_a_head_and_is_reported_beside_the_model(voices, tmp_path):
    checkpoint = dam.save(tmp_path / "dam", dam.seeded())
    brief = ["robustness_speakers=0", "probe=false", "modality=audio", f"clinical_encoder={checkpoint.parent}"]
    options = [*OPTIONS, *(f"--set={each}" for each in brief), "--features", voices / "run" / "features"]
    assert "AUC of DAM alone" in voxscreen("train", voices, "--out", tmp_path, *options)
    rows, metrics = load(tmp_path / "predictions.csv"), load(tmp_path / "metrics.json")
    own = roc_auc_score([int(row["label"]) for row in rows], [float(row["clinical_score"]) for row in rows])
    assert metrics["clinical_encoder"]["auc"][0] == own
    assert metrics["folds"][0]["shares"]["clinical"] > 0
    score = ["score", voices / "s0.wav", "--model", tmp_path / "bundle", "--json"]
    assert json.loads(voxscreen(*score))["segments"]
    dam.save(checkpoint.parent, {name: 1.5 * tensor for name, tensor in dam.seeded().items()})
    with pytest.raises(BadBundle, match="`clinical` features differ"):
        voxscreen(*score)


def test_the_python_example_in_the_manual_runs(voices, monkeypatch, pytestconfig, tmp_path):
    page = (pytestconfig.rootpath / "docs" / "python.md").read_text(encoding="utf-8")
    shutil.copytree(voices, tmp_path, dirs_exist_ok=True)
    shutil.copy(voices / "s1.wav", tmp_path / "interview.wav")
    monkeypatch.chdir(tmp_path)
    quick = SETTINGS | {"robustness_speakers": 0}
    monkeypatch.setattr(package, "train", functools.partial(package.train, **quick), raising=False)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    assert names["run"].metrics["pooled"] == load(voices / "run" / "metrics.json")["pooled"]
    assert names["result"].probability > 0.5
    with pytest.raises(package.VoxscreenError, match="cannot be read"):
        names["model"].screen("absent.wav")


def test_no_transcript_is_in_the_bundle_or_the_report(texts):
    files = [*(texts / "run" / "bundle").iterdir(), *(texts / "run").glob("*.*")]
    content = b"".join(path.read_bytes() for path in files)
    assert [word for words in corpora.WORDS for word in words if word.encode() in content] == []


def test_the_report_is_self_contained_and_says_when_a_shortcut_does_as_well(texts):
    page = (texts / "run" / "report.html").read_text(encoding="utf-8")
    assert {link[:10] for link in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image"}
    assert "Word counts alone (TF-IDF) reaches an AUC of" in page
    assert "Research only" in page
    assert "Research only" in (texts / "run" / "bundle" / "model-card.md").read_text(encoding="utf-8")


def test_users_text_stays_text(texts):
    assert "<script" not in (texts / "run" / "report.html").read_text(encoding="utf-8")
    assert "'=1+1" in [row["speaker"] for row in load(texts / "run" / "predictions.csv")]


def test_a_grid_study_repeats_each_variant_and_resumes(texts, tmp_path):
    grid = corpora.write(tmp_path / "grid.toml", 'recipe = "paper"\nadversary = [true, false]\n')
    command = ["study", grid, texts, "--out", tmp_path, "--runs=2", "--features", texts / "run" / "features", *OPTIONS]
    command.append("--set=terms=Ask us first")
    tables = voxscreen(*command)
    assert "Terms of use: Ask us first" in tables
    times = {path: path.stat().st_mtime_ns for path in (tmp_path / "folds").iterdir()}
    assert voxscreen(*command) == tables
    assert times == {path: path.stat().st_mtime_ns for path in (tmp_path / "folds").iterdir()}
    rows = load(tmp_path / "study.json")["rows"]
    assert [(row["settings"]["adversary"], sum(row["confusion"].values())) for row in rows] == [(True, 24), (False, 24)]
    assert len(rows[1]["mcnemar_p"]) == 2
    assert len(load(tmp_path / "predictions.csv")) == 48
    assert len(json.loads(voxscreen("compare", tmp_path, "--json"))) == 3
    assert "published" not in tables


def test_a_study_of_androids_stands_beside_the_published_figures(voices, tmp_path):
    folder = corpora.androids(tmp_path / "corpus")
    for path in folder.glob("Interview-Task/audio_clip/*/*"):
        path.unlink()
    for number, id_ in enumerate(corpora.ANDROIDS_IDS[:10]):
        shutil.copy(voices / f"s{number}.wav", folder / "Interview-Task" / "audio_clip" / id_ / f"{id_}_1.wav")
    folds = folder / "fold-lists.csv"
    folds.write_bytes(folds.read_bytes().rpartition(b"\r\n")[0])
    options = ["--out", tmp_path / "study", "--runs=1", "--features", voices / "run" / "features", *OPTIONS]
    tables = voxscreen("study", "table5", folder, *options)
    assert re.search(r"modality=audio.*\n\| \*published\* \| \*73\.4±9\.5\*", tables)
    assert "non-commercial" in tables


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["evaluate", BUNDLE, "{texts}"], "only text"),
        (["evaluate", "{texts}/run/bundle", "{texts}", "--out", "{texts}/run"], "results of training"),
        (["train", "{texts}", "--out", "{texts}/manifest.csv"], "File exists"),
        (["train", "{texts}/absent.csv", "--out", "{texts}/run"], "missing"),
        (["train", "{texts}", "--out", "{texts}/other", "--language=sp"], "does not know the language"),
        (["train", "{texts}", "--out", "{texts}/other"], "as in --language en"),
        (["train", "{texts}", "--out", "{texts}/other", "--set=folds=site"], "at least two sites"),
        (["train", "{texts}", "--out", "{texts}/other", "--label=phq9"], "Put it in quotes"),
        (["compare", "{texts}/run"], "at least two runs"),
        (["study", "table9", "{texts}", "--out", "{texts}/study"], "table3, table5, table6"),
        (["study", "{texts}/manifest.csv", "{texts}", "--out", "{texts}/study"], "not TOML"),
    ],
)
def test_a_mistake_gets_a_message(texts, command, words):
    with pytest.raises(BadInput, match=words):
        voxscreen(*(str(each).format(texts=texts) for each in command))


def test_corpus_check_loads_no_model_and_fails_on_a_problem(tmp_path):
    folder = corpora.androids(tmp_path)
    found = json.loads(voxscreen("corpus", "check", folder, "--json"))
    assert (found["speakers"], found["positives"], found["fold_sizes"], found["problems"]) == (
        12,
        6,
        [3, 3, 2, 2, 2],
        [],
    )
    next(folder.glob("Interview-Task/audio_clip/*/8*.wav")).write_text("not audio")
    command = [sys.executable, "-X", "importtime", "-m", "voxscreen", "corpus", "check", folder]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.count("Problem:")) == (1, 1)
    assert "torch" not in done.stderr
