"""Computes each speaker's features once, through the path that serving uses, and keeps them on disk.

Transcripts, audio features and text features are stored apart, each under the part of the spec that decides it.
So a new text model transcribes nothing, and an ablation computes nothing.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from voxscreen import timeline
from voxscreen.models.audio.decode import decode
from voxscreen.models.features.extractor import POOLED, FeatureExtractor, SegmentFeatures, pool_audio
from voxscreen.models.preprocess import PREPROCESSING_VERSION, Preprocessor
from voxscreen.models.segments import spoken_pieces
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import Speech, find_speech
from voxscreen.models.whisper.transcriber import Transcriber, Transcription
from voxscreen.settings import ScoringSettings
from voxscreen.spec import Spec
from voxscreen.training.corpus.speakers import Speaker, open_file
from voxscreen.training.features.augmentation import rerecord
from voxscreen.training.features.stored import (
    SpeakerFeatures,
    fingerprint,
    read_features,
    read_notes,
    read_tensor,
    write_features,
    write_tensors,
)

Degrade = Callable[[np.ndarray], np.ndarray]

_MIN_SPEECH_S = 5  # a speaker too brief for a screening still has a segment to learn from
_HEARING = {"language", "whisper_model", "max_tokens"}
_DECIDED_BY = {
    "audio": _HEARING | {"segment_s", "audio_model", "n_fft", "hop_length", "n_mels"},
    "text": _HEARING | {"segment_s", "text_model"},
}


class FeatureCache:
    """A folder of features. It holds transcripts, so it is as private as the corpus."""

    def __init__(self, folder: Path, spec: Spec, settings: ScoringSettings) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._spec = spec
        self._settings = settings.model_copy(update={"min_speech_s": min(settings.min_speech_s, _MIN_SPEECH_S)})
        self._preprocessors: dict[str, Preprocessor] = {}

    def extract(self, speaker: Speaker, degrade: Degrade | None = None) -> SpeakerFeatures:
        """Raises `Unscorable`. `degrade` changes the speech first, and its name is part of the key."""
        source = (speaker.digest, degrade and degrade.__name__)
        modalities = list(_DECIDED_BY) if self._spec.modality == "both" else [self._spec.modality]
        files = {modality: self._path(modality, _DECIDED_BY[modality], source) for modality in modalities}
        if missing := {modality: path for modality, path in files.items() if read_notes(path) is None}:
            if speaker.texts:
                write_features(missing, self._read(speaker.texts), speaker.texts, {})
            else:
                self._compute(speaker, missing, degrade)
        return read_features(speaker, files)

    def rerecorded(self, stored: SpeakerFeatures, count: int) -> SpeakerFeatures:
        """Add how `count` other recording conditions move the segment in which the speaker says most."""
        speaker = stored.speaker
        path = self._path("shifts", _HEARING | {"segment_s"}, (speaker.digest, count))
        if read_notes(path) is None:
            speech = _find_speech(speaker, self._settings)
            pieces = spoken_pieces(speech, self._spec.segment_s)
            number = max(range(len(pieces)), key=lambda number: pieces[number].speech_s)
            samples = pieces[number].samples(speech)
            if len(pieces) == len(stored):
                plain = stored.pooled_of(number)
            else:  # some were left out, so the stored rows have other numbers
                plain = pool_audio(samples, self.listen(samples))
            rng = np.random.default_rng(list(speaker.digest.encode()))
            copies = (rerecord(samples, rng) for _ in range(count))
            pooled = [pool_audio(copy, self.listen(copy)) for copy in copies]
            shifts = {name: torch.stack([each[name] for each in pooled]) - plain[name] for name in POOLED["audio"]}
            write_tensors(path, shifts, {"segment": number})
        return replace(stored, shifts=path)

    def listen(self, piece: np.ndarray) -> Tensor:
        """Whisper's pooled states. Only a call loads the model, which a text-only corpus may not have."""
        return self.transcriber.listen(piece)

    def _read(self, texts: Sequence[str]) -> list[SegmentFeatures]:
        size = self._settings.batch_size
        batches = (texts[at : at + size] for at in range(0, len(texts), size))
        return [segment for batch in batches for segment in self.extractor.extract(None, batch, None)]

    def _compute(self, speaker: Speaker, files: dict[str, Path], degrade: Degrade | None) -> None:
        speech = _find_speech(speaker, self._settings)
        if degrade:
            speech = replace(speech, samples=degrade(speech.samples.astype(np.float32)).astype(np.float16))
        modality = "both" if len(files) > 1 else next(iter(files))
        if modality not in self._preprocessors:
            spec = self._spec.model_copy(update={"modality": modality})
            self._preprocessors[modality] = Preprocessor(spec, self._settings, self._transcribe)
        segments = [segment for batch in self._preprocessors[modality].batches(speech) for segment in batch]
        measures = {"audio_s": speech.audio_s, "speech_s": speech.speech_s, **asdict(speech.quality)}
        write_features(files, [each.features for each in segments], [each.transcript for each in segments], measures)

    def _transcribe(self, pieces: Sequence[np.ndarray], speech_s: Sequence[float]) -> list[Transcription]:
        heard = [hashlib.sha256(piece.tobytes()).hexdigest() for piece in pieces]
        path = self._path("transcript", _HEARING, (heard, list(speech_s)))
        if read_notes(path) is None:
            found = self.transcriber.transcribe(pieces, speech_s)
            states = {"states": torch.stack([each.states for each in found])}
            write_tensors(path, states, [(each.text, each.languages, each.complete) for each in found])
        rows = zip(read_notes(path), read_tensor(path, "states"), strict=True)
        return [Transcription(text, languages, states, complete) for (text, languages, complete), states in rows]

    def _path(self, kind: str, fields: set[str], source: object) -> Path:
        key = fingerprint(PREPROCESSING_VERSION, self._spec.model_dump(include=fields), source)
        return self._folder / f"{kind}-{key}.safetensors"

    @cached_property
    def transcriber(self) -> Transcriber:
        return Transcriber(self._spec, self._settings)

    @cached_property
    def extractor(self) -> FeatureExtractor:
        return FeatureExtractor(self._spec, self._settings)


def _find_speech(speaker: Speaker, settings: ScoringSettings) -> Speech:
    """Any bandwidth passes here, since its limit depends on the whole corpus."""
    with ExitStack() as stack:
        files = [stack.enter_context(open_file(recording.file)) for recording in speaker.recordings]
        audio = decode(files, max_s=settings.max_audio_s)
    if all(recording.turns is None for recording in speaker.recordings):
        return find_speech(audio, Selection("all"), settings, min_bandwidth_hz=0)
    turns = []
    ends_s = [*audio.starts_s[1:], audio.seconds]
    for recording, start_s, end_s in zip(speaker.recordings, audio.starts_s, ends_s, strict=True):
        own = [(0, end_s - start_s)] if recording.turns is None else recording.turns
        turns += timeline.intersect([(start_s + start, start_s + end) for start, end in own], [(start_s, end_s)])
    return find_speech(audio, Selection(turns=turns), settings, min_bandwidth_hz=0)
