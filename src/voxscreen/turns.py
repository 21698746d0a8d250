"""How an upload says which speech is the patient's: the modes, and turns files in CSV or RTTM."""

import re
from difflib import get_close_matches

from voxscreen import timeline
from voxscreen.choices import PatientSpeech
from voxscreen.errors import BadInput
from voxscreen.result import Span
from voxscreen.tables import Row, as_seen, parse_number, read_rows, read_table, read_text

_PATIENT = {"patient", "participant"}
_MISSPELT = 0.8  # "pateint" is this much like "patient", and "parent" is not
_OTHER_NAMES = {"p", "pt", "pat", "par", "client", "subject", "interviewee", "respondent"}
_COMPANION = re.compile(
    r"\w+['\u2019]s[ _](?:(?:grand|step)?(?:mother|father|parent|son|daughter|child)|mum|mom|dad|wife|husband|"
    r"spouse|partner|sister|brother|aunt|uncle|relative|friend|carer|caregiver|guardian|advocate|interpreter)\b"
)
_MAX_NAME = 40
_SLACK_S = 5
_COLUMNS = ("start", "end", "speaker")
_ALIASES = {
    f"{word}{unit}": column
    for column, words in (("start", ("start", "begin", "onset")), ("end", ("end", "stop", "offset")))
    for word in words
    for unit in ("", "_time", "_s", "_sec", "_seconds", "_time_s")
} | {"role": "speaker", "label": "speaker"}
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,3}):([0-5]\d(?:[.,]\d+)?)")


def check_selection(patient_speech: PatientSpeech, *, turns: bool, clinician_voice: bool) -> None:
    """Refuse options that contradict each other. Turns are the most exact, so they stand above a voice."""
    if patient_speech == "all" and clinician_voice and not turns:
        raise BadInput(
            "patient_speech=all says that only the patient speaks, but a clinician's voice was given too. "
            "Leave one of them out."
        )


def overrun(turns: list[Span], recording_s: float) -> bool:
    """Say whether `turns` end so long after a recording that they cannot be its own."""
    return bool(turns) and turns[-1][1] > recording_s + _SLACK_S


def read_turns(data: bytes, *, name: str = "the turns file") -> list[Span]:
    """Return the patient's turns in order, without the times at which somebody else speaks too."""
    rttm = _rttm_rows(data, name)
    rows = rttm or _csv_rows(data, name)
    patient: list[Span] = []
    others: list[Span] = []
    first_turns: dict[str, Row] = {}
    for row in rows:
        start = _seconds(row, "start")
        end = start + _seconds(row, "duration") if rttm else _seconds(row, "end")
        if end < start:
            raise row.error(f"the turn ends at {end:g} s, before it starts at {start:g} s.")
        if not (speaker := as_seen(row.get("speaker")[:_MAX_NAME])):
            raise row.error("the turn has no speaker.")
        if speaker.lower().strip(" .:'\"") in _PATIENT:
            patient.append((start, end))
        else:
            others.append((start, end))
            first_turns.setdefault(speaker, row)
    if not patient:
        found = ", ".join(sorted(first_turns)[:8]) or "nobody"
        raise BadInput(f"{name} has no turn by `patient` or `participant`; it names {found}. Rename the patient.")
    for speaker, row in first_turns.items():
        if _may_be_patient(speaker):
            raise row.error(
                f"{speaker!r} may be the patient. Write `patient` if so, and if not, a plain role such as `nurse`."
            )
    return timeline.subtract(patient, others)


def _may_be_patient(speaker: str) -> bool:
    """Say whether a name is another word for `patient`, or that word misspelt or annotated."""
    words = re.findall(r"[^\W\d_]+", _COMPANION.sub(" ", speaker.lower()))
    return " ".join(words) in _OTHER_NAMES or any(
        get_close_matches(word, _PATIENT, cutoff=_MISSPELT) for word in (*words, "".join(words))
    )


def _rttm_rows(data: bytes, name: str) -> list[Row]:
    """Return the speaker records, or nothing if the file is not RTTM."""
    lines = enumerate((line.split() for line in read_text(data, name=name).splitlines()), start=1)
    records = [(line, fields) for line, fields in lines if fields and fields[0].upper() == "SPEAKER"]
    if not any(len(fields) >= 8 and parse_number(fields[3]) is not None for _, fields in records):
        return []
    if len({tuple(fields[1:2]) for _, fields in records}) > 1:
        raise BadInput(f"{name} describes several recordings. Keep the lines of this one, on a single clock.")
    columns = ("type", "file", "channel", "start", "duration", "orthography", "subtype", "speaker")
    return [Row(name, line, dict(zip(columns, fields, strict=False))) for line, fields in records]


def _csv_rows(data: bytes, name: str) -> list[Row]:
    # Audacity's label files have no header, and a line that starts with a backslash under a label with frequencies.
    rows = {line: cells for line, cells in read_rows(data, name=name) if cells[0] != "\\"}
    if rows and all(any(map(_is_time, cells[:2])) and not any(cells[3:]) for cells in rows.values()):
        return [Row(name, line, dict(zip(_COLUMNS, cells, strict=False))) for line, cells in rows.items()]
    return read_table(data, name=name, required=_COLUMNS, aliases=_ALIASES)


def _is_time(cell: str) -> bool:
    return parse_number(cell) is not None or _CLOCK.fullmatch(cell) is not None


def _seconds(row: Row, column: str) -> float:
    """Read seconds, or a clock time such as 1:02.5 or 0:01:02."""
    if clock := _CLOCK.fullmatch(row.get(column)):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    seconds = row.number(column)
    if seconds < 0:
        raise row.error(f"{column} is negative. Times are seconds from the start of the recording.")
    return seconds
