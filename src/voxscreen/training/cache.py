"""Computes each speaker's features once, through the path that serving uses, and keeps them on disk.

Transcripts, audio features and text features are stored apart, each under the part of the spec that decides it.
So a new text model transcribes nothing, and an ablation computes nothing.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from voxscreen import spans
from voxscreen.models.decode import decode
from voxscreen.models.features import POOLED, FeatureExtractor, SegmentFeatures
from voxscreen.models.patient import Selection, find_speech
from voxscreen.models.preprocess import PREPROCESSING_VERSION, Preprocessor
from voxscreen.models.speech import Speech, too_little_speech
from voxscreen.models.whisper.transcriber import Transcriber, Transcription
from voxscreen.settings import ScoringSettings
from voxscreen.spec import Spec
from voxscreen.training.corpus.speakers import Speaker, open_file

_MIN_SPEECH_S = 5  # a speaker too brief for a screening still has a segment to learn from
_HEARING = {"language", "whisper_model", "max_tokens"}
_DECIDED_BY = {
    "audio": _HEARING | {"segment_s", "audio_model", "n_fft", "hop_length", "n_mels"},
    "text": _HEARING | {"segment_s", "text_model"},
}


@dataclass(frozen=True, eq=False)
class Extracted:
    """A speaker whose features are on disk, in a file for each modality."""

    speaker: Speaker
    files: dict[str, Path]
    transcripts: list[str]
    audio_frames: list[int]
    measures: dict[str, float]
    """Of the recording: its duration and quality. Empty in a text-only corpus."""

    @property
    def label(self) -> int:
        return self.speaker.label

    def __len__(self) -> int:
        return len(self.transcripts)

    def segment(self, number: int) -> SegmentFeatures:
        segment = SegmentFeatures(audio_frames=self.audio_frames[number])
        for modality, path in self.files.items():
            with safe_open(path, "pt") as file:
                setattr(segment, modality, file.get_tensor(str(number)))
        segment.pooled = {name: rows[number] for name, rows in self.pooled.items()}
        return segment

    @cached_property
    def pooled(self) -> dict[str, Tensor]:
        """(segments, width) for each linear head."""
        found = {}
        for modality, path in self.files.items():
            with safe_open(path, "pt") as file:
                found |= {name: file.get_tensor(name).clone() for name in POOLED[modality]}
        return found


class FeatureCache:
    """A folder of features. It holds transcripts, so it is as private as the corpus."""

    def __init__(self, folder: Path, spec: Spec, settings: ScoringSettings) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._spec = spec
        self._settings = settings.model_copy(update={"min_speech_s": min(settings.min_speech_s, _MIN_SPEECH_S)})
        self._preprocessors: dict[str, Preprocessor] = {}

    def extract(self, speaker: Speaker, degrade: Callable[[np.ndarray], np.ndarray] | None = None) -> Extracted:
        """Raises `Unscorable`. `degrade` changes the speech first, and its name is part of the key."""
        source = (speaker.digest, degrade and degrade.__name__)
        modalities = list(_DECIDED_BY) if self._spec.modality == "both" else [self._spec.modality]
        files = {modality: self._path(modality, _DECIDED_BY[modality], source) for modality in modalities}
        if missing := {modality: path for modality, path in files.items() if _read_notes(path) is None}:
            if speaker.texts:
                features, notes = self._read(speaker.texts), {"transcripts": speaker.texts, "measures": {}}
            else:
                features, notes = self._listen(speaker, list(missing), degrade)
            for modality, path in missing.items():
                _write_features(path, modality, features, notes)
        return Extracted(speaker, files, **_read_notes(files[modalities[0]]))

    def _read(self, texts: Sequence[str]) -> list[SegmentFeatures]:
        size = self._settings.batch_size
        batches = (texts[at : at + size] for at in range(0, len(texts), size))
        return [segment for batch in batches for segment in self._extractor.extract(None, batch, None)]

    def _listen(
        self, speaker: Speaker, modalities: list[str], degrade: Callable[[np.ndarray], np.ndarray] | None
    ) -> tuple[list[SegmentFeatures], dict[str, Any]]:
        speech = _find_speech(speaker, self._settings)
        if degrade:
            speech = replace(speech, samples=degrade(speech.samples.astype(np.float32)).astype(np.float16))
        modality = "both" if len(modalities) > 1 else modalities[0]
        if modality not in self._preprocessors:
            spec = self._spec.model_copy(update={"modality": modality})
            self._preprocessors[modality] = Preprocessor(spec, self._settings, self._transcribe)
        segments = [segment for batch in self._preprocessors[modality].batches(speech) for segment in batch]
        if not segments:
            raise too_little_speech(speech.speech_s, self._settings)
        measures = {"audio_s": speech.audio_s, "speech_s": speech.speech_s, **asdict(speech.quality)}
        notes = {"transcripts": [segment.transcript for segment in segments], "measures": measures}
        return [segment.features for segment in segments], notes

    def _transcribe(self, pieces: Sequence[np.ndarray], speech_s: Sequence[float]) -> list[Transcription]:
        heard = [hashlib.sha256(piece.tobytes()).hexdigest() for piece in pieces]
        path = self._path("transcript", _HEARING, (heard, list(speech_s)))
        if _read_notes(path) is None:
            found = self._transcriber.transcribe(pieces, speech_s)
            states = {str(number): each.states.contiguous() for number, each in enumerate(found)}
            _write(path, states, [(each.text, each.languages) for each in found])
        with safe_open(path, "pt") as file:
            return [
                Transcription(text, languages, file.get_tensor(str(number)).clone())
                for number, (text, languages) in enumerate(_read_notes(path))
            ]

    def _path(self, kind: str, fields: set[str], source: object) -> Path:
        key = fingerprint(PREPROCESSING_VERSION, self._spec.model_dump(include=fields), source)
        return self._folder / f"{kind}-{key}.safetensors"

    @cached_property
    def _transcriber(self) -> Transcriber:
        return Transcriber(self._spec, self._settings)

    @cached_property
    def _extractor(self) -> FeatureExtractor:
        return FeatureExtractor(self._spec, self._settings)


def fingerprint(*parts: object) -> str:
    """A name for a file whose content follows from these JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write to, which becomes `path` only once it is whole."""
    part = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        yield part
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def _find_speech(speaker: Speaker, settings: ScoringSettings) -> Speech:
    with ExitStack() as stack:
        files = [stack.enter_context(open_file(recording.file)) for recording in speaker.recordings]
        audio = decode(files, max_s=settings.max_audio_s)
    if all(recording.turns is None for recording in speaker.recordings):
        return find_speech(audio, Selection("all"), settings)
    turns = []
    ends_s = [*audio.starts_s[1:], audio.seconds]
    for recording, start_s, end_s in zip(speaker.recordings, audio.starts_s, ends_s, strict=True):
        own = [(0, end_s - start_s)] if recording.turns is None else recording.turns
        turns += spans.intersect([(start_s + start, start_s + end) for start, end in own], [(start_s, end_s)])
    return find_speech(audio, Selection(turns=turns), settings)


def _write_features(path: Path, modality: str, features: Sequence[SegmentFeatures], notes: dict[str, Any]) -> None:
    tensors = {str(number): getattr(segment, modality) for number, segment in enumerate(features)}
    tensors |= {name: torch.stack([segment.pooled[name] for segment in features]) for name in POOLED[modality]}
    _write(path, tensors, notes | {"audio_frames": [segment.audio_frames for segment in features]})


def _write(path: Path, tensors: dict[str, Tensor], notes: object) -> None:
    with replacing(path) as part:
        save_file(tensors, part, {"notes": json.dumps(notes)})


def _read_notes(path: Path) -> Any:
    """None if the file is not there, or was cut short."""
    try:
        with safe_open(path, "pt") as file:
            return json.loads(file.metadata()["notes"])
    except (FileNotFoundError, SafetensorError):
        return None
