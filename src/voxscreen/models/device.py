"""Chooses the device that the models run on."""

import ctypes
import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import torch

from voxscreen.errors import BadInput, UnfitDevice
from voxscreen.settings import ScoringSettings

_CUBLAS = "libcublas.so.12"


def choose_device(settings: ScoringSettings) -> torch.device:
    """Take the GPU if there is one, unless the settings name a device."""
    if settings.device == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        _require_kernels()
        return torch.device("cuda")
    if settings.device == "cuda":
        raise BadInput("VOXSCREEN_DEVICE is cuda, but PyTorch finds no GPU. Check the driver with nvidia-smi.")
    return torch.device("cpu")


def require_cublas() -> None:
    """CTranslate2 loads CUDA 12's cuBLAS by its name alone, at its first product. PyTorch brings that of CUDA 13."""
    nvidia = find_spec("nvidia")
    folders = [Path(place, "cublas", "lib") for place in (nvidia and nvidia.submodule_search_locations) or ()]
    for library in (_CUBLAS, *(str(folder / _CUBLAS) for folder in folders)):
        with suppress(OSError):
            ctypes.CDLL(library)  # once it is loaded, the name finds it
            return
    raise UnfitDevice(
        f"On this GPU, Whisper needs {_CUBLAS}, which is not installed. Run `pip install nvidia-cublas-cu12`, "
        "or set VOXSCREEN_DEVICE=cpu."
    )


def _require_kernels() -> None:
    """A kernel runs on later GPUs of its own major version, and PTX is compiled for any later GPU."""
    major, minor = torch.cuda.get_device_capability()
    names = (re.match(r"(sm|compute)_(\d+)", each) for each in torch.cuda.get_arch_list())
    built = [(name[1], int(name[2])) for name in names if name]
    if built and not any(
        number <= 10 * major + minor and (kind == "compute" or number // 10 == major) for kind, number in built
    ):
        raise UnfitDevice(
            f"This PyTorch has no kernels for the {torch.cuda.get_device_name()} (compute capability {major}.{minor}). "
            "Set VOXSCREEN_DEVICE=cpu, or install a build of PyTorch for an earlier CUDA that supports it."
        )
