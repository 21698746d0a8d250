"""Real voices and one recording in 45 forms. They may not be redistributed, so these tests can skip."""

import csv
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from benchmarks.voices import find, recorded
from voxscreen.models.audio.decode import decode
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import SeveralVoices, Speech, find_speech
from voxscreen.settings import ScoringSettings


def turns_of(path, **selection):
    """Return the turns that are scored, or None if a person is asked."""
    with path.open("rb") as file, suppress(SeveralVoices):
        return find_speech(decode([file], max_s=600), Selection(**selection), ScoringSettings()).turns


def test_every_form_of_a_recording_gets_its_right_answer(shared, screener, tmp_path):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the program ffmpeg")
    subprocess.run([sys.executable, shared / "recordings" / "make.py", tmp_path], check=True)
    results = {}
    for row in csv.DictReader((tmp_path / "expected.csv").read_text().splitlines()):
        name = row["file"]
        with (tmp_path / name).open("rb") as file:
            result = results[name] = screener.screen([file], Selection("auto"))
        if result.outcome == "unscorable":
            assert result.reasons[0].code in row["expect"].split("|"), name
            with (tmp_path / name).open("rb") as file:
                assert screener.screen([file], Selection("all")).reasons == result.reasons, name
            continue
        if row["expect"] == "same":
            assert result.mean_logit == pytest.approx(results["clean.wav"].mean_logit, abs=0.05), name
        else:
            assert "scored" in row["expect"].split("|"), name
        assert result.audio_seconds == pytest.approx(float(row["seconds"]), rel=0.02), name
        # The same turns give the same result, so `all` need not be scored again.
        turns = [pytest.approx(turn, abs=0.001) for turn in turns_of(tmp_path / name, patient_speech="all")]
        assert result.patient_turns == turns, name
    assert len(results) == 45


@pytest.fixture(scope="module")
def consultations(shared, tmp_path_factory):
    """Of a seed on which no threshold was chosen."""
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the program ffmpeg")
    folder, voices = tmp_path_factory.mktemp("consultations"), shared / "voices"
    readers = sorted(voices.glob("readers/*.opus"))
    subprocess.run([sys.executable, voices / "consultations" / "make.py", folder, "5", "77", *readers], check=True)
    return folder


@pytest.mark.parametrize("kind", ["interviews", "consultations"])
def test_a_conversation_is_never_a_mix_and_the_clinicians_voice_or_a_pick_finds_the_patient(shared, kind, request):
    figures = []
    for each in recorded(shared / "voices" / kind if kind == "interviews" else request.getfixturevalue(kind)):
        assert isinstance(find(each.audio), SeveralVoices)
        found = find(each.audio, each.sample)
        choices = [found.turns] if isinstance(found, Speech) else [voice.turns for voice in found.voices]
        figures.append(max(map(each.purity_and_kept, choices), key=np.prod))
    purity, kept = np.transpose(figures)
    assert np.median(purity) >= 0.99
    assert purity.min() >= 0.93
    assert np.median(kept) >= 0.85


def test_the_sample_of_somebody_who_resembles_the_patient_leads_to_a_question(shared):
    audio, sample = (shared / "voices" / "interviews" / name for name in ("2.opus", "1.clinician.opus"))
    assert isinstance(find(audio.read_bytes(), sample.read_bytes()), SeveralVoices)


def test_no_meeting_is_scored_as_one_person(shared):
    scored = [isinstance(find(path.read_bytes()), Speech) for path in shared.glob("voices/meetings/*.opus")]
    assert scored == [False, False]


def test_few_lone_readers_are_queried(shared):
    scored = [isinstance(find(path.read_bytes()), Speech) for path in shared.glob("voices/readers/*.opus")]
    assert len(scored) == 10
    assert sum(scored) >= 9


@pytest.mark.xfail(reason="the default encoder takes some actors' moods for two people: see docs/evidence.md")
def test_few_lone_actors_are_queried(shared):
    assert sum(not isinstance(find(path.read_bytes()), Speech) for path in shared.glob("voices/actors/*.opus")) <= 4
