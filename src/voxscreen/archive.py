"""Uploads a spreadsheet of old recordings with their labels. Sending it again adds only what is new."""

import hashlib
import re
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from voxscreen import workbooks
from voxscreen.choices import PatientSpeech
from voxscreen.client import Client
from voxscreen.errors import BadInput
from voxscreen.tables import Row, as_seen, parse_number, read_spreadsheet
from voxscreen.turns import read_turns
from voxscreen.visit import Language, NewFacts, checked

SUFFIXES = (".csv", ".tsv", *workbooks.SUFFIXES)

_ALIASES = {"patient": "patient_ref", "speaker": "patient_ref", "reference": "patient_ref", "file": "audio"}
_ALIASES |= {"date": "recorded_at", "gender": "sex", "label": "diagnosis", "phq_9": "phq9"}
_PASSED_ON = ("patient_speech", "patient_label", "clinician")
_COLUMNS = {"audio", "turns", "visit", "language", "diagnosis", "phq9", "consent", *_PASSED_ON, *NewFacts.model_fields}
_YES_NO = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
_DIAGNOSES = {"depression": True, "no_depression": False, "no depression": False}
_UNKNOWN = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "unknown"}
_NAIVE_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?")


@dataclass
class Entry:
    """One screening: a row, or the rows that share a patient and a `visit`."""

    line: int
    audio: list[Path]
    turns: Path | None
    fields: dict[str, str]
    key: str = ""


@dataclass
class Sheet:
    entries: list[Entry] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sent:
    screening: dict[str, Any]
    differing: list[str] = field(default_factory=list)
    """The fields in which the screening keeps another value than the row's."""
    conflict: str = ""
    """What somebody must put right."""


class _Spoken(BaseModel):
    language: Language = None


def read_sheet(path: Path, defaults: dict[str, str]) -> Sheet:
    """Check every row before anything is sent. `defaults` fill the cells that are empty."""
    rows = read_spreadsheet(path.read_bytes(), name=path.name, required=("audio", "patient_ref"), aliases=_ALIASES)
    visits: dict[object, Entry] = {}
    problems = []
    for row in rows:
        try:
            entry = _entry(row, path.parent)
            _join(visits.setdefault((row.get("patient_ref"), row.get("visit") or row.line), entry), entry)
        except BadInput as error:
            problems.append(str(error) if str(error).startswith(row.table) else str(row.error(str(error))))
    lines = defaultdict(list)
    for entry in visits.values():
        entry.fields, entry.key = defaults | entry.fields, _key(entry.audio)
        lines[entry.key].append(str(entry.line))
    problems += [
        f"{path.name}, lines {', '.join(own)}: the recording is the same." for own in lines.values() if own[1:]
    ]
    if problems:
        raise BadInput("\n  - ".join(["Nothing was sent, because of these rows:", *problems]))
    return Sheet(list(visits.values()), sorted({name for row in rows for name in row.cells} - _COLUMNS))


def send(client: Client, entry: Entry) -> Sent:
    """Of a screening that is there already, only empty fields are filled in. Somebody may have corrected the others."""
    with ExitStack() as stack:
        named = [("audio", path) for path in entry.audio] + ([("turns", entry.turns)] if entry.turns else [])
        screening = client.upload(
            [(name, stack.enter_context(path.open("rb"))) for name, path in named], entry.fields, entry.key
        )
    added, id_ = screening["followup"], screening["id"]
    facts = checked(NewFacts, entry.fields).model_dump(mode="json", exclude_none=True)
    if screening["patient_ref"] not in (None, facts["patient_ref"]):
        conflict = f"its recording is the screening {id_}, of another patient, so nothing in the row was stored."
        return Sent(screening, conflict=f"{conflict} Correct the row's file or reference.")
    if missing := {name: value for name, value in facts.items() if screening[name] is None}:
        screening = client.change("PATCH", id_, "", missing)
    labels = {
        name: int(value) if name == "phq9" else value
        for name, value in entry.fields.items()
        if name in ("diagnosis", "phq9")
    }
    known = {
        name: value for name in ("diagnosis", "phq9") if (value := (added["confirmation"] or {}).get(name)) is not None
    }
    if labels.keys() - known.keys() and screening["status"] == "done":
        added, known = client.change("PUT", id_, "/confirmation", labels | known), labels | known
    consent = entry.fields.get("consent")
    if consent == "true" and not (added["consent"] or added["consent_withdrawn"]) and screening["audio_files"]:
        added = client.change("PUT", id_, "/consent", None)
    stored = screening | known | {"consent": str(bool(added["consent"])).lower()}
    wanted = facts | labels | {name: entry.fields[name] for name in ("consent", "language") if name in entry.fields}
    differing, conflict = [name for name, value in wanted.items() if stored.get(name) != value], ""
    if consent == "false" and added["consent"]:
        differing.remove("consent")
        conflict = f"the screening {id_} still has consent. Withdraw it on the screening's page, or correct the row."
    return Sent(screening | {"followup": added}, differing, conflict)


def _entry(row: Row, folder: Path) -> Entry:
    cells = {
        name: cell for name, cell in row.cells.items() if name in _COLUMNS and as_seen(cell).lower() not in _UNKNOWN
    }
    if absent := [name for name in ("audio", "patient_ref") if name not in cells]:
        raise BadInput(f"`{absent[0]}` is empty.")
    files = {name: folder / cells.pop(name).replace("\\", "/") for name in ("audio", "turns") if name in cells}
    if lost := [path for path in files.values() if not path.is_file()]:
        raise BadInput(f"{lost[0]} is missing.")
    if "turns" in files:
        read_turns(files["turns"].read_bytes(), name=files["turns"].name, patient_label=cells.get("patient_label"))
    cells.pop("visit", None)
    if _NAIVE_TIME.fullmatch(cells.get("recorded_at", "")):  # as a workbook has it: on this machine's clock
        with suppress(ValueError):
            cells["recorded_at"] = datetime.fromisoformat(cells["recorded_at"]).astimezone().isoformat()
    cells |= {"age": f"{row.number('age'):g}"} if "age" in cells else {}
    checked(NewFacts, cells)
    cells |= checked(_Spoken, cells).model_dump(exclude_none=True) | _coded(cells)
    return Entry(row.line, [files["audio"]], files.get("turns"), cells)


def _coded(cells: dict[str, str]) -> dict[str, str]:
    """The cells that take one of a few values, as the API spells them."""
    spellings = {
        "diagnosis": {word: "depression" if ill else "no_depression" for word, ill in (_DIAGNOSES | _YES_NO).items()},
        "consent": {word: str(given).lower() for word, given in _YES_NO.items()},
        "phq9": {str(total): str(total) for total in range(28)},
        "patient_speech": {mode: mode for mode in get_args(PatientSpeech)},
    }
    coded = {}
    for name in spellings.keys() & cells.keys():
        number = parse_number(cells[name])
        if (word := as_seen(cells[name]).lower() if number is None else f"{number:g}") not in spellings[name]:
            allowed = "a whole number from 0 to 27" if name == "phq9" else f"one of {', '.join(spellings[name])}"
            raise BadInput(f"`{name}` must be {allowed}, not {cells[name][:40]!r}.")
        coded[name] = spellings[name][word]
    return coded


def _join(first: Entry, part: Entry) -> None:
    if part is first:
        return
    if first.turns or part.turns:
        raise BadInput("a visit in several files cannot have `turns`. Join its files, or leave the turns out.")
    if differing := [name for name, value in part.fields.items() if first.fields.setdefault(name, value) != value]:
        raise BadInput(f"`{differing[0]}` differs from line {first.line}, which is the same visit.")
    first.audio += part.audio


def _key(audio: list[Path]) -> str:
    """It names the recording, whatever the rest of its row says."""
    digests = hashlib.sha256()
    for path in audio:
        with path.open("rb") as file:
            digests.update(hashlib.file_digest(file, "sha256").digest())
    return f"once:{digests.hexdigest()}"
