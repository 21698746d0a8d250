"""The frozen description of preprocessing. It travels in the bundle and keys the feature cache."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

SAMPLE_RATE = 16_000


class Frozen(BaseModel):
    """An immutable value that refuses fields it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Pretrained(Frozen):
    """A model on the Hugging Face hub at a commit, or a local folder."""

    name: str
    revision: str | None = None


class Spec(Frozen):
    """Everything that decides which tensors a recording becomes."""

    language: str
    modality: Literal["audio", "text", "both"] = "both"
    segment_s: float = Field(default=30, ge=1, le=120)
    whisper_model: Pretrained
    text_model: Pretrained
    audio_model: Pretrained | None = Field(default=None, description="Wav2Vec2 or HuBERT; none means log-mel.")
    n_fft: int = Field(default=4096, ge=256)
    hop_length: int = Field(default=512, ge=64)
    n_mels: int = Field(default=128, ge=8)
    max_tokens: int = Field(default=224, ge=1, le=440, description="The most that Whisper writes for 30 s.")
