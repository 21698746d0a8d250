import json
import resource
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from tests.support.formats import encode
from tests.support.speech import interview, silence, wav
from voxscreen import demo
from voxscreen.cli import app
from voxscreen.errors import VoxscreenError


def score(*arguments):
    result = CliRunner().invoke(
        app, ["score", "--model", str(demo.BUNDLE), *map(str, arguments)], catch_exceptions=False
    )
    assert result.exit_code == 0
    return result.stdout


def test_every_file_gets_a_line_even_if_it_is_unscorable(tmp_path):
    (tmp_path / "notes.wav").write_text("notes")
    (tmp_path / "two.wav").write_bytes(wav(interview()[0]))
    files = [demo.SAMPLE, tmp_path / "notes.wav", tmp_path / "two.wav"]
    results = [json.loads(line) for line in score(*files, "--json").splitlines()]
    assert [result["file"] for result in results] == list(map(str, files))
    assert [(result["outcome"], [reason["code"] for reason in result["reasons"]]) for result in results] == [
        ("demo_only", []),
        ("unscorable", ["unreadable_audio"]),
        ("unscorable", ["several_speakers"]),
    ]


def test_turns_or_the_clinicians_voice_let_an_interview_be_scored(tmp_path):
    samples, turns, clinician = interview()
    (recording := tmp_path / "two.wav").write_bytes(wav(samples))
    (tmp_path / "voice.wav").write_bytes(wav(clinician))
    (tmp_path / "turns.csv").write_text("start,end,speaker\n" + "".join(f"{a},{b},patient\n" for a, b in turns))
    result = json.loads(score(recording, "--turns", tmp_path / "turns.csv", "--json"))
    assert result["patient_turns"] == [pytest.approx(list(turn), abs=0.01) for turn in turns]
    assert "two.wav: demo_only" in score(recording, "--clinician-voice", tmp_path / "voice.wav")
    with pytest.raises(VoxscreenError, match="one recording"):
        score(recording, recording, "--turns", tmp_path / "turns.csv")


def test_an_overlong_recording_is_refused_within_a_gigabyte(tmp_path):
    (tmp_path / "long.flac").write_bytes(encode(silence(1200), format="flac", codec="flac") * 10)
    ran = subprocess.run(
        [sys.executable, "-m", "voxscreen", "score", tmp_path / "long.flac", "--model", demo.BUNDLE],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9)),
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "too_long" in ran.stdout
