"""A manifest: a table with a row for each recording, or for each segment of a text-only corpus."""

import itertools
import re
from collections import defaultdict
from typing import Any, cast, get_args

from voxscreen.choices import LANGUAGES, PatientSpeech
from voxscreen.errors import BadInput
from voxscreen.labels import LabelRule, column_key
from voxscreen.marks import speaker_marks
from voxscreen.tables import Row, as_seen, parse_number, read_spreadsheet
from voxscreen.training.corpus.files import File, read_file
from voxscreen.training.corpus.visits import Corpus, Recording, Visit
from voxscreen.turns import check_selection, read_turns

_TERMS = "None were given. Its owners and its speakers' consent decide what this model may be used for."
_MOST_CHARACTERS = 20_000  # of one text: about twenty minutes of speech
_OF_THE_SPEAKER = ("speaker", "fold", "sex")
_CATEGORIES = ("fold", "sex", "site", "interviewer")
_SELECTION = ("turns", "patient_label", "patient_speech", "clinician_voice")
_COLUMNS = {"speaker", "person", "language", "visit", "audio", "text", "label", "age", *_CATEGORIES, *_SELECTION}
_COSTLY_TO_IGNORE = {"turns", "fold", "audio", "visit", "interviewer"}
_ALIASES = {
    "speaker_id": "speaker",
    "patient_id": "speaker",
    "participant_id": "speaker",
    "gender": "sex",
    "transcript": "text",
    "split": "fold",
}
_LABELS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0}
_UNKNOWN = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
_NO_TEXT = {"NA", "N/A", "n/a", "#N/A", "nan", "NaN", "NULL", "null"}  # unlike "None" or "?", nobody says these
_FILE_NAME = re.compile(r".*[^\s.]\.[a-zA-Z]\w{1,4}")
_OLDEST = 120
_SEXES = {"f": "female", "m": "male"}


def read_manifest(file: File, rule: LabelRule | None) -> Corpus:
    corpus = Corpus("manifest", _TERMS, label_rule=rule)
    rows = read_spreadsheet(read_file(file), name=file.name, required=("speaker",), aliases=_ALIASES)
    present = list(dict.fromkeys(name for row in rows for name in row.cells))
    source = _label_column(present, rule, file.name)
    _check_columns(set(present), source, corpus)
    if any("`visit`" in problem for problem in corpus.problems):
        return corpus  # or each later visit would be a problem of its own
    column = "audio" if any(row.get("audio") for row in rows) else "text"
    if not any(row.get(column) for row in rows):
        raise BadInput(f"{file.name} needs an `audio` column with paths, or a `text` column with transcripts.")
    if column == "text" and 2 * sum(bool(_FILE_NAME.fullmatch(_text(row)[-300:])) for row in rows) > len(rows):
        raise BadInput(
            f"The texts in {file.name} are names of files. Give the words themselves, or the recordings as `audio`."
        )
    if len(languages := {row.get("language").lower() for row in rows}.intersection(LANGUAGES)) > 1:
        corpus.problems.append(
            f"A model knows one language, and the column `language` has {', '.join(sorted(languages))}."
        )
    corpus.language = min(languages, default=None)
    _check_turns_files(rows, corpus)
    for own in _by_speaker(rows, corpus):
        corpus.visits += _visits(own, source, column, cast(File, file.parent), corpus)
    if column == "text":
        corpus.problems += [f"Speaker {each.name} has no text." for each in corpus.visits if not each.texts]
        if empty := sum(not _text(row) for row in rows):
            corpus.notes.append(f"Rows without text were skipped: {empty}.")
    if rule and not corpus.visits and not corpus.problems:
        raise BadInput(f"The column {source} is empty. If it holds formulas, open {file.name} and save it again.")
    return corpus


def _label_column(present: list[str], rule: LabelRule | None, table: str) -> str:
    found = [name for name in present if column_key(name) == (rule.key if rule else "label")]
    if len(found) > 1:
        raise BadInput(f"{table} has both {found[0]} and {found[1]}. Remove or rename one.")
    if found:
        return found[0]
    advice = "" if rule else ' To take the labels from a questionnaire, name its column, as in --label "phq9>=10".'
    raise BadInput(f"{table} has no column `{rule.column if rule else 'label'}`, only {', '.join(present)}.{advice}")


def _check_columns(present: set[str], source: str, corpus: Corpus) -> None:
    """Ignoring a misspelt `turns` would train on the interviewer, `fold` on the test set, and `audio` on text."""
    if unused := sorted(present - (_COLUMNS - {"label"}) - {source}):
        corpus.notes.append(f"Columns that are not used: {', '.join(unused)}.")
    for name, ours in itertools.product(unused, sorted(_COSTLY_TO_IGNORE - present)):
        if re.fullmatch(rf"{ours.rstrip('s')}s?(_(file|path|file_?name|name|csv|id|number|no|date))?", name):
            corpus.problems.append(f"The column `{name}` is not used. Rename it to `{ours}`, or remove it.")


def _check_turns_files(rows: list[Row], corpus: Corpus) -> None:
    """One file for several recordings is usually a slip in filling a column down."""
    recordings = defaultdict(set)
    for row in (row for row in rows if _given(row, "turns")):
        recordings[row.get("turns"), row.get("patient_label")].add(row.get("audio"))
    corpus.notes += [
        f"{name} is named for {len(own)} recordings. Check that its turns are right for each of them."
        for (name, _), own in recordings.items()
        if len(own) > 1
    ]


def _by_speaker(rows: list[Row], corpus: Corpus) -> list[list[Row]]:
    """One person under two ids could be both learnt and tested, so ids that look alike are taken together."""
    found = defaultdict(list)
    for row in rows:
        if id_ := _speaker(row):
            found[id_.casefold()].append(row)
        else:
            corpus.problems.append(str(row.error("the speaker is empty.")))
    return list(found.values())


def _visits(rows: list[Row], source: str, column: str, folder: File, corpus: Corpus) -> list[Visit]:
    """Of one speaker. `source` is the column of the label, and `column` that of the audio or text."""
    speaker, occasions = _speaker(rows[0]), defaultdict(list)
    details = {row.line: _details(row, source, corpus) for row in rows}
    for row in rows:
        occasions[_plain(row.get("visit")) if _given(row, "visit") else None].append(row)
    if None in occasions and len(occasions) > 1:
        corpus.problems.append(str(occasions.pop(None)[0].error(f"the visit is empty, but {speaker} has others.")))

    def agreed(own: list[Row], *, of_the_speaker: bool) -> dict[str, Any]:
        """A detail may be given on any of the rows, but never in two ways."""
        found: dict[str, Any] = {}
        for row, (name, value) in ((each, item) for each in own for item in details[each.line].items()):
            if (name in _OF_THE_SPEAKER) == of_the_speaker and found.setdefault(name, value) != value:
                advice = "" if of_the_speaker else " If these are two visits, tell them apart in a column `visit`."
                what = {"speaker": "ids", "sex": "sexes"}.get(name, f"{name}s")
                corpus.problems.append(
                    str(row.error(f"speaker {speaker} has two {what}: {found[name]} and {value}.{advice}"))
                )
        return found

    person, visits = agreed(rows, of_the_speaker=True), []
    for id_, own in occasions.items():
        facts = agreed(own, of_the_speaker=False)
        visit = Visit(id=id_, **{"label": 0, **person, **facts})
        if "label" in facts:
            visits.append(visit)
            _fill(visit, own, column, folder, corpus)
        elif corpus.label_rule and not any(_given(row, source) for row in own):
            corpus.notes.append(f"Left out {visit.name}: there is no {corpus.label_rule.column}.")
        elif not any(row.get(source) for row in own):
            corpus.problems.append(str(own[0].error("the label is empty.")))
    return visits


def _details(row: Row, source: str, corpus: Corpus) -> dict[str, Any]:
    details: dict[str, Any] = {"speaker": _speaker(row)}
    details |= {column: _plain(row.get(column)) for column in _CATEGORIES if _given(row, column)}
    if "sex" in details:
        details["sex"] = _SEXES.get(details["sex"], details["sex"])
    if _given(row, "clinician_voice"):
        details["clinician_voice"] = _path(row, "clinician_voice")
    with corpus.collecting():
        details |= {"age": _age(row)} if _given(row, "age") else {}
    with corpus.collecting():
        details |= _label(row, source, corpus.label_rule)
    return details


def _label(row: Row, source: str, rule: LabelRule | None) -> dict[str, Any]:
    if rule:
        return {"score": (score := row.number(source)), "label": rule.label(score, row)} if _given(row, source) else {}
    if (cell := row.get(source)) and _plain(cell) not in _LABELS:
        raise row.error(f"the label must be 1 (depressed) or 0, not {cell[:40]!r}.")
    return {"label": _LABELS[_plain(cell)]} if cell else {}


def _fill(visit: Visit, rows: list[Row], column: str, folder: File, corpus: Corpus) -> None:
    visit.marks = {mark for row in rows for mark in speaker_marks(row.get("speaker"))}
    if visit.clinician_voice:
        visit.clinician_voice = folder / str(visit.clinician_voice)
    for row in rows:
        with corpus.collecting():
            if column == "audio":
                visit.recordings.append(_recording(row, folder, corpus))
            elif len(row.get("text")) > _MOST_CHARACTERS:
                raise row.error(f"the text is over {_MOST_CHARACTERS:,} characters. Split it into rows.")
            else:
                visit.texts += filter(None, [_text(row)])
    modes = {each.patient_speech for each in visit.recordings}
    if len(modes) > 1 and modes & {"left", "right"}:
        corpus.problems.append(f"Speaker {visit.name}: all the recordings of a visit must name the same channel.")


def _age(row: Row) -> float:
    if not 0 <= (age := row.number("age")) <= _OLDEST:
        raise row.error(f"the age must be from 0 to {_OLDEST} years, not {age:g}. Leave it empty if it is unknown.")
    return age


def _text(row: Row) -> str:
    return "" if row.get("text") in _NO_TEXT else row.get("text")


def _recording(row: Row, folder: File, corpus: Corpus) -> Recording:
    if not row.get("audio"):
        raise row.error("the audio is empty.")
    mode = cast(PatientSpeech, _plain(row.get("patient_speech")) if _given(row, "patient_speech") else "auto")
    if mode not in get_args(PatientSpeech):
        raise row.error(f"patient_speech must be one of {', '.join(get_args(PatientSpeech))}, not {mode[:40]!r}.")
    recording = Recording(folder / _path(row, "audio"), patient_speech=mode)
    with corpus.collecting(f"{row.table}, line {row.line}: "):
        check_selection(mode, turns=_given(row, "turns"), clinician_voice=_given(row, "clinician_voice"))
    if _given(row, "turns"):
        with corpus.collecting():
            data = read_file(folder / _path(row, "turns"))
            recording.turns = read_turns(data, name=row.get("turns"), patient_label=row.get("patient_label"))
    return recording


def _speaker(row: Row) -> str:
    return as_seen(row.get("speaker")) and as_seen(row.get("person" if _given(row, "person") else "speaker"))


def _given(row: Row, column: str) -> bool:
    return _plain(row.get(column)) not in _UNKNOWN


def _path(row: Row, column: str) -> str:
    return row.get(column).replace("\\", "/")


def _plain(cell: str) -> str:
    """Undo what a spreadsheet does to a category: `1.0` is `1`, and `TRUE` is `true`."""
    number = parse_number(seen := as_seen(cell))
    return seen.lower() if number is None else f"{number:.15g}"
