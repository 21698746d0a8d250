"""Converts a Whisper model for CTranslate2 on first use, and keeps the result."""

import shutil
from pathlib import Path

import ctranslate2
from filelock import FileLock

from voxscreen.errors import ModelUnavailable
from voxscreen.models.device import choose_device
from voxscreen.models.whisper.checkpoint import Checkpoint
from voxscreen.settings import ScoringSettings

_COMPUTE_TYPES = {"cpu": "int8_float32", "cuda": "float16"}


def converted(checkpoint: Checkpoint, settings: ScoringSettings) -> Path:
    """Return the folder that holds `checkpoint` for this machine's device. Several processes may ask at once."""
    compute_type = _COMPUTE_TYPES[choose_device(settings).type]
    target = settings.cache_dir / "whisper" / f"{checkpoint.fingerprint}-{compute_type}"
    if target.is_dir():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            if not target.is_dir():
                _convert(checkpoint.folder, target, compute_type)
    except OSError as error:
        raise ModelUnavailable(
            f"{checkpoint.name} could not be converted into {target.parent} ({error}). "
            "Set VOXSCREEN_CACHE_DIR to a folder that can be written and has room."
        ) from error
    return target


def _convert(source: Path, target: Path, compute_type: str) -> None:
    """The target appears whole or not at all."""
    import transformers

    transformers.logging.disable_progress_bar()
    partial = Path(f"{target}.partial")
    try:
        ctranslate2.converters.TransformersConverter(str(source)).convert(str(partial), None, compute_type, force=True)
        partial.rename(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
