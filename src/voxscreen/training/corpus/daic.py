"""DAIC-WOZ, with its fixed split."""

import re
from collections.abc import Mapping

from voxscreen.errors import BadInput
from voxscreen.tables import Row, parse_number, read_table
from voxscreen.training.corpus.speakers import Corpus, File, Recording, Speaker, read_file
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
_DEPRESSED_FROM = 10  # the PHQ-8 score decides, because one of the binary labels is wrong
_SEXES: dict[float | None, str] = {0: "female", 1: "male"}
_FLAWED = {
    "their transcripts are reported to be out of step with the audio": ("318", "321", "341", "362"),
    "a third person interrupts": ("373", "444"),
}


def is_daic(files: Mapping[str, File]) -> bool:
    return _SPLITS["train"] in files or any(re.fullmatch(r"\d{3}_TRANSCRIPT\.csv", name) for name in files)


def read_daic(files: Mapping[str, File]) -> Corpus:
    corpus = Corpus("DAIC-WOZ", _TERMS, language="en")
    speakers: dict[str, Speaker] = {}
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
                    _add_speaker(row, fold, speakers)
    for flaw, ids in _FLAWED.items():
        if dropped := [id_ for id_ in ids if speakers.pop(id_, None)]:
            corpus.notes.append(f"Left out {', '.join(dropped)}: {flaw}.")
    for speaker in speakers.values():
        with corpus.collecting():
            speaker.recordings.append(Recording(_find(files, f"{speaker.id}_AUDIO.wav")))
        with corpus.collecting():
            transcript = _find(files, f"{speaker.id}_TRANSCRIPT.csv")
            turns = read_turns(read_file(transcript), name=transcript.name)
            speaker.recordings = [Recording(recording.file, turns) for recording in speaker.recordings]
    corpus.speakers = list(speakers.values())
    return corpus


def _add_speaker(row: Row, fold: str, speakers: dict[str, Speaker]) -> None:
    id_ = f"{row.number('participant_id'):.0f}"
    if id_ in speakers:
        raise row.error(f"speaker {id_} is in two folds: {speakers[id_].fold} and {fold}.")
    label = int(row.number("phq_score") >= _DEPRESSED_FROM)
    speakers[id_] = Speaker(id_, label, fold=fold, sex=_SEXES.get(parse_number(row.get("gender"))))


def _find(files: Mapping[str, File], name: str) -> File:
    if name not in files:
        raise BadInput(f"{name} is missing.")
    return files[name]
