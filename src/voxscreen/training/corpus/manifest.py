"""A manifest: a table with a row for each recording, or for each segment of a text-only corpus."""

import itertools
import re
from typing import Any, cast

from voxscreen.errors import BadInput
from voxscreen.tables import Row, as_seen, parse_number, read_table
from voxscreen.training.corpus.speakers import Corpus, File, Recording, Speaker, read_file
from voxscreen.turns import read_turns

_TERMS = "None were given. Its owners and its speakers' consent decide what this model may be used for."
_MOST_CHARACTERS = 20_000  # of one text: about twenty minutes of speech
_COLUMNS = {"speaker", "audio", "text", "label", "fold", "turns", "patient_label", "sex", "age", "site"}
_ALIASES = {"speaker_id": "speaker", "gender": "sex", "transcript": "text", "split": "fold"}
_LABELS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
_UNKNOWN = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
_NO_TEXT = {"NA", "N/A", "n/a", "#N/A", "nan", "NaN", "NULL", "null"}  # unlike "None" or "?", nobody says these
_FILE_NAME = re.compile(r".*[^\s.]\.[a-zA-Z]\w{1,4}")
_OLDEST = 120
_SEXES = {"f": "female", "m": "male"}


def read_manifest(file: File) -> Corpus:
    corpus = Corpus("manifest", _TERMS)
    rows = read_table(read_file(file), name=file.name, required=("speaker", "label"), aliases=_ALIASES)
    if not rows:
        raise BadInput(f"{file.name} has no rows below its header.")
    _check_columns(rows, corpus)
    column = "audio" if any(row.get("audio") for row in rows) else "text"
    if not any(row.get(column) for row in rows):
        raise BadInput(f"{file.name} needs an `audio` column with paths, or a `text` column with transcripts.")
    if column == "text" and 2 * sum(bool(_FILE_NAME.fullmatch(_text(row)[-300:])) for row in rows) > len(rows):
        raise BadInput(
            f"The texts in {file.name} are names of files. Give the words themselves, or the recordings as `audio`."
        )
    speakers: dict[str, Speaker] = {}
    for row in rows:
        with corpus.collecting():
            speaker = _speaker(row, speakers, corpus)
            if column == "audio":
                speaker.recordings.append(_recording(row, cast(File, file.parent), corpus))
            elif len(row.get("text")) > _MOST_CHARACTERS:
                raise row.error(f"the text is over {_MOST_CHARACTERS:,} characters. Split it into rows.")
            else:
                speaker.texts += filter(None, [_text(row)])
    corpus.speakers = list(speakers.values())
    if column == "text":
        corpus.problems += [f"Speaker {each.id} has no text." for each in corpus.speakers if not each.texts]
        if empty := sum(not _text(row) for row in rows):
            corpus.notes.append(f"Rows without text were skipped: {empty}.")
    return corpus


def _check_columns(rows: list[Row], corpus: Corpus) -> None:
    """Ignoring a misspelt `turns` would train on the interviewer, `fold` on the test set, and `audio` on text."""
    present = {name for row in rows for name in row.cells}
    if unused := sorted(present - _COLUMNS):
        corpus.notes.append(f"Columns that are not used: {', '.join(unused)}.")
    for name, ours in itertools.product(unused, sorted({"turns", "fold", "audio"} - present)):
        if re.fullmatch(rf"{ours.rstrip('s')}s?(_(file|path|file_?name|csv|id|number))?", name):
            corpus.problems.append(f"The column `{name}` is not used. Rename it to `{ours}`, or remove it.")


def _speaker(row: Row, speakers: dict[str, Speaker], corpus: Corpus) -> Speaker:
    """Find or add the row's speaker. A detail may be given on any of a speaker's rows, but never in two ways."""
    id_ = as_seen(row.get("speaker"))  # one person under two ids could be both learnt and tested
    if not id_:
        raise row.error("the speaker is empty.")
    label = _LABELS.get(_plain(row.get("label")))
    if label is None:
        raise row.error(f"the label must be 1 (depressed) or 0, not {row.get('label')[:40]!r}.")
    speaker = speakers.setdefault(id_.casefold(), Speaker(id_, label))
    details: dict[str, Any] = {"id": id_, "label": label}
    given = {column for column in ("fold", "sex", "age", "site") if _plain(row.get(column)) not in _UNKNOWN}
    details |= {column: _plain(row.get(column)) for column in given - {"age"}}
    if "sex" in given:
        details["sex"] = _SEXES.get(details["sex"], details["sex"])
    if "age" in given:
        with corpus.collecting():
            details["age"] = _age(row)
    for name, value in sorted(details.items()):
        if getattr(speaker, name) is None:
            setattr(speaker, name, value)
        elif getattr(speaker, name) != value:
            conflict = f"speaker {speaker.id} has two {name}s: {getattr(speaker, name)} and {value}."
            corpus.problems.append(str(row.error(conflict)))
    return speaker


def _age(row: Row) -> float:
    if not 0 <= (age := row.number("age")) <= _OLDEST:
        raise row.error(f"the age must be from 0 to {_OLDEST} years, not {age:g}. Leave it empty if it is unknown.")
    return age


def _text(row: Row) -> str:
    return "" if row.get("text") in _NO_TEXT else row.get("text")


def _recording(row: Row, folder: File, corpus: Corpus) -> Recording:
    if not row.get("audio"):
        raise row.error("the audio is empty.")
    recording = Recording(folder / row.get("audio").replace("\\", "/"))
    if (name := row.get("turns")).lower() not in _UNKNOWN:
        with corpus.collecting():
            data = read_file(folder / name.replace("\\", "/"))
            recording.turns = read_turns(data, name=name, patient_label=row.get("patient_label"))
    return recording


def _plain(cell: str) -> str:
    """Undo what a spreadsheet does to a category: `1.0` is `1`, and `TRUE` is `true`."""
    number = parse_number(seen := as_seen(cell))
    return seen.lower() if number is None else f"{number:.15g}"
