"""From the patient's speech to the network's inputs: the one path that training and serving share."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxscreen.models.features.extractor import FeatureExtractor, SegmentFeatures
from voxscreen.models.segments import spoken_pieces
from voxscreen.models.speech import Speech
from voxscreen.models.whisper.transcriber import Transcription
from voxscreen.result import Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import Spec

PREPROCESSING_VERSION = 8
"""Part of the feature cache's key. Raise it when a recording would become other tensors than before."""

Transcribe = Callable[[Sequence[NDArray[np.float32]], Sequence[float]], list[Transcription]]

_MIN_LANGUAGE_PROBABILITY = 0.15  # an accent lowers it, but rarely this far
_MAX_FOREIGN_SHARE = 1 / 3


@dataclass(frozen=True)
class Segment:
    """A piece of the patient's speech, ready to score. Its times are on the recording's clock."""

    start_s: float
    end_s: float
    transcript: str
    features: SegmentFeatures
    is_foreign: bool


class Preprocessor:
    """Cuts speech into segments, transcribes them and extracts their features."""

    def __init__(
        self, spec: Spec, settings: ScoringSettings, transcribe: Transcribe, extractor: FeatureExtractor | None = None
    ) -> None:
        """`transcribe` is a `Transcriber`'s. Training passes one that remembers its answers."""
        self.spec = spec
        self.transcribe = transcribe
        self.extractor = extractor or FeatureExtractor(spec, settings)
        self._batch_size = settings.batch_size
        self._min_speech_s = settings.min_speech_s

    def batches(
        self, speech: Speech, batch_size: int | None = None, transcribe: Transcribe | None = None
    ) -> Iterator[list[Segment]]:
        """Yield the segments in order, a batch at a time, less those whose words are missing.

        May raise `Unscorable` after some batches.
        """
        batch_size = batch_size or self._batch_size
        pieces = spoken_pieces(speech, self.spec.segment_s)
        max_foreign_s = _MAX_FOREIGN_SHARE * sum(piece.speech_s for piece in pieces)
        foreign_s = missing_s = 0.0
        heard: Counter[str] = Counter()
        has_words = False
        for at in range(0, len(pieces), batch_size):
            batch = pieces[at : at + batch_size]
            samples = [piece.samples(speech) for piece in batch]
            transcriptions = (transcribe or self.transcribe)(samples, [piece.speech_s for piece in batch])
            foreign = list(map(self.is_foreign, transcriptions))
            for piece, transcription, is_foreign in zip(batch, transcriptions, foreign, strict=True):
                missing_s += 0 if transcription.complete else piece.speech_s
                if is_foreign:
                    foreign_s += piece.speech_s
                    heard.update(transcription.languages)
            if foreign_s > max_foreign_s:
                raise self._wrong_language(heard.most_common(1)[0][0])
            if kept := [number for number, each in enumerate(transcriptions) if each.complete]:
                texts = [self.extractor.written(transcriptions[n].text) for n in kept]
                has_words = has_words or any(texts)
                states = [transcriptions[n].states for n in kept]
                features = self.extractor.extract([samples[n] for n in kept], texts, states)
                yield [
                    Segment(*speech.on_recording_clock(batch[n].start, batch[n].end), text, found, foreign[n])
                    for n, text, found in zip(kept, texts, features, strict=True)
                ]
        if not has_words or speech.speech_s - missing_s < self._min_speech_s:
            raise Unscorable(
                "too_little_speech",
                "Too few words could be made out in the patient's speech. "
                "Record a longer conversation, with the microphone near the patient.",
                "few_words",
            )

    def is_foreign(self, transcription: Transcription) -> bool:
        """Whether it seems to be in another language than the model's."""
        return transcription.languages[self.spec.language] < _MIN_LANGUAGE_PROBABILITY

    def _wrong_language(self, heard: str) -> Unscorable:
        return Unscorable(
            "wrong_language",
            f"Much of the speech sounds like the language '{heard}', and this model only knows "
            f"'{self.spec.language}'. Hold the interview in that language, or ask for a model in the patient's.",
            "other_language",
            heard=heard,
        )
