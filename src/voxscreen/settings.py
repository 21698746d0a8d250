"""Settings, read once from `VOXSCREEN_*` environment variables and passed in."""

from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class ScoringSettings(BaseSettings):
    """What scoring and training need, with or without the service."""

    model_config = SettingsConfigDict(env_prefix="VOXSCREEN_", env_ignore_empty=True, frozen=True)

    cache_dir: Path = Field(
        default_factory=lambda: platformdirs.user_cache_path("voxscreen"),
        description="Converted Whisper models. Default: the platform's user cache folder.",
    )
    device: Literal["auto", "cpu", "cuda"] = Field(default="auto", description="`auto` takes a GPU if there is one.")
    batch_size: int = Field(default=8, ge=1, description="Segments that go through the models at once.")
    max_audio_s: float = Field(default=3 * 3600, gt=0, description="The longest recording, all its files together.")
    min_speech_s: float = Field(default=20, gt=0, description="The least speech of the patient that gives a result.")
