"""Remembers who was heard in each visit."""

import hashlib
import io
from pathlib import Path
from typing import cast

from voxscreen.models.preprocess import PREPROCESSING_VERSION
from voxscreen.settings import ScoringSettings
from voxscreen.training.corpus.files import open_file
from voxscreen.training.corpus.visits import Visit
from voxscreen.training.features.stored import fingerprint, read_notes, write_tensors
from voxscreen.training.voices.hearing import Heard, hear_visit

_MIN_SPEECH_S = 5  # a visit too brief for a screening still has a segment to learn from


def for_training(settings: ScoringSettings) -> ScoringSettings:
    return settings.model_copy(update={"min_speech_s": min(settings.min_speech_s, _MIN_SPEECH_S)})


class VoiceCache:
    def __init__(self, folder: Path, settings: ScoringSettings) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._settings = for_training(settings)

    def hear(self, visit: Visit) -> Heard:
        """Raises `Unscorable`."""
        sample = None
        if visit.clinician_voice:
            with open_file(visit.clinician_voice) as file:
                sample = hashlib.file_digest(cast(io.BufferedIOBase, file), "sha256").hexdigest()
        selection = ([each.patient_speech for each in visit.recordings], sample, self._settings.speaker_model)
        path = self._folder / f"voices-{fingerprint(PREPROCESSING_VERSION, visit.digest, selection)}.safetensors"
        if read_notes(path) is None:
            write_tensors(path, {}, hear_visit(visit, self._settings).model_dump())
        return Heard.model_validate(read_notes(path))
