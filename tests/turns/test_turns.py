"""What holds in every format."""

import html
import time
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxscreen import timeline
from voxscreen.errors import BadInput
from voxscreen.turns import check_selection, read_turns
from voxscreen.turns.turn import LATEST_S


def csv(turns):
    return "start,end,speaker\n" + "".join(f"{start},{end},{quoted(name)}\n" for start, end, name in turns)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def vtt(turns, cue):
    def clock(seconds):
        return f"{seconds // 60:02}:{seconds % 60:02}.000"

    cues = (f"{clock(start)} --> {clock(end)}\n{cue.format(html.escape(name))}\n\n" for start, end, name in turns)
    return "WEBVTT\n\n" + "".join(cues)


def teams(turns):
    return vtt(turns, "<v {}>Well: yes.</v>")


def zoom(turns):
    return vtt(turns, "{}: At 10:30 I said: yes.")


def praat(turns):
    tiers = (f'"IntervalTier" {quoted(name)} 0 999 1 {start} {end} "yes"\n' for start, end, name in turns)
    return f'"ooTextFile"\n"TextGrid"\n0 999 <exists> {len(turns)}\n' + "".join(tiers)


WRITERS = [csv, teams, zoom, praat]
LONG = "Consulting room 2 of the Department of Psychiatry, seat "
NAMES = ["Niccolò", "Rossi, Anna", 'R&D "Bo" <ext>', "patient", "patient's mother", LONG + "A", LONG + "B"]
TURNS = st.lists(
    st.builds(lambda at, length, name: (at, at + length, name), *[st.integers(0, 200)] * 2, st.sampled_from(NAMES)),
    min_size=1,
    max_size=8,
)


@pytest.mark.parametrize("write", WRITERS)
@given(TURNS, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n", "\r"]))
def test_the_turns_are_the_labelled_speakers_without_anybody_elses(write, turns, encoding, newline):
    patient = turns[0][2]
    own, others = ([turn[:2] for turn in turns if (turn[2] == patient) == mine] for mine in (True, False))
    data = write(turns).replace("\n", newline).encode(encoding)
    assert read_turns(data, patient_label=f" {patient.upper().replace(' ', '  ')}") == timeline.subtract(own, others)


@given(
    st.sampled_from(WRITERS),
    st.lists(st.tuples(st.integers(0, 150), st.sampled_from([*'"\n:<>-!9.', "e308", "inf", "-->"])), max_size=4),
)
def test_any_corruption_gives_sound_turns_or_a_reason(write, changes):
    text = write([(1, 20, "patient"), (15, 30, "nurse"), (40, 70, "patient")])
    for at, inserted in changes:
        text = text[:at] + inserted + text[at:]
    with suppress(BadInput):
        edges = [edge for turn in read_turns(text.encode()) for edge in turn]
        assert [0, *edges, LATEST_S] == sorted([0, *edges, LATEST_S])


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("label", [None, " ", "Guest"])
def test_the_names_are_listed_if_none_is_the_patients(write, label):
    with pytest.raises(BadInput, match=r"it names `Room 2, Clinic`, `Guest 1`\. patient_label"):
        read_turns(write([(0, 1, "Room 2, Clinic"), (1, 2, "Guest 1")]).encode(), patient_label=label)


def test_a_label_names_an_rttm_speaker():
    data = b"SPEAKER a 1 0 5 - - SPEAKER_00 -\nSPEAKER a 1 5 4 - - SPEAKER_01 -\n"
    assert read_turns(data, patient_label="speaker_01") == [(5, 9)]


def test_spaces_are_ignored_unless_they_tell_two_names_apart():
    data = csv([(0, 1, "Ann A"), (2, 3, "Anna"), (4, 5, "Guest 1")]).encode()
    assert [read_turns(data, patient_label=label) for label in ("anna", "guest1")] == [[(2, 3)], [(4, 5)]]
    with pytest.raises(BadInput, match="no turn by `An na`"):
        read_turns(data, patient_label="An na")


@pytest.mark.parametrize(
    ("start", "repeated", "end"),
    [
        ("WEBVTT\n\n00:01.000 --> 00:02.000\n", "<v ", ""),
        ("WEBVTT\n\n00:01.000 --> 00:02.000\n<v", ".a", ""),
        ("WEBVTT\n\n00:01.000 --> 00:02.000\n&#", "9", ";: yes"),
        ("WEBVTT\n\n00:01.000 --> 00:02.000\n", "\u0301\u0316", ": yes"),
        ("WEBVTT\n\na", " ", "b"),
        ("WEBVTT\n\n", "9", ":00:00.000 --> 00:01.000"),
        ('"ooTextFile" "TextGrid" ', "[ ", ""),
        ('"ooTextFile" "', 'a""', ""),
        ('"ooTextFile" "TextGrid" 0 1 <exists> 1 "IntervalTier" "a" 0 1 1e99', "\n", ""),
    ],
)
def test_a_large_strange_file_is_refused_quickly(start, repeated, end):
    began = time.process_time()
    with pytest.raises(BadInput) as raised:
        read_turns((start + repeated * 300_000 + end).encode())
    assert time.process_time() - began < 5
    assert len(str(raised.value)) < 500


@pytest.mark.parametrize(
    ("name", "label"), [("teams.vtt", "Guest 1"), ("zoom.vtt", "Guest 1"), ("praat.TextGrid", "paziente")]
)
def test_each_programs_file_gives_the_turns_of_the_interview(shared, name, label):
    truth = read_turns((shared / "voices" / "interviews" / "1.turns.csv").read_bytes())
    turns = read_turns((shared / "recordings" / "turns" / name).read_bytes(), patient_label=label)
    assert turns == [pytest.approx(turn) for turn in truth]


def test_all_speech_contradicts_a_clinicians_voice():
    with pytest.raises(BadInput, match="only the patient speaks"):
        check_selection("all", turns=False, clinician_voice=True)


def test_a_label_needs_turns():
    check_selection("auto", turns=True, clinician_voice=False, patient_label=True)
    with pytest.raises(BadInput, match="no turns were given"):
        check_selection("auto", turns=False, clinician_voice=False, patient_label=True)
