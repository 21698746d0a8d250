"""Keeps tensors that are slow to work out in the cache folder, so that the next start is quick."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor


def kept(path: Path, compute: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
    """The name of `path` must tell all that they depend on. Where it cannot be written, only time is lost."""
    with suppress(OSError, SafetensorError):
        return load_file(path)
    tensors, partial = compute(), path.with_suffix(".partial")
    with suppress(OSError, SafetensorError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock"), timeout=0):
            try:
                save_file(tensors, partial)
                with partial.open("rb") as file:
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    return tensors
