"""DAIC-WOZ, with its fixed split."""

import re
from collections.abc import Mapping

from voxscreen.errors import BadInput
from voxscreen.labels import LabelRule
from voxscreen.tables import Row, parse_number, read_table
from voxscreen.training.corpus.files import File, read_file
from voxscreen.training.corpus.visits import Corpus, Recording, Visit
from voxscreen.turns import read_turns

_TERMS = (
    "DAIC-WOZ is licensed by the University of Southern California for research and may not be passed on. "
    "Check the agreement that you signed before any other use of a model trained on it."
)
_SPLITS = {
    "train": "train_split_Depression_AVEC2017.csv",
    "dev": "dev_split_Depression_AVEC2017.csv",
    "test": "full_test_split.csv",
}
_USUAL_RULE = LabelRule("phq8", ">=", 10)  # the score decides, because one of the binary labels is wrong
_SCORE_NAMES = ("phq8", "phq8score", "phqscore")
_SEXES: dict[float | None, str] = {0: "female", 1: "male"}
_FLAWED = {
    "their transcripts are reported to be out of step with the audio": ("318", "321", "341", "362"),
    "a third person interrupts": ("373", "444"),
    "the session is cut short at its source": ("440",),
}


def is_daic(files: Mapping[str, File]) -> bool:
    return _SPLITS["train"] in files or any(re.fullmatch(r"\d{3}_TRANSCRIPT\.csv", name) for name in files)


def read_daic(files: Mapping[str, File], rule: LabelRule | None) -> Corpus:
    rule = rule or _USUAL_RULE
    if rule.key not in _SCORE_NAMES:
        raise BadInput(f'DAIC-WOZ has no {rule.column}. Its questionnaire is the PHQ-8, as in --label "{_USUAL_RULE}".')
    corpus = Corpus("DAIC-WOZ", _TERMS, language="en", label_rule=rule)
    visits: dict[str, Visit] = {}
    for fold, name in _SPLITS.items():
        if fold == "test" and name not in files:
            corpus.notes.append(f"There is no {name}, so the dev set is the test set.")
            continue
        with corpus.collecting():
            data = read_file(_find(files, name))
            aliases = {"phq8_score": "phq_score"}
            rows = read_table(data, name=name, required=("participant_id", "phq_score"), aliases=aliases)
            if not rows:
                raise BadInput(f"{name} lists nobody.")
            for row in rows:
                with corpus.collecting():
                    _add_visit(row, fold, rule, visits)
    for flaw, ids in _FLAWED.items():
        if dropped := [id_ for id_ in ids if visits.pop(id_, None)]:
            corpus.notes.append(f"Left out {', '.join(dropped)}: {flaw}.")
    for visit in visits.values():
        with corpus.collecting():
            audio = _find(files, f"{visit.speaker}_AUDIO.wav")
            transcript = _find(files, f"{visit.speaker}_TRANSCRIPT.csv")
            turns = read_turns(read_file(transcript), name=transcript.name)
            visit.recordings = [Recording(audio, turns)]
    corpus.visits = list(visits.values())
    return corpus


def _add_visit(row: Row, fold: str, rule: LabelRule, visits: dict[str, Visit]) -> None:
    id_ = f"{row.number('participant_id'):.0f}"
    if id_ in visits:
        raise row.error(f"speaker {id_} is in two folds: {visits[id_].fold} and {fold}.")
    score, sex = row.number("phq_score"), _SEXES.get(parse_number(row.get("gender")))
    visits[id_] = Visit(id_, rule.label(score, row), fold=fold, sex=sex, score=score)


def _find(files: Mapping[str, File], name: str) -> File:
    if name not in files and (session := f"{name[:3]}_P.zip") in files:
        raise BadInput(f"{session} cannot be opened as a zip. Download it again.")
    if name not in files:
        raise BadInput(f"{name} is missing.")
    return files[name]
