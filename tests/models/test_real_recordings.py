"""Real voices and one recording in 45 forms. They may not be redistributed, so these tests can skip."""

import csv
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from voxscreen import timeline
from voxscreen.models.audio.decode import decode
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import SeveralVoices, find_speech
from voxscreen.settings import ScoringSettings
from voxscreen.turns import read_turns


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
                assert screener.screen([file], Selection("all")) == result, name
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


@pytest.mark.parametrize("number", range(1, 7))
def test_an_interview_is_never_a_mix_and_the_clinicians_voice_finds_the_patient(shared, number):
    path = shared / "voices" / "interviews" / f"{number}.opus"
    assert turns_of(path) is None
    with path.with_suffix(".clinician.opus").open("rb") as voice:
        turns = turns_of(path, clinician_voice=voice)
    truth = read_turns(path.with_suffix(".turns.csv").read_bytes())
    right = timeline.total(timeline.intersect(turns, truth))
    assert right >= 0.95 * timeline.total(turns)
    assert right >= 0.75 * timeline.total(truth)


def test_few_lone_voices_are_queried(shared):
    queried = [turns_of(path) is None for path in (shared / "voices" / "actors").glob("*.opus")]
    assert len(queried) == 24
    assert sum(queried) <= 6
