"""Turns segments into the tensors that the network and the linear heads read (the paper's section IV-B)."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from voxscreen.errors import BadInput, ModelUnavailable
from voxscreen.models.cpu import multiply_with_onednn
from voxscreen.models.device import choose_device
from voxscreen.models.features.dam import Dam, locate
from voxscreen.models.features.descriptors import describe_prosody, describe_wording
from voxscreen.models.features.mel import LogMel
from voxscreen.models.features.ngrams import describe_ngrams
from voxscreen.models.features.words import in_one_script
from voxscreen.models.pretrained import fetch
from voxscreen.models.shared import SharedModels
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE, Pretrained, Spec

POOLED = {"audio": ("whisper", "prosody", "clinical"), "text": ("text", "wording", "ngrams")}
"""The names of each modality's pooled vectors. Only a spec with a clinical encoder gives `clinical`."""

_MOST_TOKENS = 512


@dataclass
class SegmentFeatures:
    """One segment's tensors: float32, on the CPU. A modality that the spec leaves out is None."""

    audio: Tensor | None = None
    """(frames, width), of the zero-padded segment."""
    audio_frames: int = 0
    """How many of those frames come before the padding."""
    text: Tensor | None = None
    """(tokens, width)"""
    pooled: dict[str, Tensor] = field(default_factory=dict)
    """A vector for each linear head."""
    clinical_states: Tensor | None = None
    """What the clinical encoder's own score is made from."""


@dataclass
class _Encoder:
    reader: Any
    """The model's tokenizer or normaliser."""
    model: nn.Module


def pool_audio(piece: np.ndarray, whisper_states: Tensor) -> dict[str, Tensor]:
    """Return the vectors of one unpadded piece that cost little beside its transcription."""
    return {"whisper": whisper_states, "prosody": torch.from_numpy(describe_prosody(piece))}


class FeatureExtractor:
    """Loads each pretrained model when it is first needed."""

    def __init__(self, spec: Spec, settings: ScoringSettings, shared: SharedModels | None = None) -> None:
        self._shared = shared or SharedModels()
        self._spec = spec
        self._length = round(spec.segment_s * SAMPLE_RATE)
        self._device = choose_device(settings)

    @torch.no_grad()
    def extract(
        self, pieces: Sequence[np.ndarray] | None, texts: Sequence[str], whisper_states: Sequence[Tensor] | None
    ) -> list[SegmentFeatures]:
        """`pieces` are unpadded float32 samples. They and `whisper_states` are None for a text-only corpus."""
        if self._spec.modality == "text" or pieces is None or whisper_states is None:
            segments = [SegmentFeatures() for _ in texts]
        else:
            with ThreadPoolExecutor(torch.get_num_threads()) as threads:
                pooled = threads.map(pool_audio, pieces, whisper_states)
                segments = [self._hear(piece) for piece in pieces]
            for segment, vectors in zip(segments, pooled, strict=True):
                segment.pooled = vectors
            for segment, piece in zip(segments, pieces, strict=True) if self._spec.clinical_encoder else ():
                segment.clinical_states = self._clinical_encoder.encode(piece)
                segment.pooled["clinical"] = self._clinical_encoder.scores(segment.clinical_states)
        if self._spec.modality != "audio":
            filled = [1.0] * len(texts) if pieces is None else [len(piece) / self._length for piece in pieces]
            for segment, text, share, (last, blended) in zip(segments, texts, filled, self._read(texts), strict=True):
                segment.text = last
                segment.pooled["text"] = blended.mean(dim=0)
                wording = describe_wording(text, share, any_script=self._spec.any_script)
                segment.pooled["wording"] = torch.from_numpy(wording)
                segment.pooled["ngrams"] = torch.from_numpy(describe_ngrams([text])[0])
        return segments

    def written(self, text: str) -> str:
        """Return a transcript as the model reads it."""
        return in_one_script(text, self._spec.language) if self._spec.any_script else text

    def clinical_score(self, segments: Sequence[SegmentFeatures]) -> float | None:
        """The clinical encoder's own score of depression, over all of one visit's segments."""
        states = [each.clinical_states for each in segments if each.clinical_states is not None]
        return float(self._clinical_encoder.scores(torch.stack(states).mean(dim=0))[0]) if states else None

    def _hear(self, piece: np.ndarray) -> SegmentFeatures:
        padded = np.pad(piece, (0, self._length - len(piece)))
        if self._spec.audio_model is None:
            audio = self._log_mel(torch.from_numpy(padded).to(self._device))
        else:
            normaliser, model = self._audio_model.reader, self._audio_model.model
            values = normaliser(padded, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_values
            audio = model(values.to(self._device)).last_hidden_state[0]
        return SegmentFeatures(audio.contiguous().cpu(), math.ceil(len(audio) * len(piece) / self._length))

    def _read(self, texts: Sequence[str]) -> list[tuple[Tensor, Tensor]]:
        """Each text's last hidden states and the mean of all its layers, both (tokens, width).

        A text too long for the model is read in several windows, so that none of it is lost.
        """
        tokenizer, model = self._text_model.reader, self._text_model.model
        windows = tokenizer(
            list(texts),
            padding=True,
            truncation=True,
            max_length=min(tokenizer.model_max_length, _MOST_TOKENS),
            return_overflowing_tokens=True,
            return_tensors="pt",
        )
        owners = windows.pop("overflow_to_sample_mapping")
        real = windows["attention_mask"].bool()
        output = model(**windows.to(self._device), output_hidden_states=True)
        last, blended = output.last_hidden_state.cpu(), torch.stack(output.hidden_states).mean(dim=0).cpu()
        masks = [real & (owners == index)[:, None] for index in range(len(texts))]
        return [(last[mask], blended[mask]) for mask in masks]

    @cached_property
    def _log_mel(self) -> LogMel:
        return LogMel(self._spec).to(self._device)

    @cached_property
    def _clinical_encoder(self) -> Dam:
        assert self._spec.clinical_encoder is not None
        path = locate(self._spec.clinical_encoder)
        return self._shared.get(path, lambda: Dam(path).to(self._device))

    @cached_property
    def _audio_model(self) -> _Encoder:
        assert self._spec.audio_model is not None
        return self._encoder(self._spec.audio_model, reads="input_values")

    @cached_property
    def _text_model(self) -> _Encoder:
        return self._encoder(self._spec.text_model, reads="input_ids")

    def _encoder(self, pretrained: Pretrained, *, reads: str) -> _Encoder:
        return self._shared.get((fetch(pretrained), reads), partial(self._load, pretrained, reads=reads))

    def _load(self, pretrained: Pretrained, *, reads: str) -> _Encoder:
        import transformers  # takes seconds, which a run from cached features never needs to spend

        transformers.logging.set_verbosity_error()  # it lists the task layers that a bare encoder leaves unused
        transformers.logging.disable_progress_bar()
        folder = fetch(pretrained)
        front = transformers.AutoTokenizer if reads == "input_ids" else transformers.AutoFeatureExtractor
        try:
            model = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32)
            if model.main_input_name != reads or model.config.is_encoder_decoder or model.config.pad_token_id is None:
                raise BadInput(f"{pretrained.name} does not fit: text needs a model like BERT, audio like Wav2Vec2.")
            reader = front.from_pretrained(folder)
            # Without its files, transformers builds a tokenizer to which every word is unknown.
            if reads == "input_ids" and not _has_vocabulary(reader, folder):
                raise BadInput(f"The tokenizer of {pretrained.name} is missing. Put its files back in {folder}.")
            if self._device.type == "cpu":
                multiply_with_onednn(model)
            return _Encoder(reader, model.to(self._device).eval())
        except (OSError, ValueError) as error:
            raise ModelUnavailable(f"The model {pretrained.name} cannot be loaded: {error}") from error


def _has_vocabulary(tokenizer: Any, folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("tokenizer.json", *tokenizer.vocab_files_names.values()))
