"""Recognises a corpus's layout, and checks all of it before any model loads."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from voxscreen import marks, workbooks
from voxscreen.errors import BadInput
from voxscreen.labels import LabelRule
from voxscreen.models.audio.decode import decode
from voxscreen.models.features.words import split_words
from voxscreen.result import Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.training.corpus.androids import is_androids, read_androids
from voxscreen.training.corpus.daic import is_daic, read_daic
from voxscreen.training.corpus.files import File, list_files, open_file
from voxscreen.training.corpus.manifest import read_manifest
from voxscreen.training.corpus.visits import Corpus, Recording, Visit, natural_order, raise_problems
from voxscreen.training.domains import confounded, rare_values
from voxscreen.training.folds import Check
from voxscreen.turns import overrun

_MANIFESTS = [f"manifest{suffix}" for suffix in (".csv", *workbooks.SUFFIXES)]
_WORDS_BEYOND_COINCIDENCE = 50
_WORDS_IN_A_LONG_TEXT = 20  # its digest cannot be guessed


def read_corpus(path: Path, settings: ScoringSettings, check: Check, rule: LabelRule | None = None) -> Corpus:
    """Read a manifest, or a folder or zip in a layout that we know. With a `rule`, the labels follow from a score.

    What is wrong with it is in `problems`, along with what `check` finds in its visits.
    """
    try:
        corpus = _read_layout(path, rule)
    except BadInput as error:
        return Corpus("unknown", terms="", problems=[str(error)])
    # The order of the rows must not move the folds.
    corpus.visits.sort(key=lambda visit: (natural_order(visit.speaker), natural_order(visit.id or "")))
    owners = defaultdict(list)
    for visit in corpus.visits:
        parts = _fingerprints(visit, corpus, settings)
        turns = [recording.turns for recording in visit.recordings]
        visit.digest = _digest(repr((parts, turns, visit.texts)).encode())
        texts = [_digest(text.encode()) for text in visit.texts if _length(text) >= _WORDS_IN_A_LONG_TEXT]
        unordered = _digest(repr((sorted(parts), sorted(visit.texts))).encode())
        visit.marks |= {digest[: marks.LENGTH] for digest in filter(None, (unordered, *parts, *texts))}
        if len(set(filter(None, parts))) < len(list(filter(None, parts))):
            corpus.notes.append(f"Speaker {visit.name} has the same audio more than once.")
        for part in dict.fromkeys(filter(None, parts + _text_digests(visit.texts))):
            owners[part].append(visit)
    _note_copies([visits for visits in owners.values() if len(visits) > 1], corpus)
    corpus.notes += [each.message for each in confounded(corpus.visits)]
    rare = {kind: rare_values(corpus.visits, kind) for kind in ("sex", "site")}
    corpus.notes += [
        f"Few speakers have this {kind}, so check its spelling: {found}." for kind, found in rare.items() if found
    ]
    corpus.problems += check(corpus.visits, corpus.undecodable)
    return corpus


def read_usable(path: Path, check: Check, label: str | None) -> Corpus:
    """Raises `BadInput` with all the problems. `label` is a rule, as users write it."""
    corpus = read_corpus(path, ScoringSettings(), check, LabelRule.parse(label) if label else None)
    raise_problems(corpus.problems and corpus.all_problems)
    return corpus


def _note_copies(groups: list[list[Visit]], corpus: Corpus) -> None:
    kind = "text" if corpus.text_only else "audio"
    for names, visits in {", ".join(visit.name for visit in visits): visits for visits in groups}.items():
        if len({visit.speaker for visit in visits}) == 1 and len({visit.label for visit in visits}) > 1:
            corpus.problems.append(f"These visits have the same {kind} with different labels: {names}.")
        elif len({visit.speaker for visit in visits}) == 1:
            corpus.notes.append(f"These visits have the same {kind}: {names}.")
        else:
            corpus.problems.append(
                f"Speakers {names} have the same {kind}, "
                "so the model could be tested on what it has learnt. Keep it under one of them at most."
            )


def _read_layout(path: Path, rule: LabelRule | None) -> Corpus:
    if not path.is_dir() and path.suffix.lower() != ".zip":
        return read_manifest(path, rule)
    found = list(path.iterdir()) if path.is_dir() else list_files(path)
    if manifests := [file for file in found if file.name.lower() in _MANIFESTS]:
        return read_manifest(_topmost(manifests), rule)
    files = {file.name: file for file in list_files(path)}
    if is_androids(files) and rule:
        raise BadInput("Androids has diagnoses and no questionnaire. Leave out --label.")
    if is_androids(files):
        return read_androids(files)
    if is_daic(files):
        return read_daic(files, rule)
    raise BadInput(f"{path} holds no {_MANIFESTS[0]}, and is neither Androids nor DAIC-WOZ. Point at your manifest.")


def _topmost(manifests: Sequence[File]) -> File:
    """A zip may wrap its corpus in a folder, and may hold older copies further down. CSV comes before a workbook."""

    def rank(file: File) -> tuple[int, bool]:
        return str(file).count("/"), file.name.lower() != _MANIFESTS[0]

    first, *others = (file for file in manifests if rank(file) == min(map(rank, manifests)))
    if others:
        raise BadInput(f"There is both {first} and {others[0]}. Point at the one to use, after unpacking any zip.")
    return first


def _fingerprints(visit: Visit, corpus: Corpus, settings: ScoringSettings) -> list[str]:
    """Digests of what no other speaker should have."""
    parts = _text_digests([" ".join(sorted(visit.texts))])
    for recording in visit.recordings:
        with corpus.collecting(f"Speaker {visit.name}, {recording.file.name}: "):
            try:
                parts.append(_decoded_digest(recording, settings))
            except Unscorable as error:
                corpus.undecodable.setdefault(visit.name, {})[recording.file.name] = str(error)
    if visit.clinician_voice:
        with corpus.collecting(f"Speaker {visit.name}, clinician_voice: "), open_file(visit.clinician_voice):
            pass
    return parts


def _length(text: str) -> int:
    return max(len(text.split()), len(split_words(text)))


def _text_digests(texts: list[str]) -> list[str]:
    """Of those texts that two people would not both say by chance."""
    long = (text for text in texts if _length(text) >= _WORDS_BEYOND_COINCIDENCE)
    return [_digest(" ".join(text.casefold().split()).encode()) for text in long]


def _decoded_digest(recording: Recording, settings: ScoringSettings) -> str:
    with open_file(recording.file) as file:
        audio = decode([file], max_s=settings.max_audio_s)
    if recording.turns and overrun(recording.turns, audio.seconds):
        raise BadInput(f"It lasts {audio.seconds:.0f} s, but its turns run to {recording.turns[-1][1]:.0f} s.")
    return "".join(audio.digests())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
