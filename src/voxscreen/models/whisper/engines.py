"""Picks the engine that is fastest on this machine. The measurements behind the choice are in docs/speed.md."""

from typing import Protocol

import joblib
import torch
from torch import Tensor

from voxscreen.models.device import choose_device
from voxscreen.models.whisper.arithmetic import Arithmetic, Int8Arithmetic
from voxscreen.models.whisper.checkpoint import Checkpoint, Task
from voxscreen.models.whisper.fast import FastEngine
from voxscreen.models.whisper.portable import PortableEngine
from voxscreen.settings import ScoringSettings

_MIN_CUDA_CAPABILITY = (8, 0)  # older cards lack PyTorch's fast attention kernels
_MIN_CPU_WIDTH = 768  # whisper-small's


class Engine(Protocol):
    """Raises `torch.OutOfMemoryError` when the GPU is full, and still works on a smaller batch."""

    def encode(self, mels: Tensor) -> Tensor:
        """From (batch, n_mels, 3000) to (batch, 1500, width), on the same device."""

    def decode(self, states: Tensor) -> tuple[list[list[int]], Tensor]:
        """Return each row's text tokens, and on the CPU the (batch, languages) probabilities."""


def load_engine(checkpoint: Checkpoint, task: Task, settings: ScoringSettings) -> Engine:
    # PyTorch follows OMP_NUM_THREADS, but not a container's CPU quota.
    torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))
    if arithmetic := _fast_arithmetic(checkpoint, settings):
        return FastEngine(checkpoint, task, arithmetic)
    return PortableEngine(checkpoint, task, settings)


def _fast_arithmetic(checkpoint: Checkpoint, settings: ScoringSettings) -> Arithmetic | None:
    device = choose_device(settings)
    if settings.whisper_engine == "portable":
        return None
    if device.type == "cuda":
        return Arithmetic(device, torch.float16) if torch.cuda.get_device_capability() >= _MIN_CUDA_CAPABILITY else None
    return Int8Arithmetic() if checkpoint.width >= _MIN_CPU_WIDTH and Int8Arithmetic.is_supported() else None
