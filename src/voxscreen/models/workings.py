"""What a screening works out on the way to its result, kept so that another bundle need not do it again."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from voxscreen.spec import HEARING, Spec
from voxscreen.workings import Heard, Workings

if TYPE_CHECKING:
    from torch import Tensor

    from voxscreen.models.preprocess import Transcribe
    from voxscreen.models.whisper.transcriber import Transcription

_LEAST_PROBABILITY = 0.001  # of a language that is worth keeping


def remembering(transcribe: "Transcribe", spec: Spec, workings: Workings) -> "Transcribe":
    """Transcribe only the pieces that `workings` lacks under this spec, and add them to it."""
    import torch

    from voxscreen.models.whisper.transcriber import Transcription

    hearing = spec.model_dump_json(include=HEARING).encode()

    def remembered(pieces: Sequence[np.ndarray], speech_s: Sequence[float]) -> "list[Transcription]":
        keys = [hashlib.sha256(hearing + piece.tobytes()).hexdigest() for piece in pieces]
        if new := [number for number, key in enumerate(keys) if key not in workings.heard]:
            for number, each in zip(new, transcribe([pieces[n] for n in new], [speech_s[n] for n in new]), strict=True):
                likely = {
                    code: p for code, p in each.languages.items() if p > _LEAST_PROBABILITY or code == spec.language
                }
                states = each.states.numpy().astype("<f4").tobytes()
                workings.heard[keys[number]] = Heard(
                    text=each.text, languages=likely, states=states, complete=each.complete
                )
        found = (workings.heard[key] for key in keys)
        return [
            Transcription(each.text, each.languages, torch.tensor(np.frombuffer(each.states, "<f4")), each.complete)
            for each in found
        ]

    return remembered


def moments_of(segments: Sequence[Mapping[str, "Tensor"]]) -> dict[str, bytes]:
    """The mean and the deviation of each feature by which speech is judged familiar."""
    from voxscreen.models.familiarity import JUDGED

    rows = {name: np.stack([each[name] for each in segments]) for name in JUDGED if name in segments[0]}
    return {name: np.stack([own.mean(axis=0), own.std(axis=0)]).astype("<f4").tobytes() for name, own in rows.items()}


def rows_like(moments: bytes) -> np.ndarray:
    """Two segments that have these moments, and so about the same distance from any corpus."""
    mean, deviation = np.frombuffer(moments, "<f4").reshape(2, -1)
    return np.stack([mean - deviation, mean + deviation])
