"""Recognises a corpus's layout, and checks all of it before any model loads."""

import hashlib
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from voxscreen.errors import BadInput
from voxscreen.models.audio.decode import decode
from voxscreen.result import Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.training.corpus.androids import is_androids, read_androids
from voxscreen.training.corpus.daic import is_daic, read_daic
from voxscreen.training.corpus.manifest import read_manifest
from voxscreen.training.corpus.speakers import Corpus, File, Recording, Speaker, natural_order, open_file
from voxscreen.training.folds import Check
from voxscreen.turns import overrun

_MANIFEST = "manifest.csv"
_DAIC_SESSION = re.compile(r"\d{3}_P\.zip")
_WORDS_BEYOND_COINCIDENCE = 50
_WORDS_IN_A_LONG_TEXT = 20  # its digest cannot be guessed


def read_corpus(path: Path, settings: ScoringSettings, check: Check) -> Corpus:
    """Read a manifest, or a folder or zip in a layout that we know.

    What is wrong with it is in `problems`, along with what `check` finds in its speakers.
    """
    try:
        corpus = _read_layout(path)
    except BadInput as error:
        return Corpus("unknown", terms="", problems=[str(error)])
    corpus.speakers.sort(key=lambda speaker: natural_order(speaker.id))  # the order of rows must not move the folds
    owners = defaultdict(list)
    for speaker in corpus.speakers:
        parts = _fingerprints(speaker, corpus, settings)
        turns = [recording.turns for recording in speaker.recordings]
        speaker.digest = _digest(repr((parts, turns, speaker.texts)).encode())
        texts = [_digest(text.encode()) for text in speaker.texts if len(text.split()) >= _WORDS_IN_A_LONG_TEXT]
        unordered = _digest(repr((sorted(parts), sorted(speaker.texts))).encode())
        speaker.marks = {digest[:12] for digest in filter(None, (unordered, *parts, *texts))}
        if len(set(filter(None, parts))) < len(list(filter(None, parts))):
            corpus.notes.append(f"Speaker {speaker.id} has the same audio more than once.")
        for part in dict.fromkeys(filter(None, parts + _text_digests(speaker.texts))):
            owners[part].append(speaker.id)
    for ids in dict.fromkeys(tuple(ids) for ids in owners.values() if len(ids) > 1):
        corpus.problems.append(
            f"Speakers {', '.join(ids)} have the same {'text' if corpus.text_only else 'audio'}, "
            "so the model could be tested on what it has learnt. Keep it under one of them at most."
        )
    corpus.problems += check(corpus.speakers, corpus.undecodable)
    return corpus


def _read_layout(path: Path) -> Corpus:
    if (path / _MANIFEST).is_file():
        return read_manifest(path / _MANIFEST)
    if not path.is_dir() and path.suffix.lower() != ".zip":
        return read_manifest(path)
    found = list(_walk(path)) if path.is_dir() else _members(path)
    if not path.is_dir() and (manifests := [file for file in found if file.name == _MANIFEST]):
        return read_manifest(_topmost(manifests))
    files = {file.name: file for file in found}
    if is_androids(files):
        return read_androids(files)
    if is_daic(files):
        return read_daic(files)
    raise BadInput(f"{path} holds no {_MANIFEST}, and is neither Androids nor DAIC-WOZ. Point at your manifest.")


def _topmost(manifests: list[File]) -> File:
    """A zip may wrap its corpus in a folder, and may hold older copies further down."""
    depth = min(str(file).count("/") for file in manifests)
    first, *others = (file for file in manifests if str(file).count("/") == depth)
    if others:
        raise BadInput(f"There is both {first} and {others[0]}. Unpack the zip, and point at the one to use.")
    return first


def _walk(folder: Path) -> Iterator[File]:
    for parent, _, names in sorted(os.walk(folder, followlinks=True)):
        for path in (Path(parent, name) for name in names):
            yield from _members(path) if _DAIC_SESSION.fullmatch(path.name) else [path]


def _members(path: Path) -> list[File]:
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile) as error:
        raise BadInput(f"{path} cannot be opened as a zip ({error}). Download it again.") from error
    root = zipfile.Path(archive)
    return [root / member.filename for member in archive.infolist() if not member.is_dir()]


def _fingerprints(speaker: Speaker, corpus: Corpus, settings: ScoringSettings) -> list[str]:
    """Digests of what no other speaker should have."""
    parts = _text_digests([" ".join(sorted(speaker.texts))])
    for recording in speaker.recordings:
        with corpus.collecting(f"Speaker {speaker.id}, {recording.file.name}: "):
            try:
                parts.append(_decoded_digest(recording, settings))
            except Unscorable as error:
                corpus.undecodable.setdefault(speaker.id, {})[recording.file.name] = str(error)
    return parts


def _text_digests(texts: list[str]) -> list[str]:
    """Of those texts that two people would not both say by chance."""
    plain = (text.casefold().split() for text in texts)
    return [_digest(" ".join(words).encode()) for words in plain if len(words) >= _WORDS_BEYOND_COINCIDENCE]


def _decoded_digest(recording: Recording, settings: ScoringSettings) -> str:
    """Digest the samples, so that a copy with other tags or in another lossless format is still found."""
    with open_file(recording.file) as file:
        audio = decode([file], max_s=settings.max_audio_s)  # bundles remember these digests
    if recording.turns and overrun(recording.turns, audio.seconds):
        raise BadInput(f"It lasts {audio.seconds:.0f} s, but its turns run to {recording.turns[-1][1]:.0f} s.")
    return _digest(audio.samples.tobytes()) if audio.samples.any() else ""  # silence is nobody's


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
