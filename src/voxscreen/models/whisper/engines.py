"""Picks the engine that is fastest on this machine. The measurements behind the choice are in docs/evidence.md."""

from typing import Protocol

import joblib
import torch
from torch import Tensor

from voxscreen.models.cpu import reuse_freed_memory
from voxscreen.models.device import choose_device
from voxscreen.models.whisper import weights
from voxscreen.models.whisper.arithmetic import Arithmetic, CudaArithmetic, Int8Arithmetic
from voxscreen.models.whisper.checkpoint import Checkpoint, Task
from voxscreen.models.whisper.fast import FastEngine
from voxscreen.settings import ScoringSettings

_MIN_CPU_WIDTH = 768  # whisper-small's


class Engine(Protocol):
    """Raises `torch.OutOfMemoryError` when the GPU is full, and still works on a smaller batch."""

    def encode(self, mels: Tensor) -> Tensor:
        """From (batch, n_mels, 3000) to (batch, 1500, width), on the same device."""

    def decode(self, states: Tensor, task: Task) -> tuple[list[list[int]], Tensor]:
        """Return each row's text tokens, and on the CPU the (batch, languages) probabilities."""


def load_engine(checkpoint: Checkpoint, settings: ScoringSettings) -> Engine:
    # PyTorch follows OMP_NUM_THREADS, but not a container's CPU quota.
    torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))
    arithmetic = _fast_arithmetic(checkpoint, settings)
    if isinstance(arithmetic, Int8Arithmetic):
        reuse_freed_memory()
        copy = settings.cache_dir / "whisper" / f"{checkpoint.fingerprint}-int8-{weights.VERSION}.safetensors"
        return FastEngine(checkpoint, arithmetic, copy)
    if arithmetic:
        return FastEngine(checkpoint, arithmetic)
    from voxscreen.models.whisper.portable import PortableEngine

    return PortableEngine(checkpoint, settings)


def engine_name(checkpoint: Checkpoint, settings: ScoringSettings) -> str:
    """Name what `load_engine` picks, as a result gives it."""
    library = "pytorch" if _fast_arithmetic(checkpoint, settings) else "ctranslate2"
    return f"{library}-{'cuda-float16' if choose_device(settings).type == 'cuda' else 'cpu-int8'}"


def _fast_arithmetic(checkpoint: Checkpoint, settings: ScoringSettings) -> Arithmetic | None:
    if settings.whisper_engine == "portable":
        return None
    if choose_device(settings).type == "cuda":
        return CudaArithmetic() if CudaArithmetic.is_supported() else None
    return Int8Arithmetic() if checkpoint.width >= _MIN_CPU_WIDTH and Int8Arithmetic.is_supported() else None
