"""Computes each visit's features once, through the path that serving uses, and keeps them on disk.

Transcripts, audio features and text features are stored apart, each under the part of the spec that decides it.
So a new text model transcribes nothing, and an ablation computes nothing.
"""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from scipy.io import wavfile
from torch import Tensor

from voxscreen import timeline
from voxscreen.models.audio.decode import decode
from voxscreen.models.features.extractor import FeatureExtractor, SegmentFeatures, pool_audio
from voxscreen.models.preprocess import PREPROCESSING_VERSION, Preprocessor
from voxscreen.models.segments import spoken_pieces
from voxscreen.models.shared import SharedModels
from voxscreen.models.speakers.patient import Selection
from voxscreen.models.speech import Speech, find_speech
from voxscreen.models.whisper.transcriber import Transcriber, Transcription
from voxscreen.result import Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import HEARING, SAMPLE_RATE, Spec
from voxscreen.training.corpus.visits import Visit
from voxscreen.training.features.augmentation import rerecord
from voxscreen.training.features.stored import (
    VisitFeatures,
    fingerprint,
    read_features,
    read_notes,
    read_tensor,
    write_features,
    write_tensors,
)
from voxscreen.training.features.voices import VoiceCache, for_training
from voxscreen.training.voices.hearing import decode_visit

Degrade = Callable[[np.ndarray], np.ndarray]

_DECIDED_BY = {
    "audio": HEARING | {"segment_s", "audio_model", "clinical_encoder", "any_script", "n_fft", "hop_length", "n_mels"},
    "text": HEARING | {"segment_s", "text_model", "any_script"},
}


class FeatureCache:
    """A folder of features. It holds transcripts, so it is as private as the corpus."""

    def __init__(self, folder: Path, spec: Spec, settings: ScoringSettings) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._spec = spec
        self._settings = for_training(settings)
        self._shared = SharedModels()
        self.voices = VoiceCache(folder, settings)
        self._preprocessors: dict[str, Preprocessor] = {}

    def extract(self, visit: Visit, degrade: Degrade | None = None, min_bandwidth_hz: float = 0) -> VisitFeatures:
        """Raises `Unscorable`. `degrade` changes the speech first, which must then have `min_bandwidth_hz`."""
        source = (self._source(visit), degrade and (degrade.__name__, min_bandwidth_hz))
        modalities = list(_DECIDED_BY) if self._spec.modality == "both" else [self._spec.modality]
        files = {modality: self._path(modality, _DECIDED_BY[modality], source) for modality in modalities}
        if missing := {modality: path for modality, path in files.items() if read_notes(path) is None}:
            if visit.texts:
                texts = list(map(self.extractor.written, visit.texts))
                write_features(missing, self._read(texts), texts)
            else:
                self._compute(visit, missing, degrade, min_bandwidth_hz)
        return read_features(visit, files)

    def rerecorded(self, stored: VisitFeatures, count: int) -> VisitFeatures:
        """Add how `count` other recording conditions move the segment with the most speech."""
        visit = stored.visit
        path = self._path("shifts", HEARING | {"segment_s"}, (self._source(visit), count))
        if read_notes(path) is None:
            speech = self._speech(visit)
            pieces = spoken_pieces(speech, self._spec.segment_s)
            number = max(range(len(pieces)), key=lambda number: pieces[number].speech_s)
            samples = pieces[number].samples(speech)
            if len(pieces) == len(stored):
                plain = stored.pooled_of(number)
            else:  # some were left out, so the stored rows have other numbers
                plain = pool_audio(samples, self.listen(samples))
            rng = np.random.default_rng(list(visit.digest.encode()))
            copies = (rerecord(samples, rng) for _ in range(count))
            pooled = [pool_audio(copy, self.listen(copy)) for copy in copies]
            shifts = {name: torch.stack([each[name] for each in pooled]) - plain[name] for name in pooled[0]}
            write_tensors(path, shifts, {"segment": number})
        return replace(stored, shifts=path)

    def listen(self, piece: np.ndarray) -> Tensor:
        """Whisper's pooled states. Only a call loads the model, which a text-only corpus may not have."""
        return self.transcriber.listen(piece)

    def _read(self, texts: Sequence[str]) -> list[SegmentFeatures]:
        size = self._settings.batch_size
        batches = (texts[at : at + size] for at in range(0, len(texts), size))
        return [segment for batch in batches for segment in self.extractor.extract(None, batch, None)]

    def _compute(self, visit: Visit, files: dict[str, Path], degrade: Degrade | None, min_bandwidth_hz: float) -> None:
        speech = self._speech(visit)
        if degrade:
            speech = self._uploaded(degrade(speech.samples.astype(np.float32)), min_bandwidth_hz)
        modality = "both" if len(files) > 1 else next(iter(files))
        if modality not in self._preprocessors:
            spec = self._spec.model_copy(update={"modality": modality})
            extractor = FeatureExtractor(spec, self._settings, self._shared)
            self._preprocessors[modality] = Preprocessor(spec, self._settings, self._transcribe, extractor)
        segments = [segment for batch in self._preprocessors[modality].batches(speech) for segment in batch]
        measures = {"audio_s": speech.audio_s, "speech_s": speech.speech_s, **asdict(speech.quality)}
        features = [each.features for each in segments]
        write_features(
            files,
            features,
            [each.transcript for each in segments],
            measures=measures,
            times=[timeline.rounded((each.start_s, each.end_s)) for each in segments],
            clinical_score=self._preprocessors[modality].extractor.clinical_score(features),
        )

    def _source(self, visit: Visit) -> object:
        if visit.texts:
            return visit.digest
        selection = self._selection(visit)
        return visit.digest, selection.turns, selection.channel

    def _selection(self, visit: Visit) -> Selection:
        if (turns := self.voices.hear(visit).turns) is None:
            raise Unscorable("several_speakers", "It is not clear that only the patient speaks.")
        return Selection(visit.recordings[0].patient_speech, turns, chosen=True)

    def _speech(self, visit: Visit) -> Speech:
        """Any bandwidth passes here, since its limit depends on the whole corpus."""
        return find_speech(
            decode_visit(visit, self._settings), self._selection(visit), self._settings, min_bandwidth_hz=0
        )

    def _uploaded(self, samples: np.ndarray, min_bandwidth_hz: float) -> Speech:
        """Take degraded speech through the checks that an upload would meet."""
        file = io.BytesIO()
        wavfile.write(file, SAMPLE_RATE, (0.9 * samples / np.abs(samples).max()).astype(np.float32))
        audio = decode([file], max_s=self._settings.max_audio_s)
        return find_speech(audio, Selection("all"), self._settings, min_bandwidth_hz)

    def _transcribe(self, pieces: Sequence[np.ndarray], speech_s: Sequence[float]) -> list[Transcription]:
        heard = [hashlib.sha256(piece.tobytes()).hexdigest() for piece in pieces]
        path = self._path("transcript", HEARING, (heard, list(speech_s)))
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
        return FeatureExtractor(self._spec, self._settings, self._shared)
