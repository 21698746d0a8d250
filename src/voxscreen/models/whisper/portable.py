"""The engine that runs anywhere: CTranslate2, as faster-whisper uses it."""

from collections.abc import Iterator
from contextlib import contextmanager

import ctranslate2
import numpy as np
import torch
from torch import Tensor

from voxscreen.models.device import choose_device, require_cublas
from voxscreen.models.whisper.checkpoint import Checkpoint, Task
from voxscreen.models.whisper.convert import converted
from voxscreen.settings import ScoringSettings


class PortableEngine:
    """Int8 on a CPU, float16 on CUDA."""

    def __init__(self, checkpoint: Checkpoint, settings: ScoringSettings) -> None:
        self._checkpoint = checkpoint
        self._device = choose_device(settings)
        if self._device.type == "cuda":
            require_cublas()
        self._folder = converted(checkpoint, settings)
        self._model: ctranslate2.models.Whisper | None = None

    def encode(self, mels: Tensor) -> Tensor:
        with self._loaded() as model:
            if mels.is_cuda:
                return torch.as_tensor(model.encode(_view(mels)), device=mels.device)
            # One window at a time: a batch's attention takes hundreds of megabytes even in the smallest model.
            return torch.cat([torch.as_tensor(np.asarray(model.encode(_view(mel)))) for mel in mels.split(1)])

    def decode(self, states: Tensor, task: Task) -> tuple[list[list[int]], Tensor]:
        prompt, max_tokens = task.prompt, task.max_tokens
        with self._loaded() as model:
            detected = [dict(pairs) for pairs in model.detect_language(_view(states))]
            results = model.generate(
                _view(states),
                [prompt] * len(states),
                beam_size=1,
                max_length=max(2 * max_tokens, len(prompt) + max_tokens),  # CTranslate2 writes at most half of it
                suppress_tokens=self._checkpoint.suppressed,
            )
        languages = [[row[f"<|{code}|>"] for code in self._checkpoint.languages] for row in detected]
        return [result.sequences_ids[0][:max_tokens] for result in results], torch.tensor(languages)

    @contextmanager
    def _loaded(self) -> Iterator[ctranslate2.models.Whisper]:
        """On a full GPU CTranslate2 raises a plain RuntimeError, and the model's next call fails too: load it anew."""
        try:
            if self._model is None:
                threads = torch.get_num_threads()
                self._model = ctranslate2.models.Whisper(str(self._folder), self._device.type, intra_threads=threads)
            yield self._model
        except RuntimeError as error:
            if not any(sign in str(error) for sign in ("out of memory", "ALLOC_FAILED", "bad_alloc")):
                raise
            self._model = None
            raise torch.OutOfMemoryError(str(error)) from error


def _view(tensor: Tensor) -> ctranslate2.StorageView:
    if tensor.is_cuda:
        torch.cuda.synchronize()  # CTranslate2 reads it on a stream of its own
        return ctranslate2.StorageView.from_array(tensor)
    return ctranslate2.StorageView.from_array(tensor.numpy())
