"""Turns pieces of speech into text, language probabilities and pooled encoder states."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.device import choose_device
from voxscreen.models.shared import SharedModels
from voxscreen.models.whisper.checkpoint import read_checkpoint
from voxscreen.models.whisper.engines import load_engine
from voxscreen.models.whisper.guard import spoken
from voxscreen.models.whisper.mel import SAMPLES_PER_STATE, WINDOW_SAMPLES, LogMel
from voxscreen.models.whisper.omissions import is_complete, says_more, seems_short
from voxscreen.models.whisper.parts import short_parts
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, Spec


@dataclass(frozen=True)
class Transcription:
    """What Whisper heard in one piece."""

    text: str  # without loops and invented text
    languages: dict[str, float]  # the probability of each language code
    states: Tensor  # (2 * width,) on the CPU: mean and standard deviation of the unpadded encoder states
    complete: bool = True  # False where words are still missing after a second decoding


@dataclass(frozen=True)
class _Window:
    samples: np.ndarray
    tokens: list[int]
    languages: Tensor
    states: Tensor  # (frames, width), unpadded, on the engine's device


class Transcriber:
    """Greedy decoding in the spec's language. A window is never conditioned on another.

    One encoder pass gives all of a `Transcription`. Only where its text seems short is a window decoded again, in short
    parts, which may replace the text and nothing else.
    """

    def __init__(self, spec: Spec, settings: ScoringSettings, shared: SharedModels | None = None) -> None:
        self._checkpoint = read_checkpoint(spec.whisper_model)
        self._task = self._checkpoint.task(spec.language, spec.max_tokens)
        self._batch_size = settings.batch_size
        self._device = choose_device(settings)
        self._log_mel = LogMel(self._checkpoint.n_mels).to(self._device)
        load = partial(load_engine, self._checkpoint, settings)
        self._engine = (shared or SharedModels()).get(self._checkpoint.folder, load)

    @torch.no_grad()
    def transcribe(self, pieces: Sequence[np.ndarray], speech_s: Sequence[float]) -> list[Transcription]:
        """Transcribe unpadded 16 kHz pieces, each holding `speech_s` seconds of voice.

        After `torch.OutOfMemoryError`, call again with fewer pieces.
        """
        splits = [_split(piece) for piece in pieces]
        batch_size = min(len(pieces), self._batch_size)
        heard = self._hear([window for split in splits for window in split], batch_size)
        return [
            self._join(list(islice(heard, len(split))), seconds, _voice_shares(piece, len(split)), batch_size)
            for piece, split, seconds in zip(pieces, splits, speech_s, strict=True)
        ]

    @torch.no_grad()
    def listen(self, piece: np.ndarray) -> Tensor:
        """Return the `states` of a piece's transcription, without the cost of its words."""
        windows = _split(piece)
        return _pooled([*map(_unpadded, self._engine.encode(self._log_mel(windows)), windows)])

    def warm_up(self) -> None:
        """Load the engine. A GPU's libraries and kernels load only as they are used, so it runs in full."""
        if self._device.type == "cuda":
            self.transcribe([np.random.default_rng(0).normal(0, 0.01, 2 * SAMPLE_RATE).astype(np.float32)], [1])
        else:
            states = torch.zeros(1, WINDOW_SAMPLES // SAMPLES_PER_STATE, self._checkpoint.width)
            self._engine.decode(states, replace(self._task, max_tokens=1))

    def _hear(self, windows: list[np.ndarray], batch_size: int) -> Iterator[_Window]:
        for start in range(0, len(windows), batch_size):
            batch = windows[start : start + batch_size]
            states = self._engine.encode(self._log_mel(batch))
            tokens, languages = self._engine.decode(states, self._task)
            for row, window in enumerate(batch):
                yield _Window(window, tokens[row], languages[row], _unpadded(states[row], window))

    def _join(self, windows: list[_Window], speech_s: float, shares: list[float], batch_size: int) -> Transcription:
        read = [self._read(window, share * speech_s, batch_size) for window, share in zip(windows, shares, strict=True)]
        texts, complete = zip(*read, strict=True)
        languages = torch.tensor(shares) @ torch.stack([window.languages for window in windows])
        return Transcription(
            text=" ".join(filter(None, texts)),
            languages=dict(zip(self._checkpoint.languages, languages.tolist(), strict=True)),
            states=_pooled([window.states for window in windows]),
            complete=all(complete),
        )

    def _read(self, window: _Window, speech_s: float, batch_size: int) -> tuple[str, bool]:
        """Return the window's text, and whether it is complete. If both decodings find little, the speech is slow."""
        first = self._text(window.tokens, speech_s)
        if not seems_short(first, window.samples, speech_s):
            return first, True
        parts = short_parts(window.samples)
        parts_s = [part.share * speech_s for part in parts]
        heard = self._hear([part.samples for part in parts], batch_size)
        texts = [self._text(part.tokens, seconds) for part, seconds in zip(heard, parts_s, strict=True)]
        second = " ".join(filter(None, texts))
        return second if says_more(second, first) else first, is_complete(texts, parts_s)

    def _text(self, tokens: list[int], speech_s: float) -> str:
        return spoken(self._checkpoint.tokenizer.decode(tokens), speech_s, finished=len(tokens) < self._task.max_tokens)


def _split(piece: np.ndarray) -> list[np.ndarray]:
    return np.array_split(piece, math.ceil(len(piece) / WINDOW_SAMPLES) or 1)


def _unpadded(states: Tensor, window: np.ndarray) -> Tensor:
    return states[: math.ceil(len(window) / SAMPLES_PER_STATE) or 1]


def _pooled(windows: list[Tensor]) -> Tensor:
    states = torch.cat(windows).float()
    return torch.cat([states.mean(0), states.std(0, correction=0)]).cpu()


def _voice_shares(piece: np.ndarray, windows: int) -> list[float]:
    """Each window's share of the piece's voice: a silent one must add neither words nor a language."""
    if windows > 1 and (voiced := detect_activity(piece).voiced).any():
        return [float(part.sum() / voiced.sum()) for part in np.array_split(voiced, windows)]
    return [1 / windows] * windows
