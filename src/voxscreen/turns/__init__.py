"""How an upload says which speech is the patient's: the modes, and turns files in CSV, RTTM, WebVTT or TextGrid."""

from voxscreen import timeline
from voxscreen.choices import PatientSpeech
from voxscreen.errors import BadInput
from voxscreen.result import Span
from voxscreen.tables import read_text
from voxscreen.turns.names import ask_for_label, patient_names
from voxscreen.turns.tabular import is_rttm, read_csv, read_rttm
from voxscreen.turns.textgrid import is_textgrid, read_textgrid
from voxscreen.turns.turn import Turn
from voxscreen.turns.webvtt import is_webvtt, read_webvtt

_SLACK_S = 5
_MAX_LINES = 100_000  # three hours have about 30,000 words


def check_selection(
    patient_speech: PatientSpeech, *, turns: bool, clinician_voice: bool, patient_label: bool = False
) -> None:
    """Refuse options that contradict each other. Turns are the most exact, so they stand above a voice."""
    if patient_label and not turns:
        raise BadInput(
            "patient_label is the patient's name in a turns file, but no turns were given. "
            "Add the file, or leave the label out.",
            "label_without_turns",
        )
    if patient_speech == "all" and clinician_voice and not turns:
        raise BadInput(
            "patient_speech=all says that only the patient speaks, but a clinician's voice was given too. "
            "Leave one of them out.",
            "all_with_voice",
        )


def overrun(turns: list[Span], recording_s: float) -> bool:
    """Say whether `turns` end so long after a recording that they cannot be its own."""
    return bool(turns) and turns[-1][1] > recording_s + _SLACK_S


def read_turns(data: bytes, *, name: str = "the turns file", patient_label: str | None = None) -> list[Span]:
    """Return the patient's turns in order, without the times at which somebody else speaks too.

    The patient is the speaker whom the file calls `patient_label`, or without one, `patient` or `participant`.
    """
    label = (patient_label or "").strip()
    found: list[str] = []
    for turns in _readings(data, name):
        speakers = list(dict.fromkeys(turn.speaker for turn in turns if turn.speaker))
        if patient := patient_names(speakers, label, name):
            return timeline.subtract(
                (turn.span for turn in turns if turn.speaker in patient),
                (turn.span for turn in turns if turn.speaker not in patient),
            )
        found = speakers + found
    raise ask_for_label(found, label, name)


def _readings(data: bytes, name: str) -> list[list[Turn]]:
    """Return the file's turns in each way that it can be read. Only a TextGrid has more than one."""
    text = read_text(data, name=name)
    if is_textgrid(text):
        return read_textgrid(text, name)
    if sum(1 for line in text.splitlines() if line.strip(" \t,;|")) > _MAX_LINES:
        raise BadInput(f"{name} has over {_MAX_LINES:,} lines. Check that it is the right file.", "large_turns")
    if is_webvtt(text):
        return [read_webvtt(text, name)]
    return [read_rttm(text, name) if is_rttm(text) else read_csv(data, name)]
