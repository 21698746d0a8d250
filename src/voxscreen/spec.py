"""The frozen descriptions of preprocessing and of the network. Both travel in the bundle."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

SAMPLE_RATE = 16_000
WIDE_BAND_HZ = 5000  # speech recorded in a room reaches at least this high
TELEPHONE_HZ = 3000
LANGUAGE_CODE = "^[a-z]{2,3}$"
HEARING = {"language", "whisper_model", "max_tokens"}
"""The fields of a `Spec` that decide how a piece of speech is transcribed."""


class Frozen(BaseModel):
    """An immutable value that refuses fields it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Pretrained(Frozen):
    """A model on the Hugging Face hub at a commit, or a local folder."""

    name: str
    revision: str | None = None


class Spec(Frozen):
    """Everything that decides which tensors a recording becomes. It keys the feature cache."""

    language: str = Field(pattern=LANGUAGE_CODE, description="Whisper's code for it, such as en.")
    modality: Literal["audio", "text", "both"] = "both"
    segment_s: float = Field(default=30, ge=1, le=120)
    whisper_model: Pretrained
    text_model: Pretrained
    audio_model: Pretrained | None = Field(default=None, description="Wav2Vec2 or HuBERT; none means log-mel.")
    n_fft: int = Field(default=4096, ge=256, le=16384)
    hop_length: int = Field(default=512, ge=64, le=1600)
    n_mels: int = Field(default=128, ge=8, le=512)
    max_tokens: int = Field(default=224, ge=1, le=440, description="The most that Whisper writes for 30 s.")
    any_script: bool = Field(default=False, description="Whether `models.features.words` applies. From format 4.")
    clinical_encoder: Pretrained | None = Field(default=None, description="DAM, for one more head. From format 4.")


class Architecture(Frozen):
    """The network's sizes and parts. The defaults are the paper's."""

    audio_hidden: int = Field(default=256, ge=1, le=2048)
    text_hidden: int = Field(default=256, ge=1, le=2048)
    attention_hidden: int = Field(default=128, ge=1, le=2048)
    cross_hidden: int = Field(default=256, ge=1, le=2048)
    cross_heads: int = Field(default=4, ge=1)
    head_hidden: int = Field(default=128, ge=1, le=2048)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    intra_attention: bool = True
    cross_attention: bool = True
    layer_norm: bool = True
    frame_pool: int = Field(default=1, ge=1, description="Audio frames averaged into one step of the BiLSTM.")
    skip_padding: bool = Field(default=False, description="Whether to hide the zeros that fill a last segment.")

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.cross_hidden % self.cross_heads:
            raise ValueError("cross_hidden must be a multiple of cross_heads")
        return self
