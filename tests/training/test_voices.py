"""The speaker step of training, and `voxscreen turns`, on synthetic interviews."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.support.corpora import table, write
from tests.support.features import QUIET
from tests.support.speech import interview, speak, wav
from voxscreen import timeline
from voxscreen.cli import app
from voxscreen.errors import BadInput
from voxscreen.settings import ScoringSettings
from voxscreen.training.corpus.read import read_corpus
from voxscreen.training.features.voices import VoiceCache
from voxscreen.training.workspace import Workspace
from voxscreen.turns import read_turns

PATIENTS = (0, 2, 3)
COLUMNS = ("speaker", "label", "audio", "patient_speech", "clinician_voice", "turns", "visit")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three patients with one interviewer, and each of the four alone."""
    folder = tmp_path_factory.mktemp("interviews")
    for patient in PATIENTS:
        write(folder / f"p{patient}" / "interview.wav", wav(interview(patient, clinician=1)[0]))
    for voice in range(4):
        write(folder / f"alone{voice}.wav", wav(speak(20, voice, seed=7)))
    write(folder / "again0.wav", wav(speak(20, 0, seed=8)))
    return folder


def corpus_of(folder, rows):
    corpus = read_corpus(table(folder / "manifest.csv", [COLUMNS, *rows]), ScoringSettings(), lambda *_: [])
    assert corpus.problems == []
    return corpus


def checked(folder, rows):
    return Workspace(folder / "run", None, ScoringSettings(), QUIET).check_voices(corpus_of(folder, rows), {})


def purity(turns, truth):
    return timeline.total(
        timeline.intersect(turns, timeline.merge((a - 0.4, b + 0.4) for a, b in truth))
    ) / timeline.total(turns)


def test_whole_interviews_stop_training_before_any_transcription(folder):
    rows = [(f"s{n}", n % 2, f"long{n}.wav") for n in range(10)]
    for number, (*_, name) in enumerate(rows):
        write(folder / name, wav(interview(PATIENTS[number % 3], 1)[0][: 300_000 + number]))
    arguments = ["train", str(table(folder / "whole.csv", [COLUMNS, *rows])), "--out", str(folder / "whole")]
    with pytest.raises(BadInput, match=r"(?s)s0: .*long0\.wav.*long9\.wav.*voxscreen turns.*patient_speech"):
        CliRunner().invoke(app, [*arguments, "--preset=tiny", "--set=modality=audio"], catch_exceptions=False)
    assert {path.name.partition("-")[0] for path in (folder / "whole" / "features").iterdir()} == {"voices"}


def test_one_interview_among_lone_speakers_is_named_until_the_manifest_explains_it(folder):
    alone = [(f"s{voice}", voice % 2, f"alone{voice}.wav") for voice in (1, 2, 3)]
    first, *rest = checked(folder, [*alone, ("x", 1, "p0/interview.wav")]).problems
    assert (first, len(rest)) == ("Speaker x: more than one voice may speak in interview.wav.", 1)
    for explained in (("all",), ("", "alone1.wav")):
        assert checked(folder, [*alone, ("x", 1, "p0/interview.wav", *explained)]).problems == []


def test_the_clinicians_voice_finds_the_patient_also_beside_a_file_that_is_vouched_for(folder):
    rows = [("x", 1, "alone0.wav", "all"), ("x", 1, "p0/interview.wav", "", "alone1.wav")]
    turns = VoiceCache(folder / "run", ScoringSettings()).hear(corpus_of(folder, rows).visits[0]).turns
    first_s = len(speak(20, 0, seed=7)) / 16_000
    assert purity(turns, [(0, first_s), *np.add(interview(0, 1)[1], first_s)]) > 0.95
    assert timeline.total(turns) > first_s + 25


def test_one_voice_under_two_ids_is_noted_but_not_one_speakers_two_visits(folder):
    others = [(f"s{voice}", 0, f"alone{voice}.wav") for voice in (1, 2, 3)]
    found = checked(folder, [*others, ("a", 1, "alone0.wav"), ("b", 1, "again0.wav")])
    assert (found.problems, found.twins) == ([], [["a", "b"]])
    assert "a, b seem to be the same voice" in found.notes[0]
    visits = [("a", 1, name, "", "", "", name) for name in ("alone0.wav", "again0.wav")]
    assert checked(folder, [*others, *visits]).notes == []


def test_turns_finds_the_recurring_interviewer_and_keeps_a_file_that_is_there(folder, tmp_path):
    command = ["turns", *(str(folder / f"p{patient}" / "interview.wav") for patient in PATIENTS), "--out", tmp_path]
    assert CliRunner().invoke(app, [*map(str, command)], catch_exceptions=False).exit_code == 0
    for patient in PATIENTS:
        turns = read_turns((tmp_path / f"p{patient}" / "interview.turns.csv").read_bytes())
        assert purity(turns, interview(patient, 1)[1]) > 0.95
        assert timeline.total(turns) > 25
    corrected = write(tmp_path / "interview.turns.csv", "corrected")
    CliRunner().invoke(app, [*map(str, command[:2] + command[-2:])], catch_exceptions=False)
    assert corrected.read_text() == "corrected"


def test_turns_never_guesses_the_patient_of_a_single_interview(folder, tmp_path):
    arguments = ["turns", folder / "p0" / "interview.wav", write(tmp_path / "notes.wav", "text"), "--out", tmp_path]
    done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert (done.exit_code, "could not be read" in done.stdout, "patient_label" in done.stdout) == (1, True, True)
    with pytest.raises(BadInput, match="`voice 1`, `voice 2`"):
        read_turns((tmp_path / "interview.turns.csv").read_bytes())


def test_actors_in_several_moods_pass_and_one_interview_among_them_does_not(shared, tmp_path):
    actors = shared / "voices" / "actors"
    done = CliRunner().invoke(app, ["corpus", "check", str(actors), "--voices", "--json"], catch_exceptions=False)
    assert (json.loads(done.stdout)["problems"], len(json.loads(done.stdout)["notes"])) == ([], 1)
    rows = [(number, number % 2, path) for number, path in enumerate(sorted(actors.glob("*.opus"))[:6])]
    assert "1.opus" in checked(tmp_path, [*rows, ("x", 1, shared / "voices" / "interviews" / "1.opus")]).problems[-2]
