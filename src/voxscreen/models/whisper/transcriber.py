"""Turns pieces of speech into text, language probabilities and pooled encoder states, in one encoder pass."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import joblib
import numpy as np
import torch
from torch import Tensor

from voxscreen.models.device import choose_device
from voxscreen.models.whisper.checkpoint import read_checkpoint
from voxscreen.models.whisper.convert import converted
from voxscreen.models.whisper.mel import SAMPLES_PER_STATE, WINDOW_SAMPLES, LogMel
from voxscreen.models.whisper.portable import PortableEngine
from voxscreen.settings import ScoringSettings
from voxscreen.spec import Spec


@dataclass(frozen=True)
class Transcription:
    """What Whisper heard in one piece."""

    text: str
    languages: dict[str, float]  # the probability of each language code
    states: Tensor  # (2 * width,) on the CPU: mean and standard deviation of the unpadded encoder states


@dataclass(frozen=True)
class _Window:
    tokens: list[int]
    languages: Tensor
    states: Tensor  # (frames, width), unpadded, on the engine's device


class Transcriber:
    """Greedy decoding in the spec's language. A window is never conditioned on another."""

    def __init__(self, spec: Spec, settings: ScoringSettings) -> None:
        device = choose_device(settings)
        # PyTorch follows OMP_NUM_THREADS, but not a container's CPU quota.
        torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))
        self._checkpoint = read_checkpoint(spec.whisper_model)
        self._prompt = self._checkpoint.prompt(spec.language)
        self._max_tokens = spec.max_tokens
        self._batch_size = settings.batch_size
        self._log_mel = LogMel(self._checkpoint.n_mels).to(device)
        self._engine = PortableEngine(self._checkpoint, converted(spec.whisper_model, settings), device)

    @torch.no_grad()
    def transcribe(self, pieces: Sequence[np.ndarray], speech_s: Sequence[float]) -> list[Transcription]:
        """Transcribe unpadded 16 kHz pieces, each holding `speech_s` seconds of voice.

        After `torch.OutOfMemoryError`, call again with fewer pieces.
        """
        splits = [np.array_split(piece, max(1, math.ceil(len(piece) / WINDOW_SAMPLES))) for piece in pieces]
        heard = self._hear([window for split in splits for window in split], min(len(pieces), self._batch_size))
        return [
            self._join(list(islice(heard, len(split))), seconds)
            for split, seconds in zip(splits, speech_s, strict=True)
        ]

    def _hear(self, windows: list[np.ndarray], batch_size: int) -> Iterator[_Window]:
        for start in range(0, len(windows), batch_size):
            batch = windows[start : start + batch_size]
            states = self._engine.encode(self._log_mel(batch))
            tokens, languages = self._engine.decode(states, self._prompt, self._max_tokens)
            for row, window in enumerate(batch):
                frames = max(1, math.ceil(len(window) / SAMPLES_PER_STATE))
                yield _Window(tokens[row], languages[row], states[row, :frames])

    def _join(self, windows: list[_Window], speech_s: float) -> Transcription:
        text = " ".join(self._checkpoint.tokenizer.decode(window.tokens).strip() for window in windows)
        languages = torch.stack([window.languages for window in windows]).mean(0)
        states = torch.cat([window.states for window in windows]).float()
        return Transcription(
            text=text.strip(),
            languages=dict(zip(self._checkpoint.languages, languages.tolist(), strict=True)),
            states=torch.cat([states.mean(0), states.std(0, correction=0)]).cpu(),
        )
