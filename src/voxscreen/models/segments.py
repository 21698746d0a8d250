"""Cuts the patient's joined speech into the pieces that the network scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxscreen.models.audio.frames import FRAME, FRAME_S
from voxscreen.models.speech import Speech
from voxscreen.spec import SAMPLE_RATE

_MIN_VOICE_S = 1  # a piece with less holds a cough at most, and Whisper would invent the rest


@dataclass(frozen=True)
class Piece:
    """A range of the joined samples, and the seconds of voice in it."""

    start: int
    end: int
    speech_s: float

    def samples(self, speech: Speech) -> NDArray[np.float32]:
        """Return the piece's samples, unpadded."""
        return speech.samples[self.start : self.end].astype(np.float32)


def cut(length: int, segment_s: float) -> list[tuple[int, int]]:
    """Cut `length` samples into segments, and drop a last one that is shorter than a quarter of the others."""
    size = round(segment_s * SAMPLE_RATE)
    return [(start, min(start + size, length)) for start in range(0, length, size) if 4 * (length - start) >= size]


def spoken_pieces(speech: Speech, segment_s: float) -> list[Piece]:
    """Return the pieces of `speech` in which the patient says something."""
    pieces = [
        Piece(start, end, float(speech.voiced[start // FRAME : end // FRAME].sum()) * FRAME_S)
        for start, end in cut(len(speech.samples), segment_s)
    ]
    return [piece for piece in pieces if piece.speech_s >= min(_MIN_VOICE_S, segment_s / 4)]
